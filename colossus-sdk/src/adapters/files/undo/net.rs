//! What all of a run's changes come to: for each path, its state before the run and after it.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use colossus_core::contracts::{Commands, FileChange, NotUndone, RunChange, Timestamp};

use super::compare::{Difference, compare};
use super::objects::Objects;
use super::scan::ScanError;
use super::store::WorkspaceCopies;
use super::tree::{Content, Entry, Hash, Stamp, parse_hash, since_epoch};
use crate::adapters::files::boundary::Boundary;
use crate::adapters::files::change::file_hash;

/// What is at a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Absent,
    File(Hash),
    Link(Hash),
    Folder,
    /// Something of which no copy is kept.
    Unknown,
}

impl State {
    fn of(entry: Option<&Entry>) -> Self {
        match entry.map(|entry| entry.content) {
            None => Self::Absent,
            Some(Content::File(hash)) => Self::File(hash),
            Some(Content::Link(hash)) => Self::Link(hash),
            Some(Content::Folder(_)) => Self::Folder,
            Some(Content::NotCopied | Content::LeftOut { .. }) => Self::Unknown,
        }
    }

    pub fn is_file(self) -> bool {
        matches!(self, Self::File(_))
    }

    /// Returns the hash of a file's content, or of a link's target.
    pub fn content_hash(self) -> Option<Hash> {
        match self {
            Self::File(hash) | Self::Link(hash) => Some(hash),
            Self::Absent | Self::Folder | Self::Unknown => None,
        }
    }
}

/// The net change of one path.
pub(super) struct NetChange {
    pub before: State,
    pub after: State,
    /// The permissions that the path had before.
    pub mode: Option<u32>,
    /// True if a command changed the permissions and nothing else.
    pub is_only_mode: bool,
    /// The content that the path had before, if the journal has it. Otherwise the store may.
    pub content: Option<Vec<u8>>,
    /// If a command made the change, when the workspace was saved before that command.
    pub commands_began_at: Option<SystemTime>,
    /// True if the file is the same inode that has left another path of the checkpoints.
    pub was_renamed: bool,
}

/// What the run may have removed that cannot be brought back, from least to most serious.
///
/// A file that the run created may be all that is left of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Nothing,
    /// Such a folder most often held a build's output. Only a command would have copied from it.
    IgnoredFolder,
    File,
}

/// The net changes of one run, with what is known so far about those that cannot be undone.
pub(super) struct NetChanges<'a> {
    boundary: &'a Boundary,
    store: Option<&'a WorkspaceCopies>,
    pub changes: BTreeMap<PathBuf, NetChange>,
    pub not_undone: Vec<NotUndone>,
    pub loss: Loss,
    /// The earlier contents of the files that someone else may have changed.
    pub earlier_versions: BTreeMap<PathBuf, Hash>,
    removed_ignored_folders: HashSet<PathBuf>,
}

impl<'a> NetChanges<'a> {
    /// Adds up a run's changes. The caller must hold [`WorkspaceCopies::lock_shared`].
    pub fn of(
        run_changes: Vec<RunChange>,
        boundary: &'a Boundary,
        store: Option<&'a WorkspaceCopies>,
    ) -> io::Result<Self> {
        let mut net = Self {
            boundary,
            store,
            changes: BTreeMap::new(),
            not_undone: Vec::new(),
            loss: Loss::Nothing,
            earlier_versions: BTreeMap::new(),
            removed_ignored_folders: HashSet::new(),
        };
        for run_change in run_changes {
            match run_change {
                RunChange::Edited(files) => files.into_iter().for_each(|file| net.add_edit(file)),
                RunChange::RanCommands(commands) => net.add_commands(&commands)?,
                RunChange::Unsaved { what, is_command } => net.add_unsaved(what, is_command),
            }
        }
        net.changes.retain(|_, change| {
            change.before != change.after || change.is_only_mode || change.before == State::Unknown
        });
        net.drop_changes_without_copies();
        Ok(net)
    }

    pub fn report_not_undone(&mut self, path: &Path, why: &'static str) {
        let name = self.boundary.display(path);
        self.not_undone.push(NotUndone::new(name, why));
    }

