//! Finds the parts of the last checkpoint that have not changed, so that a scan can skip them.
//!
//! Most checkpoints find nearly nothing new, and spend their time on one `stat` for each file.
//! This pass makes those calls on several threads. Whatever it doubts is left to the scan.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;

use super::ignore_rules::IGNORE_FILE;
use super::tree::{Content, Entry, Stamp, Tree};
use crate::adapters::files::threads::run_on_threads;

/// Starting a thread pays only if it gets about this many entries to check.
const ENTRIES_PER_THREAD: usize = 500;
/// A folder with more entries than this is divided, so that threads can share it.
const MAX_TASK_ENTRIES: usize = 256;

/// The folders of a tree in which and below which nothing has changed.
#[derive(Default)]
pub(super) struct UnchangedTrees {
    /// How many entries each has at any depth, by the address of its [`Tree`].
    entry_counts: HashMap<*const Tree, usize>,
}

impl UnchangedTrees {
    /// Compares `top`, the tree that was last saved, with the workspace as it is now.
    pub fn find(workspace: &Dir, top: &Tree, is_abandoned: &AtomicBool) -> Self {
        let began_at = SystemTime::now();
        let folders = flatten(top);
        let tasks: Vec<Task<'_>> = folders.iter().flat_map(SavedFolder::tasks).collect();
        let entry_count: usize = tasks.iter().map(|task| task.entries.len()).sum();

        let next_task = AtomicUsize::new(0);
        run_on_threads(entry_count / ENTRIES_PER_THREAD, || {
            while let Some(task) = tasks.get(next_task.fetch_add(1, Relaxed)) {
                if is_abandoned.load(Relaxed) || !task.is_unchanged(workspace, began_at) {
                    task.folder.may_have_changed.store(true, Relaxed);
                }
            }
        });

        // Backwards, so that each folder is judged after those that it holds.
        let mut unchanged = Self::default();
        for folder in folders.iter().rev() {
            if !folder.may_have_changed.load(Relaxed) {
                unchanged.add_if_subtrees_are_unchanged(folder.tree);
            }
        }
        unchanged
    }

    /// How many entries are in and below `tree`, or `None` if any of them may have changed.
    pub fn entry_count(&self, tree: &Tree) -> Option<usize> {
        self.entry_counts.get(&std::ptr::from_ref(tree)).copied()
    }

    fn add_if_subtrees_are_unchanged(&mut self, tree: &Tree) {
        let subtrees = tree.subtrees.values();
        let below: Option<usize> = subtrees.map(|subtree| self.entry_count(subtree)).sum();
        if let Some(below) = below {
            let entries = tree.folder.entries.iter();
            let own = entries.filter(|entry| !entry.is_left_out()).count();
            self.entry_counts.insert(tree, own + below);
        }
    }
}

/// One folder of the saved tree.
struct SavedFolder<'a> {
    /// The path from the workspace.
    path: PathBuf,
    tree: &'a Tree,
    /// True if the folder or one of its files differs or could not be checked.
    may_have_changed: AtomicBool,
}

impl<'a> SavedFolder<'a> {
    fn new(path: PathBuf, tree: &'a Tree) -> Self {
        Self {
            path,
            tree,
            may_have_changed: AtomicBool::new(false),
        }
    }

    /// Divides the entries into tasks. An empty folder gets one too, which checks its own stamp.
    fn tasks(&self) -> impl Iterator<Item = Task<'_>> {
        let mut chunks = self.tree.folder.entries.chunks(MAX_TASK_ENTRIES);
        let first = chunks.next().unwrap_or_default();
        std::iter::once(first).chain(chunks).map(|entries| Task {
            folder: self,
            entries,
        })
    }
}

/// Lists every folder of a tree, each before those that it holds.
fn flatten(top: &Tree) -> Vec<SavedFolder<'_>> {
    let mut folders = Vec::new();
    let mut pending = vec![SavedFolder::new(".".into(), top)];
    while let Some(folder) = pending.pop() {
        for (name, subtree) in &folder.tree.subtrees {
            pending.push(SavedFolder::new(folder.path.join(name), subtree));
        }
        folders.push(folder);
    }
    folders
}

