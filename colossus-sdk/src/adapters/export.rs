//! Delivers batches of evidence. Nothing that has been delivered is ever replaced.

use std::io;
use std::io::Write;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::journal::ExportBatch;

use super::Connector;
#[cfg(any(feature = "network", feature = "__clouds"))]
use super::object_put::put_once;
use crate::base::blocking;
use crate::config::{ExporterKind, ExporterSettings};
use crate::home::{create_private_dir, sync_parent};

/// Where batches are delivered: into a folder, or to a server that lets each be written once.
pub(crate) enum Exporter {
    Directory(PathBuf),
    Http(String),
}

impl Exporter {
    /// The exporter that the settings describe, unless they disable it.
    pub fn of(settings: &ExporterSettings, workspace: &Path) -> Option<Self> {
        match settings.kind {
            ExporterKind::Disabled => None,
            ExporterKind::Directory => {
                Some(Self::Directory(workspace.join(settings.path.as_ref()?)))
            }
            ExporterKind::WormHttp
            | ExporterKind::S3
            | ExporterKind::AzureBlob
            | ExporterKind::GoogleStorage => {
                let endpoint = settings.endpoint.as_ref()?;
                Some(Self::Http(endpoint.trim_end_matches('/').into()))
            }
        }
    }

    /// The folder or the URL. The journal keeps a cursor for each destination.
    pub fn destination(&self) -> String {
        match self {
            Self::Directory(folder) => folder.display().to_string(),
            Self::Http(endpoint) => endpoint.clone(),
        }
    }

    /// Delivers a batch. Delivering the same one again succeeds, and changes nothing.
    pub async fn deliver(
        &self,
        settings: &ExporterSettings,
        connector: &Connector,
        batch: ExportBatch,
    ) -> Result<()> {
        let ExportBatch { name, lines, .. } = batch;
        match self {
            Self::Directory(folder) => {
                let path = folder.join(name);
                blocking(move || {
                    write_once(&path, &lines).map_err(|cause| not_written(&path, cause))
                })
                .await
            }
            Self::Http(endpoint) => {
                put_once(settings, connector, &format!("{endpoint}/{name}"), lines).await
            }
        }
    }
}

fn not_written(path: &Path, cause: io::Error) -> Error {
    Error::new(
        ErrorKind::Storage,
        format!("cannot export to {}", path.display()),
    )
    .with_source(cause)
    .with_remedy("check that folder and its disk, then drain again")
}

/// Creates a file durably and all at once. One that is there already must have the same lines.
fn write_once(path: &Path, lines: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(lines.as_bytes())?;
    file.as_file().sync_all()?;
    if let Err(refusal) = file.persist_noclobber(path) {
        let is_delivered = std::fs::read(path).is_ok_and(|stored| stored == lines.as_bytes());
        if !is_delivered {
            return Err(refusal.error);
        }
    }
    sync_parent(path)
}

#[cfg(not(any(feature = "network", feature = "__clouds")))]
async fn put_once(_: &ExporterSettings, _: &Connector, _: &str, _: String) -> Result<()> {
    Err(crate::base::not_built("HTTP exporter", "network"))
}
