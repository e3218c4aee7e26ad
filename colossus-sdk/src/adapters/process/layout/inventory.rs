//! The repositories in a workspace, read from the folders that a scan found.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::scan::Findings;
use crate::adapters::files::Boundary;
use crate::adapters::repositories::Repository;

/// The Git data in a workspace at one moment.
#[derive(Default)]
pub(super) struct Inventory {
    /// A repository comes before those whose data is inside its own.
    pub repositories: Vec<Repository>,
    /// Each `.git`, whether or not it leads to a repository.
    pub dot_gits: BTreeSet<PathBuf>,
}

impl Inventory {
    pub fn new(findings: &Findings, boundary: &Boundary) -> Self {
        let mut work_trees = findings.work_trees.clone();
        work_trees.insert(boundary.workspace.clone());
        work_trees.extend(boundary.options.repository.clone());
        let with_work_tree = work_trees.iter().filter_map(|top| Repository::of(top));
        let candidates = findings.bare_repositories.iter();
        let bare = candidates.filter_map(|folder| Repository::bare(folder));

        let mut repositories: Vec<_> = with_work_tree.chain(bare).collect();
        repositories.retain(|repository| !boundary.is_private(&repository.common_dir));
        repositories.sort_by(|one, other| one.common_dir.cmp(&other.common_dir));
        let dot_gits = findings.work_trees.iter().map(|top| top.join(".git"));
        Self {
            repositories,
            dot_gits: dot_gits.collect(),
        }
    }

    /// Every `.git`, and every folder of Git's data.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        let mut paths = self.dot_gits.clone();
        for repository in &self.repositories {
            paths.insert(repository.git_dir.clone());
            paths.insert(repository.common_dir.clone());
        }
        paths
    }

    /// Every `.git`, and every bare repository.
    pub fn entry_points(&self) -> BTreeSet<PathBuf> {
        let mut paths = self.dot_gits.clone();
        for repository in &self.repositories {
            if repository.top == repository.git_dir {
                paths.insert(repository.top.clone());
            }
        }
        paths
    }

    /// Keeps the repositories that are the user's in any part, and those inside their data, as a
    /// submodule's is.
    pub fn keep_users(&mut self, is_users: impl Fn(&Path) -> bool) {
        let mut users_data = BTreeSet::new();
        let mut users_dot_gits = BTreeSet::new();
        self.repositories.retain(|repository| {
            let dot_git = repository.top.join(".git");
            let mut folders_above = repository.common_dir.ancestors();
            let is_kept = is_users(&dot_git)
                || is_users(&repository.git_dir)
                || is_users(&repository.common_dir)
                || folders_above.any(|folder| users_data.contains(folder));
            if is_kept {
                users_data.insert(repository.common_dir.clone());
                users_dot_gits.insert(dot_git);
            }
            is_kept
        });
        self.dot_gits
            .retain(|dot_git| is_users(dot_git) || users_dot_gits.contains(dot_git));
    }
}
