//! The `providers` and `models` blocks.

use std::collections::BTreeMap;

use colossus_core::agent::PRIMARY_ROLE;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::validate::{ensure, is_safe_origin, names_one};
use super::{invalid, web_url};
use crate::adapters::Reference;
use crate::{Preset, Prices, Result};

const MAX_TIMEOUT_MS: u64 = 7 * 86_400_000;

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
    /// As OpenTelemetry names it, where it does.
    pub fn vendor(&self) -> String {
        let name = match (self.preset.as_deref(), self.kind) {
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
}

impl Default for ProviderProfile {
    fn default() -> Self {
        Self {
            kind: ProviderKind::Echo,
            preset: None,
            base_url: None,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Models {
    pub profiles: BTreeMap<String, ModelProfile>,
    pub roles: BTreeMap<String, String>,
    /// By role, the profiles to try in turn when its own fails.
    pub fallbacks: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ModelProfile {
    pub provider_profile: String,
    pub model: String,
    pub context_window_tokens: u32,
    pub max_output_tokens: u32,
    pub capabilities: Capabilities,
    pub reasoning_effort: Option<String>,
    pub prices: Option<Prices>,
    pub body: Map<String, Value>,
}

impl Default for ModelProfile {
    fn default() -> Self {
        let (provider_profile, model, capabilities, reasoning_effort, prices, body) = Default::default();
        Self {
            provider_profile,
            model,
            context_window_tokens: 32_768,
            max_output_tokens: 4096,
            capabilities,
            reasoning_effort,
            prices,
            body,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Capabilities {
    pub tool_calls: bool,
    pub streaming: bool,
    pub images: bool,
    /// Unset, it is what the provider is known to do.
    pub structured_output: Option<bool>,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self { tool_calls: true, streaming: true, images: true, structured_output: None }
    }
}

impl Models {
    pub(super) fn check(&self, providers: &Providers) -> Result<()> {
        for (name, profile) in &self.profiles {
            profile.check().map_err(|fault| super::within(&format!("in models.profiles.{name},"), &fault))?;
            names_one(
                &format!("models.profiles.{name}.providerProfile"),
                &profile.provider_profile,
                "providers.profiles",
                &providers.profiles,
            )?;
        }
        for (role, name) in &self.roles {
            names_one(&format!("models.roles.{role}"), name, "models.profiles", &self.profiles)?;
        }
        for (role, names) in &self.fallbacks {
            names_one("a role in models.fallbacks", role, "models.roles", &self.roles)?;
            ensure(names.len() <= 8, format!("models.fallbacks.{role} is too long"), "list at most 8")?;
            names.iter().try_for_each(|name| {
                names_one(&format!("an entry of models.fallbacks.{role}"), name, "models.profiles", &self.profiles)
            })?;
        }
        ensure(
            self.profiles.is_empty() || self.roles.contains_key(PRIMARY_ROLE),
            "models.roles.primary is missing",
            "set it to one of models.profiles",
        )
    }
}

impl ModelProfile {
    /// The most tokens in a request.
    pub fn input_budget(&self) -> u64 {
        let window = self.context_window_tokens;
        window.saturating_sub(self.max_output_tokens).saturating_sub((window / 10).max(512)).into()
    }

    pub fn check(&self) -> Result<()> {
        ensure(!self.model.trim().is_empty(), "the model has no name", "set `model` to the provider's name for it")?;
        ensure(
            self.max_output_tokens > 0 && self.input_budget() > 0,
            format!(
                "maxOutputTokens is {} and contextWindowTokens is {}",
                self.max_output_tokens, self.context_window_tokens
            ),
            "allow some output, and leave room for input and a margin of a tenth of the window, at least 512",
        )?;
        ensure(
            self.prices.is_none_or(|prices| prices.is_valid()),
            "a price is negative or no number",
            "give US dollars for a million tokens",
        )?;
        check_body(&self.body)
    }
}

impl ProviderProfile {
    /// Fills in the defaults that depend on the kind.
    pub fn settle(&mut self) {
        if let (ProviderKind::OpenAiCodex, Ok(codex)) = (self.kind, Preset::named("codex")) {
            let Self { base_url, credential_reference, .. } = codex.profile();
            (self.base_url, self.credential_reference) =
                (self.base_url.take().or(base_url), self.credential_reference.take().or(credential_reference));
        }
    }

    pub fn credential_references(&self) -> impl Iterator<Item = &String> {
        self.credential_reference.iter().chain(self.credential_headers.values())
    }

    /// No message here quotes a URL or a reference, because a secret may have been pasted into either. `listed` are the
    /// origins that may be reached over plain HTTP.
    pub fn check(&self, listed: &[String]) -> Result<()> {
        self.preset.as_deref().map(Preset::named).transpose()?;
        self.credential_references().try_for_each(|reference| Reference::parse(reference).map(drop))?;
        let signs_in = self.credential_reference.as_deref() == Some("codex:default");
        ensure(
            signs_in == (self.kind == ProviderKind::OpenAiCodex),
            "codex:default and the kind open_ai_codex go only together",
            "for an API key, use another kind",
        )?;
        for (field, value, most) in [
            ("timeoutMs", self.timeout_ms, MAX_TIMEOUT_MS),
            ("idleTimeoutMs", self.idle_timeout_ms, MAX_TIMEOUT_MS),
            ("maxResponseBytes", self.max_response_bytes as u64, 1 << 30),
        ] {
            ensure((1..=most).contains(&value), format!("{field} is {value}"), &format!("use 1 to {most}"))?;
        }
        ensure(self.max_retries <= 10, format!("maxRetries is {}", self.max_retries), "use 0 to 10")?;
        ensure(
            self.proxy.as_deref().is_none_or(|proxy| web_url(proxy).is_some()),
            "the proxy is not an HTTP(S) URL without a user name",
            "for a proxy that needs a password, set HTTPS_PROXY instead",
        )?;
        let is_key = |name: &&String| ["authorization", "api-key"].iter().any(|key| name.to_lowercase().ends_with(key));
        self.headers.keys().find(is_key).map_or(Ok(()), |name| {
            Err(invalid(format!("the header {name} would hold a secret"))
                .with_remedy("give it by reference, in credentialHeaders"))
        })?;
        check_body(&self.body)?;
        let (feature, is_built) = match self.kind {
            ProviderKind::Echo => {
                return ensure(
                    self.base_url.is_none(),
                    "a baseUrl is given but the kind is echo",
                    "set `kind`, for example to open_ai_compatible",
                );
            }
            ProviderKind::AnthropicMessages => ("anthropic", cfg!(feature = "anthropic")),
            _ => ("openai", cfg!(feature = "openai")),
        };
        ensure(
            is_built,
            format!("this build lacks the kind {}", self.kind),
            &format!("enable the `{feature}` feature"),
        )?;
        let url = self.url()?;
        ensure(
            is_safe_origin(&url, listed),
            format!("{} would be reached over plain HTTP", url.origin().ascii_serialization()),
            "use HTTPS, or list that exact origin in sandbox.networkDestinations",
        )
    }

    pub fn url(&self) -> Result<Url> {
        self.base_url.as_deref().and_then(web_url).ok_or_else(|| {
            invalid("the base URL is missing, or is not an HTTP(S) URL without a user name")
                .with_remedy("write it like https://api.openai.com/v1")
        })
    }
}

fn check_body(body: &Map<String, Value>) -> Result<()> {
    ensure(
        !body.contains_key("messages") && !body.contains_key("input"),
        "`body` would replace the conversation",
        "remove `messages` and `input` from it",
    )
}
