//! Branching a session, and erasing one.

use super::Agent;
use super::lineage::Lineage;
use super::session::session_stream;
use super::signals::Signal;
use crate::contracts::{
    DecisionInfo, Error, ErrorKind, Event, Fork, GoalInfo, JobInfo, MemoryInfo, PlanInfo, Result, RunId, Scope,
    SessionId, SessionInfo, TaskInfo, Work,
};
use crate::journal::{Journal, Kind, Rider, View};

impl Agent {
    /// Branches at the end of `at`, or else of all that is not still going on.
    pub async fn fork(&self, session: SessionId, at: Option<RunId>, visible_only: bool) -> Result<SessionInfo> {
        let actor = self.caller.id().to_owned();
        let cut = self.find(Kind::Session, session, move |view, located, _| {
            let version = match at {
                Some(run) => end_of(view, &actor, session, run)?,
                None => settled_end(view, &located.stream)?,
            };
            Ok((version, Lineage::of(view, &located.stream, version)?.inherited()))
        });
        let (version, inherited) = cut.await?;
        let fork = Some(Fork { session, version, inherited: inherited + version, visible_only });
        self.create(Event::SessionCreated { title: None, fork, made_for: None }).await
    }

    /// With the session go its records of work, and its children's sessions.
    pub async fn erase(&self, id: SessionId) -> Result<()> {
        self.caller.require(Scope::RunsControl)?;
        let stream = self.find(Kind::Session, id, |_, located, _| Ok(located.stream)).await?;
        let (_claim, position) = self.take_stream(&stream, None).await?;
        let unknown = self.unknown_effects(super::Page { before: None, limit: usize::MAX }).await?;
        if let Some(effect) = unknown.iter().find(|effect| effect.session_id == Some(id)) {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("the session holds all that is known of the effect {}, whose outcome is unknown", effect.id),
            )
            .with_remedy("settle it first"));
        }
        let jobs = self.probing(move |probe| probe.view.within::<JobInfo>(&id.to_string()));
        for child in
            jobs.await?.into_iter().flat_map(|job| job.info.earlier_session_ids.into_iter().chain(job.info.session_id))
        {
            Box::pin(self.erase(child))
                .await
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        let journal = self.runtime.journal.clone();
        let riders = self.probing(move |probe| {
            let kinds = [
                erasures::<TaskInfo>,
                erasures::<DecisionInfo>,
                erasures::<PlanInfo>,
                erasures::<GoalInfo>,
                erasures::<JobInfo>,
                erasures::<MemoryInfo>,
                erasures::<Signal>,
            ];
            kinds.into_iter().try_fold(Vec::new(), |mut all, erasures| {
                all.extend(erasures(&journal, probe.view, id)?);
                Ok(all)
            })
        });
        self.append(position, Some(id), [Event::SessionErased], riders.await?).await
    }
}

fn erasures<T: Work>(journal: &Journal, view: &View<'_>, session: SessionId) -> Result<Vec<Rider>> {
    view.within::<T>(&session.to_string())?.iter().map(|held| journal.erasure(held)).collect()
}

fn end_of(view: &View<'_>, actor: &str, session: SessionId, run: RunId) -> Result<u64> {
    let (located, _) = view.find(Kind::Run, actor, &run.to_string())?;
    let refuse = |cause: String, remedy| Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy));
    match view.record(&located.stream, located.last)?.event {
        _ if located.stream != session_stream(session) => {
            refuse(format!("run {run} is not of session {session}"), "fork its own session")
        }
        Event::RunStopped(end) if !end.is_parked() => Ok(located.last),
        _ => refuse(format!("run {run} has not ended"), "wait for it, or fork at an earlier run"),
    }
}

/// The last version after which no run is open.
fn settled_end(view: &View<'_>, stream: &str) -> Result<u64> {
    let (last, mut is_open) = (view.position(stream)?.version, false);
    let found = view.rfind(stream, last, |record| {
        match record.event {
            Event::RunStopped(end) if !end.is_parked() => return Some(if is_open { record.version } else { last }),
            Event::RunStopped(_) | Event::RunStarted(_) | Event::RunResumed => is_open = true,
            _ => {}
        }
        None
    });
    Ok(found?.unwrap_or(if is_open { 1 } else { last }))
}
