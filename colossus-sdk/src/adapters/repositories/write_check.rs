//! Tells the file tools which paths are Git's, and so may not be written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::repository::Repository;
use crate::adapters::links::follow_links;

/// Whether a path is the data, the configuration or a program of a repository that it lies in.
/// The path must hold no link.
pub(crate) fn is_gits_own(path: &Path) -> bool {
    let folders = path.ancestors().skip(1);
    folders
        .flat_map(|folder| [Repository::of(folder), Repository::bare(folder)])
        .flatten()
        .flat_map(protected_paths)
        .any(|protected| follow_links(&protected).is_ok_and(|real| path.starts_with(real)))
}

fn protected_paths(repository: Repository) -> impl Iterator<Item = PathBuf> {
    let mut controls = repository.fixed_controls(&BTreeSet::new());
    controls.extend(repository.configured_controls());
    let control_paths = controls.into_iter().map(|control| control.path);
    control_paths.chain([repository.git_dir, repository.common_dir])
}
