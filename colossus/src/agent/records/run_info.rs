//! Describes a run from its records.

use crate::agent::state::{Tail, close, interrupted};
use crate::contracts::{
    Branch, ErrorKind, Event, Result, RunEnd, RunId, RunInfo, RunStart, RunStatus, SessionId,
    Timestamp, Usage,
};
use crate::gateway::{Storage, cancelled};
use crate::journal::{Kind, Located, Record, View, misplaced};

/// Describes a run. One whose driver has died is shown as recovery will record it.
pub(super) fn read_run(
    view: &View<'_>,
    storage: &Storage,
    located: &Located,
    first: Record,
) -> Result<RunInfo> {
    let id = first.id(Kind::Run).ok_or_else(misplaced)?;
    let session = first.id(Kind::Session).ok_or_else(misplaced)?;
    let Event::RunStarted(start) = first.event else {
        return Err(misplaced());
    };
    let last = view.record(&located.stream, located.last)?;
    let state = match last.event {
        Event::RunStopped(mut end) => {
            // An effect that has been settled since is no longer in the index.
            end.unknown_effects.retain(|effect| {
                view.find(Kind::Effect, &last.actor, &effect.to_string())
                    .is_ok()
            });
            RunState {
                output: read_output(view, located, &end)?,
                usage: end.usage,
                end: Some(end),
                is_queued: false,
                last_version: located.last,
                updated_at: last.timestamp,
            }
        }
        _ => RunState::of_open_run(view, storage, located, last.timestamp)?,
    };

    let branch = state.end.as_ref().and_then(|end| end.branch);
    let mut info = run_info(
        id,
        session,
        &first.actor,
        &start,
        first.timestamp,
        state.end,
        state.output,
    );
    if state.is_queued {
        info.status = RunStatus::Queued;
    }
    info.usage = state.usage;
    info.event_count = state.last_version + 1 - located.first;
    let elapsed_millis = state.updated_at.millis() - first.timestamp.millis();
    info.elapsed_seconds = elapsed_millis.max(0) as f64 / 1000.0;
    match branch {
        Some(branch) => with_branch(view, storage, info, branch.run),
        None => Ok(info),
    }
}

/// Adds the rest of a run, which is in a branch, to the description of its first part.
fn with_branch(
    view: &View<'_>,
    storage: &Storage,
    mut run: RunInfo,
    branch: RunId,
) -> Result<RunInfo> {
    let (located, first) = match view.find(Kind::Run, &run.caller, &branch.to_string()) {
        Err(erased) if erased.kind() == ErrorKind::NotFound => {
            run.status = RunStatus::Cancelled;
            run.error = Some(cancelled().in_run(run.id, run.session_id));
            return Ok(run);
        }
        found => found?,
    };
    let rest = read_run(view, storage, &located, first)?;
    let waited_millis = rest.started_at.millis() - run.started_at.millis();
    run.branch_run_id = Some(branch);
    run.status = rest.status;
    run.error = rest.error.map(|error| error.in_run(run.id, run.session_id));
    run.usage += rest.usage;
    run.denied_calls += rest.denied_calls;
    run.citations.extend(rest.citations);
    run.event_count += rest.event_count;
    run.elapsed_seconds = waited_millis.max(0) as f64 / 1000.0 + rest.elapsed_seconds;
    run.unknown_effects.extend(rest.unknown_effects);
    run.agent = rest.agent;
    if !rest.output.is_empty() || rest.status == RunStatus::Completed {
        run.output = rest.output;
    }
    Ok(run)
}

/// Returns the branch in which a run goes on, if it has one.
pub(super) fn branch_of(view: &View<'_>, located: &Located) -> Result<Option<Branch>> {
    match view.record(&located.stream, located.last)?.event {
        Event::RunStopped(end) => Ok(end.branch),
        _ => Ok(None),
    }
}

/// How far a run has come.
struct RunState {
    /// `None` while it is running or queued.
    end: Option<RunEnd>,
    is_queued: bool,
    output: String,
    usage: Usage,
    last_version: u64,
    updated_at: Timestamp,
}

