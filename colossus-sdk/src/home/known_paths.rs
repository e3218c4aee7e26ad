//! The home's record of the paths that one folder has had, by which its state is found after it has
//! been renamed. Adopting a state changes only this record, so nothing is moved or lost.

use std::path::{Path, PathBuf};

use colossus_core::contracts::{Result, sha256_hex};
use serde::{Deserialize, Serialize};

use super::files::{Links, read_text, replace_file};
use crate::base::invalid;

const MAX_BYTES: u64 = 1 << 20;

/// The paths of one folder, oldest first.
pub(super) struct KnownPaths {
    file: PathBuf,
    pub entries: Vec<KnownPath>,
}

/// A path that the folder has had, and the partition that it used there.
#[derive(Serialize, Deserialize)]
pub(super) struct KnownPath {
    pub path: String,
    pub partition: String,
}

impl KnownPaths {
    /// Reads the record of the folder that has this identity.
    pub fn read(home: &Path, identity: &[u8]) -> Result<Self> {
        let file = home
            .join("folders")
            .join(sha256_hex(identity))
            .with_extension("json");
        let text = read_text(&file, MAX_BYTES, Links::Refuse)?;
        let entries: Option<Vec<KnownPath>> =
            serde_json::from_str(text.as_deref().unwrap_or("[]")).ok();
        let is_plain =
            |entry: &KnownPath| hex::decode(&entry.partition).is_ok_and(|id| !id.is_empty());
        match entries.filter(|entries| entries.iter().all(is_plain)) {
            Some(entries) => Ok(Self { file, entries }),
            None => Err(invalid(format!("{} is damaged", file.display()))
                .with_remedy("remove it and, if the workspace was renamed, adopt its state again")),
        }
    }

    /// The partition that is recorded for a path.
    pub fn partition_at(&self, path: &Path) -> Option<&str> {
        let entry = self
            .entries
            .iter()
            .find(|entry| entry.path == path.to_string_lossy())?;
        Some(&entry.partition)
    }

    /// Saves the record, with this as its latest entry.
    pub fn save_with(&self, path: &Path, partition: &str) -> Result<()> {
        let latest = KnownPath {
            path: path.to_string_lossy().into(),
            partition: partition.into(),
        };
        let others = self
            .entries
            .iter()
            .filter(|entry| entry.path != latest.path);
        let entries: Vec<_> = others.chain([&latest]).collect();
        replace_file(
            &self.file,
            serde_json::json!(entries).to_string().as_bytes(),
        )
    }
}

/// Tells a person that a renamed workspace's sessions can be had.
pub(crate) fn renamed_notice(earlier_path: &Path) -> String {
    format!(
        "this folder was {}; `colossus state adopt` takes over the sessions that it had there",
        earlier_path.display()
    )
}
