//! The Agent Plugins that are installed in the home.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::adapters::blocking;
use crate::adapters::plugins::registry::{Registry, SCHEME};
use crate::adapters::plugins::{Installation, Package, check_digest, install, manifest};
use crate::compose::Setup;
use crate::home::{Home, Shelf, replace_file};
use crate::{ActionClass, Colossus, Error, ErrorKind, Keys, PluginInfo, Result};

pub(crate) fn shelf(home: &Home) -> Result<Shelf<Installation>> {
    Shelf::new(home, "plugin")
}

/// Where a plugin is.
#[derive(Clone, Debug)]
pub struct PluginSource {
    location: String,
    digest: Option<String>,
    credential: Option<String>,
}

impl PluginSource {
    /// A folder, a `.tar.gz` archive, or `oci://HOST/REPOSITORY:TAG`.
    pub fn new(location: impl Into<String>) -> Self {
        Self { location: location.into(), digest: None, credential: None }
    }

    /// Refuses a plugin that has any other [`digest`](PluginInfo::digest).
    pub fn digest(self, digest: impl Into<String>) -> Self {
        Self { digest: Some(digest.into()), ..self }
    }

    /// The reference of a credential for a registry, whose value is `USER:PASSWORD`.
    pub fn credential(self, reference: impl Into<String>) -> Self {
        Self { credential: Some(reference.into()), ..self }
    }

    async fn fetch(&self, setup: &Setup) -> Result<Package> {
        let archive = match self.location.starts_with(SCHEME) {
            true => {
                Some(Registry::new(&self.location, self.credential.as_deref(), &setup.connector).await?.pull().await?)
            }
            false => None,
        };
        let (path, digest) = (PathBuf::from(&self.location), self.digest.clone());
        blocking(move || {
            let package = archive.map_or_else(|| Package::read(&path), |archive| Package::unpack(&archive[..]))?;
            check_digest(&package, digest.as_deref()).map(|()| package)
        })
        .await
    }
}

/// The user's plugins. A change is an administration action, and reaches the workspaces that are opened after it.
#[derive(Clone, Debug)]
pub struct Plugins(pub(crate) Colossus);

impl Plugins {
    /// Lists them by name.
    pub async fn list(&self) -> Result<Vec<PluginInfo>> {
        let home = self.0.setup.home.clone();
        blocking(move || Ok(shelf(&home)?.all().into_iter().flatten().map(|found| found.info).collect())).await
    }

    /// Describes one.
    pub async fn get(&self, name: &str) -> Result<PluginInfo> {
        let (home, name) = (self.0.setup.home.clone(), name.to_owned());
        blocking(move || Ok(shelf(&home)?.get(&name)?.info)).await
    }

    /// Describes one that need not be installed, as the action `plugin.read`.
    pub async fn validate(&self, source: PluginSource) -> Result<PluginInfo> {
        self.with_package("plugin.read", source, |_, package| Ok(manifest::read(&package)?.info)).await
    }

    /// Copies one into the home, disabled, as the action `plugin.install`. Nothing of it runs.
    pub async fn install(&self, source: PluginSource) -> Result<PluginInfo> {
        self.with_package("plugin.install", source, |setup, package| {
            install(&shelf(&setup.home)?, &package, &setup.config.0.plugins)
        })
        .await
    }

    /// Writes one as a `.tar.gz` archive, as the action `plugin.read`. `signing_key` refers to an Ed25519 seed.
    pub async fn package(
        &self,
        source: PluginSource,
        archive: impl AsRef<Path>,
        signing_key: Option<&str>,
    ) -> Result<PluginInfo> {
        let archive = std::path::absolute(archive)
            .map_err(|cause| Error::new(ErrorKind::InvalidInput, "the archive has no path").with_source(cause))?;
        if Path::new(&source.location).canonicalize().is_ok_and(|folder| {
            folder.is_dir()
                && archive.starts_with(folder)
                && !archive.components().any(|part| part == std::path::Component::ParentDir)
        }) {
            return Err(Error::new(ErrorKind::InvalidInput, "the archive would become a part of the plugin")
                .with_remedy("write it outside the plugin's folder"));
        }
        let mut keys = None;
        if let Some(reference) = signing_key {
            let seed = crate::adapters::keys::configured::decode(
                &self.0.setup.connector.credentials.resolve_text(reference).await?,
            );
            keys = Some(Keys::signing(&*seed.ok_or_else(|| {
                Error::new(ErrorKind::Credential, format!("{reference} is not 32 bytes in hex or base64"))
            })?));
        }
        self.with_package("plugin.read", source, move |_, mut package| {
            keys.iter().for_each(|keys| package.sign(keys));
            let info = manifest::read(&package)?.info;
            replace_file(&archive, &package.archive()?).map(|()| info)
        })
        .await
    }

    /// Uploads one to `oci://HOST/REPOSITORY:TAG` with the source's credential, as the action `plugin.push`.
    pub async fn push(&self, source: PluginSource, reference: &str) -> Result<PluginInfo> {
        let (setup, target) = (self.0.setup.clone(), reference.to_owned());
        self.administer("plugin.push", reference, async move {
            let package = source.fetch(&setup).await?;
            let (info, archive) = blocking(move || Ok((manifest::read(&package)?.info, package.archive()?))).await?;
            Registry::new(&target, source.credential.as_deref(), &setup.connector)
                .await?
                .push(&archive)
                .await
                .map(|()| info)
        })
        .await
    }

    /// Offers its skills and servers to models, as the action `plugin.enable`. The access rules still decide each use.
    pub async fn enable(&self, name: &str) -> Result<PluginInfo> {
        self.switch("plugin.enable", name, true).await
    }

    /// Stops offering them, as the action `plugin.disable`.
    pub async fn disable(&self, name: &str) -> Result<PluginInfo> {
        self.switch("plugin.disable", name, false).await
    }

    /// Removes one, with its data, as the action `plugin.uninstall`.
    pub async fn uninstall(&self, name: &str) -> Result<()> {
        let (home, own) = (self.0.setup.home.clone(), name.to_owned());
        self.administer("plugin.uninstall", name, blocking(move || shelf(&home)?.remove(&own))).await
    }

    async fn switch(&self, action: &'static str, name: &str, enabled: bool) -> Result<PluginInfo> {
        let (setup, own) = (self.0.setup.clone(), name.to_owned());
        let switch = move || {
            let shelf = shelf(&setup.home)?;
            let mut found = shelf.get(&own)?;
            found.info.enabled = enabled;
            enabled.then(|| found.info.check_signer(&setup.config.0.plugins)).transpose()?;
            shelf.put(&own, &found).map(|()| found.info)
        };
        self.administer(action, name, blocking(switch)).await
    }

    async fn with_package(
        &self,
        action: &'static str,
        source: PluginSource,
        work: impl FnOnce(Arc<Setup>, Package) -> Result<PluginInfo> + Send + 'static,
    ) -> Result<PluginInfo> {
        let setup = self.0.setup.clone();
        self.administer(action, &source.location.clone(), async move {
            let package = source.fetch(&setup).await?;
            blocking(move || work(setup, package)).await
        })
        .await
    }

    async fn administer<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        action: &'static str,
        target: &str,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.require_owner()?;
        self.0.operate((action, ActionClass::Administration), target.into(), work).await
    }
}