impl RunState {
    /// Folds a run whose latest event is no end. `indexed_at` is the time of its latest indexed
    /// event.
    fn of_open_run(
        view: &View<'_>,
        storage: &Storage,
        located: &Located,
        indexed_at: Timestamp,
    ) -> Result<Self> {
        let position = view.position(&located.stream)?;
        let mut tail = Tail::read(view, &position, located.first)?;
        let is_abandoned = storage.is_abandoned(view, &position)?;
        let mut error = None;
        if is_abandoned {
            tail.ledger.examine_files(storage.file_hash);
            // The closing events are only folded, and not stored.
            error = close(
                &mut tail.progress,
                &mut tail.ledger,
                Some(interrupted()),
                |_| 0,
            );
        }

        let run = tail.progress.run.ok_or_else(misplaced)?;
        let is_queued = if is_abandoned {
            run.goes_on_after(error.as_ref())
        } else {
            tail.progress.queued
        };
        let has_ended = is_abandoned && !is_queued;
        Ok(Self {
            end: has_ended.then(|| run.end(error, &tail.ledger)),
            is_queued,
            output: run.output,
            usage: tail.ledger.usage,
            last_version: position.version,
            updated_at: tail.updated_at.unwrap_or(indexed_at),
        })
    }
}

/// Gathers the output of a run that has stopped.
fn read_output(view: &View<'_>, located: &Located, end: &RunEnd) -> Result<String> {
    let first = end.output_from.unwrap_or(located.last);
    let mut output = String::new();
    view.each(&located.stream, first..=located.last, |record| {
        if let Event::ReplyText { text, .. }
        | Event::Reply { text, .. }
        | Event::OutputAccepted { json: text } = record.event
        {
            output += &text;
        }
    })?;
    Ok(output)
}

/// Returns the version of a run's last event so far.
pub(super) fn last_version(view: &View<'_>, located: &Located) -> Result<u64> {
    if has_stopped(view, located)? {
        return Ok(located.last);
    }
    Ok(view.position(&located.stream)?.version)
}

/// Returns whether a run's latest event is its end, or its parking.
pub(super) fn has_stopped(view: &View<'_>, located: &Located) -> Result<bool> {
    let last = view.record(&located.stream, located.last)?;
    Ok(matches!(last.event, Event::RunStopped(_)))
}

/// Describes a run from its start and, if it has one, its end. The count of events and the elapsed
/// time are left for the caller to fill in.
pub(crate) fn run_info(
    id: RunId,
    session_id: SessionId,
    caller: &str,
    start: &RunStart,
    started_at: Timestamp,
    end: Option<RunEnd>,
    output: String,
) -> RunInfo {
    let rerouted = end.as_ref().and_then(|end| end.rerouted.clone());
    let (profile, model) = rerouted.unwrap_or_else(|| (start.profile.clone(), start.model.clone()));
    let is_completed = end.as_ref().is_some_and(|end| end.error.is_none());
    RunInfo {
        id,
        session_id,
        caller: caller.into(),
        agent: end.as_ref().and_then(|end| end.agent.clone()),
        branch_run_id: None,
        status: end.as_ref().map_or(RunStatus::Running, |end| {
            RunStatus::after(end.error.as_ref())
        }),
        plan_id: if is_completed {
            start.origin.plan
        } else {
            None
        },
        goal_id: start.origin.goal,
        job_id: start.origin.job,
        parent_run_id: start.origin.parent,
        workflow_run_id: start.origin.workflow,
        role: start.role.clone(),
        profile,
        model,
        output,
        usage: end.as_ref().map(|end| end.usage).unwrap_or_default(),
        citations: end
            .as_ref()
            .map(|end| end.citations.clone())
            .unwrap_or_default(),
        denied_calls: end.as_ref().map_or(0, |end| end.denied_calls),
        event_count: 0,
        started_at,
        elapsed_seconds: 0.0,
        unknown_effects: end
            .as_ref()
            .map(|end| end.unknown_effects.clone())
            .unwrap_or_default(),
        error: end
            .and_then(|end| end.error)
            .map(|error| error.in_run(id, session_id)),
    }
}
