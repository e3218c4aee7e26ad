//! Decides which of a run's net changes an undo puts back, and which it must leave.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use colossus_core::agent::UndoPlan;
use colossus_core::contracts::{Error, ErrorKind, Result, RunChange, RunId, SessionId, Undone};
use colossus_core::gateway::Operation;

use super::net::{Loss, NetChanges, State};
use super::restore::{
    Restoration, Step, check_no_conflict, lock_shared, prepare_copy_path, state_at,
};
use super::store::WorkspaceCopies;
use super::tree::Hash;
use crate::adapters::files::boundary::Boundary;
use crate::base::blocking;
use crate::config::Mode;

/// How far a file's time of creation may be behind the clock.
const BIRTH_TIME_GRANULARITY: Duration = Duration::from_millis(20);

/// Works out how to undo what a run did. It fails if one of the files has changed since.
pub(crate) async fn plan_undo(
    boundary: Arc<Boundary>,
    copies: Option<WorkspaceCopies>,
    session: SessionId,
    run: RunId,
    run_changes: Vec<RunChange>,
) -> Result<UndoPlan> {
    let planning = blocking(move || plan(boundary, copies, session, run, run_changes));
    let (restoration, report) = planning.await?;
    let operation = if restoration.steps.is_empty() {
        None
    } else {
        Some(into_operation(restoration))
    };
    Ok(UndoPlan { operation, report })
}

fn into_operation(restoration: Restoration) -> Operation {
    let steps = restoration.steps.iter();
    let resources: Vec<_> = steps.map(|step| step.target.resource()).collect();
    let restoration = Arc::new(restoration);
    let previewed = restoration.clone();
    let operation = Operation::new(restoration, |permit, _| {
        blocking(move || permit.into_request().carry_out().map(|()| String::new()))
    });
    // What is back already is skipped, so an undo that was cut short can simply be done again.
    operation
        .idempotent()
        .touching(resources)
        .with_preview(blocking(move || previewed.preview()))
}

fn plan(
    boundary: Arc<Boundary>,
    copies: Option<WorkspaceCopies>,
    session: SessionId,
    run: RunId,
    mut run_changes: Vec<RunChange>,
) -> Result<(Restoration, Undone)> {
    let _shared_lock = lock_shared(copies.as_ref())?;
    // What a run wrote to its private `/tmp` is no change to the user's files.
    for change in &mut run_changes {
        if let RunChange::Edited(files) = change {
            files.retain(|file| !boundary.scratch.hold(file.path.as_ref()));
        }
    }
    let mut net = NetChanges::of(run_changes, &boundary, copies.as_ref()).map_err(|cause| {
        Error::new(ErrorKind::Tool, "the run's checkpoints cannot be read").with_source(cause)
    })?;
    let mut steps = choose_steps(&boundary, &mut net)?;
    drop_folders_that_stay(&mut steps);

    let mut report = Undone::default();
    report.restored = steps.iter().map(|step| step.target.display()).collect();
    report.not_undone = net.not_undone;
    if let Some(copies) = &copies {
        let replaced_folder = copies.replaced_folder(session, run);
        if !net.earlier_versions.is_empty() {
            let folder = replaced_folder.with_extension("earlier");
            write_earlier_versions(&net.earlier_versions, &folder, &boundary, copies)
                .map_err(|cause| copies.failure(cause))?;
            report.earlier_files = Some(folder);
        }
        if steps.iter().any(Step::replaces_file) {
            report.replaced_files = Some(replaced_folder);
        }
    }
    let restoration = Restoration {
        boundary,
        copies,
        replaced_folder: report.replaced_files.clone(),
        steps,
    };
    Ok((restoration, report))
}

/// Takes the changes out of `net`, and returns a step for each that is to be put back.
fn choose_steps(boundary: &Arc<Boundary>, net: &mut NetChanges<'_>) -> Result<Vec<Step>> {
    let changes = std::mem::take(&mut net.changes);
    let restored_contents: HashSet<_> = changes
        .values()
        .filter_map(|change| change.before.content_hash())
        .collect();

    let mut steps = Vec::new();
    let mut conflicts = Vec::new();
    for (path, change) in changes {
        let target = boundary.clone().resolve_without_links(&path, Mode::Write)?;
        let step = Step {
            current: state_at(&target)?,
            target,
            change,
        };
        if is_back_already(&step) {
            continue;
        }
        if !is_as_the_run_left_it(&step) {
            conflicts.push(step.target.display());
            continue;
        }
        if step.is_removal()
            && let State::File(hash) = step.current
            && !restored_contents.contains(&hash)
            && may_be_only_copy(&step, net.loss)
        {
            let why = "it may be all that is left of a file that cannot be brought back";
            net.report_not_undone(&path, why);
            continue;
        }
        steps.push(step);
    }
    check_no_conflict(conflicts)?;
    Ok(steps)
}

fn is_back_already(step: &Step) -> bool {
    let change = &step.change;
    step.current == change.before && (!change.is_only_mode || step.target.mode() == change.mode)
}

fn is_as_the_run_left_it(step: &Step) -> bool {
    let change = &step.change;
    // Only a file is replaced by a file in one step. An undo that was cut short may have removed
    // any other entry, on its way to replacing it.
    let is_replaced_atomically = change.before.is_file() && change.after.is_file();
    step.current == change.after || (step.current == State::Absent && !is_replaced_atomically)
}

/// Whether a file that the run created may hold contents of which there is no other copy.
fn may_be_only_copy(step: &Step, loss: Loss) -> bool {
    match loss {
        Loss::File => true,
        Loss::IgnoredFolder => step.change.commands_began_at.is_some(),
        Loss::Nothing => was_moved_in(step),
    }
}

/// Whether a new file is older than the commands, and so came from where no checkpoint looks.
fn was_moved_in(step: &Step) -> bool {
    let Some(began_at) = step.change.commands_began_at else {
        return false;
    };
    if step.change.was_renamed {
        return false;
    }
    let metadata = step.target.open().and_then(|file| file.metadata());
    let created = metadata.and_then(|metadata| metadata.created().or_else(|_| metadata.modified()));
    created.is_ok_and(|created| created.into_std() + BIRTH_TIME_GRANULARITY < began_at)
}

/// Keeps a folder that a command created if anything in it stays, such as an ignored file.
fn drop_folders_that_stay(steps: &mut Vec<Step>) {
    let mut removed = HashSet::new();
    // Backwards, so that a folder comes after what is in it.
    for step in steps.iter().rev().filter(|step| step.is_removal()) {
        let path = &step.target.path;
        if step.current != State::Folder || holds_only(path, &removed) {
            removed.insert(path.clone());
        }
    }
    steps.retain(|step| !step.is_removal() || removed.contains(&step.target.path));
}

/// Whether every entry of a folder is among `paths`.
fn holds_only(folder: &Path, paths: &HashSet<PathBuf>) -> bool {
    let mut entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.all(|entry| entry.is_ok_and(|entry| paths.contains(&entry.path())))
}

/// Writes out the earlier contents of the files that stay, so that a person can compare them.
fn write_earlier_versions(
    versions: &BTreeMap<PathBuf, Hash>,
    folder: &Path,
    boundary: &Boundary,
    copies: &WorkspaceCopies,
) -> io::Result<()> {
    for (path, hash) in versions {
        let copy = prepare_copy_path(folder, boundary, path)?;
        std::fs::write(copy, copies.objects().read(*hash)?)?;
    }
    Ok(())
}
