//! The providers that Colossus knows, and how each departs from the API that it speaks. It holds no
//! credential.

use colossus_core::contracts::Result;
use serde::Serialize;

use super::providers::{OutputTokenParameter, ProviderKind, ProviderProfile};
use super::quirks::{
    ANTHROPIC, CLOUD, DocumentPart, GEMINI, LOCAL, MIXED, OPENAI, PLAIN, Quirks, SchemaSupport,
    UNKNOWN,
};
use super::urls::web_url;
use crate::base::{invalid, nearest};

/// A provider that Colossus knows how to reach.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Preset {
    /// The name that [`Model::preset`](crate::Model::preset) and `provider setup` take.
    pub id: &'static str,
    /// The name to show to people.
    pub name: &'static str,
    /// The API that the provider speaks.
    pub kind: ProviderKind,
    /// The provider's address, unless each account has its own. A cloud's has places for the
    /// region and the project.
    pub base_url: Option<&'static str>,
    /// The usual reference to its credential, unless it needs none.
    pub credential_reference: Option<&'static str>,
    /// A window that all its current models have.
    #[serde(skip)]
    pub(crate) least_window: Option<u32>,
    /// The limit on a reply, for a model of which nothing more is known.
    #[serde(skip)]
    pub(crate) usual_output: u32,
    /// Whether it charges the prices that a model's maker lists.
    #[serde(skip)]
    pub(crate) has_list_prices: bool,
    /// The preset that the same account uses for Claude.
    #[serde(skip)]
    for_claude: Option<&'static str>,
    #[serde(skip)]
    quirks: Quirks,
}

const fn local(id: &'static str, name: &'static str, base_url: &'static str) -> Preset {
    Preset {
        id,
        name,
        kind: ProviderKind::OpenAiCompatible,
        base_url: Some(base_url),
        credential_reference: None,
        least_window: None,
        usual_output: 8192,
        has_list_prices: false,
        for_claude: None,
        quirks: LOCAL,
    }
}

const fn hosted(
    id: &'static str,
    name: &'static str,
    base_url: &'static str,
    key: &'static str,
    quirks: Quirks,
) -> Preset {
    Preset {
        credential_reference: Some(key),
        least_window: Some(128_000),
        has_list_prices: true,
        quirks,
        ..local(id, name, base_url)
    }
}

/// For a provider whose models think, which spends the limit on a reply.
const THINKING_OUTPUT: u32 = 32_000;

static PRESETS: [Preset; 18] = [
    Preset {
        kind: ProviderKind::OpenAiResponses,
        usual_output: THINKING_OUTPUT,
        ..hosted(
            "openai",
            "OpenAI",
            "https://api.openai.com/v1",
            "env:OPENAI_API_KEY",
            OPENAI,
        )
    },
    Preset {
        kind: ProviderKind::OpenAiCodex,
        usual_output: THINKING_OUTPUT,
        has_list_prices: false,
        ..hosted(
            "codex",
            "ChatGPT, signed in through Codex",
            "https://chatgpt.com/backend-api/codex",
            "codex:default",
            Quirks {
                session_header: Some("session-id"),
                ..OPENAI
            },
        )
    },
    Preset {
        kind: ProviderKind::AnthropicMessages,
        usual_output: THINKING_OUTPUT,
        ..hosted(
            "anthropic",
            "Anthropic",
            "https://api.anthropic.com/v1",
            "env:ANTHROPIC_API_KEY",
            ANTHROPIC,
        )
    },
    Preset {
        kind: ProviderKind::OpenAiResponses,
        base_url: None,
        usual_output: THINKING_OUTPUT,
        for_claude: Some("azure-claude"),
        ..hosted(
            "azure",
            "Azure OpenAI",
            "",
            "env:AZURE_OPENAI_API_KEY",
            Quirks {
                key_header: Some("api-key"),
                ..OPENAI
            },
        )
    },
    Preset {
        usual_output: THINKING_OUTPUT,
        ..hosted(
            "gemini",
            "Google Gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "env:GEMINI_API_KEY",
            GEMINI,
        )
    },
    hosted(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        "env:MISTRAL_API_KEY",
        Quirks {
            stream_options: false,
            mistral_turns: true,
            document_part: DocumentPart::DocumentUrl,
            random_seed: true,
            ..PLAIN
        },
    ),
    hosted(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "env:DEEPSEEK_API_KEY",
        Quirks {
            needs_reasoning: true,
            documents: false,
            ..MIXED
        },
    ),
    Preset {
        has_list_prices: false,
        ..hosted(
            "groq",
            "Groq",
            "https://api.groq.com/openai/v1",
            "env:GROQ_API_KEY",
            Quirks {
                output_limit: OutputTokenParameter::MaxCompletionTokens,
                documents: false,
                ..MIXED
            },
        )
    },
    Preset {
        least_window: None,
        ..hosted(
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "env:OPENROUTER_API_KEY",
            Quirks {
                relays_cache_control: true,
                ..MIXED
            },
        )
    },
    local("ollama", "Ollama", "http://127.0.0.1:11434/v1"),
    local("vllm", "vLLM", "http://127.0.0.1:8000/v1"),
    local("lmstudio", "LM Studio", "http://127.0.0.1:1234/v1"),
    local("llamacpp", "llama.cpp", "http://127.0.0.1:8080/v1"),
    Preset {
        kind: ProviderKind::BedrockConverse,
        usual_output: 4096,
        for_claude: Some("bedrock-claude"),
        ..hosted(
            "bedrock",
            "Amazon Bedrock",
            "https://bedrock-runtime.{region}.amazonaws.com",
            "aws:default",
            CLOUD,
        )
    },
    Preset {
        kind: ProviderKind::AnthropicMessages,
        usual_output: THINKING_OUTPUT,
        ..hosted(
            "bedrock-claude",
            "Claude on Amazon Bedrock",
            "https://bedrock-runtime.{region}.amazonaws.com/anthropic/v1",
            "aws:default",
            CLOUD,
        )
    },
    Preset {
        usual_output: THINKING_OUTPUT,
        for_claude: Some("vertex-claude"),
        ..hosted(
            "vertex",
            "Google Vertex AI",
            "https://{vertex_host}/v1/projects/{project}/locations/{region}/endpoints/openapi",
            "google:default",
            Quirks {
                lists_models: false,
                model_prefix: "google/",
                ..GEMINI
            },
        )
    },
    Preset {
        kind: ProviderKind::AnthropicMessages,
        usual_output: THINKING_OUTPUT,
        ..hosted(
            "vertex-claude",
            "Claude on Google Vertex AI",
            "https://{vertex_host}/v1/projects/{project}/locations/{region}/publishers/anthropic",
            "google:default",
            Quirks {
                model_in_url: true,
                ..CLOUD
            },
        )
    },
    Preset {
        kind: ProviderKind::AnthropicMessages,
        base_url: None,
        usual_output: THINKING_OUTPUT,
        ..hosted(
            "azure-claude",
            "Claude on Microsoft Foundry",
            "",
            "env:ANTHROPIC_FOUNDRY_API_KEY",
            Quirks {
                key_header: Some("x-api-key"),
                ..CLOUD
            },
        )
    },
];

