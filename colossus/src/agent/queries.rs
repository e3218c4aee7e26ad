//! Reads of a caller's own records. None appends anything.

use std::fmt::Display;

use super::Agent;
use super::activity::Activity;
use super::lineage::Lineage;
use super::progress::Progress;
use super::recovery::{Tail, close, interrupted};
use crate::contracts::{
    Approval, Event, Message, Result, RunEnd, RunId, RunInfo, RunStart, RunStatus, Scope, SessionId, SessionInfo,
    Spent, Timestamp,
};
use crate::journal::{Kind, Located, Record, View, misplaced};
use crate::ports::FileHash;

/// A part of a listing, newest first.
#[derive(Clone, Debug)]
pub struct Page {
    /// Only records older than this id.
    pub before: Option<String>,
    pub limit: usize,
}

impl Agent {
    pub async fn sessions(&self, page: Page) -> Result<Vec<SessionInfo>> {
        self.list(Kind::Session, page, read_session).await
    }

    pub async fn session(&self, id: SessionId) -> Result<SessionInfo> {
        self.caller.require(Scope::RunsRead)?;
        self.describe_session(id).await
    }

    /// The session that was created or prompted last, but for those of child agents and the like.
    pub async fn latest_session(&self) -> Result<Option<SessionInfo>> {
        let own = |view: &View<'_>, located: Located, first: Record| {
            let is_own = matches!(view.record(&located.stream, 1)?.event, Event::SessionCreated { made_for: None, .. });
            Ok((first.context, is_own))
        };
        let mut newest = [None, None];
        for (kind, found) in [Kind::Session, Kind::Run].into_iter().zip(&mut newest) {
            let mut page = Page { before: None, limit: 1 };
            while let listed @ [.., (last, _)] = &self.list(kind, page.clone(), own).await?[..] {
                if let Some((ids, _)) = listed.iter().find(|(_, is_own)| *is_own) {
                    *found = ids.get(kind.id_key()).cloned().zip(ids.get(Kind::Session.id_key()).cloned());
                    break;
                }
                page = Page { before: last.get(kind.id_key()).cloned(), limit: 64 };
            }
        }
        // Ids sort by time, more finely than timestamps do.
        match newest.into_iter().flatten().max() {
            Some((_, session)) => self.session(session.parse()?).await.map(Some),
            None => Ok(None),
        }
    }

    /// Every message, with whole tool results and without what providers attached.
    pub async fn messages(&self, id: SessionId) -> Result<Vec<Message>> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Session, id, |view, located, _| {
            let mut messages = Vec::new();
            for part in Lineage::of(view, &located.stream, view.position(&located.stream)?.version)?.0 {
                let mut progress = Progress::default();
                part.each(view, 1, |mut record| {
                    match &mut record.event {
                        Event::Reply { opaque, .. } => *opaque = None,
                        Event::Background { .. } | Event::Recalled { .. } => return,
                        _ => {}
                    }
                    messages.extend(progress.apply_record(record));
                })?;
                for result in progress.unstarted() {
                    messages.extend(progress.apply(part.last, None, Timestamp::now(), result));
                }
            }
            Ok(messages.into_iter().map(|(_, message)| message).collect())
        })
        .await
    }

    /// Newest first, with those of the history that it was forked from.
    pub async fn run_ids(&self, id: SessionId) -> Result<Vec<RunId>> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Session, id, |view, located, _| {
            let mut ids = Vec::new();
            for part in Lineage::of(view, &located.stream, view.position(&located.stream)?.version)?.0 {
                part.each(view, 1, |record| {
                    ids.extend(record.id::<RunId>(Kind::Run).filter(|_| matches!(record.event, Event::RunStarted(_))))
                })?;
            }
            Ok(ids.into_iter().rev().collect())
        })
        .await
    }

    pub async fn runs(&self, page: Page) -> Result<Vec<RunInfo>> {
        let (activity, hash) = (self.runtime.activity.clone(), self.runtime.file_hash);
        self.list(Kind::Run, page, move |view, located, first| read_run(view, &activity, hash, &located, first)).await
    }

    /// What a person asked in each of the latest runs.
    pub async fn prompts(&self, limit: usize) -> Result<Vec<String>> {
        let prompt = |view: &View<'_>, located: Located, first: Record| {
            let Event::RunStarted(start) = first.event else { return Err(misplaced()) };
            if start.remit.goal.is_some() || start.remit.session_owner().is_some() {
                return Ok(None);
            }
            for version in located.first + 1..=view.position(&located.stream)?.version {
                if let Event::Prompt { text, .. } = view.record(&located.stream, version)?.event {
                    return Ok(Some(text));
                }
            }
            Ok(None)
        };
        Ok(self.list(Kind::Run, Page { before: None, limit }, prompt).await?.into_iter().flatten().collect())
    }

    pub async fn run(&self, id: RunId) -> Result<RunInfo> {
        self.caller.require(Scope::RunsRead)?;
        self.describe_run(id).await
    }

    /// The deferred approvals that have no answer yet.
    pub async fn approvals(&self, page: Page) -> Result<Vec<Approval>> {
        self.list(Kind::Approval, page, |_, _, first| match first.event {
            Event::ApprovalDeferred(approval) => Ok(*approval),
            _ => Err(misplaced()),
        })
        .await
    }

    pub async fn spent(&self) -> Result<Spent> {
        self.caller.require(Scope::RunsRead)?;
        let actor = self.caller.id().to_owned();
        self.runtime.journal.read(move |view| view.spent(&actor)).await
    }

    /// How many runs are being driven, and how many have lost their driver and are not closed yet.
    pub async fn open_runs(&self) -> Result<(usize, usize)> {
        self.caller.require(Scope::AuditRead)?;
        let activity = self.runtime.activity.clone();
        let count = move |view: &View<'_>| {
            let leased = view.leased_streams()?;
            let abandoned =
                leased.iter().map(|at| activity.is_abandoned(view, at).map(usize::from)).sum::<Result<usize>>()?;
            Ok((leased.len() - abandoned, abandoned))
        };
        self.runtime.journal.read(count).await
    }

    pub(crate) async fn describe_session(&self, id: SessionId) -> Result<SessionInfo> {
        self.find(Kind::Session, id, read_session).await
    }

    pub(crate) async fn describe_run(&self, id: RunId) -> Result<RunInfo> {
        let (activity, hash) = (self.runtime.activity.clone(), self.runtime.file_hash);
        self.find(Kind::Run, id, move |view, located, first| read_run(view, &activity, hash, &located, first)).await
    }

    pub(super) async fn find<T: Send + 'static>(
        &self,
        kind: Kind,
        id: impl Display,
        read: impl FnOnce(&View<'_>, Located, Record) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (actor, id) = (self.caller.id().to_owned(), id.to_string());
        self.runtime
            .journal
            .read(move |view| view.find(kind, &actor, &id).and_then(|(at, first)| read(view, at, first)))
            .await
    }

    pub(super) async fn list<T: Send + 'static>(
        &self,
        kind: Kind,
        page: Page,
        read: impl Fn(&View<'_>, Located, Record) -> Result<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        self.list_of(kind, self.caller.id().into(), page, read).await
    }

    pub(super) async fn list_of<T: Send + 'static>(
        &self,
        kind: Kind,
        owner: String,
        page: Page,
        read: impl Fn(&View<'_>, Located, Record) -> Result<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        self.caller.require(Scope::RunsRead)?;
        // Once the damage is known, what it spares can still be found.
        let is_damaged = self.runtime.journal.damage().is_some();
        let list = move |view: &View<'_>| {
            let found = view.list(kind, &owner, page.before.as_deref(), page.limit)?.into_iter();
            let records = found.map(|entry| entry.and_then(|(located, first)| read(view, located, first)));
            records
                .filter(|record| {
                    !(is_damaged
                        && record.as_ref().is_err_and(|error| error.kind() == crate::contracts::ErrorKind::Damaged))
                })
                .collect()
        };
        self.runtime.journal.read(list).await
    }
}

