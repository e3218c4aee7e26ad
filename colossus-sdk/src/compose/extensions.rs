//! Gathers what a workspace's extensions offer. Nothing is started or reached here.
#![cfg_attr(
    not(all(
        feature = "plugins",
        feature = "integrations",
        feature = "search",
        feature = "opa"
    )),
    allow(unused)
)]

use std::path::Path;
use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::ports::Policy;

use super::options::Options;
use crate::adapters;
use crate::adapters::{Connector, Offer};
use crate::base::not_built;
use crate::config::{Document, PolicyKind};
use crate::home::Home;

/// The action of asking a provider for its models.
pub(crate) const DISCOVERY_ACTION: &str = "provider.models";

/// The actions that are no tool's.
pub(crate) const ACTIONS: [&str; 14] = [
    "cloud.enroll",
    "mcp.auth",
    "mcp.prompts",
    "skill.trust",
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

/// The names of the extensions whose tools a model has to search for.
#[derive(Default)]
pub(crate) struct Searched {
    pub servers: Vec<String>,
    pub integrations: Vec<String>,
}

/// What a workspace's MCP servers, plugins, integrations and web search offer.
#[derive(Default)]
pub(crate) struct Extensions {
    pub offers: Vec<Offer>,
    pub warnings: Vec<String>,
    pub searched: Searched,
    #[cfg(feature = "mcp")]
    pub servers: Arc<adapters::mcp::Servers>,
}

/// Gathers the document's web search and, with `home`, its user's integrations. It fails
/// if the document needs a feature that this build lacks.
pub(crate) fn gather(
    document: &Document,
    home: Option<&Home>,
    connector: &Connector,
) -> Result<Extensions> {
    if !cfg!(feature = "mcp") && !document.mcp.servers.is_empty() {
        return Err(not_built("MCP client", "mcp"));
    }
    if !cfg!(feature = "shell") && !document.hooks.is_empty() {
        return Err(not_built("hooks that are programs", "shell"));
    }
    if !cfg!(feature = "search") && !document.search.profiles.is_empty() {
        return Err(not_built("web search", "search"));
    }
    notice_credentials(document, connector);

    let mut extensions = Extensions::default();
    #[cfg(feature = "search")]
    extensions
        .offers
        .extend(adapters::search::offers(&document.search, connector));

    #[cfg(feature = "integrations")]
    if let Some(home) = home {
        extensions.add_integrations(document, home, connector)?;
    }
    Ok(extensions)
}

/// Has the credentials of servers and search profiles redacted, even if they are never used.
fn notice_credentials(document: &Document, connector: &Connector) {
    let servers = document.mcp.servers.values();
    let server_references = servers.flat_map(|server| server.credential_references());
    let search_profiles = document.search.profiles.values();
    let search_references = search_profiles.flat_map(|profile| &profile.credential_reference);
    for reference in server_references
        .chain(search_references)
        .chain(&document.policy.credential_reference)
    {
        connector.credentials.notice(reference);
    }
}

impl Extensions {
    /// Turns an error into a warning, so that one broken extension does not stop the others.
    fn ok_or_warn<T>(&mut self, loaded: Result<T>) -> Option<T> {
        if let Err(error) = &loaded {
            self.warnings.push(error.to_string());
        }
        loaded.ok()
    }

    /// Offers the tools of MCP servers.
    #[cfg(feature = "mcp")]
    pub(super) fn add_servers(&mut self, servers: Vec<adapters::mcp::Server>, options: &Options) {
        let mut by_name = std::collections::BTreeMap::new();
        for mut server in servers {
            server.answerer = options.answerer.clone();
            by_name.insert(server.name.clone(), Arc::new(server));
        }
        self.servers = Arc::new(adapters::mcp::Servers(by_name));
        self.offers.extend(adapters::mcp::offers(&self.servers));
        self.searched.servers.extend(self.servers.0.keys().cloned());
    }

    /// Offers the tools of the connected integrations.
    #[cfg(feature = "integrations")]
    fn add_integrations(
        &mut self,
        document: &Document,
        home: &Home,
        connector: &Connector,
    ) -> Result<()> {
        for loaded in installed_integrations(home)?.all() {
            let Some(integration) = self.ok_or_warn(loaded) else {
                continue;
            };
            if !integration.info.connected {
                continue;
            }
            let name = integration.info.id.clone();
            let offers =
                adapters::integrations::call::offers(integration, &document.sandbox, connector);
            if offers.iter().any(|offer| offer.deferred) {
                self.searched.integrations.push(name);
            }
            self.offers.extend(offers);
        }
        Ok(())
    }
}

/// Combines the document's policy with the host's `own`.
pub(crate) fn policy(
    document: &Document,
    workspace: &Path,
    connector: &Connector,
    own: Option<Arc<dyn Policy>>,
) -> Result<Option<Arc<dyn Policy>>> {
    match document.policy.kind {
        PolicyKind::BuiltIn => Ok(own),
        #[cfg(feature = "opa")]
        PolicyKind::Opa => Ok(Some(Arc::new(adapters::opa::Opa::new(
            &document.policy,
            workspace,
            connector,
            own,
        )?))),
        #[cfg(not(feature = "opa"))]
        PolicyKind::Opa => Err(not_built("OPA client", "opa")),
    }
}

/// The integrations that the home's user has imported.
#[cfg(feature = "integrations")]
pub(crate) fn installed_integrations(
    home: &Home,
) -> Result<crate::home::InstalledRecords<adapters::integrations::Integration>> {
    crate::home::InstalledRecords::new(home, "integration")
}
