//! The `providers` block.

use std::collections::BTreeMap;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::urls::web_url;
use crate::base::invalid;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Providers {
    pub profiles: BTreeMap<String, ProviderProfile>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ProviderProfile {
    pub kind: ProviderKind,
    /// Whose departures from the API to allow for, where the base URL does not say.
    pub preset: Option<String>,
    pub base_url: Option<String>,
    /// A cloud's region. Unset, it is the one that the cloud's usual variables name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The Google Cloud project. Unset, it is the one that `GOOGLE_CLOUD_PROJECT` names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    pub credential_reference: Option<String>,
    pub timeout_ms: u64,
    pub idle_timeout_ms: u64,
    pub max_retries: u32,
    pub max_response_bytes: usize,
    pub proxy: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub credential_headers: BTreeMap<String, String>,
    pub body: Map<String, Value>,
    /// Unset, it is what the endpoint is known to take.
    pub chat_completions_output_token_parameter: Option<OutputTokenParameter>,
}

impl ProviderProfile {
    /// Names the provider for traces, as OpenTelemetry does if it has a name for it.
    pub fn vendor(&self) -> String {
        let name = match (self.preset.as_deref(), self.kind) {
            (Some("bedrock" | "bedrock-claude"), _) => "aws.bedrock",
            (Some("vertex" | "vertex-claude"), _) => "gcp.vertex_ai",
            (Some("azure-claude"), _) => "azure.ai.inference",
            (Some("azure"), _) => "azure.ai.openai",
            (Some("gemini"), _) => "gcp.gemini",
            (Some("mistral"), _) => "mistral_ai",
            (Some(preset), kind) if kind != ProviderKind::OpenAiCodex => preset,
            (_, ProviderKind::AnthropicMessages) => "anthropic",
            (_, ProviderKind::Echo) => "custom",
            _ => "openai",
        };
        name.into()
    }

    /// Lists the references to the API key and to the secret headers.
    pub fn credential_references(&self) -> impl Iterator<Item = &String> {
        self.credential_reference
            .iter()
            .chain(self.credential_headers.values())
    }

    /// Parses the base URL. It fails if that is missing, is not HTTP(S), or has a user name.
    pub fn url(&self) -> Result<Url> {
        web_url(&self.address()?).ok_or_else(|| {
            invalid("the base URL is missing, or is not an HTTP(S) URL without a user name")
                .with_remedy("write it like https://api.openai.com/v1")
        })
    }
}

impl Default for ProviderProfile {
    fn default() -> Self {
        Self {
            kind: ProviderKind::Echo,
            preset: None,
            base_url: None,
            region: None,
            project: None,
            credential_reference: None,
            timeout_ms: 300_000,
            idle_timeout_ms: 180_000,
            max_retries: 3,
            max_response_bytes: 256 << 20,
            proxy: None,
            headers: BTreeMap::new(),
            credential_headers: BTreeMap::new(),
            body: Map::new(),
            chat_completions_output_token_parameter: None,
        }
    }
}

/// The API that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProviderKind {
    /// None: it answers with the prompt.
    Echo,
    /// Chat Completions.
    OpenAiCompatible,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// Responses, with the ChatGPT sign-in of the Codex CLI.
    OpenAiCodex,
    /// Anthropic's Messages.
    AnthropicMessages,
    /// Amazon Bedrock's Converse.
    BedrockConverse,
}

impl std::fmt::Display for ProviderKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputTokenParameter {
    MaxTokens,
    MaxCompletionTokens,
    Omit,
}
