//! Reads a repository in this process. Nothing is written, and no hook or filter is run.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use git2::{Delta, ErrorCode, Oid, Status, StatusOptions, StatusShow, Tree};
use serde::{Deserialize, Serialize};

use super::diff::Diff;
use super::files::unreadable;
use super::{Folder, MAX_FILE_BYTES, with_slashes};
use crate::problem::{Problem, Result};

const MAX_FILES: usize = 1000;
const MAX_COMMITS: usize = 400;

/// The repository that a Workspace is in.
pub struct Repository<'a> {
    folder: &'a Folder,
    git: git2::Repository,
    /// The Workspace's path from the repository's top.
    prefix: PathBuf,
}

/// Which two versions of a file are compared.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Conflicted,
    Staged,
    Unstaged,
    Untracked,
    /// That commit and its first parent.
    Commit(String),
}

#[derive(Default, Serialize)]
pub struct Changes {
    branch: Option<String>,
    files: Vec<ChangedFile>,
    is_cut: bool,
}

#[derive(Serialize)]
struct ChangedFile {
    path: String,
    source: Source,
    change: Change,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Added,
    Modified,
    Deleted,
}

#[derive(Default, Serialize)]
pub struct History {
    commits: Vec<Commit>,
    is_cut: bool,
}

#[derive(Serialize)]
struct Commit {
    id: String,
    summary: String,
    author: String,
    /// Seconds since 1970.
    time: i64,
}

impl Folder {
    pub(super) fn repository(&self) -> Result<Repository<'_>> {
        let none = || {
            Problem::new(
                "no_repository",
                "this folder is in no Git repository",
                "run `git init`",
            )
        };
        let git = match git2::Repository::discover(&self.path) {
            Err(absent) if absent.code() == ErrorCode::NotFound => return Err(none()),
            found => found?,
        };
        let real = |path: &Path| dunce::canonicalize(path).unwrap_or_default();
        let is_inside = [git.path(), git.commondir()]
            .iter()
            .all(|path| real(path).starts_with(&self.path));
        if !(is_inside || self.may_read_outside) {
            let cause = "this folder's repository is outside it";
            return Err(Problem::new(
                "outer_repository",
                cause,
                "allow Desktop to read it",
            ));
        }
        let top = real(git.workdir().ok_or_else(none)?);
        // A repository's own configuration can name any folder as its top.
        if is_inside && top != self.path {
            return Err(none());
        }
        let prefix = self.path.strip_prefix(top).map_err(|_| none())?.into();
        Ok(Repository {
            folder: self,
            git,
            prefix,
        })
    }
}

