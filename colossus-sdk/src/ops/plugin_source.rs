//! Where a plugin is, and how it is fetched from there.

use std::path::PathBuf;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::plugins::registry::{Registry, SCHEME};
use crate::adapters::plugins::{Audience, Package, check_digest};
use crate::base::blocking;
use crate::compose::Setup;

/// Where a plugin is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginSource {
    /// A folder, a `.tar.gz` archive, or `oci://HOST/REPOSITORY:TAG`.
    pub(crate) location: String,
    /// The only digest to accept.
    digest: Option<String>,
    /// The reference of a credential for a registry.
    pub(crate) credential: Option<String>,
}

impl PluginSource {
    /// A folder, a `.tar.gz` archive, or `oci://HOST/REPOSITORY:TAG`.
    pub fn new(location: impl Into<String>) -> Self {
        Self {
            location: location.into(),
            digest: None,
            credential: None,
        }
    }

    /// Refuses a plugin that has any other [`digest`](crate::PluginInfo::digest).
    pub fn digest(self, digest: impl Into<String>) -> Self {
        Self {
            digest: Some(digest.into()),
            ..self
        }
    }

    /// The reference of a credential for a registry, whose value is `USER:PASSWORD`.
    pub fn credential(self, reference: impl Into<String>) -> Self {
        Self {
            credential: Some(reference.into()),
            ..self
        }
    }

    /// The same source for another process, whose current folder may differ.
    pub(crate) fn with_absolute_path(mut self) -> Self {
        if !self.location.starts_with(SCHEME)
            && let Ok(path) = std::path::absolute(&self.location)
        {
            self.location = path.to_string_lossy().into();
        }
        self
    }

    /// Reads or pulls the plugin, and checks its digest.
    pub(crate) async fn fetch(&self, setup: &Setup, audience: Audience) -> Result<Package> {
        let mut archive = None;
        if self.location.starts_with(SCHEME) {
            let credential = self.credential.as_deref();
            let mut registry = Registry::new(&self.location, credential, &setup.connector).await?;
            archive = Some(registry.pull().await?);
        }
        let path = PathBuf::from(&self.location);
        let digest = self.digest.clone();
        blocking(move || {
            let package = match archive {
                Some(archive) => Package::unpack(&archive[..])?,
                None => Package::read(&path, audience)?,
            };
            check_digest(&package, digest.as_deref())?;
            Ok(package)
        })
        .await
    }
}