    fn add_unsaved(&mut self, what: String, is_command: bool) {
        let why = if is_command {
            self.loss = Loss::File;
            "the workspace was not saved before this command"
        } else {
            "only changes to files can be undone"
        };
        self.not_undone.push(NotUndone::new(what, why));
    }

    fn add_edit(&mut self, file: FileChange) {
        let state = |hash: &Option<String>| match hash {
            Some(hash) => parse_hash(hash).map_or(State::Unknown, State::File),
            None => State::Absent,
        };
        let change = NetChange {
            before: state(&file.before),
            after: state(&file.after),
            mode: file.mode,
            is_only_mode: false,
            content: file.earlier.bytes(),
            commands_began_at: None,
            was_renamed: false,
        };
        self.add(file.path.into(), change);
    }

    fn add_commands(&mut self, commands: &Commands) -> io::Result<()> {
        let Some(differences) = self.differences(commands)? else {
            self.loss = Loss::File;
            let why = "their checkpoints are no longer kept";
            self.not_undone
                .push(NotUndone::new("its commands".into(), why));
            return Ok(());
        };
        let removed_inodes: HashSet<u64> = differences
            .iter()
            .filter(|difference| difference.after.is_none())
            .filter_map(|difference| Some(difference.before.as_ref()?.stamp.inode))
            .collect();
        // New folders that something else made or moved. What came in them is not the commands'.
        let mut others_folders = HashSet::new();

        // Backwards, so that a folder comes before what is in it.
        for difference in differences.into_iter().rev() {
            let path = &difference.path;
            let before = State::of(difference.before.as_ref());
            let after = State::of(difference.after.as_ref());
            if is_by_others(&difference, commands, &others_folders) {
                if after != State::Folder {
                    self.leave_to_others(path, before);
                    continue;
                }
                others_folders.insert(path.clone());
            }
            let content_before = difference.before.as_ref().map(|entry| entry.content);
            let was_ignored_folder = content_before == Some(Content::LeftOut { is_folder: true });
            if was_ignored_folder && after == State::Absent {
                self.removed_ignored_folders.insert(path.clone());
            }

            let inode = difference.after.map(|entry| entry.stamp.inode);
            let change = NetChange {
                before,
                after,
                mode: difference.before.map(|entry| entry.stamp.mode),
                is_only_mode: before == after,
                content: None,
                commands_began_at: Some(commands.began_at.into()),
                was_renamed: inode.is_some_and(|inode| removed_inodes.contains(&inode)),
            };
            self.add(difference.path, change);
        }
        Ok(())
    }

    /// Notes a change that the commands may not have made, and which therefore stays.
    fn leave_to_others(&mut self, path: &Path, before: State) {
        let why = "it last changed at a time when no command is known to have run";
        self.report_not_undone(path, why);
        if let State::File(hash) = before {
            self.earlier_versions.entry(path.into()).or_insert(hash);
        }
    }

    /// Compares the checkpoints around some commands. It returns `None` if one of them is gone.
    fn differences(&self, commands: &Commands) -> io::Result<Option<Vec<Difference>>> {
        let Some(store) = self.store else {
            return Ok(None);
        };
        let objects = store.objects();
        let kept = |id: &str| parse_hash(id).filter(|hash| objects.has(*hash));
        let Some(before) = kept(&commands.before) else {
            return Ok(None);
        };
        let after = match &commands.after {
            Some(id) => kept(id),
            None => match store.save_workspace(&AtomicBool::new(false)) {
                Ok(now) => Some(now),
                Err(ScanError::TooLarge(_)) => None,
                Err(ScanError::Failed(cause)) => return Err(cause),
            },
        };
        if after.is_none() {
            return Ok(None);
        }

        let mut differences = Vec::new();
        for difference in compare(objects, &self.boundary.workspace, Some(before), after)? {
            if difference.after.as_ref().is_some_and(Entry::is_left_out) {
                differences.extend(differences_in_newly_ignored(objects, difference)?);
            } else {
                differences.push(difference);
            }
        }
        Ok(Some(differences))
    }