fn read_session(view: &View<'_>, located: Located, first: Record) -> Result<SessionInfo> {
    let (Some(id), Event::SessionCreated { title, fork, made_for }) = (first.id(Kind::Session), first.event) else {
        return Err(misplaced());
    };
    let last = view.record(&located.stream, view.position(&located.stream)?.version)?;
    // Only a few records, such as those of a compaction, belong to no run.
    let last_run_id = match last.id(Kind::Run) {
        None => view.rfind(&located.stream, last.version, |record| record.id(Kind::Run))?,
        own => own,
    };
    Ok(SessionInfo {
        id,
        title,
        created_at: first.timestamp,
        updated_at: last.timestamp,
        forked_from: fork.map(|fork| fork.session),
        last_run_id,
        made_for,
    })
}

/// A run whose driver has died is shown as recovery will record it.
pub(super) fn read_run(
    view: &View<'_>,
    activity: &Activity,
    hash: FileHash,
    located: &Located,
    first: Record,
) -> Result<RunInfo> {
    let (Some(id), Some(session), Event::RunStarted(start)) =
        (first.id(Kind::Run), first.id(Kind::Session), first.event)
    else {
        return Err(misplaced());
    };
    let last = view.record(&located.stream, located.last)?;
    let (mut info, version, updated_at) = if let Event::RunStopped(mut end) = last.event {
        end.unknown_effects.retain(|effect| view.find(Kind::Effect, &last.actor, &effect.to_string()).is_ok());
        let mut output = String::new();
        view.each(&located.stream, end.output_from.unwrap_or(located.last)..=located.last, |record| {
            if let Event::ReplyText { text } | Event::Reply { text, .. } | Event::OutputAccepted { json: text } =
                record.event
            {
                output += &text;
            }
        })?;
        (run_info(id, session, &start, first.timestamp, Some(end), output), located.last, last.timestamp)
    } else {
        let position = view.position(&located.stream)?;
        let mut tail = Tail::read(view, &position, located.first)?;
        let abandoned = activity.is_abandoned(view, &position)?;
        if abandoned {
            tail.ledger.examine_files(hash);
        }
        let error = abandoned.then(|| close(&mut tail.progress, &mut tail.ledger, Some(interrupted()), |_| 0));
        let run = tail.progress.run.ok_or_else(misplaced)?;
        let is_queued = (tail.progress.queued && !abandoned)
            || error.as_ref().is_some_and(|error| run.goes_on_after(error.as_ref()));
        let error = error.filter(|_| !is_queued);
        let usage = tail.ledger.usage;
        let info = run_info(
            id,
            session,
            &start,
            first.timestamp,
            error.map(|error| run.end(error, &tail.ledger)),
            run.output.clone(),
        );
        (
            RunInfo { usage, status: if is_queued { RunStatus::Queued } else { info.status }, ..info },
            position.version,
            tail.updated_at.unwrap_or(last.timestamp),
        )
    };
    info.event_count = version + 1 - located.first;
    info.elapsed_seconds = (updated_at.millis() - first.timestamp.millis()).max(0) as f64 / 1000.0;
    Ok(info)
}

pub(super) fn run_info(
    id: RunId,
    session_id: SessionId,
    start: &RunStart,
    started_at: Timestamp,
    end: Option<RunEnd>,
    output: String,
) -> RunInfo {
    let rerouted = end.as_ref().and_then(|end| end.rerouted.clone());
    let (profile, model) = rerouted.unwrap_or_else(|| (start.profile.clone(), start.model.clone()));
    RunInfo {
        id,
        session_id,
        status: end.as_ref().map_or(RunStatus::Running, |end| RunStatus::after(end.error.as_ref())),
        plan_id: start.remit.plan.filter(|_| end.as_ref().is_some_and(|end| end.error.is_none())),
        goal_id: start.remit.goal,
        job_id: start.remit.job,
        parent_run_id: start.remit.parent,
        workflow_run_id: start.remit.workflow,
        role: start.role.clone(),
        profile,
        model,
        output,
        usage: end.as_ref().map(|end| end.usage).unwrap_or_default(),
        event_count: 0,
        started_at,
        elapsed_seconds: 0.0,
        unknown_effects: end.as_ref().map(|end| end.unknown_effects.clone()).unwrap_or_default(),
        error: end.and_then(|end| end.error).map(|error| error.in_run(id, session_id)),
    }
}
