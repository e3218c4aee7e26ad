//! The one way that tools change files: work out the new bytes, show them if asked, and swap them in atomically.

use std::io::{self, Read, Write};
use std::sync::Arc;

use cap_tempfile::TempFile;
use colossus_core::contracts::{FileChange, sha256_hex};
use colossus_core::domain::{MARKER, clip, lock};
use colossus_core::gateway::{Call, FileEdit, Operation, Redactor};

use super::target::sync;
use super::{Boundary, Target, failed};
use crate::adapters::blocking;
use crate::adapters::patience::lock_patiently;
use crate::{Error, ErrorKind, Result};

/// A change holds a file in memory, before and after.
const MAX_FILE_BYTES: u64 = 32 << 20;
/// Past this, a diff takes too long and nobody reads it.
const MAX_DIFF_LINES: usize = 20_000;

/// A file's contents before and after. `None` is a file that does not exist.
pub(super) struct Change {
    pub target: Target,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// The permissions that it has or, if it is to be created, gets instead of the usual ones.
    pub mode: Option<u32>,
}

/// The changes that a call would make now, and what to tell the model once they are made.
pub(super) type Plan = Result<(Vec<Change>, String)>;

/// `plan` is run for a preview, for the intent, and again when the call is permitted.
pub(super) fn operation(targets: Vec<Target>, plan: impl Fn(&[Target]) -> Plan + Send + Sync + 'static) -> Operation {
    let resources: Vec<_> = targets.iter().map(Target::resource).collect();
    let planned = Arc::new((targets, plan));
    let (previewed, foreseen) = (planned.clone(), planned.clone());
    let preview = blocking(move || Ok(previewed.1(&previewed.0)?.0.iter().map(Change::diff).collect()));
    let operation = Operation::new(planned, |permit, call| {
        blocking(move || {
            let (targets, plan) = &*permit.into_request();
            let _one_editor = targets.first().map(|target| become_editor(&target.boundary)).transpose()?;
            let (changes, summary) = plan(targets)?;
            // Under the lock, so that what recovery will compare the files with is what is about to happen.
            tokio::runtime::Handle::current().block_on(call.declare(describe(&call, &changes)))?;
            apply_all(&changes, call.redactor()).map(|()| summary)
        })
    });
    let changes = |call| blocking(move || Ok(describe(&call, &foreseen.1(&foreseen.0)?.0)));
    operation.touching(resources).with_preview(preview).changing(changes)
}

fn describe(call: &Call, changes: &[Change]) -> Vec<FileChange> {
    call.describe(changes.iter().map(|Change { target, before, after, mode }| FileEdit {
        path: target.resource(),
        before: before.as_deref(),
        after: after.as_deref(),
        mode: *mode,
    }))
}

/// A file's hash, or `Some(None)` if there is no such file, or `None` if that cannot be told.
pub(crate) fn file_hash(path: &str) -> Option<Option<String>> {
    let file = match crate::home::private_file().write(false).open(path) {
        Err(absent) if absent.kind() == io::ErrorKind::NotFound => return Some(None),
        opened => opened.ok().filter(|file| file.metadata().is_ok_and(|found| found.is_file()))?,
    };
    let mut bytes = Vec::new();
    file.take(2 * MAX_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| Some(sha256_hex(&bytes)))
}

/// Other processes in this workspace are kept out by a lock on its folder, where the file system has such locks.
fn become_editor(boundary: &Boundary) -> Result<impl Sized> {
    let (in_process, folder) = (lock(&boundary.editing), std::fs::File::open(&boundary.workspace).ok());
    if !folder.as_ref().is_none_or(lock_patiently) {
        return Err(failed("another process holds the lock on the workspace's folder")
            .with_remedy("continue or end that process"));
    }
    Ok((folder, in_process))
}

/// All or nothing: if one file cannot be changed, those before it are put back.
fn apply_all(changes: &[Change], redactor: &Redactor) -> Result<()> {
    for change in changes {
        if redactor.would_expose_secret(&text(&change.before), &text(&change.after)) {
            return Err(failed(format!("this would break up a secret in {}", change.target.display()))
                .with_remedy("leave the redacted parts alone"));
        }
        if redactor.would_overwrite_secret(&text(&change.before), &text(&change.after)) {
            return Err(failed(format!("this would replace a secret in {} with {MARKER}", change.target.display()))
                .with_remedy("edit only the other parts, with filesystem.replace"));
        }
    }
    for (done, change) in changes.iter().enumerate() {
        if let Err(cause) = store(change, change.after.as_deref()) {
            let error = change.target.cannot("write", cause);
            let is_intact =
                |change: &Change| change.target.contents(MAX_FILE_BYTES).is_ok_and(|now| now == change.before);
            let restored = changes[..=done]
                .iter()
                .rev()
                .filter(|change| !is_intact(change) && store(change, change.before.as_deref()).is_err());
            return Err(if restored.count() == 0 {
                error
            } else {
                Error::new(ErrorKind::OutcomeUnknown, format!("{error}, and cannot undo the rest"))
            });
        }
    }
    Ok(())
}

/// A reader, or a crash, sees the old file or the new one. The mode and, where allowed, the owner stay.
#[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
fn store(Change { target, mode, .. }: &Change, contents: Option<&[u8]>) -> io::Result<()> {
    let (folder, name) = target.locate(contents.is_some())?;
    let Some(contents) = contents else { return folder.remove_file(name).and_then(|()| sync(&folder)) };
    let mut file = TempFile::new(&folder)?;
    #[cfg(unix)]
    if let Some(mode) = *mode {
        file.as_file().set_permissions(cap_std::fs::PermissionsExt::from_mode(mode))?;
    }
    if let Ok(old) = folder.symlink_metadata(name) {
        if old.permissions().readonly() {
            return Err(io::Error::other("its permissions make it read-only"));
        }
        #[cfg(unix)]
        {
            use cap_std::fs::MetadataExt;
            let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.replace(name)?;
    sync(&folder)
}

impl Change {
    /// Starts from the file as it is now.
    pub fn of(target: &Target) -> Result<Self> {
        Ok(Self { target: target.clone(), before: target.contents(MAX_FILE_BYTES)?, after: None, mode: target.mode() })
    }

    pub fn diff(&self) -> String {
        let (name, before, after) = (self.target.display(), text(&self.before), text(&self.after));
        if before.lines().count().min(after.lines().count()) > MAX_DIFF_LINES {
            let hash = sha256_hex(&*before);
            return format!(
                "{name} ({} bytes, SHA-256 {hash}) is too long to compare. It would become:\n{}\n",
                before.len(),
                clip(&after, 1 << 16)
            );
        }
        let side = |prefix, exists| if exists { format!("{prefix}/{name}") } else { "/dev/null".into() };
        let mut options = diffy::DiffOptions::new();
        options
            .set_original_filename(side("a", self.before.is_some()))
            .set_modified_filename(side("b", self.after.is_some()));
        options.create_patch(&before, &after).to_string()
    }
}

fn text(contents: &Option<Vec<u8>>) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(contents.as_deref().unwrap_or_default())
}

/// Whether most of the lines end in CRLF.
pub(super) fn uses_crlf(bytes: &[u8]) -> bool {
    2 * bytes.windows(2).filter(|pair| pair == b"\r\n").count() > bytes.iter().filter(|&&byte| byte == b'\n').count()
}

/// `text` with line ends of the given style.
pub(super) fn with_line_ends(text: &str, crlf: bool) -> String {
    let plain = text.replace("\r\n", "\n");
    if crlf { plain.replace('\n', "\r\n") } else { plain }
}
