//! Operations on the Agent Plugins that are installed in the home.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::plugin_source::PluginSource;
use super::replies::Uninstalled;
use crate::adapters::plugins::registry::Registry;
use crate::adapters::plugins::{self, Audience, Package, PluginInfo, manifest};
use crate::base::blocking;
use crate::call::{Local, operations};
use crate::compose::Setup;
use crate::compose::installed::installed_plugins;

operations!(
    /// Lists the installed plugins by name.
    #[operation("plugins.list", Owner, Read)]
    async fn list(local: &Local) -> Result<Vec<PluginInfo>> {
        let home = local.setup.home.clone();
        blocking(move || {
            let readable = installed_plugins(&home)?.all().into_iter().flatten();
            Ok(readable.map(|plugin| plugin.info).collect())
        })
        .await
    }

    /// Describes an installed plugin.
    #[operation("plugins.show", Owner, Read)]
    async fn show(local: &Local, id: String) -> Result<PluginInfo> {
        let home = local.setup.home.clone();
        blocking(move || Ok(installed_plugins(&home)?.get(&id)?.info)).await
    }

    /// Describes a plugin that need not be installed.
    #[operation("plugins.validate", Owner, Administer)]
    #[serde(transparent)]
    async fn validate(local: &Local, source: PluginSource) -> Result<PluginInfo> {
        let describe = |_, package| Ok(manifest::read(&package)?.info);
        with_package(local, "plugin.read", source, Audience::Local, describe).await
    }

    /// Copies a plugin into the home, disabled. Nothing of it runs.
    #[operation("plugins.install", Owner, Administer)]
    #[serde(transparent)]
    async fn install(local: &Local, source: PluginSource) -> Result<PluginInfo> {
        with_package(
            local,
            "plugin.install",
            source,
            Audience::Local,
            |setup, package| {
                plugins::install(
                    &installed_plugins(&setup.home)?,
                    &package,
                    &setup.config.0.plugins,
                )
            },
        )
        .await
    }

    /// Uploads a plugin to a registry, with the source's credential.
    #[operation("plugins.push", Owner, Administer)]
    async fn push(
        local: &Local,
        source: PluginSource,
        /// Where to: `oci://HOST/REPOSITORY:TAG`.
        reference: String,
    ) -> Result<PluginInfo> {
        let setup = local.setup.clone();
        administer(local, "plugin.push", reference.clone(), async move {
            let package = source.fetch(&setup, Audience::Public).await?;
            let pack = move || Ok((manifest::read(&package)?.info, package.archive()?));
            let (info, archive) = blocking(pack).await?;
            let credential = source.credential.as_deref();
            let mut registry = Registry::new(&reference, credential, &setup.connector).await?;
            registry.push(&archive).await?;
            Ok(info)
        })
        .await
    }

    /// Offers a plugin's skills and servers to models. The access rules still decide each use.
    #[operation("plugins.enable", Owner, Administer)]
    async fn enable(local: &Local, id: String) -> Result<PluginInfo> {
        set_enabled(local, "plugin.enable", id, true).await
    }

    /// Stops offering a plugin's skills and servers.
    #[operation("plugins.disable", Owner, Administer)]
    async fn disable(local: &Local, id: String) -> Result<PluginInfo> {
        set_enabled(local, "plugin.disable", id, false).await
    }

    /// Removes a plugin, with its data.
    #[operation("plugins.uninstall", Owner, Administer)]
    async fn uninstall(local: &Local, id: String) -> Result<Uninstalled> {
        let home = local.setup.home.clone();
        let name = id.clone();
        let remove = blocking(move || installed_plugins(&home)?.remove(&name));
        administer(local, "plugin.uninstall", id.clone(), remove).await?;
        Ok(Uninstalled::new(&id))
    }
);

async fn set_enabled(
    local: &Local,
    action: &'static str,
    id: String,
    is_enabled: bool,
) -> Result<PluginInfo> {
    let setup = local.setup.clone();
    let name = id.clone();
    let change = blocking(move || {
        let installed = installed_plugins(&setup.home)?;
        let mut plugin = installed.get(&name)?;
        if is_enabled {
            plugin.info.check_signer(&setup.config.0.plugins)?;
        }
        plugin.info.enabled = is_enabled;
        installed.put(&name, &plugin)?;
        Ok(plugin.info)
    });
    administer(local, action, id, change).await
}

/// Fetches a plugin and hands it to `work`, which may block, as one effect.
pub(crate) async fn with_package(
    local: &Local,
    action: &'static str,
    source: PluginSource,
    audience: Audience,
    work: impl FnOnce(Arc<Setup>, Package) -> Result<PluginInfo> + Send + 'static,
) -> Result<PluginInfo> {
    let setup = local.setup.clone();
    administer(local, action, source.location.clone(), async move {
        let package = source.fetch(&setup, audience).await?;
        blocking(move || work(setup, package)).await
    })
    .await
}

/// Does the owner's work on `resource` through the gateway.
async fn administer<T: Serialize + DeserializeOwned>(
    local: &Local,
    action: &'static str,
    resource: String,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    local.require_owner()?;
    local
        .perform(action, ActionClass::Administration, resource, work)
        .await
}
