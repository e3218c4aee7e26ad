//! Writes a workspace's or a user's first configuration document.

use std::path::{Path, PathBuf};

use colossus_core::contracts::Result;
use colossus_core::domain::AccessProfile;

use super::checked::Config;
use super::document::Document;
use super::evidence::{KeySettings, StorageKeys};
use super::sandbox::SandboxProfile;
use super::select::{HOME_FILE, REPOSITORY_FILE, read_explicit};
use super::storage::{Location, Storage};
use super::trust::{RepositoryConfig, Trust};
use crate::base::invalid;
use crate::home::{Home, StagedFile, canonical_workspace, refuse_link};

/// The choices for writing a first configuration document.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfigInit {
    /// Write the workspace's document, with state in the workspace, instead of the user's.
    pub local: bool,
    /// Write this file instead of either. A relative path starts at the workspace.
    pub path: Option<PathBuf>,
    /// Give the document a state file of its own, which no other document names.
    pub development: bool,
    /// Start from this document, and replace its storage and its exporter.
    pub from: Option<PathBuf>,
    /// Set `access.profile`.
    pub access_profile: Option<AccessProfile>,
    /// Isolate tools with this profile. The default is `workspace-development` or, with `from`,
    /// what that has.
    pub sandbox_profile: Option<SandboxProfile>,
    /// Turn the sandbox off, so that tools can reach all that the user can. It excludes
    /// `sandbox_profile`.
    pub danger_full_access: bool,
    /// Protect the state with these keys. With `from`, the default is the kind that it has.
    pub storage_keys: Option<StorageKeys>,
    /// The home, instead of `COLOSSUS_HOME` or `~/.colossus`.
    pub home: Option<PathBuf>,
}

impl ConfigInit {
    /// Writes the document for `workspace`, and returns its path. A workspace's own document is
    /// then trusted. It blocks the thread.
    ///
    /// It fails if the file exists already, or if both full access and a sandbox profile are
    /// chosen.
    pub fn write(&self, workspace: impl AsRef<Path>) -> Result<PathBuf> {
        if self.danger_full_access && self.sandbox_profile.is_some() {
            return Err(
                invalid("both full access and a sandbox profile were chosen")
                    .with_remedy("choose one"),
            );
        }
        let workspace = canonical_workspace(workspace.as_ref())?;
        let home = Home::locate(self.home.clone()).checked()?;
        let path = self.file(&workspace)?;
        if path.symlink_metadata().is_ok() {
            return Err(invalid(format!("{} exists already", path.display()))
                .with_remedy("edit it, or remove it first"));
        }
        let text = self.text(&workspace)?;
        let staged = StagedFile::new(&path, text.as_bytes())?;
        // The file appears last, so that whatever stops this short leaves nothing in the way of
        // another try.
        if path == workspace.join(REPOSITORY_FILE) {
            RepositoryConfig::look_up(&home, &path, &text)?.decide(&home, Trust::Always)?;
        }
        staged.create()?;
        Ok(path)
    }

    /// Gives the path of the file to write.
    pub(super) fn file(&self, workspace: &Path) -> Result<PathBuf> {
        match &self.path {
            Some(path) => Ok(workspace.join(path)),
            None if self.local => {
                refuse_link(&workspace.join(".colossus")).map(|()| workspace.join(REPOSITORY_FILE))
            }
            None => Ok(Home::locate(self.home.clone()).checked()?.join(HOME_FILE)),
        }
    }

    /// Makes the document's text.
    pub(super) fn text(&self, workspace: &Path) -> Result<String> {
        // The tag keeps this state's file name and key ids apart from any other's.
        let random = getrandom::u64().map_err(|cause| invalid(cause.to_string()))?;
        let tag = format!("{random:016x}");
        match &self.from {
            Some(source) => self.copied_text(&workspace.join(source), &tag),
            None => self.fresh_text(&tag),
        }
    }

    /// The value of `storage.path`.
    fn state_path(&self, tag: &str) -> String {
        let folder = if self.local { ".colossus/" } else { "" };
        if self.development || self.from.is_some() {
            format!("{folder}development-{tag}.redb")
        } else {
            format!("{folder}state.redb")
        }
    }

    fn new_keys(&self, like: &KeySettings, tag: &str) -> KeySettings {
        KeySettings::fresh(self.storage_keys.unwrap_or(like.kind), like, tag)
    }

    /// Makes the text of a copy of the document at `source`, with a state of its own.
    fn copied_text(&self, source: &Path, tag: &str) -> Result<String> {
        let source_text = read_explicit(source)?;
        let Config(original) = Config::parse(&source_text, &source.display().to_string())?;
        let storage = Storage {
            location: if self.local {
                Location::Workspace
            } else {
                Location::HomeWorkspace
            },
            path: Some(self.state_path(tag).into()),
            keys: self.new_keys(&original.storage.keys, tag),
            ..Storage::default()
        };
        // Its evidence must not mix with the other state's.
        let mut document = Document {
            storage,
            audit: Default::default(),
            ..original
        };

        if let Some(profile) = self.access_profile {
            document.access.profile = profile;
        }
        if self.danger_full_access {
            document.sandbox.grant_full_access();
        } else if let Some(profile) = self.sandbox_profile {
            document.sandbox.isolate(profile);
        }
        Config(document).to_yaml()
    }

    /// Makes a short text that leaves every other setting at its default.
    fn fresh_text(&self, tag: &str) -> Result<String> {
        let location = if self.local {
            "workspace"
        } else {
            "home_workspace"
        };
        let path = self.state_path(tag);
        let mut text =
            format!("schemaVersion: 2\nstorage:\n  location: {location}\n  path: {path}\n");
        if self.storage_keys.is_some() {
            let keys = self.new_keys(&KeySettings::default(), tag);
            let block = super::yaml::write(&keys)?;
            text.push_str("  keys:\n");
            text.extend(block.lines().map(|line| format!("    {line}\n")));
        }
        if let Some(profile) = self.access_profile {
            text.push_str(&format!("access:\n  profile: {profile}\n"));
        }
        text.push_str(match self.sandbox_profile {
            None if self.danger_full_access => {
                "sandbox:\n  backend: danger_full_access\n  acknowledgeDangerFullAccess: true\n"
            }
            Some(SandboxProfile::OfflineDefault) => {
                "sandbox:\n  backend: native\n  profile: offline-default\n"
            }
            Some(SandboxProfile::WorkspaceDevelopment) | None => {
                "sandbox:\n  backend: native\n  profile: workspace-development\n"
            }
        });
        Ok(text)
    }
}
