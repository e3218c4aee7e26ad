//! A workspace's providers and models: what is configured, what they offer, and whether they answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{ProviderProfile, names_one};
use crate::{Check, Colossus, Error, ErrorKind, Prices, ProviderKind, Report, Result};

/// The action of asking a provider for its models.
pub(crate) const DISCOVERY_ACTION: &str = "provider.models";

/// A provider profile of the configuration.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProviderInfo {
    /// Its name.
    pub id: String,
    /// The API that it speaks.
    pub kind: ProviderKind,
    /// Where it is.
    pub base_url: Option<String>,
    /// Where its credential is.
    pub credential_reference: Option<String>,
}

/// A model profile of the configuration.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its name.
    pub id: String,
    /// The name of its provider profile.
    pub provider_profile: String,
    /// The provider's name for the model.
    pub model: String,
    /// Its window.
    pub context_window_tokens: u32,
    /// The most tokens in a reply.
    pub max_output_tokens: u32,
    /// The most tokens in a request.
    pub input_budget_tokens: u64,
    /// What it costs.
    pub prices: Option<Prices>,
}

/// Where a model role leads.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RouteInfo {
    /// The role.
    pub id: String,
    /// The model profile.
    pub profile: String,
    /// The provider's name for the model.
    pub model: String,
    /// The profiles that are tried in turn when it fails.
    pub fallbacks: Vec<String>,
}

/// A model as its provider describes it. `None` is what the provider does not declare. None of it is trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelCard {
    /// What a request calls it.
    pub id: String,
    /// What people call it.
    pub name: Option<String>,
    /// Its window.
    pub context_window_tokens: Option<u32>,
    /// The most tokens in a reply.
    pub max_output_tokens: Option<u32>,
    /// Whether it calls tools.
    pub tool_calls: Option<bool>,
    /// Whether it sees images.
    pub images: Option<bool>,
}

/// What a provider was sent and what it answered, without credentials. It is never stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderResponse {
    /// The request's URL.
    pub request_url: String,
    /// The request's JSON, if it had any.
    pub request_body: Option<Value>,
    /// The status, if there was a response.
    pub status: Option<u16>,
    /// Its `Content-Type`.
    pub content_type: Option<String>,
    /// Its `Content-Encoding`.
    pub content_encoding: Option<String>,
    /// `utf-8`, or `utf-8-lossy` if some bytes were replaced.
    pub body_encoding: String,
    /// At most 16 KiB of it.
    pub body: String,
    /// There was more.
    pub truncated: bool,
}

#[cfg(feature = "__providers")]
impl ProviderResponse {
    pub(crate) fn of_request(url: &str, json: Option<&[u8]>) -> Self {
        Self {
            request_url: url.into(),
            request_body: json.and_then(|json| serde_json::from_slice(json).ok()),
            ..Self::default()
        }
    }

    pub(crate) fn explaining(self, error: Error) -> Error {
        error.with_exchange(serde_json::to_string(&self).unwrap_or_default())
    }
}

/// The providers and models of an open workspace.
#[derive(Clone, Debug)]
pub struct Providers {
    pub(crate) colossus: Colossus,
    pub(crate) explains: bool,
}

impl Providers {
    /// The configuration's provider profiles.
    pub fn profiles(&self) -> Vec<ProviderInfo> {
        let info = |(id, profile): (&String, &ProviderProfile)| {
            let ProviderProfile { kind, base_url, credential_reference, .. } = profile.clone();
            ProviderInfo { id: id.clone(), kind, base_url, credential_reference }
        };
        self.colossus.setup.config.0.providers.profiles.iter().map(info).collect()
    }

    /// The configuration's model profiles.
    pub fn models(&self) -> Vec<ModelInfo> {
        let profiles = self.colossus.setup.config.0.models.profiles.clone().into_iter();
        let info = profiles.map(|(id, profile)| ModelInfo {
            id,
            input_budget_tokens: profile.input_budget(),
            provider_profile: profile.provider_profile,
            model: profile.model,
            context_window_tokens: profile.context_window_tokens,
            max_output_tokens: profile.max_output_tokens,
            prices: profile.prices,
        });
        info.collect()
    }

