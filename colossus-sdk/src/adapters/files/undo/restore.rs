//! Puts a run's net changes back: all of them or, if a file has changed since, none.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use colossus_core::contracts::{Error, ErrorKind, Result};

use super::contents::{read_file, read_link};
use super::net::{NetChange, State};
use super::store::WorkspaceCopies;
use super::tree::hash_of;
use crate::adapters::files::boundary::Boundary;
use crate::adapters::files::change::Change;
use crate::adapters::files::diff;
use crate::adapters::files::edit::EditLock;
use crate::adapters::files::target::Target;
use crate::home::create_private_dir;
use crate::platform::{create_link, path_from_bytes, set_mode_in, sync_dir, sync_files};

/// Once a preview is this long, it names the other files without their diffs.
const MAX_DIFF_BYTES: usize = 4 << 20;
const MAX_NAMED_CONFLICTS: usize = 20;

/// An undo that has been planned, and can be shown or carried out.
pub(super) struct Restoration {
    pub boundary: Arc<Boundary>,
    pub copies: Option<WorkspaceCopies>,
    /// Where the files that it replaces or removes are copied first.
    pub replaced_folder: Option<PathBuf>,
    /// The steps in the order of their paths, so that a folder comes before what is in it.
    pub steps: Vec<Step>,
}

/// The putting back of one path.
pub(super) struct Step {
    pub target: Target,
    pub change: NetChange,
    /// What was at the path when the undo was planned.
    pub current: State,
}

impl Restoration {
    /// Shows what it would do: a diff for each file, and one line for any other entry.
    pub fn preview(&self) -> Result<String> {
        let mut preview = String::new();
        for step in &self.steps {
            if preview.len() < MAX_DIFF_BYTES && step.has_diff() {
                let earlier = self.earlier_content(&step.change);
                let change = Change {
                    after: earlier.map_err(|cause| step.target.cannot("restore", cause))?,
                    ..Change::starting_from(&step.target)?
                };
                preview += &diff::unified(&change);
            } else if step.is_removal() {
                preview += &format!("remove {}\n", step.target.display());
            } else {
                preview += &format!("restore {}\n", step.target.display());
            }
        }
        Ok(preview)
    }

    /// Puts the files back. It changes nothing if one of them has changed since it was planned.
    pub fn carry_out(&self) -> Result<()> {
        let _edit_lock = EditLock::acquire(&self.boundary)?;
        let _shared_lock = lock_shared(self.copies.as_ref())?;
        let mut conflicts = Vec::new();
        for step in &self.steps {
            if state_at(&step.target)? != step.current {
                conflicts.push(step.target.display());
            }
        }
        check_no_conflict(conflicts)?;

        if let Some(folder) = &self.replaced_folder {
            self.copy_replaced_files(folder).map_err(|cause| {
                let folder = folder.display();
                let message = format!("nothing was undone, because {folder} cannot be written");
                Error::new(ErrorKind::Tool, message).with_source(cause)
            })?;
        }

        for step in self.steps_in_safe_order() {
            let done = if step.is_removal() {
                step.remove_current()
            } else {
                self.restore(step)
            };
            done.map_err(|cause| {
                let remedy = "mend that, and undo the run again to do the rest";
                step.target.cannot("restore", cause).with_remedy(remedy)
            })?;
        }
        Ok(())
    }

    /// Puts removals last, so that a file that was moved is always in one of its two places.
    ///
    /// Only what is inside a folder that has to make way for another entry is removed first.
    fn steps_in_safe_order(&self) -> Vec<&Step> {
        let (removals, restorations): (Vec<_>, Vec<_>) =
            self.steps.iter().partition(|step| step.is_removal());
        let replaced_folders: HashSet<&Path> = restorations
            .iter()
            .filter(|step| step.current == State::Folder)
            .map(|step| &*step.target.path)
            .collect();
        let is_in_the_way = |step: &&Step| {
            let mut folders = step.target.path.ancestors();
            folders.any(|folder| replaced_folders.contains(folder))
        };
        let (early, late): (Vec<_>, Vec<_>) = removals.into_iter().rev().partition(is_in_the_way);
        [early, restorations, late].concat()
    }

    fn copy_replaced_files(&self, folder: &Path) -> io::Result<()> {
        let mut written = Vec::new();
        for step in self.steps.iter().filter(|step| step.replaces_file()) {
            let copy = prepare_copy_path(folder, &self.boundary, &step.target.path)?;
            io::copy(&mut step.target.open()?, &mut File::create(&copy)?)?;
            written.push(copy);
        }
        sync_files(folder, &written)
    }

