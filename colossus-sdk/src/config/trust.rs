//! Which repositories' documents the user has accepted. The home has one record for each, with the
//! document's hash.

use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, Result, sha256_hex};

use crate::base::invalid;
use crate::home::{Links, read_text, replace_file};

const MAX_RECORD_BYTES: u64 = 1024;

/// A workspace's own document, in one exact form.
#[derive(Debug)]
#[non_exhaustive]
pub struct RepositoryConfig {
    /// The document's file.
    pub path: PathBuf,
    /// The SHA-256 of the document's text.
    pub sha256: String,
    /// Whether the document was used before with a different text.
    pub changed: bool,
    /// Whether the document was used before with this text.
    pub seen: bool,
    pub(super) is_trusted: bool,
}

/// Whether to use a [`RepositoryConfig`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// Fail to open.
    Refuse,
    /// Use the document, and ask again next time.
    Once,
    /// Use the document until it changes.
    Always,
}

impl RepositoryConfig {
    /// Compares `text`, which is or will be at `path`, with the home's record.
    pub(super) fn look_up(home: &Path, path: &Path, text: &str) -> Result<Self> {
        let sha256 = sha256_hex(text);
        let record = read_text(&record_path(home, path), MAX_RECORD_BYTES, Links::Refuse)?;
        let earlier = record.as_deref().and_then(|record| record.split_once(' '));
        let seen = earlier.is_some_and(|(hash, _)| hash == sha256);
        let is_trusted = earlier == Some((&sha256, "always"));
        Ok(Self {
            path: path.into(),
            sha256,
            changed: earlier.is_some() && !seen,
            seen,
            is_trusted,
        })
    }

    /// Records the answer, or fails if it is a refusal.
    pub(super) fn decide(&self, home: &Path, trust: Trust) -> Result<()> {
        let duration = match trust {
            Trust::Refuse => return Err(self.refusal()),
            Trust::Once if self.seen => return Ok(()),
            Trust::Once => "once",
            Trust::Always => "always",
        };
        replace_file(
            &record_path(home, &self.path),
            format!("{} {duration}", self.sha256).as_bytes(),
        )
    }

    pub(super) fn refusal(&self) -> Error {
        let state = if self.changed {
            "has changed, and is not trusted in this form"
        } else {
            "is not trusted"
        };
        let path = self.path.display();
        invalid(format!("the repository's configuration {path} {state}")).with_remedy(
            "it chooses endpoints, credentials and commands, so read it first; then run \
             `colossus config trust`, or call `Open::trust_repository_config` in an app",
        )
    }
}

fn record_path(home: &Path, path: &Path) -> PathBuf {
    home.join("trust")
        .join(sha256_hex(path.as_os_str().as_encoded_bytes()))
}