    /// Every role, with the models that the host gave.
    pub fn routes(&self) -> Vec<RouteInfo> {
        let routes = self.colossus.agent.runtime.gateway.routes.iter();
        let info = routes.map(|(role, route)| RouteInfo {
            id: role.clone(),
            profile: route.profile.clone(),
            model: route.model.clone(),
            fallbacks: route.chain().skip(1).map(|other| other.profile.clone()).collect(),
        });
        info.collect()
    }

    /// Asks the provider of a profile for its models, as the action `provider.models`.
    pub async fn discover(&self, profile: &str) -> Result<Vec<ModelCard>> {
        let profiles = &self.colossus.setup.config.0.providers.profiles;
        names_one("the provider", profile, "providers.profiles", profiles)?;
        #[cfg(feature = "__providers")]
        if profiles[profile].kind != ProviderKind::Echo {
            use crate::adapters::{providers::Connection, to_json};
            let connection = Connection::new(&profiles[profile], &self.colossus.setup.connector, self.explains)?;
            let operation = colossus_core::gateway::Operation::new(connection, async |permit, _| {
                to_json(&permit.into_request().models().await?)
            });
            let (arguments, operation) =
                (serde_json::json!({"profile": profile}), operation.touching(profiles[profile].base_url.clone()));
            let cards = self
                .colossus
                .agent
                .operate(DISCOVERY_ACTION, crate::ActionClass::Provider, arguments, operation)
                .await?;
            return serde_json::from_str(&cards).map_err(|cause| {
                Error::new(ErrorKind::Provider, "the list of models cannot be read").with_source(cause)
            });
        }
        Ok(vec![ModelCard { id: "echo".into(), ..ModelCard::default() }])
    }

    /// Has each check that fails include its [`ProviderResponse`].
    pub fn include_responses(self) -> Self {
        Self { explains: true, ..self }
    }

    /// Asks one provider, or all, for its models, and one of its configured models for a word, which may cost a little.
    pub async fn check_provider(&self, profile: Option<&str>) -> Result<Report> {
        let (document, mut checks) = (&self.colossus.setup.config.0, Vec::new());
        profile
            .map(|name| names_one("the provider", name, "providers.profiles", &document.providers.profiles))
            .transpose()?;
        for name in document.providers.profiles.keys().filter(|name| profile.is_none_or(|wanted| wanted == *name)) {
            let listed = self.discover(name).await.map(|cards| format!("it lists {} models", cards.len()));
            let answered = match document.models.profiles.iter().find(|(_, model)| model.provider_profile == *name) {
                Some((model, _)) => Some(self.probe(model).await),
                None => None,
            };
            // Not every server that answers has a list.
            let listed = if answered.as_ref().is_some_and(|check| check.ok) {
                listed.or_else(|error| Ok(format!("it answers, but lists no models: {}", error.message())))
            } else {
                listed
            };
            checks.extend([Check::new(format!("provider {name}"), listed)].into_iter().chain(answered));
        }
        Ok(report(checks, "provider"))
    }

    /// Asks the model of one profile, or of all, for a word.
    pub async fn check_model(&self, profile: Option<&str>) -> Result<Report> {
        let (profiles, mut checks) = (&self.colossus.setup.config.0.models.profiles, Vec::new());
        profile.map(|name| names_one("the model", name, "models.profiles", profiles)).transpose()?;
        for name in profiles.keys().filter(|name| profile.is_none_or(|wanted| wanted == *name)) {
            checks.push(self.probe(name).await);
        }
        Ok(report(checks, "model"))
    }

    async fn probe(&self, name: &str) -> Check {
        let setup = &self.colossus.setup;
        let answering = async {
            let model =
                setup.config.model(name).ok_or_else(|| Error::new(ErrorKind::NotFound, "there is no such profile"))?;
            let route = model.max_retries(0).route(
                &setup.connector,
                &setup.config.0.sandbox.network_destinations,
                self.explains,
            )?;
            let detail = format!("{} answers", route.model);
            match self.colossus.agent.probe(route).await {
                Err(error) if error.kind() != ErrorKind::OutputLimit => Err(error),
                _ => Ok(detail),
            }
        };
        Check::new(format!("model {name}"), answering.await)
    }
}

fn report(mut checks: Vec<Check>, what: &str) -> Report {
    let none = || crate::config::invalid(format!("no {what} is configured")).with_remedy("set one up");
    checks.extend(checks.is_empty().then(|| Check::new(what, Err(none()))));
    Report::new(checks)
}