impl Preset {
    /// Lists every preset.
    pub fn all() -> &'static [Preset] {
        &PRESETS
    }

    /// Finds a preset by its id. The error suggests the nearest one.
    pub(crate) fn named(id: &str) -> Result<&'static Preset> {
        if let Some(preset) = PRESETS.iter().find(|preset| preset.id == id) {
            return Ok(preset);
        }
        let ids: Vec<_> = PRESETS.iter().map(|preset| preset.id).collect();
        let best = nearest(id, &ids).unwrap_or_default();
        let remedy = format!("did you mean `{best}`? The presets are {}", ids.join(", "));
        Err(invalid(format!("there is no preset {id:?}")).with_remedy(remedy))
    }

    /// Finds the preset to use for a model. A cloud serves Claude by another API than its others.
    pub(crate) fn for_model(id: &str, model: &str) -> Result<&'static Preset> {
        let preset = Self::named(id)?;
        match preset.for_claude {
            Some(other) if model.contains("claude") => Self::named(other),
            _ => Ok(preset),
        }
    }

    /// Finds the profile's preset, or else the hosted preset at the profile's host. Any server may be
    /// on the host of the local presets.
    pub(crate) fn of(profile: &ProviderProfile) -> Option<&'static Preset> {
        let host_of = |url: Option<&str>| Some(web_url(url?)?.host_str()?.to_owned());
        let host = host_of(profile.base_url.as_deref()).unwrap_or_default();
        let id = profile
            .preset
            .as_deref()
            .or((profile.kind == ProviderKind::OpenAiCodex).then_some("codex"))
            .or(host.ends_with(".azure.com").then_some("azure"));
        PRESETS.iter().find(|preset| match id {
            Some(id) => id == preset.id,
            None => preset.is_hosted() && host_of(preset.base_url).as_ref() == Some(&host),
        })
    }

    /// Returns the API at an address. That of one of Azure's deployments has only Chat Completions.
    pub(crate) fn kind_at(&self, base_url: &str) -> ProviderKind {
        if self.kind == ProviderKind::OpenAiResponses && base_url.contains("/openai/deployments/") {
            ProviderKind::OpenAiCompatible
        } else {
            self.kind
        }
    }

    pub(crate) fn is_hosted(&self) -> bool {
        self.credential_reference.is_some()
    }

    pub(crate) fn profile(&self) -> ProviderProfile {
        ProviderProfile {
            kind: self.kind,
            preset: Some(self.id.into()),
            base_url: self.base_url.map(Into::into),
            credential_reference: self.credential_reference.map(Into::into),
            ..ProviderProfile::default()
        }
    }
}

impl Quirks {
    /// Gives the quirks of a model at a provider.
    pub fn of(profile: &ProviderProfile, model: &str) -> Self {
        let mut quirks = Preset::of(profile).map_or(UNKNOWN, |preset| preset.quirks);
        if profile.kind == ProviderKind::AnthropicMessages {
            quirks.plain_argument_names = true;
            // The clouds that have no list take a bearer, unless their preset says otherwise.
            if quirks.lists_models {
                quirks.key_header = Some("x-api-key");
            }
        }
        // Servers that imitate the other APIs, as llama.cpp does, ignore a schema there.
        if profile.kind != ProviderKind::OpenAiCompatible
            && quirks.schema == SchemaSupport::WithoutTools
        {
            quirks.schema = SchemaSupport::Never;
        }
        quirks.with_model(model)
    }
}

/// A server whose own API tells the window that it runs with.
#[cfg(feature = "__providers")]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LocalServer {
    Ollama,
    LlamaCpp,
}

#[cfg(feature = "__providers")]
impl LocalServer {
    /// Recognizes a server by the profile's preset, or else by Ollama's port.
    pub fn of(profile: &ProviderProfile) -> Option<Self> {
        let port = profile.url().ok().and_then(|url| url.port());
        match (profile.preset.as_deref(), port) {
            (Some("ollama"), _) | (None, Some(11434)) => Some(Self::Ollama),
            (Some("llamacpp"), _) => Some(Self::LlamaCpp),
            _ => None,
        }
    }
}
