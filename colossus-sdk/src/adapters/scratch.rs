//! The private home and temporary folder of each caller, which keep its package caches from one
//! command to the next.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use colossus_core::contracts::Result;
use tempfile::TempDir;

use super::caller_paths::{caller_folder, remove_caller_folder};
use crate::home::create_private_dir;
use crate::platform::RealPath;

/// Where a command with a file system of its own finds its private home.
pub(crate) const SANDBOX_HOME: &str = "/colossus/home";

/// The private folders of all of a workspace's callers.
pub(crate) struct ScratchFolders {
    /// Where they are kept, if the state has a place for them.
    kept_in: Option<PathBuf>,
    /// Where they are otherwise, for as long as the workspace is open.
    temporary: OnceLock<TempDir>,
}

/// The private folders of one caller.
pub(crate) struct Scratch {
    pub home: PathBuf,
    pub temporary: PathBuf,
    /// The folder that holds every caller's. No command can reach it.
    pub parent: PathBuf,
}

/// Who a pair of private folders belongs to.
#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    /// The caller with this id.
    Caller(&'a str),
    /// The servers share a pair, because a server answers every caller.
    Servers,
    /// The hooks that guard calls and prompts have a pair that no model's command can reach.
    Hooks,
    /// What Colossus runs for itself has a pair in which no other command can leave settings.
    Runtime,
}

impl ScratchFolders {
    pub fn new(kept_in: Option<PathBuf>) -> Self {
        Self {
            kept_in,
            temporary: OnceLock::new(),
        }
    }

    /// Returns an owner's folders, and creates them if they are absent.
    pub fn open(&self, owner: Owner<'_>) -> io::Result<Scratch> {
        let parent = self.parent()?;
        let folder = match owner {
            Owner::Caller(id) => caller_folder(parent, id),
            Owner::Servers => parent.join("servers"),
            Owner::Hooks => parent.join("hooks"),
            Owner::Runtime => parent.join("runtime"),
        };
        let home = folder.join("home");
        let temporary = folder.join("tmp");
        create_private_dir(&home)?;
        create_private_dir(&temporary)?;
        Ok(Scratch {
            home: home.real_path()?,
            temporary: temporary.real_path()?,
            parent: parent.real_path()?,
        })
    }

    /// Removes the folders of a caller, and of those within it.
    pub fn remove(&self, caller_id: &str) -> Result<()> {
        match self.existing_parent() {
            Some(parent) => remove_caller_folder(parent, caller_id),
            None => Ok(()),
        }
    }

    /// Whether a real path is in any caller's folders.
    pub fn hold(&self, path: &Path) -> bool {
        let parent = self
            .existing_parent()
            .and_then(|parent| parent.real_path().ok());
        parent.is_some_and(|parent| path.starts_with(parent))
    }

    fn existing_parent(&self) -> Option<&Path> {
        self.kept_in
            .as_deref()
            .or(self.temporary.get().map(TempDir::path))
    }

    fn parent(&self) -> io::Result<&Path> {
        if let Some(folder) = self.existing_parent() {
            return Ok(folder);
        }
        let created = tempfile::Builder::new().prefix("colossus-").tempdir()?;
        Ok(self.temporary.get_or_init(|| created).path())
    }
}
