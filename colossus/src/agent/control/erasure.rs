//! Erases a session with all that belongs to it.

use std::collections::HashSet;

use super::fork_index::ForkIndex;
use super::handle::Control;
use crate::agent::leases::{Claim, Signal};
use crate::agent::records::{Page, SessionLabel};
use crate::contracts::{
    DecisionInfo, Error, ErrorKind, Event, GoalInfo, JobInfo, MemoryInfo, PlanInfo, Result, Scope,
    SessionId, TaskInfo, Work,
};
use crate::journal::{Journal, Kind, Position, RecordChange, View};

impl Control {
    /// Erases a session, its records of work, its saved files and its children's sessions. Fails
    /// with `Conflict` while it has forks, or an effect whose outcome is unknown.
    pub async fn erase(&self, id: SessionId) -> Result<()> {
        self.caller().require(Scope::RunsControl)?;
        let caller = self.caller().clone();
        let forks = self
            .records()
            .read(move |reader| ForkIndex::of_own(reader.view, caller))
            .await?;
        let (_claim, position) = self.claim_session(id).await?;
        self.erase_claimed(id, position, &forks).await
    }

    /// Erases a session whose stream this process has claimed, and which ends at `position`. Its
    /// branches and children go in the same commit, so if any of them has changed, all stay.
    pub(super) async fn erase_claimed(
        &self,
        id: SessionId,
        position: Position,
        forks: &ForkIndex,
    ) -> Result<()> {
        let records = self.records();
        let journal = records.journal().clone();
        let mut family = HashSet::from([id]);
        let mut claims = Vec::new();
        let mut changes = Vec::new();
        let mut pending = self.dependents(id, forks).await?;
        while let Some(member) = pending.pop() {
            if !family.insert(member) {
                continue;
            }
            let (claim, end) = match self.claim_session(member).await {
                Err(gone) if gone.kind() == ErrorKind::NotFound => continue,
                claimed => claimed?,
            };
            claims.push(claim);
            let erasure = (
                Event::SessionErased,
                records.evidence_context(None, Some(member)),
            );
            changes.push(journal.addition(end, self.caller().id(), [erasure])?);
            pending.extend(self.dependents(member, forks).await?);
        }

        for member in family {
            if let Some(undo_store) = &self.runtime().gateway.undo_store {
                undo_store.forget(self.caller().id(), member).await?;
            }
            let journal = journal.clone();
            changes.extend(
                records
                    .read(move |reader| all_erasures(&journal, reader.view, member))
                    .await?,
            );
        }
        records
            .append(position, Some(id), [Event::SessionErased], changes)
            .await
    }

    pub(super) async fn claim_session(&self, id: SessionId) -> Result<(Claim, Position)> {
        let stream = self
            .records()
            .find(Kind::Session, id, |_, located, _| Ok(located.stream))
            .await?;
        self.runner.take_stream(&stream).await
    }

    /// Returns the sessions that are erased with this one. Fails if it cannot be erased.
    async fn dependents(&self, id: SessionId, forks: &ForkIndex) -> Result<Vec<SessionId>> {
        self.check_no_unknown_effect(id).await?;
        let mut sessions = self.branches_unless_forked(id, forks).await?;
        let jobs = self
            .records()
            .read(move |reader| reader.view.within::<JobInfo>(&id.to_string()))
            .await?;
        for job in jobs {
            sessions.extend(job.info.earlier_session_ids);
            sessions.extend(job.info.session_id);
        }
        Ok(sessions)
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
    async fn branches_unless_forked(
        &self,
        session: SessionId,
        index: &ForkIndex,
    ) -> Result<Vec<SessionId>> {
        let index = index.clone();
        let all = self
            .records()
            .read(move |reader| index.forks_of(reader.view, session))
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
}

/// Returns the changes that erase a session's records of every kind.
pub(super) fn all_erasures(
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
