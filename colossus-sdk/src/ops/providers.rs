//! Operations on providers and models.

use colossus_core::contracts::{Error, ErrorKind, Result};

use crate::base::{Check, ModelCard, Report, invalid};
use crate::call::{Local, operations};
use crate::compose::{ModelInfo, ProviderInfo, RouteInfo};
use crate::config::ensure_defined;
use crate::config::quirks::Quirks;

operations!(
    /// Lists the configuration's provider profiles.
    #[operation("provider.profiles", Owner, Read)]
    async fn list_providers(local: &Local) -> Result<Vec<ProviderInfo>> {
        Ok(local.profiles().providers)
    }

    /// Lists the configuration's model profiles.
    #[operation("models.profiles", Owner, Read)]
    async fn list_models(local: &Local) -> Result<Vec<ModelInfo>> {
        Ok(local.profiles().models)
    }

    /// Lists the model that each role leads to.
    #[operation("models.routes", Owner, Read)]
    async fn list_routes(local: &Local) -> Result<Vec<RouteInfo>> {
        Ok(local.profiles().routes)
    }

    /// Asks the provider of a profile for its models, as the action `provider.models`.
    #[operation("provider.discover", Owner, Act)]
    async fn discover(
        local: &Local,
        profile: String,
        /// Has an error include what was sent and answered.
        #[serde(default)]
        include_provider_response: bool,
    ) -> Result<Vec<ModelCard>> {
        let profiles = &local.setup.config.0.providers.profiles;
        ensure_defined("the provider", &profile, "providers.profiles", profiles)?;
        ask_for_models(local, &profile, include_provider_response).await
    }

    /// Asks a provider for its models, and one of its configured models for a word.
    #[operation("provider.doctor", Owner, Act)]
    async fn check_provider(
        local: &Local,
        /// Without it, every provider is checked.
        profile: Option<String>,
        /// Has each check that fails include what was sent and answered.
        #[serde(default)]
        include_provider_response: bool,
    ) -> Result<Report> {
        let profiles = &local.setup.config.0.providers.profiles;
        if let Some(name) = &profile {
            ensure_defined("the provider", name, "providers.profiles", profiles)?;
        }
        let mut checks = Vec::new();
        for name in profiles.keys() {
            if profile.as_ref().is_none_or(|wanted| wanted == name) {
                checks.extend(try_provider(local, name, include_provider_response).await);
            }
        }
        Ok(report(checks, "provider"))
    }

    /// Asks a model for a word.
    #[operation("models.doctor", Owner, Act)]
    async fn check_model(
        local: &Local,
        /// Without it, every model is checked.
        profile: Option<String>,
        /// Has each check that fails include what was sent and answered.
        #[serde(default)]
        include_provider_response: bool,
    ) -> Result<Report> {
        let profiles = &local.setup.config.0.models.profiles;
        if let Some(name) = &profile {
            ensure_defined("the model", name, "models.profiles", profiles)?;
        }
        let mut checks = Vec::new();
        for name in profiles.keys() {
            if profile.as_ref().is_none_or(|wanted| wanted == name) {
                checks.push(try_model(local, name, include_provider_response).await);
            }
        }
        Ok(report(checks, "model"))
    }
);

/// Asks the provider of a profile that exists for its models.
#[cfg_attr(not(feature = "__providers"), expect(unused_variables))]
async fn ask_for_models(local: &Local, name: &str, explains: bool) -> Result<Vec<ModelCard>> {
    #[cfg(feature = "__providers")]
    if let Some(profile) = local.setup.config.0.providers.profiles.get(name)
        && profile.kind != crate::config::ProviderKind::Echo
    {
        use colossus_core::domain::ActionClass;
        use colossus_core::gateway::Operation;

        use crate::adapters::providers::Connection;
        use crate::compose::extensions::DISCOVERY_ACTION;

        let connection = Connection::new(profile, &local.setup.connector, explains)?;
        let operation = Operation::new(connection, async |permit, _| {
            crate::base::to_json(&permit.into_request().models().await?)
        });
        let operation = operation.touching(profile.base_url.clone());
        let arguments = serde_json::json!({"profile": name});
        let cards = local
            .agent
            .control()
            .operate(
                DISCOVERY_ACTION,
                ActionClass::Provider,
                arguments,
                operation,
            )
            .await?;
        return serde_json::from_str(&cards).map_err(|cause| {
            Error::new(ErrorKind::Provider, "the list of models cannot be read").with_source(cause)
        });
    }
    Ok(vec![ModelCard {
        id: "echo".into(),
        ..ModelCard::default()
    }])
}

/// Checks a provider's list of models and, if the configuration has one, the first of its models.
async fn try_provider(local: &Local, name: &str, explains: bool) -> Vec<Check> {
    let listed = ask_for_models(local, name, explains).await;
    let mut listed = listed.map(|cards| format!("it lists {} models", cards.len()));

    let mut models = local.setup.config.0.models.profiles.iter();
    let Some((model, _)) = models.find(|(_, model)| model.provider_profile == name) else {
        return vec![Check::new(format!("provider {name}"), listed)];
    };
    let answered = try_model(local, model, explains).await;
    let has_list = local
        .setup
        .config
        .0
        .providers
        .profiles
        .get(name)
        .is_none_or(|profile| Quirks::of(profile, "").lists_models);
    if !has_list {
        return vec![answered];
    }
    // Not every server that answers has a list.
    if answered.ok
        && let Err(error) = &listed
    {
        listed = Ok(format!(
            "it answers, but lists no models: {}",
            error.message()
        ));
    }
    vec![Check::new(format!("provider {name}"), listed), answered]
}

/// Asks the model of a profile for a word, without retries.
async fn try_model(local: &Local, name: &str, explains: bool) -> Check {
    let setup = &local.setup;
    let answering = async {
        let unknown = || Error::new(ErrorKind::NotFound, "there is no such profile");
        let model = setup.config.model(name).ok_or_else(unknown)?.max_retries(0);
        let destinations = &setup.config.0.sandbox.network_destinations;
        let route = model.route(&setup.connector, destinations, explains)?;
        let detail = format!("{} answers", route.model);
        match local.agent.control().probe_model(route).await {
            Err(error) if error.kind() != ErrorKind::OutputLimit => Err(error),
            _ => Ok(detail),
        }
    };
    Check::new(format!("model {name}"), answering.await)
}

/// A report that fails if there was nothing to check.
fn report(mut checks: Vec<Check>, subject: &str) -> Report {
    if checks.is_empty() {
        let error = invalid(format!("no {subject} is configured")).with_remedy("set one up");
        checks.push(Check::new(subject, Err(error)));
    }
    Report::new(checks)
}