impl Repository<'_> {
    pub fn changes(&self) -> Result<Changes> {
        const LISTS: [(Status, Source, Change); 7] = [
            (Status::CONFLICTED, Source::Conflicted, Change::Modified),
            (Status::INDEX_NEW, Source::Staged, Change::Added),
            (
                Status::INDEX_MODIFIED.union(Status::INDEX_TYPECHANGE),
                Source::Staged,
                Change::Modified,
            ),
            (Status::INDEX_DELETED, Source::Staged, Change::Deleted),
            (
                Status::WT_MODIFIED.union(Status::WT_TYPECHANGE),
                Source::Unstaged,
                Change::Modified,
            ),
            (Status::WT_DELETED, Source::Unstaged, Change::Deleted),
            (Status::WT_NEW, Source::Untracked, Change::Added),
        ];
        // Each comparison has a thread, since libgit2 uses only one.
        let folder = self.folder;
        let (staged, unstaged) = std::thread::scope(|scope| {
            let staged = scope.spawn(|| folder.repository()?.statuses(StatusShow::Index));
            let unstaged = self.statuses(StatusShow::Workdir);
            (staged.join(), unstaged)
        });
        let mut statuses = staged.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        for (path, status) in unstaged? {
            *statuses.entry(path).or_insert(Status::empty()) |= status;
        }

        let mut changes = Changes {
            branch: self.branch(),
            ..Changes::default()
        };
        for (path, found) in statuses {
            for (status, source, change) in LISTS {
                if found.intersects(status) {
                    self.add(&mut changes, &path, source, change);
                }
            }
        }
        Ok(changes)
    }

    /// Returns what one comparison finds, by Git's path.
    fn statuses(&self, comparison: StatusShow) -> Result<BTreeMap<Vec<u8>, Status>> {
        let mut options = StatusOptions::new();
        options
            .show(comparison)
            .include_untracked(true)
            .recurse_untracked_dirs(true)
            .exclude_submodules(true);
        if !self.prefix.as_os_str().is_empty() {
            options
                .disable_pathspec_match(true)
                .pathspec(&self.prefix)?;
        }
        let statuses = self.git.statuses(Some(&mut options))?;
        Ok(statuses
            .iter()
            .map(|entry| (entry.path_bytes().into(), entry.status()))
            .collect())
    }

    pub fn history(&self) -> Result<History> {
        let mut history = History::default();
        if self.head_tree().is_none() {
            return Ok(history);
        }
        let mut walk = self.git.revwalk()?;
        walk.push_head()?;
        for id in walk.by_ref().take(MAX_COMMITS) {
            let commit = self.git.find_commit(id?)?;
            history.commits.push(Commit {
                id: commit.id().to_string(),
                summary: String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into(),
                author: String::from_utf8_lossy(commit.author().name_bytes()).into(),
                time: commit.time().seconds(),
            });
        }
        history.is_cut = walk.next().is_some();
        Ok(history)
    }

    pub fn files_of_commit(&self, id: &str) -> Result<Changes> {
        let (parent, tree) = self.trees_of(id)?;
        let mut changes = Changes::default();
        for delta in self
            .git
            .diff_tree_to_tree(parent.as_ref(), Some(&tree), None)?
            .deltas()
        {
            let change = match delta.status() {
                Delta::Added => Change::Added,
                Delta::Deleted => Change::Deleted,
                _ => Change::Modified,
            };
            let path = delta.new_file().path_bytes().unwrap_or_default();
            self.add(&mut changes, path, Source::Commit(id.into()), change);
        }
        Ok(changes)
    }

    pub fn diff(&self, path: &str, source: &Source) -> Result<Diff> {
        let own_path = self.folder.visible(path)?;
        let git_path = self.prefix.join(own_path);
        let in_tree = |tree: Option<Tree<'_>>| {
            self.content(tree.and_then(|tree| Some(tree.get_path(&git_path).ok()?.id())))
        };
        let in_index = || {
            self.content(
                self.git
                    .index()?
                    .get_path(&git_path, 0)
                    .map(|entry| entry.id),
            )
        };
        let on_disk = || match self.folder.read_start(own_path) {
            Err(absent) if absent.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|cause| unreadable(path, &cause)),
        };
        let (old, new) = match source {
            Source::Conflicted => (in_tree(self.head_tree())?, on_disk()?),
            Source::Staged => (in_tree(self.head_tree())?, in_index()?),
            Source::Unstaged | Source::Untracked => (in_index()?, on_disk()?),
            Source::Commit(id) => {
                let (parent, tree) = self.trees_of(id)?;
                (in_tree(parent)?, in_tree(Some(tree))?)
            }
        };
        Diff::between(&old, &new)
    }

    fn branch(&self) -> Option<String> {
        let head = self.git.find_reference("HEAD").ok()?;
        let Some(target) = head.symbolic_target_bytes() else {
            return Some(format!("{:.7}", head.target()?.to_string()));
        };
        Some(String::from_utf8_lossy(target.strip_prefix(b"refs/heads/").unwrap_or(target)).into())
    }

    fn head_tree(&self) -> Option<Tree<'_>> {
        self.git.head().ok()?.peel_to_tree().ok()
    }

    /// Returns the trees of a commit's first parent, and of the commit.
    fn trees_of(&self, id: &str) -> Result<(Option<Tree<'_>>, Tree<'_>)> {
        let commit = self.git.find_commit(id.parse()?)?;
        let parent = commit.parents().next().map(|parent| parent.tree());
        Ok((parent.transpose()?, commit.tree()?))
    }

    /// Reads a blob. One that is too large to compare is not loaded, and zeros stand for it.
    fn content(&self, id: Option<Oid>) -> Result<Vec<u8>> {
        let Some(id) = id else { return Ok(Vec::new()) };
        let (bytes, _) = self.git.odb()?.read_header(id)?;
        if bytes > MAX_FILE_BYTES {
            return Ok(vec![0; MAX_FILE_BYTES + 1]);
        }
        Ok(self.git.find_blob(id)?.content().into())
    }

    /// Lists a file, unless it is hidden or outside the Workspace.
    fn add(&self, changes: &mut Changes, git_path: &[u8], source: Source, change: Change) {
        let git_path = String::from_utf8_lossy(git_path);
        let Ok(path) = Path::new(&*git_path).strip_prefix(&self.prefix) else {
            return;
        };
        if path.has_root() || self.folder.is_hidden(path) {
            return;
        }
        if changes.files.len() == MAX_FILES {
            changes.is_cut = true;
        } else {
            changes.files.push(ChangedFile {
                path: with_slashes(path),
                source,
                change,
            });
        }
    }
}
