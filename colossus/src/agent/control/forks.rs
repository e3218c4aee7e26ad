//! Branches a session. A fork copies nothing: it names the history that it begins with.

use super::handle::Control;
use crate::agent::state::{Lineage, invalid_input, session_stream};
use crate::contracts::{Event, Fork, Result, RunId, SessionId, SessionInfo};
use crate::journal::{Kind, View};

impl Control {
    /// Creates a session that begins with another's history up to the end of the run `at`, or else
    /// with all of it that is not still going on. With `visible_only`, it inherits no tool calls
    /// and no reasoning.
    pub async fn fork(
        &self,
        session: SessionId,
        at: Option<RunId>,
        visible_only: bool,
    ) -> Result<SessionInfo> {
        let actor = self.caller().id().to_owned();
        let locate = self
            .records()
            .find(Kind::Session, session, move |view, located, _| {
                let version = match at {
                    Some(run) => end_of_run(view, &actor, session, run)?,
                    None => end_of_finished_runs(view, &located.stream)?,
                };
                Ok(Fork {
                    visible_only,
                    ..Lineage::fork_at(view, session, version)?
                })
            });
        let created = Event::SessionCreated {
            title: None,
            fork: Some(locate.await?),
            made_for: None,
        };
        self.records().create_session_with(created).await
    }
}

/// Returns the version of a run's end. Fails if it has none, or is of another session.
fn end_of_run(view: &View<'_>, actor: &str, session: SessionId, run: RunId) -> Result<u64> {
    let (located, _) = view.find(Kind::Run, actor, &run.to_string())?;
    if located.stream != session_stream(session) {
        let cause = format!("run {run} is not of session {session}");
        return Err(invalid_input(&cause, "fork its own session"));
    }
    match view.record(&located.stream, located.last)?.event {
        Event::RunStopped(end) if !end.is_parked() => Ok(located.last),
        _ => Err(invalid_input(
            &format!("run {run} has not ended"),
            "wait for it, or fork at an earlier run",
        )),
    }
}

/// Returns the last version of a stream at which no run is open.
fn end_of_finished_runs(view: &View<'_>, stream: &str) -> Result<u64> {
    let last = view.position(stream)?.version;
    let mut has_open_run = false;
    let latest_end = view.rfind(stream, last, |record| match record.event {
        Event::RunStopped(end) if !end.is_parked() => Some(record.version),
        Event::RunStopped(_) | Event::RunStarted(_) | Event::RunResumed => {
            has_open_run = true;
            None
        }
        _ => None,
    })?;
    if has_open_run {
        Ok(latest_end.unwrap_or(1))
    } else {
        Ok(last)
    }
}
