//! Gives each role the route to its model.

use std::collections::{BTreeMap, BTreeSet};

use colossus_core::agent::PRIMARY_ROLE;
use colossus_core::contracts::Result;
use colossus_core::gateway::RISK_ROLE;
use colossus_core::ports::Route;

use super::model::Model;
use crate::adapters::Connector;
use crate::config::Config;

/// The roles of the models that help a run. A role without a model of its own uses the model of the
/// run that it helps, or else the primary one.
const FALLBACK_ROLES: [&str; 6] = [
    RISK_ROLE,
    "context_summarizer",
    "subagent_default",
    "research_planner",
    "research_worker",
    "research_synthesizer",
];

/// The helpers' roles to which neither the document nor the host gives a model.
pub(super) fn unconfigured_roles(
    config: &Config,
    own: &BTreeMap<String, Model>,
) -> BTreeSet<String> {
    let configured = config.models();
    let has_model = |role: &str| own.contains_key(role) || configured.contains_key(role);
    FALLBACK_ROLES
        .into_iter()
        .filter(|role| !has_model(role))
        .map(Into::into)
        .collect()
}

/// Makes the route of every role. The host's `own` models replace the document's, and a document
/// that names no primary model gets the echo model.
pub(super) fn routes(
    config: &Config,
    own: BTreeMap<String, Model>,
    has_document: bool,
    connector: &Connector,
) -> Result<BTreeMap<String, Route>> {
    // Noticed credentials are redacted even if they are never used.
    let document = &config.0;
    let exporter_reference = document.audit.exporter.credential_reference.iter();
    let profiles = document.providers.profiles.values();
    let provider_references = profiles.flat_map(|profile| profile.credential_references());
    for reference in exporter_reference.chain(provider_references) {
        connector.credentials.notice(reference);
    }

    let mut routes = BTreeMap::new();
    for (role, model) in config.models().into_iter().chain(own) {
        let route = model.route(connector, &document.sandbox.network_destinations, false)?;
        routes.insert(role, route);
    }
    if has_document && !routes.contains_key(PRIMARY_ROLE) {
        routes.insert(
            PRIMARY_ROLE.into(),
            Model::echo().route(connector, &[], false)?,
        );
    }
    if let Some(primary) = routes.get(PRIMARY_ROLE).cloned() {
        for role in FALLBACK_ROLES {
            routes.entry(role.into()).or_insert_with(|| primary.clone());
        }
    }
    Ok(routes)
}
