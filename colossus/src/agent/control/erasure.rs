//! Erases a session with all that belongs to it.

use super::handle::Control;
use crate::agent::leases::Signal;
use crate::agent::records::{Page, SessionLabel};
use crate::contracts::{
    DecisionInfo, Error, ErrorKind, Event, GoalInfo, JobInfo, MemoryInfo, PlanInfo, Result, Scope,
    SessionId, TaskInfo, Work,
};
use crate::journal::{Journal, Kind, RecordChange, View, misplaced};

impl Control {
    /// Erases a session, its records of work, its saved files and its children's sessions. Fails
    /// with `Conflict` while it has forks, or an effect whose outcome is unknown.
    pub async fn erase(&self, id: SessionId) -> Result<()> {
        self.caller().require(Scope::RunsControl)?;
        let records = self.records();
        let stream = records
            .find(Kind::Session, id, |_, located, _| Ok(located.stream))
            .await?;
        let (_claim, position) = self.runner.take_stream(&stream).await?;
        self.check_no_unknown_effect(id).await?;
        let branches = self.branches_unless_forked(id).await?;

        for branch in branches {
            Box::pin(self.erase(branch)).await?;
        }
        self.erase_child_sessions(id).await?;
        if let Some(undo_store) = &self.runtime().gateway.undo_store {
            undo_store.forget(self.caller().id(), id).await?;
        }
        let journal = records.journal().clone();
        let changes = records
            .read(move |reader| all_erasures(&journal, reader.view, id))
            .await?;
        records
            .append(position, Some(id), [Event::SessionErased], changes)
            .await
    }

    async fn check_no_unknown_effect(&self, session: SessionId) -> Result<()> {
        let unknown = self
            .records()
            .unknown_effects(Page::newest(usize::MAX))
            .await?;
        let Some(effect) = unknown
            .iter()
            .find(|effect| effect.session_id == Some(session))
        else {
            return Ok(());
        };
        let cause = format!(
            "the session holds all that is known of the effect {}, whose outcome is unknown",
            effect.id
        );
        Err(Error::new(ErrorKind::Conflict, cause).with_remedy("settle it first"))
    }

    /// Returns the sessions in which this one's runs have gone on. Fails if it has other forks.
    async fn branches_unless_forked(&self, session: SessionId) -> Result<Vec<SessionId>> {
        let all = self
            .records()
            .read(move |reader| forks_of(reader.view, reader.actor, session))
            .await?;
        let mut branches = Vec::new();
        let mut forks = Vec::new();
        for id in all {
            if self.records().describe_session(id).await?.is_branch() {
                branches.push(id);
            } else {
                forks.push(id);
            }
        }
        if forks.is_empty() {
            return Ok(branches);
        }
        let ids: Vec<_> = forks.iter().map(ToString::to_string).collect();
        let cause = format!(
            "the session holds the earlier history of its forks: {}",
            ids.join(", ")
        );
        Err(Error::new(ErrorKind::Conflict, cause).with_remedy("erase those first, or keep it"))
    }

    async fn erase_child_sessions(&self, parent: SessionId) -> Result<()> {
        let jobs = self
            .records()
            .read(move |reader| reader.view.within::<JobInfo>(&parent.to_string()))
            .await?;
        for job in jobs {
            let sessions = job
                .info
                .earlier_session_ids
                .into_iter()
                .chain(job.info.session_id);
            for session in sessions {
                match Box::pin(self.erase(session)).await {
                    Err(gone) if gone.kind() == ErrorKind::NotFound => {}
                    erased => erased?,
                }
            }
        }
        Ok(())
    }
}

/// Returns the sessions that branch off this one, newest first.
fn forks_of(view: &View<'_>, actor: &str, parent: SessionId) -> Result<Vec<SessionId>> {
    const PAGE_SIZE: usize = 256;
    let mut forks = Vec::new();
    let mut before = None;
    loop {
        for listed in view.list(Kind::Session, actor, before.take().as_deref(), PAGE_SIZE)? {
            let (_, created) = listed?;
            let id: SessionId = created.id(Kind::Session).ok_or_else(misplaced)?;
            if let Event::SessionCreated {
                fork: Some(fork), ..
            } = created.event
                && fork.session == parent
            {
                forks.push(id);
            }
            before = Some(id.to_string());
        }
        if before.is_none() {
            return Ok(forks);
        }
    }
}

/// Returns the changes that erase a session's records of every kind.
fn all_erasures(
    journal: &Journal,
    view: &View<'_>,
    session: SessionId,
) -> Result<Vec<RecordChange>> {
    let mut changes = erasures::<TaskInfo>(journal, view, session)?;
    changes.extend(erasures::<DecisionInfo>(journal, view, session)?);
    changes.extend(erasures::<PlanInfo>(journal, view, session)?);
    changes.extend(erasures::<GoalInfo>(journal, view, session)?);
    changes.extend(erasures::<JobInfo>(journal, view, session)?);
    changes.extend(erasures::<MemoryInfo>(journal, view, session)?);
    changes.extend(erasures::<Signal>(journal, view, session)?);
    changes.extend(erasures::<SessionLabel>(journal, view, session)?);
    Ok(changes)
}

fn erasures<T: Work>(
    journal: &Journal,
    view: &View<'_>,
    session: SessionId,
) -> Result<Vec<RecordChange>> {
    let records = view.within::<T>(&session.to_string())?;
    records
        .iter()
        .map(|record| journal.erasure(record))
        .collect()
}
