//! The handle for the Agent Plugins that are installed in the home.

use std::path::{Component, Path};

use colossus_core::contracts::{Error, ErrorKind, Result};

use crate::adapters::keys::{Keys, secret};
use crate::adapters::plugins::{Audience, PluginInfo, manifest};
use crate::call::{Local, Target};
use crate::home::replace_file;
use crate::ops;
use crate::ops::plugin_source::PluginSource;
use crate::platform::RealPath;

/// Manages the plugins that the user has installed in the home.
///
/// Each change is an administration action, and reaches the workspaces that are opened after it. A
/// method that takes a name fails with `NotFound` if no plugin has it.
#[derive(Clone, Debug)]
pub struct Plugins(pub(crate) Target);

impl Plugins {
    /// Lists the installed plugins, sorted by name.
    pub async fn list(&self) -> Result<Vec<PluginInfo>> {
        ops::plugins::list(&self.0).await
    }

    /// Describes the installed plugin with this name.
    pub async fn get(&self, name: &str) -> Result<PluginInfo> {
        ops::plugins::show(&self.0, name.into()).await
    }

    /// Reads and describes a plugin without installing it, as the action `plugin.read`. It fails if
    /// the plugin is invalid.
    pub async fn validate(&self, source: PluginSource) -> Result<PluginInfo> {
        ops::plugins::validate(&self.0, self.reachable(source)).await
    }

    /// Copies a plugin into the home, as the action `plugin.install`. It starts disabled, and
    /// nothing of it runs.
    pub async fn install(&self, source: PluginSource) -> Result<PluginInfo> {
        ops::plugins::install(&self.0, self.reachable(source)).await
    }

    /// Writes a plugin as a `.tar.gz` archive, as the action `plugin.read`. `signing_key` is a
    /// credential reference to an Ed25519 seed.
    ///
    /// From a folder, this and [`push`](Self::push) leave out what Git ignores, and files that hold
    /// credentials.
    ///
    /// It fails if the archive would lie inside the plugin's folder, and on a connected handle.
    pub async fn package(
        &self,
        source: PluginSource,
        archive: impl AsRef<Path>,
        signing_key: Option<&str>,
    ) -> Result<PluginInfo> {
        let local = self.0.local("write an archive")?;
        let archive = std::path::absolute(archive).map_err(|cause| {
            Error::new(ErrorKind::InvalidInput, "the archive has no path").with_source(cause)
        })?;
        if is_inside_folder(&archive, Path::new(&source.location)) {
            let cause = "the archive would become a part of the plugin";
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("write it outside the plugin's folder"));
        }
        let keys = match signing_key {
            Some(reference) => Some(signing_keys(local, reference).await?),
            None => None,
        };

        ops::plugins::with_package(
            local,
            "plugin.read",
            source,
            Audience::Public,
            move |_, mut package| {
                if let Some(keys) = &keys {
                    package.sign(keys);
                }
                let info = manifest::read(&package)?.info;
                replace_file(&archive, &package.archive()?)?;
                Ok(info)
            },
        )
        .await
    }

    /// Uploads a plugin to `oci://HOST/REPOSITORY:TAG` with the source's credential, as the action
    /// `plugin.push`.
    pub async fn push(&self, source: PluginSource, reference: &str) -> Result<PluginInfo> {
        ops::plugins::push(&self.0, self.reachable(source), reference.into()).await
    }

    /// Offers a plugin's skills and servers to models, as the action `plugin.enable`. The access
    /// rules still decide each use.
    pub async fn enable(&self, name: &str) -> Result<PluginInfo> {
        ops::plugins::enable(&self.0, name.into()).await
    }

    /// Stops offering a plugin's skills and servers, as the action `plugin.disable`.
    pub async fn disable(&self, name: &str) -> Result<PluginInfo> {
        ops::plugins::disable(&self.0, name.into()).await
    }

    /// Removes a plugin and its data, as the action `plugin.uninstall`.
    pub async fn uninstall(&self, name: &str) -> Result<()> {
        ops::plugins::uninstall(&self.0, name.into())
            .await
            .map(drop)
    }

    /// Makes a source's path absolute if a worker, which has another current folder, will read it.
    fn reachable(&self, source: PluginSource) -> PluginSource {
        if self.0.is_remote() {
            source.with_absolute_path()
        } else {
            source
        }
    }
}

/// Whether an absolute path plainly lies below `folder`. One that has a `..` does not count.
fn is_inside_folder(path: &Path, folder: &Path) -> bool {
    let Ok(folder) = folder.real_path() else {
        return false;
    };
    let goes_up = path.components().any(|part| part == Component::ParentDir);
    folder.is_dir() && path.starts_with(folder) && !goes_up
}

/// Makes signing keys from the Ed25519 seed that a credential reference names.
async fn signing_keys(local: &Local, reference: &str) -> Result<Keys> {
    let credentials = &local.setup.connector.credentials;
    let text = credentials.resolve_text(reference).await?;
    let Some(seed) = secret::decode(&text) else {
        let cause = format!("{reference} is not 32 bytes in hex or base64");
        return Err(Error::new(ErrorKind::Credential, cause));
    };
    Ok(Keys::signing(&seed))
}
