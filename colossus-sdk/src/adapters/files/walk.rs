//! Walks a folder for the tools that list and search.

use std::ffi::OsStr;

use colossus_core::contracts::Result;
use ignore::WalkBuilder;

use super::target::Target;

/// Sets up a walk in name order, which follows no link and skips `.git` and all that tools may not
/// see. It fails if the target does not exist.
pub(super) fn walker(target: &Target) -> Result<WalkBuilder> {
    target
        .open_parent()
        .and_then(|(folder, name)| folder.symlink_metadata(name))
        .map_err(|cause| target.cannot("open", cause))?;

    let boundary = target.boundary.clone();
    let mut walk = WalkBuilder::new(&target.path);
    walk.standard_filters(false)
        .sort_by_file_name(OsStr::cmp)
        .filter_entry(move |entry| {
            entry.file_name() != ".git"
                && !boundary.is_private(entry.path())
                && !boundary.is_denied(entry.path())
        });
    Ok(walk)
}
