//! The paths that decide which programs Git runs.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

/// A hook, a script or a configuration file of Git's. No tool may write one.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Control {
    pub path: PathBuf,
    /// What to create if the path is absent. With `None`, it is protected only if it exists.
    pub placeholder: Option<Placeholder>,
}

/// What to create where a protected path is absent. The sandbox can protect only a name that
/// exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    EmptyFile,
    EmptyFolder,
    /// A file that fails when it is run. An empty script would succeed, and as a filter it would
    /// empty every file that passes through it.
    FailingScript,
}

impl Control {
    /// A path that is protected only if it exists.
    pub(super) fn existing(path: PathBuf) -> Self {
        Self {
            path,
            placeholder: None,
        }
    }

    /// A file that is created empty if it is absent.
    pub(super) fn file(path: PathBuf) -> Self {
        Self {
            path,
            placeholder: Some(Placeholder::EmptyFile),
        }
    }

    /// A program or a script, for which one that fails is created if it is absent.
    pub(super) fn script(path: PathBuf) -> Self {
        Self {
            path,
            placeholder: Some(Placeholder::FailingScript),
        }
    }

    /// A folder of hooks, and the scripts that its links lead to.
    pub(super) fn hooks(folder: PathBuf) -> Vec<Self> {
        let linked_scripts = entries(&folder)
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|link| Self::file(link.path()));
        let mut controls = vec![Self {
            path: folder,
            placeholder: Some(Placeholder::EmptyFolder),
        }];
        controls.extend(linked_scripts);
        controls
    }
}

/// The entries of a folder. One that cannot be listed has none.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}
