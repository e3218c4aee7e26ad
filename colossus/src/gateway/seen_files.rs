//! Keeps a model from overwriting changes to a file that it has not seen.

use std::collections::BTreeMap;

use super::call::Call;
use crate::contracts::{Error, ErrorKind, FileVersion, Result};

/// For each file that a session's model has read or written, the hash that it knows it by.
#[derive(Default)]
pub(crate) struct SeenFiles(pub BTreeMap<String, String>);

impl SeenFiles {
    /// A part of a file does not show what others did to the rest.
    pub(super) fn note_read(&mut self, file: &FileVersion) {
        if !file.is_partial || !self.0.contains_key(&file.path) {
            self.0.insert(file.path.clone(), file.sha256.clone());
        }
    }

    /// Follows one of the session's own edits. An edit of one part shows the model nothing of what
    /// others did to the rest, so a file that was out of date stays so.
    pub(super) fn note_change(&mut self, path: &str, before: Option<&str>, after: Option<&str>) {
        match after {
            Some(after) if !self.is_outdated(path, before) => {
                self.0.insert(path.into(), after.into());
            }
            Some(_) => {}
            None => drop(self.0.remove(path)),
        }
    }

    /// Whether a file exists, and the model knows it by another hash.
    fn is_outdated(&self, path: &str, hash: Option<&str>) -> bool {
        self.0
            .get(path)
            .zip(hash)
            .is_some_and(|(seen, hash)| seen != hash)
    }
}

impl Call {
    /// Fails if a model would discard a file that has changed since it last saw it.
    pub(super) fn check_is_seen(&self, path: &str, hash: Option<&str>) -> Result<()> {
        if self.is_models && self.context.ledger().seen_files.is_outdated(path, hash) {
            let cause =
                format!("{path} has changed since you last read it, so it was left as it is");
            return Err(Error::new(ErrorKind::Tool, cause)
                .with_remedy("read all of it again and keep those changes, or edit only a part"));
        }
        Ok(())
    }
}
