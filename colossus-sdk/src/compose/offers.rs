//! The tools and the models that a gateway offers.

use std::collections::BTreeMap;

use colossus_core::agent::PRIMARY_ROLE;
use colossus_core::gateway::{Catalog, RISK_ROLE};
use colossus_core::ports::Route;

use crate::adapters::{self, Connector, Offer};
use crate::config::Config;

use crate::{Model, Result, Tool};

use super::Group;

/// Roles that use the primary model unless they have their own.
const FALLBACK_ROLES: [&str; 6] = [
    RISK_ROLE,
    "context_summarizer",
    "subagent_default",
    "research_planner",
    "research_worker",
    "research_synthesizer",
];

/// The host's tools, and the built-in ones: offered where their group is wanted, and else withheld.
pub(super) fn catalog(
    own: &[Tool],
    mut offers: Vec<Offer>,
    (servers, integrations): (Vec<String>, Vec<String>),
    wants: impl Fn(Group) -> bool,
) -> Result<Catalog> {
    let work = wants(Group::Work)
        .then(|| format!("tasks, decisions, {}plans", if cfg!(feature = "memory") { "memory, " } else { "" }));
    let sources: Vec<_> = work.into_iter().chain(servers.iter().cloned()).chain(integrations).collect();
    offers.push(Offer::extension(
        adapters::finder::tool(&sources, servers),
        sources.is_empty().then_some("there are no more tools to find"),
    ));

    let mut catalog = Catalog::default();
    own.iter().try_for_each(|tool| catalog.add(tool.adapter(), None))?;
    for Offer { group, tool, lacks, deferred } in offers {
        let withheld = group.map_or(Some("only host tools use it"), |group| {
            (!wants(group)).then_some("the host did not add its group").or(lacks)
        });
        // A host may use the name of a built-in tool that it does not offer.
        if withheld.is_none() || !own.iter().any(|own| own.name() == tool.name()) {
            catalog.add(tool.adapter(), withheld.map(Into::into))?;
            deferred.then(|| catalog.defer(tool.name()));
        }
    }
    Ok(catalog)
}

pub(super) fn routes(
    config: &Config,
    own: BTreeMap<String, Model>,
    has_document: bool,
    connector: &Connector,
) -> Result<BTreeMap<String, Route>> {
    let mut routes = BTreeMap::new();
    // So that they are redacted even if they are never used.
    config.0.audit.exporter.credential_reference.iter().for_each(|reference| connector.credentials.notice(reference));
    for profile in config.0.providers.profiles.values() {
        profile.credential_references().for_each(|reference| connector.credentials.notice(reference));
    }
    for (role, model) in config.models().into_iter().chain(own) {
        routes.insert(role, model.route(connector, &config.0.sandbox.network_destinations, false)?);
    }
    if has_document && !routes.contains_key(PRIMARY_ROLE) {
        routes.insert(PRIMARY_ROLE.into(), Model::echo().route(connector, &[], false)?);
    }
    if let Some(primary) = routes.get(PRIMARY_ROLE).cloned() {
        for role in FALLBACK_ROLES {
            routes.entry(role.into()).or_insert_with(|| primary.clone());
        }
    }
    Ok(routes)
}