/// The work that a thread takes at a time: a folder, and some or all of its entries.
struct Task<'a> {
    folder: &'a SavedFolder<'a>,
    entries: &'a [Entry],
}

impl Task<'_> {
    /// Whether the folder, its `.gitignore` and these entries are certain to be as they were saved.
    fn is_unchanged(&self, workspace: &Dir, began_at: SystemTime) -> bool {
        let saved = &self.folder.tree.folder;
        let Ok(dir) = workspace.open_dir_nofollow(&self.folder.path) else {
            return false;
        };
        let has_same_names = dir
            .dir_metadata()
            .is_ok_and(|now| saved.stamp.proves_unchanged(&Stamp::of(&now, began_at)));
        // A folder that could not be saved never passes, so the scan tries it again.
        let is_same_file = |name: &OsStr, stamp: &Stamp| {
            dir.symlink_metadata(name).is_ok_and(|now| {
                !now.is_dir() && stamp.proves_unchanged(&Stamp::of(&now, began_at))
            })
        };
        let has_same_rules = saved
            .ignore_file
            .is_none_or(|stamp| is_same_file(IGNORE_FILE.as_ref(), &stamp));
        if !has_same_names || !has_same_rules {
            return false;
        }
        self.entries.iter().all(|entry| match entry.content {
            // A subfolder has tasks of its own.
            Content::Folder(_) | Content::LeftOut { .. } => true,
            Content::File(_) | Content::Link(_) | Content::NotCopied => {
                is_same_file(&entry.name, &entry.stamp)
            }
        })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::path::Path;
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::adapters::files::undo::tree::Folder;

    const FILES: usize = 2 * ENTRIES_PER_THREAD;

    fn stamp_of(path: &Path) -> Stamp {
        let metadata = path.symlink_metadata().unwrap();
        let metadata = cap_std::fs::Metadata::from_just_metadata(metadata);
        Stamp::of(&metadata, SystemTime::now())
    }

    /// Records the stamps of a folder, but no contents.
    fn tree_of(path: &Path) -> Tree {
        let mut folder = Folder {
            stamp: stamp_of(path),
            ..Folder::default()
        };
        let mut subtrees = BTreeMap::new();
        for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
            let mut content = Content::NotCopied;
            if entry.path().is_dir() {
                content = Content::Folder([0; 32]);
                subtrees.insert(entry.file_name(), Arc::new(tree_of(&entry.path())));
            }
            folder.entries.push(Entry {
                name: entry.file_name(),
                stamp: stamp_of(&entry.path()),
                content,
            });
        }
        Tree {
            hash: [0; 32],
            folder,
            subtrees,
        }
    }

    #[test]
    fn a_change_marks_its_folder_and_those_above_it_and_no_other() {
        let workspace = tempfile::tempdir().unwrap();
        let path = |name: &str| workspace.path().join(name);
        fs::create_dir_all(path("outer/large")).unwrap();
        fs::create_dir(path("empty")).unwrap();
        for number in 0..FILES {
            fs::write(path(&format!("outer/large/{number}")), "old").unwrap();
        }
        let newest = stamp_of(&path("outer/large"));
        std::thread::sleep(newest.granularity() + Duration::from_millis(50));

        let top = tree_of(workspace.path());
        let outer = &top.subtrees[OsStr::new("outer")];
        let large = &outer.subtrees[OsStr::new("large")];
        let empty = &top.subtrees[OsStr::new("empty")];
        let dir = Dir::open_ambient_dir(workspace.path(), cap_std::ambient_authority()).unwrap();
        let counts = || {
            let unchanged = UnchangedTrees::find(&dir, &top, &AtomicBool::new(false));
            [&top, &**outer, &**large, &**empty].map(|tree| unchanged.entry_count(tree))
        };
        assert_eq!(counts(), [FILES + 3, FILES + 1, FILES, 0].map(Some));

        let last_file = &large.folder.entries.last().unwrap().name;
        fs::write(path("outer/large").join(last_file), "new").unwrap();
        assert_eq!(counts(), [None, None, None, Some(0)]);

        fs::write(path("empty/added"), "").unwrap();
        assert_eq!(counts(), [None; 4]);
    }
}
