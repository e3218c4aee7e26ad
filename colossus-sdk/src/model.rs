use std::sync::Arc;
use std::time::Duration;

use colossus_core::ports::Route;

use crate::adapters::{Connector, Echo};
use crate::config::{ModelProfile, ProviderKind, ProviderProfile, within};
use crate::ports::Provider;
use crate::{Preset, Prices, Result};

/// The window of a model that has none, or whose host has stated none.
const UNBOUNDED: u32 = u32::MAX;

/// A model and the way to reach it. A mistake in it is reported when the workspace is opened.
///
/// ```
/// # use colossus_sdk::Model;
/// # #[cfg(feature = "openai")] {
/// let local = Model::openai_compatible("http://127.0.0.1:11434/v1", "qwen3").context_window(65_536);
/// let model = Model::openai_responses("https://api.openai.com/v1", "gpt-5").credential("env:OPENAI_API_KEY").fallback(local);
/// # }
/// ```
#[derive(Clone)]
pub struct Model {
    name: String,
    profile: ModelProfile,
    pub(crate) provider: ProviderProfile,
    custom: Option<Arc<dyn Provider>>,
    fallback: Option<Box<Model>>,
}

impl Model {
    pub(crate) fn of_profiles(name: String, profile: ModelProfile, provider: ProviderProfile) -> Self {
        Self { name, profile, provider, custom: None, fallback: None }
    }

    fn of(kind: ProviderKind, base_url: Option<String>, model: String) -> Self {
        let provider = ProviderProfile { kind, base_url, ..ProviderProfile::default() };
        Self::of_profiles(model.clone(), ModelProfile { model, ..ModelProfile::default() }, provider)
    }

    /// A model of a [`Preset`] such as `openai`, `anthropic` or `ollama`, with the key in its usual variable.
    pub fn preset(preset: &str, model: impl Into<String>) -> Self {
        let mut model = Self::of(ProviderKind::Echo, None, model.into());
        model.provider.preset = Some(preset.into());
        if let Ok(preset) = Preset::named(preset) {
            model.provider = preset.profile();
            model = preset
                .least_window
                .into_iter()
                .fold(model, |model, window| model.context_window(window).max_output_tokens(8192));
        }
        model
    }

    /// A model behind the Chat Completions API. `base_url` includes `/v1`, and uses HTTPS unless it is loopback.
    #[cfg(feature = "openai")]
    pub fn openai_compatible(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::of(ProviderKind::OpenAiCompatible, Some(base_url.into()), model.into())
    }

    /// The same for the Responses API.
    #[cfg(feature = "openai")]
    pub fn openai_responses(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::of(ProviderKind::OpenAiResponses, Some(base_url.into()), model.into())
    }

    /// The same for Anthropic's Messages API.
    #[cfg(feature = "anthropic")]
    pub fn anthropic_messages(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::of(ProviderKind::AnthropicMessages, Some(base_url.into()), model.into())
    }

    /// Answers with the prompt, and needs no network.
    pub fn echo() -> Self {
        Self::of(ProviderKind::Echo, None, "echo".into()).context_window(UNBOUNDED)
    }

    /// A model behind the host's own provider. Of the other settings, only the window, the output limit that it must
    /// leave room for, prices, retries and fallbacks apply. Its window is unbounded until stated.
    pub fn custom(model: impl Into<String>, provider: impl Provider) -> Self {
        Self { custom: Some(Arc::new(provider)), ..Self::of(ProviderKind::Echo, None, model.into()) }
            .context_window(UNBOUNDED)
    }

    /// Replaces a preset's address.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.provider.base_url = Some(url.into());
        self
    }

    /// Where the API key is: `env:VARIABLE`, or `host:ID` for one given to [`Open::credential`](crate::Open::credential).
    pub fn credential(mut self, reference: impl Into<String>) -> Self {
        self.provider.credential_reference = Some(reference.into());
        self
    }

    /// The model's window, which decides when a session is compacted. The default is 32,768, or a hosted preset's 128,000.
    pub fn context_window(mut self, tokens: u32) -> Self {
        self.profile.context_window_tokens = tokens;
        self
    }

    /// The most tokens in one reply. The default is 4,096, or a hosted preset's 8,192.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.profile.max_output_tokens = tokens;
        self
    }

    /// How hard it thinks, in its provider's words, such as `low`.
    pub fn reasoning_effort(mut self, effort: impl Into<String>) -> Self {
        self.profile.reasoning_effort = Some(effort.into());
        self
    }

    /// Says whether its provider holds a reply to a JSON Schema, where the default guess is wrong.
    pub fn structured_output(mut self, supported: bool) -> Self {
        self.profile.capabilities.structured_output = Some(supported);
        self
    }

    /// What it costs, for [`Usage::cost_usd`](crate::Usage::cost_usd) and for budgets.
    pub fn prices(mut self, prices: Prices) -> Self {
        self.profile.prices = Some(prices);
        self
    }

    /// How long one call may take in all. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.provider.timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// How long the provider may be silent. The default is three minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.provider.idle_timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// How often a call that failed before it said anything is made again, up to 10. The default is 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.provider.max_retries = retries;
        self
    }

    /// Adds a model that takes over the rest of a run once this one, and any added before, has failed.
    pub fn fallback(mut self, other: impl Into<Model>) -> Self {
        let other = other.into();
        self.fallback =
            Some(Box::new(self.fallback.take().map_or_else(|| other.clone(), |first| first.fallback(other.clone()))));
        self
    }

    /// Sends requests through this HTTP(S) proxy, instead of any that the environment names.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.provider.proxy = Some(url.into());
        self
    }

    /// Adds a header, which must hold no secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.provider.headers.insert(name.into(), value.into());
        self
    }

    /// Sets a field of every request, such as `temperature`. An object is merged, and null removes the field.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.profile.body.insert(name.into(), value.into());
        self
    }

    /// `listed` are the origins that may be reached over plain HTTP. With `explains`, errors carry their exchange.
    #[allow(clippy::only_used_in_recursion, reason = "only some features connect")]
    pub(crate) fn route(self, connector: &Connector, listed: &[String], explains: bool) -> Result<Route> {
        let Self { name, profile, provider: settings, custom, fallback } = self;
        settings
            .check(listed)
            .and_then(|()| profile.check())
            .map_err(|fault| within(&format!("for the model {name},"), &fault))?;
        settings.credential_references().for_each(|reference| connector.credentials.notice(reference));
        let provider = match custom {
            Some(custom) => custom,
            #[cfg(feature = "__providers")]
            None if settings.kind != ProviderKind::Echo => {
                use crate::adapters::providers::{Connection, provider};
                provider(Connection::new(&settings, connector, explains)?, &settings, &profile)
            }
            None => Arc::new(Echo),
        };
        Ok(Route {
            profile: name,
            provider,
            vendor: settings.vendor(),
            origin: format!("{} {} {}", settings.kind, settings.base_url.unwrap_or_default(), profile.model),
            takes_tools: profile.capabilities.tool_calls,
            max_output_tokens: profile.max_output_tokens,
            takes_images: profile.capabilities.images,
            input_budget: (profile.context_window_tokens != UNBOUNDED).then(|| profile.input_budget()),
            prices: profile.prices,
            max_retries: settings.max_retries,
            fallback: fallback.map(|model| model.route(connector, listed, explains).map(Box::new)).transpose()?,
            model: profile.model,
        })
    }
}
