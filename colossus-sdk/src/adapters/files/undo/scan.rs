//! Compares the workspace with its last saved [`Tree`], by metadata alone.
//!
//! No file is read here, so a workspace that is too large is refused quickly.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata};
use colossus_core::domain::is_env_file;

use super::contents::is_unreadable_entry;
use super::ignore_rules::{IGNORE_FILE, IgnoreFile, is_ignored};
use super::tree::{Content, Entry, Folder, Stamp, Tree};
use super::unchanged::UnchangedTrees;
use crate::adapters::files::boundary::Boundary;
use crate::adapters::files::change::MAX_FILE_BYTES;

const MAX_ENTRIES: usize = 200_000;
const MAX_NEW_BYTES: u64 = 2 << 30;
const MAX_DEPTH: usize = 100;
/// Folders that no checkpoint holds, in any case and at any depth.
const RESERVED_NAMES: [&str; 2] = [".git", ".colossus"];

/// Why a scan gave up.
pub(super) enum ScanError {
    /// The workspace is over the limit that the text names.
    TooLarge(&'static str),
    Failed(io::Error),
}

impl From<io::Error> for ScanError {
    fn from(cause: io::Error) -> Self {
        Self::Failed(cause)
    }
}

/// A folder as the scan found it.
pub(super) enum ScannedFolder {
    /// Nothing in it or below it differs from this earlier tree.
    Unchanged(Arc<Tree>),
    Changed {
        stamp: Stamp,
        ignore_file: Option<Stamp>,
        entries: NamedEntries,
    },
}

/// A folder's entries, in the order of their names.
pub(super) type NamedEntries = Vec<(OsString, ScannedEntry)>;

/// An entry as the scan found it.
pub(super) enum ScannedEntry {
    /// It need not be read: it has a copy already, or is to get none.
    Known(Stamp, Content),
    NewFile(Stamp),
    NewLink(Stamp),
    Folder(ScannedFolder),
}

/// A folder that is to be scanned.
pub(super) struct OpenFolder<'a> {
    pub dir: &'a Dir,
    pub path: &'a Path,
    /// How it was last saved.
    pub earlier: Option<&'a Arc<Tree>>,
    /// True if its ignore rules may have changed, so that what was left out may count now.
    pub have_rules_changed: bool,
}

/// The state of one walk through the workspace.
pub(super) struct Scan<'a> {
    boundary: &'a Boundary,
    /// Set once nobody waits for the scan any more.
    is_abandoned: &'a AtomicBool,
    /// The ignore rules that apply to the folder being scanned, outermost first.
    rules: Vec<IgnoreFile>,
    unchanged: UnchangedTrees,
    began_at: SystemTime,
    depth: usize,
    entry_count: usize,
    new_bytes: u64,
}

impl<'a> Scan<'a> {
    pub fn new(
        boundary: &'a Boundary,
        outer_rules: Vec<IgnoreFile>,
        unchanged: UnchangedTrees,
        is_abandoned: &'a AtomicBool,
    ) -> Self {
        Self {
            boundary,
            is_abandoned,
            rules: outer_rules,
            unchanged,
            began_at: SystemTime::now(),
            depth: 0,
            entry_count: 0,
            new_bytes: 0,
        }
    }

    /// Compares a folder, and all that is below it, with its earlier tree.
    pub fn scan_folder(&mut self, mut folder: OpenFolder<'_>) -> Result<ScannedFolder, ScanError> {
        check_not_abandoned(self.is_abandoned)?;
        let stamp = self.stamp(&folder.dir.dir_metadata()?);
        // A folder's stamp changes whenever an entry is added, removed or renamed.
        let same_names = folder
            .earlier
            .filter(|tree| tree.folder.stamp.proves_unchanged(&stamp));
        if !folder.have_rules_changed
            && let Some(tree) = same_names
            && let Some(count) = self.unchanged.entry_count(tree)
        {
            self.count_entries(count)?;
            return Ok(ScannedFolder::Unchanged(tree.clone()));
        }

        let ignore_file = match same_names {
            Some(tree) if tree.folder.ignore_file.is_none() => None,
            _ => self.ignore_file_stamp(folder.dir),
        };
        let earlier_ignore_file = folder.earlier.and_then(|tree| tree.folder.ignore_file);
        folder.have_rules_changed |= match (earlier_ignore_file, ignore_file) {
            (Some(then), Some(now)) => !then.proves_unchanged(&now),
            (then, now) => then.is_some() != now.is_some(),
        };

        let outer_rule_count = self.rules.len();
        if ignore_file.is_some() {
            self.rules.push(IgnoreFile::in_folder(folder.path));
        }
        self.depth += 1;
        let changed = |entries| ScannedFolder::Changed {
            stamp,
            ignore_file,
            entries,
        };
        let scanned = match same_names {
            Some(tree) if !folder.have_rules_changed => self
                .scan_known_entries(&folder, &tree.folder)
                .map(|entries| entries.map_or(ScannedFolder::Unchanged(tree.clone()), changed)),
            _ => self.list_entries(&folder).map(changed),
        };
        self.depth -= 1;
        self.rules.truncate(outer_rule_count);
        scanned
    }

    fn ignore_file_stamp(&self, dir: &Dir) -> Option<Stamp> {
        let metadata = dir.symlink_metadata(IGNORE_FILE).ok()?;
        metadata.is_file().then(|| self.stamp(&metadata))
    }

