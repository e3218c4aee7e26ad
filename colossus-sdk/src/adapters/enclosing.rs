//! Finds the Git repository of which a workspace is one folder.

use std::path::{Path, PathBuf};

use crate::platform::RealPath;
use crate::platform::has_one_owner;

/// Returns the top of the repository around a workspace that is not itself the top of one.
///
/// A repository counts only if it is a project of the workspace's owner. So one that holds the
/// user's home, as one for dotfiles does, or that ignores the workspace, does not.
pub(crate) fn repository_around(workspace: &Path) -> Option<PathBuf> {
    let top = workspace
        .ancestors()
        .find(|folder| folder.join(".git").exists())?;
    let home = std::env::home_dir().and_then(|home| home.real_path().ok());
    let holds_home = home.is_some_and(|home| home.starts_with(top));
    if top == workspace || holds_home || top.parent().is_none() {
        return None;
    }

    if !has_one_owner(&top.join(".git"), workspace) {
        return None;
    }
    #[cfg(feature = "files")]
    if super::files::outer_rules(workspace).is_empty() {
        return None;
    }
    Some(top.into())
}
