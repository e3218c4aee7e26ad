//! Operations on the HTTP APIs that have been imported into the home.

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::ActionClass;

use super::replies::Removed;
use crate::adapters::integrations::{Integration, IntegrationInfo, openapi};
use crate::base::{Reference, blocking};
use crate::call::{Local, operations};
use crate::compose::extensions::installed_integrations;
use crate::home::InstalledRecords;

/// The names of built-in tools and actions begin with these, now or later.
const RESERVED_NAMES: [&str; 21] = [
    "agent",
    "decision",
    "filesystem",
    "git",
    "goal",
    "integration",
    "mcp",
    "memory",
    "network",
    "patch",
    "plan",
    "plugin",
    "provider",
    "research",
    "shell",
    "skill",
    "task",
    "tool",
    "user",
    "web",
    "workflow",
];

operations!(
    /// Lists the integrations by name.
    #[operation("integrations.list", Owner, Read)]
    async fn list(local: &Local) -> Result<Vec<IntegrationInfo>> {
        let home = local.setup.home.clone();
        blocking(move || {
            let readable = installed_integrations(&home)?.all().into_iter().flatten();
            Ok(readable.map(|integration| integration.info).collect())
        })
        .await
    }

    /// Describes an integration.
    #[operation("integrations.show", Owner, Read)]
    async fn show(local: &Local, id: String) -> Result<IntegrationInfo> {
        let home = local.setup.home.clone();
        blocking(move || Ok(installed_integrations(&home)?.get(&id)?.info)).await
    }

    /// Adds or replaces an integration, disconnected.
    #[operation("integrations.import-openapi", Owner, Administer)]
    async fn import(
        local: &Local,
        /// Its name, with which the names of its tools begin.
        id: String,
        /// The text of an OpenAPI 3.0 or 3.1 document, in JSON or YAML.
        document: String,
        /// The API's address, instead of the document's first server.
        base_url: Option<String>,
        /// Only the operations that match one of these: an `operationId`, its start and a `*`, or
        /// `tag:NAME`.
        #[serde(default)]
        only: Vec<String>,
    ) -> Result<IntegrationInfo> {
        check_name(&id)?;
        let destinations = local.setup.config.0.sandbox.network_destinations.clone();
        change(local, "integration.import", &id, move |installed, name| {
            let integration = openapi::import(&document, name, base_url, &only, &destinations)?;
            installed.put(name, &integration)
        })
        .await?;
        Self::show(local, id).await
    }

    /// Offers an integration's tools, and lets them reach its address.
    #[operation("integrations.connect", Owner, Administer)]
    async fn connect(
        local: &Local,
        id: String,
        /// Where its credential is, such as `env:VARIABLE`.
        credential_reference: Option<String>,
    ) -> Result<IntegrationInfo> {
        if let Some(reference) = &credential_reference {
            Reference::parse(reference)?;
        }
        change(local, "integration.connect", &id, move |installed, name| {
            let mut integration = installed.get(name)?;
            integration.info.connected = true;
            integration.info.credential_reference = credential_reference;
            installed.put(name, &integration)
        })
        .await?;
        Self::show(local, id).await
    }

    /// Stops offering an integration's tools, and forgets the reference to its credential.
    #[operation("integrations.disconnect", Owner, Administer)]
    async fn disconnect(local: &Local, id: String) -> Result<IntegrationInfo> {
        change(local, "integration.disconnect", &id, |installed, name| {
            let mut integration = installed.get(name)?;
            integration.info.connected = false;
            integration.info.credential_reference = None;
            installed.put(name, &integration)
        })
        .await?;
        Self::show(local, id).await
    }

    /// Removes an integration.
    #[operation("integrations.remove", Owner, Administer)]
    async fn remove(local: &Local, id: String) -> Result<Removed> {
        change(local, "integration.remove", &id, |installed, name| {
            installed.remove(name)
        })
        .await?;
        Ok(Removed::new(&id))
    }
);

fn check_name(name: &str) -> Result<()> {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_plain && (1..=24).contains(&name.len()) && !RESERVED_NAMES.contains(&name) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::InvalidInput,
        format!("{name:?} cannot name an integration"),
    )
    .with_remedy("use up to 24 letters, digits and `-`, and no built-in tool's prefix"))
}

/// Changes the integration `name` through the gateway. `apply` may block.
async fn change(
    local: &Local,
    action: &'static str,
    name: &str,
    apply: impl FnOnce(&InstalledRecords<Integration>, &str) -> Result<()> + Send + 'static,
) -> Result<()> {
    local.require_owner()?;
    let home = local.setup.home.clone();
    let owned_name = name.to_owned();
    let work = blocking(move || apply(&installed_integrations(&home)?, &owned_name));
    local
        .perform(action, ActionClass::Administration, name.into(), work)
        .await
}
