//! Gathers what a workspace's extensions offer. Nothing is started or reached here.
#![cfg_attr(
    not(all(feature = "plugins", feature = "integrations", feature = "search", feature = "opa")),
    allow(unused)
)]

use std::path::Path;
use std::sync::Arc;

use crate::Result;
use crate::adapters::{self, Connector, Means, Offer};
use crate::config::{Document, PolicyKind, not_built};
use crate::home::Home;
use crate::ports::Policy;

/// The actions that are no tool's.
pub(crate) const ACTIONS: [&str; 11] = [
    "mcp.auth",
    "plugin.read",
    "plugin.install",
    "plugin.enable",
    "plugin.disable",
    "plugin.uninstall",
    "plugin.push",
    "integration.import",
    "integration.connect",
    "integration.disconnect",
    "integration.remove",
];

#[derive(Default)]
pub(crate) struct Extensions {
    pub offers: Vec<Offer>,
    pub warnings: Vec<String>,
    /// The MCP servers, and the integrations, whose tools a model has to search for.
    pub searched: (Vec<String>, Vec<String>),
    #[cfg(feature = "mcp")]
    pub servers: Arc<adapters::mcp::Servers>,
}

/// With `home`, what its user has installed is included.
pub(crate) fn gather(
    document: &Document,
    home: Option<&Home>,
    connector: &Connector,
    means: &Means,
) -> Result<Extensions> {
    let lacking = [
        ("MCP client", "mcp", cfg!(feature = "mcp") || document.mcp.servers.is_empty()),
        ("web search", "search", cfg!(feature = "search") || document.search.profiles.is_empty()),
    ];
    if let Some((what, feature, _)) = lacking.into_iter().find(|(.., is_built)| !is_built) {
        return Err(not_built(what, feature));
    }
    let search_keys = document.search.profiles.values().flat_map(|profile| &profile.credential_reference);
    document
        .mcp
        .servers
        .values()
        .flat_map(|server| server.credential_references())
        .chain(search_keys)
        .for_each(|reference| connector.credentials.notice(reference));

    let mut all = Extensions::default();
    #[cfg(feature = "search")]
    all.offers.extend(adapters::search::offers(&document.search, connector));
    #[cfg(feature = "mcp")]
    {
        use adapters::mcp::{Server, Servers, offers};
        let mut servers: Vec<_> = document
            .mcp
            .servers
            .iter()
            .map(|(name, settings)| Server::new(name.clone(), settings.clone(), connector, means))
            .collect();
        #[cfg(feature = "plugins")]
        servers.extend(all.add_plugins(document, home, connector, means)?);
        all.servers =
            Arc::new(Servers(servers.into_iter().map(|server| (server.name.clone(), Arc::new(server))).collect()));
        all.offers.extend(offers(&all.servers));
        all.searched.0.extend(all.servers.0.keys().cloned());
    }
    #[cfg(feature = "integrations")]
    for found in home.map(crate::integrations::shelf).transpose()?.iter().flat_map(|shelf| shelf.all()) {
        if let Some(integration) = all.unless_broken(found).filter(|integration| integration.info.connected) {
            let (name, offers) = (
                integration.info.id.clone(),
                adapters::integrations::call::offers(integration, &document.sandbox, connector),
            );
            all.searched.1.extend(offers.iter().any(|offer| offer.deferred).then_some(name));
            all.offers.extend(offers);
        }
    }

    Ok(all)
}

impl Extensions {
    fn unless_broken<T>(&mut self, found: Result<T>) -> Option<T> {
        found.map_err(|error| self.warnings.push(error.to_string())).ok()
    }

    #[cfg(feature = "plugins")]
    fn add_plugins(
        &mut self,
        document: &Document,
        home: Option<&Home>,
        connector: &Connector,
        means: &Means,
    ) -> Result<Vec<adapters::mcp::Server>> {
        use adapters::plugins::{Installation, Placement, skills};
        let (mut servers, mut all_skills) = (Vec::new(), std::collections::BTreeMap::new());
        if let Some(shelf) = home.map(crate::plugins::shelf).transpose()? {
            for found in shelf.all() {
                let Some(Installation { info, declared }) =
                    self.unless_broken(found).filter(|found| found.info.enabled)
                else {
                    continue;
                };
                let Some(place) = self
                    .unless_broken(info.check_signer(&document.plugins).and_then(|()| Placement::of(&shelf, &info)))
                else {
                    continue;
                };
                all_skills.extend(
                    info.skills
                        .into_iter()
                        .map(|skill| (format!("{}:{}", info.id, skill.name), (skill.description, place.clone()))),
                );
                for (name, declared) in declared {
                    let mut server = adapters::mcp::Server::new(name, declared.settings, connector, means);
                    server.plugin.insert(place.clone()).cwd = declared.cwd;
                    servers.push(server);
                }
            }
        }
        self.offers.push(skills::offer(all_skills));
        Ok(servers)
    }
}

/// The document's policy, together with the host's own.
pub(crate) fn policy(
    document: &Document,
    workspace: &Path,
    connector: &Connector,
    own: Option<Arc<dyn Policy>>,
) -> Result<Option<Arc<dyn Policy>>> {
    match document.policy.kind {
        PolicyKind::BuiltIn => Ok(own),
        #[cfg(feature = "opa")]
        PolicyKind::Opa => Ok(Some(Arc::new(adapters::opa::Opa::new(&document.policy, workspace, connector, own)?))),
        #[cfg(not(feature = "opa"))]
        PolicyKind::Opa => Err(not_built("OPA client", "opa")),
    }
}

impl crate::Colossus {
    /// Does work that is no tool's through the gateway. It is dropped, as failed, if the caller gives up.
    #[cfg(any(feature = "mcp", feature = "integrations"))]
    pub(crate) async fn operate<T, F>(
        &self,
        (action, class): (&'static str, crate::ActionClass),
        resource: String,
        work: F,
    ) -> Result<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        use crate::{Error, ErrorKind};
        let operation = colossus_core::gateway::Operation::new(work, async |permit, call| {
            let done = call.cancellation().run_until_cancelled(permit.into_request()).await;
            adapters::to_json(&done.unwrap_or_else(|| Err(Error::new(ErrorKind::Tool, "it was cancelled part-way")))?)
        });
        let json = self
            .agent
            .operate(action, class, serde_json::json!({"target": resource}), operation.touching([resource]))
            .await?;
        serde_json::from_str(&json).map_err(|cause| {
            Error::new(ErrorKind::Tool, format!("{action} was done, but its result cannot be read")).with_source(cause)
        })
    }

    /// What is installed in the home is its user's, and no tenant's.
    #[cfg(any(
        feature = "mcp-oauth",
        feature = "plugins",
        feature = "integrations",
        feature = "memory",
        feature = "worker"
    ))]
    pub(crate) fn require_owner(&self) -> Result<()> {
        self.agent.whole_journal().map(drop)
    }
}
