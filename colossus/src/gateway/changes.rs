//! An effect that changes files says how, durably, before it does.

use std::borrow::Cow;

use super::supervise::cancelled;
use super::{Call, EffectContext};
use crate::contracts::{
    Earlier, EffectId, Error, ErrorKind, Event, FileChange, Result, sha256_hex,
};
use crate::domain::MARKER;

/// The copy of a larger file goes to the undo store, not the journal.
const MAX_COPY_BYTES: usize = 8 << 20;

/// One file's contents before and after. `None` is a file that does not exist.
pub struct FileEdit<'a> {
    pub path: String,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    pub mode: Option<u32>,
    /// True if all that the file holds is replaced or removed, whatever that is.
    pub discards_all: bool,
}

impl Call {
    /// Returns the edits as the journal keeps them, with a copy of what each file held. It blocks
    /// while a copy is stored.
    ///
    /// Fails if a run would remove a secret of which no copy can be kept, or write the marker in
    /// place of one, or if a model would discard changes that it has not seen.
    pub fn describe(&self, edits: &[FileEdit<'_>]) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        for edit in edits {
            self.check_no_marker_is_copied(edit)?;
            let before = edit.before.map(sha256_hex);
            if edit.discards_all {
                self.check_is_seen(&edit.path, before.as_deref())?;
            }
            let has_copy_already = self.context.ledger().has_left_file(&edit.path, &before);
            let earlier = match edit.before {
                Some(content) => self.copy_of(&edit.path, content, has_copy_already)?,
                None => Earlier::Unneeded,
            };
            if self.run().is_some() && matches!(earlier, Earlier::Secret) {
                self.check_secrets_survive(edit, edits)?;
            }
            changes.push(FileChange {
                // Recovery and undo open this path, so it is not redacted. A model cannot put a
                // known secret into it, since such a call is refused.
                path: edit.path.clone(),
                before,
                after: edit.after.map(sha256_hex),
                mode: edit.mode,
                earlier,
            });
        }
        Ok(changes)
    }

    /// Copies a file's content for an undo: into the journal if that may hold it, and otherwise
    /// into the undo store.
    fn copy_of(&self, path: &str, content: &[u8], has_copy_already: bool) -> Result<Earlier> {
        let obstacle = if content.len() > MAX_COPY_BYTES {
            Earlier::TooLarge
        } else if let Cow::Owned(_) = self.redactor().redact(&String::from_utf8_lossy(content)) {
            Earlier::Secret
        } else if has_copy_already {
            return Ok(Earlier::Unneeded);
        } else {
            return Ok(Earlier::copy(content.into()));
        };
        let is_kept = match (&self.context.gateway.undo_store, self.run()) {
            (Some(store), Some((_, session))) => {
                store.keep(self.caller().id(), session, path, content)?
            }
            _ => false,
        };
        Ok(if is_kept { Earlier::Stored } else { obstacle })
    }

    fn check_no_marker_is_copied(&self, edit: &FileEdit<'_>) -> Result<()> {
        let before = String::from_utf8_lossy(edit.before.unwrap_or_default());
        let after = String::from_utf8_lossy(edit.after.unwrap_or_default());
        let Some(line) = self.context.redacted_lines.first_added(&before, &after) else {
            return Ok(());
        };
        let cause = format!("this would write {MARKER} in place of a secret, in the line {line:?}");
        let remedy = "edit only the other parts, with filesystem.replace, \
            or move or copy the text with a command";
        Err(Error::new(ErrorKind::Tool, cause).with_remedy(remedy))
    }

    /// Fails if an edit removes a secret. One that moves to another file of the same change, as in
    /// a renaming, is not removed.
    fn check_secrets_survive(&self, edit: &FileEdit<'_>, edits: &[FileEdit<'_>]) -> Result<()> {
        let before = String::from_utf8_lossy(edit.before.unwrap_or_default());
        let after = edits
            .iter()
            .filter_map(|edit| edit.after)
            .map(String::from_utf8_lossy);
        if self.redactor().would_remove_secret(&before, after) {
            let cause = format!(
                "this would remove a secret from {}, and no copy of that can be kept",
                edit.path
            );
            let remedy = "edit only the other parts, with filesystem.replace, \
                or ask the user to make the change";
            return Err(Error::new(ErrorKind::Tool, cause).with_remedy(remedy));
        }
        Ok(())
    }

    /// Returns once the journal durably says that exactly these changes will be made. That costs a
    /// commit only if they differ from those that were predicted.
    pub async fn declare(&self, files: Vec<FileChange>) -> Result<()> {
        let is_new = self.context.declare(self.effect_id()?, files)?;
        if is_new {
            self.context.barrier().await?;
        }
        Ok(())
    }
}

impl EffectContext {
    /// Records the changes that an effect will make, unless it has declared the same ones already.
    /// Returns whether it recorded them, and fails if the effect has ended.
    pub(super) fn declare(&self, id: EffectId, files: Vec<FileChange>) -> Result<bool> {
        let has_declared = self
            .ledger()
            .has_declared(id, &files)
            .ok_or_else(cancelled)?;
        if !has_declared {
            self.record(&Event::FilesChanging { id, files });
        }
        Ok(!has_declared)
    }
}
