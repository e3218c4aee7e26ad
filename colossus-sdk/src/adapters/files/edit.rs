//! The one way that tools change files: work out the new bytes, show them if asked, and then
//! write all of the files or none.

use std::borrow::Cow;
use std::fs::File;
use std::sync::{Arc, MutexGuard};

use colossus_core::contracts::{Error, ErrorKind, FileChange, Result};
use colossus_core::domain::{MARKER, lock};
use colossus_core::gateway::{Call, FileEdit, Operation, Redactor};

use super::boundary::Boundary;
use super::change::Change;
use super::diff;
use super::encoding;
use super::failure::tool_error;
use super::target::Target;
use crate::base::blocking;
use crate::base::lock_wait::wait_for_lock;
use crate::platform::lock_handle;

/// The most that the files of a change may hold, before and after, for its diff to be shown.
const MAX_SHOWN_BYTES: usize = 1 << 20;

/// What a call would do to the files as they are now.
pub(super) struct Plan {
    pub changes: Vec<Change>,
    /// What the model is told once the changes are made.
    pub summary: String,
}

impl Plan {
    /// Shows all of the changes as one unified diff.
    pub fn diff(&self) -> String {
        self.changes.iter().map(diff::unified).collect()
    }

    /// Whether the diff is cheap to make, and to show as the call's progress.
    fn is_small(&self) -> bool {
        let versions = self
            .changes
            .iter()
            .flat_map(|change| [&change.before, &change.after]);
        versions.flatten().map(Vec::len).sum::<usize>() <= MAX_SHOWN_BYTES
    }

    /// Describes the changes as the journal records them.
    fn describe(&self, call: &Call) -> Result<Vec<FileChange>> {
        let edits = self.changes.iter().map(|change| FileEdit {
            path: change.target.resource(),
            before: change.before.as_deref(),
            after: change.after.as_deref(),
            mode: change.mode,
            discards_all: change.discards_all,
        });
        call.describe(&edits.collect::<Vec<_>>())
    }
}

/// Prepares an operation that changes `targets`.
///
/// The files may change while the call waits, so `planner` is run anew for a preview, for the
/// intent, and when the call is permitted.
pub(super) fn operation(
    targets: Vec<Target>,
    planner: impl Fn(&[Target]) -> Result<Plan> + Send + Sync + 'static,
) -> Operation {
    let resources: Vec<_> = targets.iter().map(Target::resource).collect();
    let edit = Arc::new(Edit { targets, planner });

    let previewed = edit.clone();
    let preview = blocking(move || Ok(previewed.plan()?.diff()));
    let described = edit.clone();
    let describe = |call| blocking(move || described.plan()?.describe(&call));

    let operation = Operation::new(edit, |permit, call| {
        blocking(move || permit.into_request().carry_out(&call))
    });
    operation
        .touching(resources)
        .with_preview(preview)
        .changing(describe)
}

/// The files that a call may change, and the function that says how.
struct Edit<P> {
    targets: Vec<Target>,
    planner: P,
}

impl<P: Fn(&[Target]) -> Result<Plan>> Edit<P> {
    fn plan(&self) -> Result<Plan> {
        let plan = (self.planner)(&self.targets)?;
        plan.changes.iter().try_for_each(encoding::check_is_kept)?;
        Ok(plan)
    }

    fn carry_out(&self, call: &Call) -> Result<String> {
        for target in &self.targets {
            target.tell_instructions(call);
        }
        let _edit_lock = match self.targets.first() {
            Some(Target { boundary, .. }) => Some(EditLock::acquire(
                boundary.outer.as_ref().unwrap_or(boundary),
            )?),
            None => None,
        };
        let plan = self.plan()?;
        // Recovery compares the files with this record. Under the lock, it is what will happen.
        let declaring = call.declare(plan.describe(call)?);
        tokio::runtime::Handle::current().block_on(declaring)?;

        for change in &plan.changes {
            check_secrets_are_kept(change, call.redactor())?;
        }
        let link_notes: String = plan.changes.iter().filter_map(hard_link_note).collect();
        apply_all(&plan.changes)?;
        if call.is_followed() && plan.is_small() {
            call.progress(&plan.diff());
        }
        Ok(plan.summary + &link_notes)
    }
}

/// Keeps other runs from editing the workspace's files for as long as it lives.
pub(super) struct EditLock<'a> {
    /// A lock on the workspace's folder keeps other processes out, if the file system has locks.
    _folder: Option<File>,
    _in_process: MutexGuard<'a, ()>,
}

impl<'a> EditLock<'a> {
    /// Blocks until the lock is free. It fails if another process holds the lock for too long.
    pub fn acquire(boundary: &'a Boundary) -> Result<Self> {
        let in_process = lock(&boundary.editing);
        let folder = lock_handle(&boundary.workspace).ok();
        let cannot_lock =
            |cause| tool_error("cannot lock the workspace's folder").with_source(cause);
        if let Some(folder) = &folder
            && !wait_for_lock(folder, File::try_lock).map_err(cannot_lock)?
        {
            let error = tool_error("another process holds the lock on the workspace's folder");
            return Err(error.with_remedy("continue or end that process"));
        }
        Ok(Self {
            _folder: folder,
            _in_process: in_process,
        })
    }
}

/// Refuses a change that would hide a secret from redaction, or write the redaction mark over it.
fn check_secrets_are_kept(change: &Change, redactor: &Redactor) -> Result<()> {
    let before = as_text(&change.before);
    let after = as_text(&change.after);
    let name = change.target.display();
    if redactor.would_expose_secret(&before, &after) {
        let cause = format!("this would break up a secret in {name}");
        return Err(tool_error(cause).with_remedy("leave the redacted parts alone"));
    }
    if redactor.would_overwrite_secret(&before, &after) {
        let cause = format!("this would replace a secret in {name} with {MARKER}");
        let remedy = "edit only the other parts, with filesystem.replace";
        return Err(tool_error(cause).with_remedy(remedy));
    }
    Ok(())
}

/// Says that a file is about to be parted from its other names, if it has any.
fn hard_link_note(change: &Change) -> Option<String> {
    let metadata = change.target.open().ok()?.metadata().ok()?;
    let has_other_names = cap_fs_ext::MetadataExt::nlink(&metadata) > 1;
    let name = change.target.display();
    (has_other_names && change.after.is_some())
        .then(|| format!("\n[{name} had other hard links, which keep its old contents]"))
}

fn as_text(contents: &Option<Vec<u8>>) -> Cow<'_, str> {
    String::from_utf8_lossy(contents.as_deref().unwrap_or_default())
}

/// Makes every change. If one file cannot be written, those before it are put back.
fn apply_all(changes: &[Change]) -> Result<()> {
    for (index, change) in changes.iter().enumerate() {
        let Err(cause) = change.apply() else {
            continue;
        };
        let error = change.target.cannot("write", cause);
        let mut is_all_reverted = true;
        for attempted in changes[..=index].iter().rev() {
            is_all_reverted &= attempted.revert().is_ok();
        }
        if is_all_reverted {
            return Err(error);
        }
        let cause = format!("{error}, and cannot undo the rest");
        return Err(Error::new(ErrorKind::OutcomeUnknown, cause));
    }
    Ok(())
}
