//! Finds the `.env` files that tools can reach, and has the redactor learn their values.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use colossus_core::domain::{is_env_file, lock};
use colossus_core::gateway::Redactor;
use colossus_core::ports::SecretSource;
use ignore::gitignore::Gitignore;
use zeroize::Zeroizing;

use crate::base::blocking;

/// How many folders are searched under one root, nearest first. A file that a tool names is read
/// wherever it is.
const MAX_FOLDERS: usize = 10_000;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Folders of other people's code, by their name or by a file in them.
const SKIPPED_FOLDERS: [&str; 2] = [".git", "node_modules"];
const SKIPPED_FOLDER_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// File times are coarse, so a second change within this time may leave the time as it was.
const TIME_GRANULARITY: Duration = Duration::from_secs(2);

/// The `.env` files of one workspace. A second search costs one `stat` for each folder.
pub(crate) struct EnvFiles {
    workspace: PathBuf,
    /// The folder in which the work is done, if `workspace` is the top of the repository around it.
    package: Option<PathBuf>,
    /// A folder that is not searched.
    skipped: Option<PathBuf>,
    redactor: Arc<Redactor>,
    seen: Mutex<Seen>,
}

/// What earlier searches found, so that only what has changed is read again.
#[derive(Default)]
struct Seen {
    folders: BTreeMap<PathBuf, Listing>,
    /// When each file that has been read was last modified.
    files: BTreeMap<PathBuf, Option<SystemTime>>,
    /// When the latest search of the whole workspace began.
    searched_at: Option<Instant>,
    ignore_rules: Option<IgnoreRules>,
}

/// The workspace's own `.gitignore`.
struct IgnoreRules {
    modified: Option<SystemTime>,
    patterns: Gitignore,
}

/// What matters of a folder's entries.
#[derive(Clone, Default)]
struct Listing {
    modified: Option<SystemTime>,
    env_files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl EnvFiles {
    pub fn new(workspace: &Path, skipped: Option<PathBuf>, redactor: Arc<Redactor>) -> Self {
        Self {
            workspace: workspace.into(),
            package: None,
            skipped,
            redactor,
            seen: Mutex::default(),
        }
    }

    /// Has the whole repository around the workspace searched too, if there is one.
    pub fn within(mut self, repository: Option<PathBuf>) -> Self {
        if let Some(top) = repository {
            self.package = Some(std::mem::replace(&mut self.workspace, top));
        }
        self
    }

    /// Reads a file that a tool is about to use, if it is a `.env` file. This call blocks.
    pub fn learn_file(&self, path: &Path) {
        if has_env_name(path) {
            self.read(&mut lock(&self.seen), path);
        }
    }

    /// Reads the `.env` files below a folder that a tool is about to search. This call blocks.
    pub fn learn_folder(&self, path: &Path) {
        if path.is_dir() {
            self.search(&mut lock(&self.seen), path);
        }
    }

    /// Searches the workspace, unless another search began after `asked_at`.
    ///
    /// In that way, runs that start together share one search.
    fn search_workspace(&self, asked_at: Instant) {
        let mut seen = lock(&self.seen);
        if seen.searched_at.is_some_and(|began| began > asked_at) {
            return;
        }
        seen.searched_at = Some(Instant::now());
        for root in self.package.iter().chain([&self.workspace]) {
            self.search(&mut seen, root);
        }

        // A package of a larger repository shares the files of the folders above it.
        let is_top = |folder: &Path| folder.join(".git").exists();
        let levels_to_top = self.workspace.ancestors().position(is_top).unwrap_or(0);
        for folder in self.workspace.ancestors().skip(1).take(levels_to_top) {
            self.search_folder(&mut seen, folder);
        }
    }

    fn search(&self, seen: &mut Seen, root: &Path) {
        let mut waiting = VecDeque::from([root.to_owned()]);
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = waiting.pop_front() else {
                return;
            };
            if self.skipped.as_ref() != Some(&folder) {
                waiting.extend(self.search_folder(seen, &folder));
            }
        }
    }

    /// Reads one folder's `.env` files, and returns its subfolders that are to be searched.
    fn search_folder(&self, seen: &mut Seen, folder: &Path) -> Vec<PathBuf> {
        let modified = settled_time(folder);
        let known = seen.folders.get(folder);
        let is_unchanged =
            modified.is_some() && known.is_some_and(|known| known.modified == modified);
        if !is_unchanged {
            let mut listing = Listing {
                modified,
                ..list(folder)
            };
            // An ignored folder such as `secrets/` may hold a `.env` file, so it is read. What is
            // below it is not, since the trees of a build or a cache are too large.
            if !listing.folders.is_empty() && self.is_ignored(seen, folder) {
                listing.folders.clear();
            }
            seen.folders.insert(folder.into(), listing);
        }
        let listing = seen.folders[folder].clone();
        for file in &listing.env_files {
            self.read(seen, file);
        }
        listing.folders
    }

    fn is_ignored(&self, seen: &mut Seen, folder: &Path) -> bool {
        let path = self.workspace.join(".gitignore");
        if folder == self.workspace || !folder.starts_with(&self.workspace) || !path.is_file() {
            return false;
        }
        let modified = modified_time(&path);
        seen.ignore_rules
            .take_if(|rules| rules.modified != modified);
        let rules = seen.ignore_rules.get_or_insert_with(|| {
            // As in Git, a line that is no pattern is skipped.
            let (patterns, _errors) = Gitignore::new(&path);
            IgnoreRules { modified, patterns }
        });
        rules.patterns.matched(folder, true).is_ignore()
    }

    fn read(&self, seen: &mut Seen, file: &Path) {
        let modified = settled_time(file);
        if modified.is_some() && seen.files.get(file) == Some(&modified) {
            return;
        }
        // Password managers serve `.env` as a named pipe. Opening one would ask the user to unlock.
        let is_small_file = file
            .metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES);
        if is_small_file && let Ok(bytes) = std::fs::read(file).map(Zeroizing::new) {
            self.redactor
                .learn_env_file(&String::from_utf8_lossy(&bytes));
            seen.files.insert(file.into(), modified);
        }
    }
}

/// A source of secrets that searches the whole workspace at each refresh.
pub(crate) struct WorkspaceEnvFiles(pub Arc<EnvFiles>);

#[async_trait]
impl SecretSource for WorkspaceEnvFiles {
    async fn refresh(&self) {
        let env_files = self.0.clone();
        let asked_at = Instant::now();
        let searching = blocking(move || {
            env_files.search_workspace(asked_at);
            Ok(())
        });
        // It fails only if the async runtime is shutting down.
        let _ = searching.await;
    }
}

/// Whether a path has the name of a `.env` file.
pub(crate) fn has_env_name(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| is_env_file(&name.to_string_lossy()))
}

fn modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Returns when a path was last modified, unless another change could still get the same time.
fn settled_time(path: &Path) -> Option<SystemTime> {
    let is_settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age > TIME_GRANULARITY);
    modified_time(path).filter(is_settled)
}

/// Lists a folder's `.env` files, and its subfolders that do not hold other people's code.
fn list(folder: &Path) -> Listing {
    let mut listing = Listing::default();
    let mut is_skipped = false;
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !SKIPPED_FOLDERS.iter().any(|skipped| name == *skipped) {
                listing.folders.push(entry.path());
            }
        } else if is_env_file(&name.to_string_lossy()) {
            listing.env_files.push(entry.path());
        } else {
            is_skipped |= SKIPPED_FOLDER_MARKS.iter().any(|mark| name == *mark);
        }
    }
    if is_skipped {
        listing.folders.clear();
    }
    listing
}
