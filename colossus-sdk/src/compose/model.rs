//! The builder that describes a model, and the route that is made from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{HostedTool, Prices, Result};
use colossus_core::ports::{Provider, Route};
use zeroize::Zeroizing;

use crate::adapters::{Connector, Echo};
use crate::base::within;
use crate::config::{Config, ModelProfile, Models, Preset, ProviderKind, ProviderProfile};

/// The window of a model that has none, or whose host has stated none.
const UNBOUNDED: u32 = u32::MAX;

/// The id of the credential that a model was given itself.
const GIVEN_KEY: &str = "api_key";

/// A model and the way to reach it. A mistake in it is reported when the workspace is opened.
///
/// ```
/// # use colossus_sdk::Model;
/// # #[cfg(feature = "openai")] {
/// let local = Model::openai_compatible("http://127.0.0.1:11434/v1", "qwen3")
///     .context_window(65_536);
/// let model = Model::openai_responses("https://api.openai.com/v1", "gpt-5")
///     .credential("env:OPENAI_API_KEY")
///     .fallback(local);
/// # }
/// ```
#[derive(Clone)]
pub struct Model {
    name: String,
    profile: ModelProfile,
    pub(crate) provider: ProviderProfile,
    api_key: Option<Zeroizing<String>>,
    custom: Option<Arc<dyn Provider>>,
    fallback: Option<Box<Model>>,
}

impl Model {
    pub(crate) fn of_profiles(
        name: String,
        profile: ModelProfile,
        provider: ProviderProfile,
    ) -> Self {
        Self {
            name,
            profile,
            provider,
            api_key: None,
            custom: None,
            fallback: None,
        }
    }

    pub(crate) fn of(kind: ProviderKind, base_url: Option<String>, model: String) -> Self {
        let provider = ProviderProfile {
            kind,
            base_url,
            ..ProviderProfile::default()
        };
        Self::of_profiles(
            model.clone(),
            ModelProfile {
                model,
                ..ModelProfile::default()
            },
            provider,
        )
    }

    /// Describes a model of a [`Preset`] such as `openai`, `anthropic` or `ollama`. The key is read
    /// from the preset's usual variable.
    pub fn preset(preset: &str, model: impl Into<String>) -> Self {
        let mut model = Self::of(ProviderKind::Echo, None, model.into());
        model.provider.preset = Some(preset.into());
        if let Ok(preset) = Preset::for_model(preset, &model.profile.model) {
            model.provider = preset.profile();
        }
        model
    }

    /// Describes a model behind the Chat Completions API. `base_url` includes `/v1`, and must use
    /// HTTPS unless it is loopback.
    #[cfg(feature = "openai")]
    pub fn openai_compatible(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::of(
            ProviderKind::OpenAiCompatible,
            Some(base_url.into()),
            model.into(),
        )
    }

    /// Describes a model behind OpenAI's Responses API. `base_url` includes `/v1`, and must use
    /// HTTPS unless it is loopback.
    #[cfg(feature = "openai")]
    pub fn openai_responses(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::of(
            ProviderKind::OpenAiResponses,
            Some(base_url.into()),
            model.into(),
        )
    }

    /// Describes a model behind Anthropic's Messages API. `base_url` includes `/v1`, and must use
    /// HTTPS unless it is loopback.
    #[cfg(feature = "anthropic")]
    pub fn anthropic_messages(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::of(
            ProviderKind::AnthropicMessages,
            Some(base_url.into()),
            model.into(),
        )
    }

    /// Makes a model that answers with the prompt, and needs no network.
    pub fn echo() -> Self {
        Self::of(
            ProviderKind::Echo,
            None,
            colossus_core::ports::ECHO_MODEL.into(),
        )
        .context_window(UNBOUNDED)
    }

    /// Describes a model behind the host's own provider. Its window is unbounded until one is
    /// stated.
    ///
    /// Of the other settings, only these apply: the window, the output limit that the window must
    /// leave room for, prices, retries and fallbacks.
    pub fn custom(model: impl Into<String>, provider: impl Provider) -> Self {
        Self {
            custom: Some(Arc::new(provider)),
            ..Self::of(ProviderKind::Echo, None, model.into())
        }
        .context_window(UNBOUNDED)
    }

