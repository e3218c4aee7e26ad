//! Finds where a Git repository keeps its data, and which paths decide what Git runs in it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::command_line::named_files;
use super::control::{Control, entries};
use super::git_config::{self, Setting};
use crate::platform::RealPath;
use crate::platform::{is_elsewhere, path_from_bytes};

/// The most that is read of a file that holds one path.
const MAX_POINTER_BYTES: u64 = 8192;
/// As deep as Git follows includes.
const MAX_INCLUDE_DEPTH: usize = 10;

/// One work tree's Git data, or a bare repository.
pub(crate) struct Repository {
    /// Where Git runs programs: the top of the work tree, or a bare repository itself.
    pub top: PathBuf,
    /// The folder with this work tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// The folder with the objects, hooks and configuration. It differs from `git_dir` only for a
    /// linked work tree.
    pub common_dir: PathBuf,
    /// The paths by which Git finds those two folders, with their links not yet followed.
    pub unresolved_dirs: Vec<PathBuf>,
    /// Whether the data names this work tree in turn. A command can create a `.git` file that
    /// points anywhere, so data outside the workspace is made reachable only if it points back.
    pub points_back: bool,
}

impl Repository {
    /// The repository that `work_tree` is the top of.
    pub fn of(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let is_folder = dot_git.is_dir();
        let named_git_dir = if is_folder {
            dot_git.clone()
        } else {
            read_pointer(&dot_git, "gitdir:")?
        };
        let git_dir = named_git_dir.real_path().ok()?;

        let named_common_dir =
            read_pointer(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        let common_dir = named_common_dir
            .real_path()
            .unwrap_or_else(|_| git_dir.clone());
        if git_dir != dot_git && !common_dir.join("config").is_file() {
            return None;
        }

        Some(Self {
            top: work_tree.into(),
            points_back: !is_folder && names_work_tree(&git_dir, &common_dir, work_tree),
            git_dir,
            common_dir,
            unresolved_dirs: vec![named_git_dir, named_common_dir],
        })
    }

    /// The bare repository that `folder` is.
    ///
    /// Git knows one by `objects`, `refs` and `HEAD`. A command that may commit can remove `HEAD`
    /// and put it back later, so a configuration of Git's counts in its place.
    pub fn bare(folder: &Path) -> Option<Self> {
        if !folder.join("objects").is_dir() || !folder.join("refs").is_dir() {
            return None;
        }
        let has_git_configuration = || {
            git_config::read(&folder.join("config"))
                .iter()
                .any(|setting| setting.is("core", "repositoryformatversion"))
        };
        let has_head = folder.join("HEAD").symlink_metadata().is_ok();
        (has_head || has_git_configuration()).then(|| Self {
            top: folder.into(),
            git_dir: folder.into(),
            common_dir: folder.into(),
            unresolved_dirs: vec![folder.into()],
            points_back: false,
        })
    }

    /// The controls that have a fixed place in the data. A linked work tree's folder is one
    /// control as a whole, unless it is among `git_dirs_in_use`.
    pub fn fixed_controls(&self, git_dirs_in_use: &BTreeSet<&Path>) -> Vec<Control> {
        let mut controls = Control::hooks(self.common_dir.join("hooks"));
        controls.extend([
            Control::file(self.common_dir.join("config")),
            Control::existing(self.common_dir.join("modules")),
            Control::existing(self.git_dir.join("commondir")),
            Control::existing(self.git_dir.join("gitdir")),
        ]);
        let other_work_trees = entries(&self.common_dir.join("worktrees"))
            .map(|entry| entry.path())
            .filter(|git_dir| !git_dirs_in_use.contains(git_dir.as_path()));
        controls.extend(other_work_trees.map(Control::existing));
        controls
    }

    /// The configuration files that Git reads here, and the hooks and programs that they name.
    /// Every include counts, whatever its condition, since a command can change the branch.
    pub fn configured_controls(&self) -> Vec<Control> {
        let mut files = git_config::system_and_user_files();
        files.push(self.common_dir.join("config"));
        files.extend(self.work_tree_configurations());
        let mut controls: Vec<_> = files.iter().cloned().map(Control::existing).collect();

        let mut already_read = BTreeSet::new();
        for _ in 0..=MAX_INCLUDE_DEPTH {
            for file in std::mem::take(&mut files) {
                // The file's own link is not followed, because includes start beside the link.
                let folder = file.parent().unwrap_or(&file);
                let name = file.file_name().map(OsStr::to_owned);
                if !already_read.insert((folder.real_path().ok(), name)) {
                    continue;
                }
                for setting in git_config::read(&file) {
                    if let Some(included) = setting.included_file(folder) {
                        files.push(included.clone());
                        controls.push(Control::file(included));
                    } else {
                        controls.extend(self.controls_named_by(&setting));
                    }
                }
            }
        }
        controls
    }

    /// The file `commondir`, if it exists where it would make Git read another folder's
    /// configuration. Nothing can stop a command that may commit from creating it.
    pub fn redirect(&self) -> Option<PathBuf> {
        let file = self.common_dir.join("commondir");
        file.symlink_metadata().is_ok().then_some(file)
    }

    fn work_tree_configurations(&self) -> [PathBuf; 2] {
        [&self.common_dir, &self.git_dir].map(|folder| folder.join("config.worktree"))
    }

    fn controls_named_by(&self, setting: &Setting) -> Vec<Control> {
        if let Some(line) = setting.command_line() {
            named_files(line, &self.top)
        } else if setting.is("core", "hookspath") {
            self.configured_hooks(setting)
        } else if setting.is("extensions", "worktreeconfig") {
            self.work_tree_configurations().map(Control::file).into()
        } else {
            Vec::new()
        }
    }

    fn configured_hooks(&self, setting: &Setting) -> Vec<Control> {
        let Some(folder) = setting.path_from(&self.top) else {
            return Vec::new();
        };
        let mut controls = Control::hooks(folder.clone());
        // Husky names `.husky/_`, whose hooks only run the scripts of the same names one folder up.
        if folder.ends_with("_")
            && let Some(scripts) = folder.parent()
        {
            controls.extend(Control::hooks(scripts.into()));
        }
        controls
    }
}

/// Whether Git's data names `work_tree` as its own. A submodule does so by `core.worktree`, and a
/// linked work tree by the file `gitdir`.
fn names_work_tree(git_dir: &Path, common_dir: &Path, work_tree: &Path) -> bool {
    let leads_to = |named: Option<PathBuf>, real: &Path| {
        named.and_then(|path| path.real_path().ok()).as_deref() == Some(real)
    };
    if git_dir == common_dir {
        let named = git_config::read(&git_dir.join("config"))
            .iter()
            .rfind(|setting| setting.is("core", "worktree"))
            .and_then(|setting| setting.path_from(git_dir));
        return leads_to(named, work_tree);
    }
    let is_linked = git_dir.parent() == Some(&common_dir.join("worktrees"));
    let named = read_pointer(&git_dir.join("gitdir"), "");
    is_linked && leads_to(named, &work_tree.join(".git"))
}

/// The path that a file holds after `prefix`. A relative one starts at the file's folder.
fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = git_config::read_bytes(file, MAX_POINTER_BYTES)?;
    let named = text.strip_prefix(prefix.as_bytes())?.trim_ascii();
    let path = file.parent()?.join(path_from_bytes(named));
    (!is_elsewhere(&path, file)).then_some(path)
}
