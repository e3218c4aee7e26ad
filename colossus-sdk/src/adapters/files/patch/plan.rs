//! Works out what a patch would do to the files as they are now.

use std::sync::Arc;

use colossus_core::contracts::Result;

use super::hunks;
use super::hunks::Misfit;
use super::model::FilePatch;
use crate::adapters::files::boundary::Boundary;
use crate::adapters::files::change::Change;
use crate::adapters::files::edit::Plan;
use crate::adapters::files::encoding;
use crate::adapters::files::failure::tool_error;
use crate::adapters::files::names;
use crate::adapters::files::target::Target;
use crate::config::Mode;

/// Resolves the paths of a patch, in order: for each file, its old path and then its new one.
pub(super) fn resolve(
    boundary: &Arc<Boundary>,
    caller: &str,
    files: &[FilePatch],
    mode: Mode,
) -> Result<Vec<Target>> {
    for file in files {
        if file.old != file.new
            && let Some(removed) = &file.old
            && boundary.clone().resolve(removed, mode).is_ok()
            && boundary
                .workspace
                .join(names::to_path(removed))
                .is_symlink()
        {
            let cause = format!("{removed} is a link, which a patch cannot delete or rename");
            return Err(tool_error(cause).with_remedy("use a command"));
        }
    }
    files
        .iter()
        .flat_map(|file| file.old.iter().chain(&file.new))
        .map(|path| boundary.clone().resolve_for(caller, path, mode))
        .collect()
}

/// Applies a patch in memory. `targets` are what [`resolve`] returned for the same `files`.
pub(super) fn plan(targets: &[Target], files: &[FilePatch]) -> Result<Plan> {
    let mut changes = Vec::new();
    let mut targets = targets.iter();
    for file in files {
        let mut index_for = |path: &Option<String>| {
            let target = path.as_ref().and_then(|_| targets.next());
            let index = target.map(|target| find_or_add(&mut changes, target));
            index.transpose()
        };
        let old = index_for(&file.old)?;
        let new = index_for(&file.new)?;
        if let Some(Change {
            target,
            before: Some(before),
            ..
        }) = old.map(|old| &changes[old])
            && !file.hunks.is_empty()
        {
            encoding::check_is_editable(&target.display(), before)?;
        }
        apply_file(&mut changes, file, old, new).map_err(|Misfit { why, remedy }| {
            let name = file.old.as_deref().or(file.new.as_deref());
            let name = name.unwrap_or_default();
            tool_error(format!("{name}: {why}; no file was changed")).with_remedy(remedy)
        })?;
    }

    changes.retain(|change| change.before != change.after);
    check_no_file_is_a_folder(&changes)?;
    // Deletions go last, so that a crash in a rename loses nothing.
    changes.sort_by_key(|change| change.after.is_none());
    Ok(Plan {
        summary: summarise(&changes),
        changes,
    })
}

/// Returns the index of a target's change, so that a file which is named twice has only one.
fn find_or_add(changes: &mut Vec<Change>, target: &Target) -> Result<usize> {
    let is_same_file = |change: &Change| change.target.path == target.path;
    if let Some(index) = changes.iter().position(is_same_file) {
        return Ok(index);
    }
    let mut change = Change::starting_from(target)?;
    change.after = change.before.clone();
    changes.push(change);
    Ok(changes.len() - 1)
}

/// Patches the contents of `changes[old]`, and moves them to `changes[new]`.
///
/// A new file has no `old`, and a deleted one has no `new`.
fn apply_file(
    changes: &mut [Change],
    file: &FilePatch,
    old: Option<usize>,
    new: Option<usize>,
) -> Result<(), Misfit> {
    let before = match old {
        Some(old) => changes[old].after.take().ok_or("it does not exist")?,
        None => Vec::new(),
    };
    if let Some(old) = old.filter(|_| file.deletes_unseen) {
        changes[old].discards_all = true;
        return Ok(());
    }
    let after = hunks::apply(&before, &file.hunks)?;
    let Some(new) = new else {
        if after.is_empty() {
            return Ok(());
        }
        return Err("it has lines that the deletion does not show".into());
    };
    if changes[new].after.is_some() {
        return Err("the file to create exists already".into());
    }

    changes[new].after = Some(after);
    let Some(old) = old else {
        changes[new].mode = file.is_executable.then_some(0o755);
        return Ok(());
    };
    changes[new].mode = changes[old].mode;
    // A source that this patch made is not on disk yet, but the file that it came from is.
    changes[new].renamed_from = match changes[old].before {
        Some(_) => Some(changes[old].target.clone()),
        None => changes[old].renamed_from.clone(),
    };
    Ok(())
}

fn check_no_file_is_a_folder(changes: &[Change]) -> Result<()> {
    for Change { target, .. } in changes {
        let mut folders = changes
            .iter()
            .filter_map(|other| other.target.path.parent());
        if folders.any(|folder| folder.starts_with(&target.path)) {
            let name = target.display();
            let cause = format!("the patch uses {name} as a file and as a folder");
            return Err(tool_error(cause).with_remedy("split it"));
        }
    }
    Ok(())
}

fn summarise(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "the patch changes nothing".into();
    }
    let line = |change: &Change| {
        let verb = match (&change.before, &change.after) {
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "changed",
        };
        let name = change.target.boundary.listed(&change.target.path, "");
        format!("{verb} {name}\n")
    };
    changes.iter().map(line).collect()
}