    fn restore(&self, step: &Step) -> io::Result<()> {
        let change = &step.change;
        let content = self.earlier_content(change)?;
        let is_replaced_atomically = step.current.is_file() && change.before.is_file();
        if step.current != State::Absent && !is_replaced_atomically {
            step.remove_current()?;
        }

        let (folder, name) = step.target.create_parent()?;
        match (change.before, content) {
            (State::Link(_), Some(link_target)) => {
                create_link(&folder, name, &path_from_bytes(&link_target))?;
                return sync_dir(&folder);
            }
            (State::Folder, _) => {
                folder.create_dir(name)?;
                sync_dir(&folder)?;
            }
            (_, content) if step.current != change.before => {
                let file_change = Change {
                    discards_all: false,
                    target: step.target.clone(),
                    before: None,
                    after: content,
                    mode: change.mode,
                    renamed_from: None,
                };
                file_change.apply()?;
            }
            _ => {}
        }
        restore_mode(&folder, name, change)
    }

    /// Returns the earlier content of a file or a link, from the journal or from the store.
    fn earlier_content(&self, change: &NetChange) -> io::Result<Option<Vec<u8>>> {
        if change.content.is_some() {
            return Ok(change.content.clone());
        }
        match (change.before.content_hash(), &self.copies) {
            (Some(hash), Some(copies)) => copies.objects().read(hash).map(Some),
            _ => Ok(None),
        }
    }
}

impl Step {
    /// Whether the run created the path, so that undoing it removes it.
    pub fn is_removal(&self) -> bool {
        self.change.before == State::Absent
    }

    /// Whether the step replaces or removes the contents of a file.
    pub fn replaces_file(&self) -> bool {
        self.current.is_file() && self.current != self.change.before
    }

    /// Whether the step can be shown as the diff of a file.
    fn has_diff(&self) -> bool {
        let is_file_or_absent = |state: State| state.is_file() || state == State::Absent;
        let before = self.change.before;
        self.current != before && is_file_or_absent(self.current) && is_file_or_absent(before)
    }

    fn remove_current(&self) -> io::Result<()> {
        let (folder, name) = self.target.open_parent()?;
        if self.current == State::Folder {
            folder.remove_dir(name)?;
        } else {
            folder.remove_file(name)?;
        }
        sync_dir(&folder)
    }
}

/// Takes the store's shared lock, if there is a store.
pub(super) fn lock_shared(copies: Option<&WorkspaceCopies>) -> Result<Option<File>> {
    let Some(copies) = copies else {
        return Ok(None);
    };
    let lock = copies.lock_shared();
    lock.map(Some).map_err(|cause| copies.failure(cause))
}

/// Returns where the copy of `path` goes below `folder`, and creates the folders on the way.
pub(super) fn prepare_copy_path(
    folder: &Path,
    boundary: &Boundary,
    path: &Path,
) -> io::Result<PathBuf> {
    let relative = path.strip_prefix(&boundary.workspace).unwrap_or(path);
    let names: PathBuf = relative
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    let copy = folder.join(names);
    create_private_dir(copy.parent().unwrap_or(folder))?;
    Ok(copy)
}

/// Finds out what is at a path now.
pub(super) fn state_at(target: &Target) -> Result<State> {
    let Ok((folder, name)) = target.open_parent() else {
        // One of its folders is missing, or is no folder. With any other cause, restoring fails.
        return Ok(State::Absent);
    };
    match state_in(&folder, name) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(State::Absent),
        state => state.map_err(|cause| target.cannot("read", cause)),
    }
}

fn state_in(folder: &Dir, name: &OsStr) -> io::Result<State> {
    let metadata = folder.symlink_metadata(name)?;
    if metadata.is_dir() {
        return Ok(State::Folder);
    }
    if metadata.is_symlink() {
        return Ok(State::Link(hash_of(&read_link(folder, name)?)));
    }
    match read_file(folder, name) {
        Ok(bytes) => Ok(State::File(hash_of(&bytes))),
        Err(_) => Ok(State::Unknown),
    }
}

/// Gives an entry its earlier permissions. Only a command can have changed them.
fn restore_mode(folder: &Dir, name: &OsStr, change: &NetChange) -> io::Result<()> {
    let Some(mut mode) = change.mode else {
        return Ok(());
    };
    if change.commands_began_at.is_none() && !change.is_only_mode {
        return Ok(());
    }
    // A folder stays writable, for the files that are yet to go into it.
    if change.before == State::Folder {
        mode |= 0o700;
    }
    set_mode_in(folder, name, mode)
}

/// Fails if there are any conflicts, which are the names of files that changed since the run.
pub(super) fn check_no_conflict(mut conflicts: Vec<String>) -> Result<()> {
    if conflicts.is_empty() {
        return Ok(());
    }
    if conflicts.len() > MAX_NAMED_CONFLICTS {
        let unnamed = conflicts.len() - MAX_NAMED_CONFLICTS;
        conflicts.truncate(MAX_NAMED_CONFLICTS);
        conflicts.push(format!("and {unnamed} more"));
    }
    let cause = format!(
        "nothing was undone, because these files have changed since the run: {}",
        conflicts.join(", ")
    );
    Err(Error::new(ErrorKind::Conflict, cause)
        .with_remedy("undo the later runs first, or put those files back as the run left them"))
}
