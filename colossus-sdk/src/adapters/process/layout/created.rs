//! Tells the repositories that commands created from the user's.
//!
//! A command chooses every hook of a repository that it creates, so protecting that repository
//! from the next command would gain nothing. It stays writable until it is changed from outside the
//! sandbox. From then on it holds the user's work, and it is protected for good.
//!
//! Both facts come from times that the kernel sets and no command can forge: when a file was
//! created, and when it last changed. Wherever a time or the record is missing, the repository is
//! protected.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use colossus_core::domain::lock;
use serde::{Deserialize, Serialize};

use super::file_times::{CLOCK_TICK, change_time};
use crate::platform::{file_clock, marks};

const RECORD_FILE: &str = "created-repositories.json";
const MAX_REMEMBERED_COMMANDS: usize = 4096;
/// The parts of Git's data that a commit, a checkout, or a new setting or hook changes. An editor
/// that only refreshes the index or fetches changes none of them.
const WATCHED_PARTS: [&str; 9] = [
    "config",
    "hooks",
    "HEAD",
    "logs/HEAD",
    "packed-refs",
    "refs/heads",
    "refs/tags",
    "reftable",
    "worktrees",
];
/// How many files of one repository are looked at. One with more is protected.
const MAX_WATCHED_FILES: usize = 20_000;

/// Remembers which of a workspace's Git data commands have created.
///
/// It judges paths, each of which is a `.git` or a folder of Git's data.
#[derive(Default)]
pub(super) struct CreatedData {
    /// When this process's commands ran. Data deep in a generated folder is found long after the
    /// command that created it.
    command_times: Mutex<VecDeque<Range<SystemTime>>>,
}

/// The data that commands created, as it is saved for later processes.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Record(Vec<Entry>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Entry {
    identity: Identity,
    /// The data's last change, as the last command that could write it left it.
    last_change: SystemTime,
}

/// Identifies Git's data wherever it is moved.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Identity {
    inode: u64,
    created: SystemTime,
}

/// What one command was allowed, which decides what is recorded after it.
pub(super) struct Judgement {
    /// No file that the command creates has an earlier time.
    started: SystemTime,
    /// No file that was there before the command has a later time.
    started_exactly: SystemTime,
    /// The paths that were the user's, and so protected.
    users_paths: BTreeSet<PathBuf>,
    /// The data that was left writable.
    writable: Vec<Identity>,
}

impl CreatedData {
    /// Sorts `paths` before a command starts. `record_folder` is one that no command can reach.
    pub fn judge(&self, paths: BTreeSet<PathBuf>, record_folder: &Path) -> Judgement {
        let command_times = lock(&self.command_times);
        let record = Record::load(record_folder);
        let is_commands = |path: &Path, identity: Identity| match record.entry(identity) {
            Some(entry) => last_change(path, identity) == Some(entry.last_change),
            None => is_made_within(path, identity, |time| is_in_any(&command_times, time)),
        };

        let mut judgement = Judgement {
            started: file_clock(),
            started_exactly: SystemTime::now(),
            users_paths: BTreeSet::new(),
            writable: Vec::new(),
        };
        for path in paths {
            match Identity::of(&path) {
                Some(identity) if is_commands(&path, identity) => judgement.writable.push(identity),
                _ => drop(judgement.users_paths.insert(path)),
            }
        }
        judgement
    }

    /// Records what the command created or could change, among the `paths` that exist after it.
    pub fn record(
        &self,
        judgement: &Judgement,
        paths: &BTreeSet<PathBuf>,
        record_folder: &Path,
    ) -> io::Result<()> {
        let mut command_times = lock(&self.command_times);
        if command_times.len() == MAX_REMEMBERED_COMMANDS {
            command_times.pop_front();
        }
        // A file's time lags by up to a tick, so the last tick may hold what the user does next.
        command_times.push_back(judgement.started_exactly..SystemTime::now() - CLOCK_TICK);
        if *paths == judgement.users_paths {
            return Ok(());
        }

        let during_a_command = |time| time >= judgement.started || is_in_any(&command_times, time);
        let old_record = Record::load(record_folder);
        let mut record = Record::default();
        for path in paths {
            let Some(identity) = Identity::of(path) else {
                continue;
            };
            let old_entry = old_record.entry(identity);
            let is_new =
                || !judgement.is_users(path) && is_made_within(path, identity, during_a_command);
            if judgement.writable.contains(&identity) || is_new() {
                let entry = last_change(path, identity).map(|last_change| Entry {
                    identity,
                    last_change,
                });
                record.0.extend(entry);
            } else {
                // An entry that no longer matches keeps the user's repository protected.
                record.0.extend(old_entry);
            }
        }
        if record == old_record {
            return Ok(());
        }
        record.save(record_folder)
    }
}

impl Judgement {
    /// Whether a path that was judged must be protected.
    pub fn is_users(&self, path: &Path) -> bool {
        self.users_paths.contains(path)
    }
}

impl Record {
    fn load(folder: &Path) -> Self {
        let saved = std::fs::read(folder.join(RECORD_FILE)).unwrap_or_default();
        serde_json::from_slice(&saved).unwrap_or_default()
    }

    fn save(&self, folder: &Path) -> io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&file, serde_json::to_vec(self)?)?;
        file.persist(folder.join(RECORD_FILE))?;
        Ok(())
    }

    fn entry(&self, identity: Identity) -> Option<Entry> {
        let mut entries = self.0.iter().copied();
        entries.find(|entry| entry.identity == identity)
    }
}

impl Identity {
    /// Returns `None` on a file system that does not keep the time of creation.
    fn of(path: &Path) -> Option<Self> {
        // The folder of a bare repository can be older than the repository.
        let metadata = path
            .join("objects")
            .symlink_metadata()
            .or_else(|_| path.symlink_metadata())
            .ok()?;
        Some(Self {
            inode: marks(&metadata)?.inode,
            created: metadata.created().ok()?,
        })
    }
}

fn is_in_any(ranges: &VecDeque<Range<SystemTime>>, time: SystemTime) -> bool {
    ranges.iter().any(|range| range.contains(&time))
}

/// Whether the data was created, and each watched part last changed, at a time that passes `test`.
fn is_made_within(path: &Path, identity: Identity, test: impl Fn(SystemTime) -> bool) -> bool {
    test(identity.created) && change_times(path).is_some_and(|times| times.into_iter().all(test))
}

fn last_change(path: &Path, identity: Identity) -> Option<SystemTime> {
    change_times(path)?
        .into_iter()
        .chain([identity.created])
        .max()
}

/// When each watched file and folder of Git's data last changed.
fn change_times(data: &Path) -> Option<Vec<SystemTime>> {
    let mut times = Vec::new();
    let mut pending: Vec<_> = WATCHED_PARTS.iter().map(|part| data.join(part)).collect();
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        times.push(change_time(&metadata)?);
        // Each linked work tree's folder is judged by itself.
        if metadata.is_dir() && path != data.join("worktrees") {
            let entries = std::fs::read_dir(&path).ok()?.flatten();
            pending.extend(entries.take(MAX_WATCHED_FILES).map(|entry| entry.path()));
        }
        if times.len() + pending.len() > MAX_WATCHED_FILES {
            return None;
        }
    }
    Some(times)
}