    /// Replaces a preset's address.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        let url = url.into();
        if let Some(preset) = Preset::of(&self.provider)
            && preset.kind == self.provider.kind
        {
            self.provider.kind = preset.kind_at(&url);
        }
        self.provider.base_url = Some(url);
        self
    }

    /// Sets a cloud's region, instead of the one in its usual variable.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.provider.region = Some(region.into());
        self
    }

    /// Sets the Google Cloud project, instead of the one in `GOOGLE_CLOUD_PROJECT`.
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.provider.project = Some(project.into());
        self
    }

    /// Lets the model use one of its provider's own tools. Its calls are recorded, but cannot be
    /// approved one by one.
    pub fn hosted_tool(mut self, tool: HostedTool) -> Self {
        if !self.profile.hosted_tools.contains(&tool) {
            self.profile.hosted_tools.push(tool);
        }
        self
    }

    /// Says where the API key is: `env:VARIABLE`, or `host:ID` for one that is given to
    /// [`Open::credential`](crate::Open::credential). `aws:default`, `google:default` and
    /// `azure:default` sign in as that cloud's own tools do.
    pub fn credential(mut self, reference: impl Into<String>) -> Self {
        self.provider.credential_reference = Some(reference.into());
        self
    }

    /// Gives the API key itself, such as a tenant's own. It is redacted wherever it appears, and is
    /// never stored.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(Zeroizing::new(key.into()));
        self.credential(format!("host:{GIVEN_KEY}"))
    }

    /// Sets the model's context window, which decides when a session is compacted. The default is
    /// the catalogue's, or else a hosted preset's 128,000 tokens, or else 32,768.
    pub fn context_window(mut self, tokens: u32) -> Self {
        self.profile.context_window_tokens = Some(tokens);
        self
    }

    /// Sets the most tokens in one reply. The default is the catalogue's up to 32,000, or else the
    /// preset's, or else 4,096.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.profile.max_output_tokens = Some(tokens);
        self
    }

    /// Sets how hard the model thinks, in its provider's words, such as `low`.
    pub fn reasoning_effort(mut self, effort: impl Into<String>) -> Self {
        self.profile.reasoning_effort = Some(effort.into());
        self
    }

    /// Says whether the provider can hold a reply to a JSON Schema. Use it where the default guess
    /// is wrong.
    pub fn structured_output(mut self, supported: bool) -> Self {
        self.profile.capabilities.structured_output = Some(supported);
        self
    }

    /// Says whether the model reads PDFs. Use it where the default guess is wrong.
    pub fn documents(mut self, supported: bool) -> Self {
        self.profile.capabilities.documents = Some(supported);
        self
    }

    /// Sets what the model costs, for [`Usage::cost_usd`](crate::Usage::cost_usd) and for budgets.
    pub fn prices(mut self, prices: Prices) -> Self {
        self.profile.prices = Some(prices);
        self
    }

    /// Sets how long one call may take in all. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.provider.timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// Sets how long the provider may be silent. The default is three minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.provider.idle_timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// Sets how often a call that failed before any output is made again, up to 10. The default is
    /// 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.provider.max_retries = retries;
        self
    }

    /// Adds a model that takes over the rest of a run once this one, and any added before, has
    /// failed.
    pub fn fallback(mut self, other: impl Into<Model>) -> Self {
        let other = other.into();
        let chain = match self.fallback.take() {
            Some(first) => first.fallback(other),
            None => other,
        };
        self.fallback = Some(Box::new(chain));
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

    /// Sets a field of every request, such as `temperature`. An object is merged, and null removes
    /// the field.
    pub fn body_field(
        mut self,
        name: impl Into<String>,
        value: impl Into<serde_json::Value>,
    ) -> Self {
        self.profile.body.insert(name.into(), value.into());
        self
    }

    /// Checks the model's settings, and makes the route by which the gateway calls it. With
    /// `includes_responses`, the provider's errors carry their HTTP exchange.
    #[allow(clippy::only_used_in_recursion, reason = "only some features connect")]
    pub(crate) fn route(
        self,
        connector: &Connector,
        plain_http_origins: &[String],
        includes_responses: bool,
    ) -> Result<Route> {
        let Self {
            name,
            profile,
            provider: settings,
            api_key,
            custom,
            fallback,
        } = self;
        let with_key = api_key.map(|key| connector.with_credential(GIVEN_KEY, key));
        let own_connector = with_key.as_ref().unwrap_or(connector);
        crate::config::check_provider(&settings, plain_http_origins)
            .and_then(|()| profile.check(&settings))
            .map_err(|fault| within(&format!("for the model {name},"), &fault))?;
        for reference in settings.credential_references() {
            own_connector.credentials.notice(reference);
        }

        let provider = match custom {
            Some(custom) => custom,
            #[cfg(feature = "__providers")]
            None if settings.kind != ProviderKind::Echo => {
                use crate::adapters::providers::{Connection, provider};
                let connection = Connection::new(&settings, own_connector, includes_responses)?;
                provider(connection, &settings, &profile)
            }
            None => Arc::new(Echo),
        };
        let limits = profile.limits(&settings);
        Ok(Route {
            profile: name,
            provider,
            vendor: settings.vendor(),
            takes_documents: profile.takes_documents(&settings),
            origin: format!(
                "{} {} {}",
                settings.kind,
                settings.base_url.as_deref().unwrap_or_default(),
                profile.model
            ),
            takes_tools: profile.capabilities.tool_calls,
            max_output_tokens: limits.max_output,
            takes_images: profile.capabilities.images,
            stated_input_budget: (limits.window != UNBOUNDED).then(|| limits.input_budget()),
            prices: profile.prices(&settings),
            hosted_tools: profile.hosted_tools,
            max_retries: settings.max_retries,
            fallback: fallback
                .map(|model| {
                    model
                        .route(connector, plain_http_origins, includes_responses)
                        .map(Box::new)
                })
                .transpose()?,
            model: profile.model,
        })
    }
}

impl Config {
    /// Gives the model of each role. A profile is also a role of its own name, unless a role has
    /// that name.
    pub(crate) fn models(&self) -> BTreeMap<String, Model> {
        let Models {
            profiles,
            roles,
            fallbacks,
        } = &self.0.models;
        let own_names = profiles.keys().map(|name| (name, name));
        let mut models = BTreeMap::new();
        for (role, name) in own_names.chain(roles) {
            let Some(mut model) = self.model(name) else {
                continue;
            };
            let fallback_names = fallbacks.get(role).into_iter().flatten();
            for fallback in fallback_names.filter_map(|name| self.model(name)) {
                model = model.fallback(fallback);
            }
            models.insert(role.clone(), model);
        }
        models
    }

    /// Gives the model of the profile with this name, without fallbacks.
    pub(crate) fn model(&self, name: &str) -> Option<Model> {
        let profile = self.0.models.profiles.get(name)?.clone();
        let providers = &self.0.providers.profiles;
        let provider = providers.get(&profile.provider_profile)?.clone();
        Some(Model::of_profiles(name.into(), profile, provider))
    }
}
