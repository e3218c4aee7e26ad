//! The private home and temporary folder of each caller, which keep its package caches from one
//! command to the next.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use colossus_core::contracts::{Caller, Result};
use tempfile::TempDir;

use crate::adapters::caller_paths::{caller_folder, remove_caller_folder};
use crate::adapters::process::bounds::Bounds;
use crate::home::create_private_dir;

/// Where a command with a file system of its own finds its private home.
pub(in crate::adapters::process) const SANDBOX_HOME: &str = "/colossus/home";

/// The private folders of all of a workspace's callers.
pub(super) struct ScratchFolders {
    /// Where they are kept, if the state has a place for them.
    kept_in: Option<PathBuf>,
    /// Where they are otherwise, for as long as the workspace is open.
    temporary: OnceLock<TempDir>,
    /// The text of a `.gitconfig` with the user's name and address.
    git_identity: OnceLock<String>,
}

/// The private folders of one caller.
pub(in crate::adapters::process) struct Scratch {
    pub home: PathBuf,
    pub temporary: PathBuf,
    /// The folder that holds every caller's. No command can reach it.
    pub parent: PathBuf,
}

/// Who a pair of private folders belongs to.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    Caller(&'a Caller),
    /// The servers share a pair, because a server answers every caller.
    Servers,
    /// What Colossus runs for itself has a pair in which no other command can leave settings.
    Runtime,
}

impl ScratchFolders {
    pub fn new(kept_in: Option<PathBuf>) -> Self {
        Self {
            kept_in,
            temporary: OnceLock::new(),
            git_identity: OnceLock::new(),
        }
    }

    /// Returns an owner's folders, and creates them if they are absent.
    pub fn open(&self, owner: Owner<'_>, bounds: &Bounds) -> io::Result<Scratch> {
        let parent = self.parent()?;
        let folder = match owner {
            Owner::Caller(caller) => caller_folder(parent, caller.id()),
            Owner::Servers => parent.join("servers"),
            Owner::Runtime => parent.join("runtime"),
        };
        let home = folder.join("home");
        let temporary = folder.join("tmp");
        create_private_dir(&home)?;
        create_private_dir(&temporary)?;
        if bounds.settings.git_write {
            self.write_git_identity(&home, bounds)?;
        }
        Ok(Scratch {
            home: home.canonicalize()?,
            temporary: temporary.canonicalize()?,
            parent: parent.canonicalize()?,
        })
    }

    /// Removes the folders of a caller, and of those within it.
    pub fn remove(&self, caller_id: &str) -> Result<()> {
        let temporary = self.temporary.get().map(TempDir::path);
        match self.kept_in.as_deref().or(temporary) {
            Some(parent) => remove_caller_folder(parent, caller_id),
            None => Ok(()),
        }
    }

    fn parent(&self) -> io::Result<&Path> {
        if let Some(folder) = &self.kept_in {
            return Ok(folder);
        }
        if let Some(folder) = self.temporary.get() {
            return Ok(folder.path());
        }
        let created = tempfile::Builder::new().prefix("colossus-").tempdir()?;
        Ok(self.temporary.get_or_init(|| created).path())
    }

    /// Gives a home the user's name and address, which a commit needs. The rest of their Git
    /// configuration is left out, because it may hold credentials.
    fn write_git_identity(&self, home: &Path, bounds: &Bounds) -> io::Result<()> {
        let identity = self.git_identity.get_or_init(|| {
            ["name", "email"]
                .into_iter()
                .filter_map(|key| user_setting(key, bounds))
                .collect()
        });
        // An existing name is never written to, since a command may have made it a link.
        if !identity.is_empty()
            && let Ok(mut file) = std::fs::File::create_new(home.join(".gitconfig"))
        {
            file.write_all(identity.as_bytes())?;
        }
        Ok(())
    }
}

/// One setting of the `[user]` section in the user's Git configuration, as lines for another file.
fn user_setting(key: &str, bounds: &Bounds) -> Option<String> {
    let output = std::process::Command::new("git")
        .args(["config", "--global", "--includes", &format!("user.{key}")])
        .env("PATH", bounds.trusted_path())
        .current_dir("/")
        .output()
        .ok()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let value = printed.trim().replace(['\\', '"', '\n'], "");
    (!value.is_empty()).then(|| format!("[user]\n\t{key} = \"{value}\"\n"))
}