    /// Merges a change into the net change of its path.
    fn add(&mut self, path: PathBuf, change: NetChange) {
        if let Some(net) = self.changes.get_mut(&path) {
            // A file tool knows the hash of a file that a checkpoint does not copy.
            let is_unknown = net.after == State::Unknown || change.before == State::Unknown;
            if net.after == change.before || is_unknown {
                net.after = change.after;
                net.is_only_mode |= change.is_only_mode;
                net.was_renamed |= change.was_renamed;
                return;
            }
            self.report_not_undone(
                &path,
                "something else changed it during the run, so it goes back only to that point",
            );
        }
        self.changes.insert(path, change);
    }

    fn drop_changes_without_copies(&mut self) {
        let store = self.store;
        let is_stored = |hash| store.is_some_and(|store| store.objects().has(hash));
        let lacks_copy = |change: &NetChange| match change.before {
            State::Unknown => true,
            State::File(hash) | State::Link(hash) => change.content.is_none() && !is_stored(hash),
            State::Absent | State::Folder => false,
        };
        let dropped: Vec<_> = self
            .changes
            .extract_if(.., |_, change| {
                lacks_copy(change) || change.after == State::Unknown
            })
            .collect();

        for (path, change) in dropped {
            if change.after == State::Absent {
                let loss = if self.removed_ignored_folders.contains(&path) {
                    Loss::IgnoredFolder
                } else {
                    Loss::File
                };
                self.loss = self.loss.max(loss);
            }
            self.report_not_undone(
                &path,
                "no copy is kept of a file that is ignored, holds secrets or is very large",
            );
        }
    }
}

/// Whether something other than the commands may have put an entry where it is now.
fn is_by_others(
    difference: &Difference,
    commands: &Commands,
    others_folders: &HashSet<PathBuf>,
) -> bool {
    let Some(entry) = &difference.after else {
        return false;
    };
    // An entry that is older than the commands came here when its folder was moved.
    if entry.stamp.changed < since_epoch(commands.began_at.into()) {
        let parent = difference.path.parent();
        return parent.is_some_and(|parent| others_folders.contains(parent));
    }
    !changed_during(commands, &entry.stamp)
}

/// Whether an entry last changed while one of the commands ran.
fn changed_during(commands: &Commands, stamp: &Stamp) -> bool {
    let is_during = |times: &RangeInclusive<Timestamp>| {
        let start = since_epoch((*times.start()).into());
        // The journal's times are cut to whole milliseconds.
        let end = since_epoch((*times.end()).into()) + Duration::from_millis(1);
        start <= stamp.changed + stamp.granularity() && stamp.changed <= end
    };
    commands.times.iter().any(is_during)
}

/// Lists the differences at and below a path that the commands have made ignored.
///
/// The later checkpoint cannot tell what is left of it, but the disk can.
fn differences_in_newly_ignored(
    objects: &Objects,
    difference: Difference,
) -> io::Result<Vec<Difference>> {
    let folder = difference.before.as_ref().and_then(Entry::folder_hash);
    let mut removals = compare(objects, &difference.path, folder, None)?;
    removals.push(Difference {
        after: None,
        ..difference
    });
    Ok(removals.into_iter().filter_map(check_on_disk).collect())
}

/// Corrects a supposed removal by what is at its path now. It returns `None` if nothing changed.
fn check_on_disk(removal: Difference) -> Option<Difference> {
    let Ok(metadata) = removal.path.symlink_metadata() else {
        return Some(removal);
    };
    let metadata = cap_std::fs::Metadata::from_just_metadata(metadata);
    let stamp = Stamp::of(&metadata, SystemTime::now());
    let before = removal.before.as_ref()?;
    let is_folder = before.folder_hash().is_some();
    if before.is_left_out() || is_folder || before.stamp.changed == stamp.changed {
        return None;
    }

    let hash = removal.path.to_str().and_then(file_hash).flatten();
    let hash = hash.as_deref().and_then(parse_hash);
    let after = Entry {
        name: before.name.clone(),
        stamp,
        content: hash.map_or(Content::NotCopied, Content::File),
    };
    Some(Difference {
        after: Some(after),
        ..removal
    })
}
