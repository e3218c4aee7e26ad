//! Changes some blocks of a document on disk. Every function blocks the thread.

use std::fs::File;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, ErrorKind, Result};
use serde_json::Value;

use super::checked::Config;
use super::init::ConfigInit;
use super::rewrite::{parse, rewrite};
use super::select::{HOME_FILE, MAX_BYTES, REPOSITORY_FILE};
use super::trust::{RepositoryConfig, Trust};
use crate::base::lock_wait::wait_for_lock;
use crate::home::{Home, Links, StagedFile, canonical_workspace, read_text};
use crate::platform::RealPath;
use crate::platform::lock_handle;

/// A document that is being changed.
pub(super) struct Edit {
    /// The document as it is written, with no defaults filled in.
    pub document: Value,
    old_text: String,
    path: PathBuf,
    /// The home in which the new text is to be trusted. That is so for the workspace's own
    /// document, which holds nothing that the user has not trusted or just chosen.
    trusted_in: Option<PathBuf>,
    /// A lock on the document's folder, so that two edits at once lose nothing.
    _folder: Option<File>,
}

impl Edit {
    /// Reads the document that `place` names, or makes a first one. It fails if that is invalid, or
    /// is the workspace's own and is not trusted.
    pub fn begin(place: &ConfigInit, workspace: &Path) -> Result<Self> {
        let workspace = canonical_workspace(workspace)?;
        let path = place.file(&workspace)?;
        let links = if place.path.is_some() {
            Links::Follow
        } else {
            Links::Refuse
        };
        let folder = path.parent().and_then(|folder| lock_handle(folder).ok());
        if folder
            .as_ref()
            .is_some_and(|folder| matches!(wait_for_lock(folder, File::try_lock), Ok(false)))
        {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("another process is changing {}", path.display()),
            )
            .with_remedy("continue or end that process"));
        }
        let existing = read_text(&path, MAX_BYTES, links)?;
        let mut trusted_in = None;
        if path == workspace.join(REPOSITORY_FILE) {
            let home = Home::locate(place.home.clone()).checked()?;
            trusted_in =
                is_new_or_trusted(place, &home, &path, existing.as_deref())?.then_some(home);
        }
        let old_text = match existing {
            Some(text) => text,
            None => place.text(&workspace)?,
        };
        Config::parse(&old_text, &path.display().to_string())?;
        Ok(Self {
            document: parse(&old_text).unwrap_or_default(),
            old_text,
            path,
            trusted_in,
            _folder: folder,
        })
    }

    /// Returns the new text, in which only these `blocks` differ, and what it says.
    pub fn checked(&self, blocks: &[&str]) -> Result<(String, Config)> {
        let text = rewrite(&self.old_text, &self.document, blocks)?;
        let config = Config::parse(&text, &self.path.display().to_string())?;
        Ok((text, config))
    }

    /// Saves the document if it is valid, and returns its path.
    pub fn save(self, blocks: &[&str]) -> Result<PathBuf> {
        let (text, _) = self.checked(blocks)?;
        let real_path = self.path.real_path().unwrap_or_else(|_| self.path.clone());
        let staged = StagedFile::new(&real_path, text.as_bytes())?;
        staged.keep_permissions()?;
        if let Some(home) = &self.trusted_in {
            RepositoryConfig::look_up(home, &self.path, &text)?.decide(home, Trust::Always)?;
        }
        staged.replace()?;
        Ok(self.path)
    }
}

/// Whether the workspace's document is new or trusted. An untrusted one is an error, unless the user
/// named it by its path.
fn is_new_or_trusted(
    place: &ConfigInit,
    home: &Path,
    path: &Path,
    existing: Option<&str>,
) -> Result<bool> {
    let Some(text) = existing else {
        return Ok(true);
    };
    let document = RepositoryConfig::look_up(home, path, text)?;
    let is_users_own = place.path.is_some() || path == home.join(HOME_FILE);
    if document.is_trusted || is_users_own {
        Ok(document.is_trusted)
    } else {
        Err(document.refusal())
    }
}