    /// Checks a folder whose names are known, without listing it. `None` means no change.
    fn scan_known_entries(
        &mut self,
        folder: &OpenFolder<'_>,
        earlier: &Folder,
    ) -> Result<Option<NamedEntries>, ScanError> {
        let mut entries = Vec::with_capacity(earlier.entries.len());
        let mut has_changed = false;
        for entry in &earlier.entries {
            let now = if entry.is_left_out() {
                Some(ScannedEntry::Known(entry.stamp, entry.content))
            } else {
                self.scan_entry(folder, &entry.name, Some(entry))?
            };
            let is_same = match &now {
                Some(ScannedEntry::Known(stamp, content)) => {
                    *stamp == entry.stamp && *content == entry.content
                }
                Some(ScannedEntry::Folder(ScannedFolder::Unchanged(_))) => true,
                _ => false,
            };
            has_changed |= !is_same;
            entries.extend(now.map(|now| (entry.name.clone(), now)));
        }
        Ok(has_changed.then_some(entries))
    }

    fn list_entries(&mut self, folder: &OpenFolder<'_>) -> Result<NamedEntries, ScanError> {
        let mut entries = Vec::new();
        for listed in folder.dir.entries()? {
            let listed = listed?;
            let name = listed.file_name();
            let path = folder.path.join(&name);
            if self.boundary.is_private(&path) {
                continue;
            }
            let is_folder = listed.file_type().is_ok_and(|kind| kind.is_dir());
            if self.is_left_out(&path, &name, is_folder) {
                self.count_entries(1)?;
                let content = Content::LeftOut { is_folder };
                entries.push((name, ScannedEntry::Known(Stamp::default(), content)));
                continue;
            }
            let earlier = folder.earlier.and_then(|tree| tree.folder.entry(&name));
            if let Some(now) = self.scan_entry(folder, &name, earlier)? {
                entries.push((name, now));
            }
        }
        entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        Ok(entries)
    }

    fn is_left_out(&self, path: &Path, name: &OsStr, is_folder: bool) -> bool {
        let is_reserved = |reserved: &&str| name.eq_ignore_ascii_case(reserved);
        if RESERVED_NAMES.iter().any(is_reserved) || self.boundary.is_denied(path) {
            return true;
        }
        // A `.env` file is never copied, but it keeps a stamp, so that an undo can report a change.
        let needs_stamp = !is_folder && is_env_file(&name.to_string_lossy());
        !needs_stamp && is_ignored(&self.rules, path, is_folder)
    }

    /// Checks one entry. It returns `None` if the entry has gone, or is a socket or a device.
    fn scan_entry(
        &mut self,
        folder: &OpenFolder<'_>,
        name: &OsStr,
        earlier: Option<&Entry>,
    ) -> Result<Option<ScannedEntry>, ScanError> {
        self.count_entries(1)?;
        let metadata = match folder.dir.symlink_metadata(name) {
            Ok(metadata) => metadata,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) if is_unreadable_entry(&cause) => {
                return Ok(Some(not_copied(Stamp::default())));
            }
            Err(cause) => return Err(cause.into()),
        };
        let stamp = self.stamp(&metadata);
        if metadata.is_dir() {
            return self.scan_subfolder(folder, name, stamp).map(Some);
        }
        if let Some(earlier) = earlier
            && earlier.stamp.proves_unchanged(&stamp)
        {
            return Ok(Some(ScannedEntry::Known(stamp, earlier.content)));
        }
        if metadata.is_symlink() {
            return Ok(Some(ScannedEntry::NewLink(stamp)));
        }
        if !metadata.is_file() {
            return Ok(None);
        }
        if stamp.size > MAX_FILE_BYTES || is_env_file(&name.to_string_lossy()) {
            return Ok(Some(not_copied(stamp)));
        }
        self.count_new_bytes(stamp.size)?;
        Ok(Some(ScannedEntry::NewFile(stamp)))
    }

    fn scan_subfolder(
        &mut self,
        parent: &OpenFolder<'_>,
        name: &OsStr,
        stamp: Stamp,
    ) -> Result<ScannedEntry, ScanError> {
        if self.depth >= MAX_DEPTH {
            return Ok(not_copied(stamp));
        }
        let opened = parent.dir.open_dir_nofollow(name).map_err(ScanError::from);
        let scanned = opened.and_then(|dir| {
            self.scan_folder(OpenFolder {
                dir: &dir,
                path: &parent.path.join(name),
                earlier: parent.earlier.and_then(|tree| tree.subtrees.get(name)),
                have_rules_changed: parent.have_rules_changed,
            })
        });
        match scanned {
            Err(ScanError::Failed(cause)) if is_unreadable_entry(&cause) => Ok(not_copied(stamp)),
            scanned => scanned.map(ScannedEntry::Folder),
        }
    }

    fn stamp(&self, metadata: &Metadata) -> Stamp {
        Stamp::of(metadata, self.began_at)
    }

    fn count_entries(&mut self, count: usize) -> Result<(), ScanError> {
        self.entry_count += count;
        if self.entry_count > MAX_ENTRIES {
            let limit = "over 200,000 files that are not ignored";
            return Err(ScanError::TooLarge(limit));
        }
        Ok(())
    }

    fn count_new_bytes(&mut self, bytes: u64) -> Result<(), ScanError> {
        self.new_bytes += bytes;
        if self.new_bytes > MAX_NEW_BYTES {
            let limit = "over 2 GiB of files that are not ignored";
            return Err(ScanError::TooLarge(limit));
        }
        Ok(())
    }
}

fn not_copied(stamp: Stamp) -> ScannedEntry {
    ScannedEntry::Known(stamp, Content::NotCopied)
}

/// Fails once nobody waits for the checkpoint any more.
pub(super) fn check_not_abandoned(is_abandoned: &AtomicBool) -> io::Result<()> {
    if is_abandoned.load(Ordering::Relaxed) {
        return Err(io::ErrorKind::Interrupted.into());
    }
    Ok(())
}
