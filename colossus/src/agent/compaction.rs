//! Makes, lists and restores a session's snapshots.

use super::queries::Page;
use super::session::{Session, session_stream};
use super::{Agent, PRIMARY_ROLE, parked};
use crate::context::{ContextSettings, Cut, Pressure, SUMMARY_ROLE, excerpts, fixed_weight, summary_request};
use crate::contracts::{
    Compaction, ContextStatus, Error, ErrorKind, Event, Result, RunEvent, Scope, SessionId, SnapshotId, SnapshotInfo,
    SnapshotMethod, Timestamp,
};
use crate::domain::BYTES_PER_TOKEN;
use crate::gateway::{Consent, Frame};
use crate::journal::{Kind, Located, Record, View};

impl Session {
    /// Has the cut's messages summarised, and records the snapshot.
    pub(super) async fn compact(
        &mut self,
        frame: &Frame,
        cut: Cut,
        settings: &ContextSettings,
    ) -> Result<SnapshotInfo> {
        let written = if settings.model_assisted { self.summary_by_model(frame, &cut).await? } else { None };
        let (method, summary) = match written {
            Some(summary) => (SnapshotMethod::Model, summary),
            None => (SnapshotMethod::Deterministic, excerpts(&self.window, &cut, cut.summary_room())),
        };
        let earlier = self.window.snapshot.as_ref().map_or(0, |snapshot| snapshot.replaced_messages);
        let snapshot = Compaction {
            summary,
            replaced_messages: earlier + cut.dropped.len() as u64,
            keep_from: cut.keep_from.unwrap_or(self.inherited + frame.stream.version() + 1),
            task: cut.task,
            ..self.whole_history(frame, method)
        };
        let (info, event) = (snapshot.info(Timestamp::now()), Event::Compacted(Box::new(snapshot)));
        self.apply(frame.record_at(&event, info.created_at), None, info.created_at, event);
        frame.emit(|| RunEvent::Compacted(info.clone()));
        Ok(info)
    }

    /// A cut cannot wait for the calls that an ended run never got to.
    fn give_up_calls(&mut self, frame: &Frame) {
        for result in self.progress.unstarted() {
            self.apply(frame.record(&result), None, Timestamp::now(), result);
        }
    }

    /// `None` leaves it to the deterministic summary.
    async fn summary_by_model(&self, frame: &Frame, cut: &Cut) -> Result<Option<String>> {
        let Some(route) = frame.gateway.routes.get(SUMMARY_ROLE) else { return Ok(None) };
        let budget = route.chain().filter_map(|route| route.input_budget).min();
        let capacity = budget.map_or(u64::MAX, |tokens| tokens * BYTES_PER_TOKEN * 9 / 10);
        let output = route.chain().map(|route| route.max_output_tokens).min().unwrap_or(u32::MAX);
        let (instructions, prompt) = summary_request(&self.window, cut, capacity, output);
        match frame.consult((SUMMARY_ROLE, route), &instructions, prompt, Consent::Never).await {
            Ok(summary) => Ok(Some(cut.bounded(&summary)).filter(|summary| !summary.is_empty())),
            Err(stop) if matches!(stop.kind(), ErrorKind::Cancelled | ErrorKind::Storage | ErrorKind::Busy) => {
                Err(stop)
            }
            Err(failure) => {
                frame.emit(|| {
                    RunEvent::Notice(format!("The summarizer failed ({}), so excerpts stand in", failure.kind()))
                });
                Ok(None)
            }
        }
    }

    /// A snapshot that puts an earlier one, or the whole history, back in force.
    pub(super) fn restoring(&self, frame: &Frame, earlier: Option<Compaction>) -> Compaction {
        let whole = self.whole_history(frame, SnapshotMethod::Restored);
        match earlier {
            Some(Compaction { summary, replaced_messages, keep_from, task, .. }) => {
                Compaction { summary, replaced_messages, keep_from, task, ..whole }
            }
            None => whole,
        }
    }

    /// A snapshot that replaces nothing.
    fn whole_history(&self, frame: &Frame, method: SnapshotMethod) -> Compaction {
        Compaction {
            id: SnapshotId::generate(),
            method,
            summary: String::new(),
            replaced_messages: 0,
            keep_from: 1,
            task: None,
            instructions: self.progress.instructions_at,
            approved: frame.ledger().for_session.clone().into_iter().collect(),
        }
    }
}

impl Agent {
    /// As the primary model would be sent it.
    pub async fn context_status(&self, id: SessionId) -> Result<ContextStatus> {
        self.caller.require(Scope::RunsRead)?;
        let load =
            |view: &View<'_>, at: Located, _| Session::load(view, &at.stream, view.position(&at.stream)?.version, None);
        let (session, _) = self.find(Kind::Session, id, load).await?;
        let ((fixed, budget), window, settings) =
            (self.primary_bounds(&session), &session.window, &self.runtime.limits.context);
        Ok(ContextStatus {
            session_id: id,
            messages: window.messages.len(),
            estimated_tokens: window.meter.tokens(fixed + window.weight),
            input_budget_tokens: budget,
            compact_at_tokens: budget
                .filter(|_| settings.auto_compaction)
                .map(|budget| budget * settings.compact_at_percent / 100),
            snapshot_id: window.snapshot.as_ref().map(|snapshot| snapshot.id),
        })
    }

    pub async fn snapshots(&self, id: SessionId, page: Page) -> Result<Vec<SnapshotInfo>> {
        self.session(id).await?;
        let read = |_: &View<'_>, _, first| snapshot_in(first).map(|(snapshot, at)| snapshot.info(at));
        self.list_of(Kind::Snapshot, session_stream(id), page, read).await
    }

    pub async fn compact(&self, id: SessionId) -> Result<SnapshotInfo> {
        let (claim, frame, mut session) = self.take_idle_session(id).await?;
        session.give_up_calls(&frame);
        let ((fixed, budget), settings) = (self.primary_bounds(&session), self.runtime.limits.context);
        let cut = session.window.fit(fixed, budget, &settings, Pressure::Asked)?.cut.ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, format!("session {id} has no messages to compact"))
                .with_remedy("give it a prompt first")
        })?;
        super::control::attend(claim, frame, async move |frame| session.compact(&frame, cut, &settings).await).await
    }

    /// `None` restores the whole history.
    pub async fn restore(&self, id: SessionId, snapshot: Option<SnapshotId>) -> Result<SnapshotInfo> {
        let (_claim, frame, session) = self.take_idle_session(id).await?;
        let find = move |view: &View<'_>| {
            snapshot
                .map(|wanted| snapshot_in(view.find(Kind::Snapshot, &session_stream(id), &wanted.to_string())?.1))
                .transpose()
        };
        let restored = session.restoring(&frame, self.runtime.journal.read(find).await?.map(|(earlier, _)| earlier));
        let info = restored.info(Timestamp::now());
        frame.record(&Event::Compacted(Box::new(restored)));
        frame.stream.finish().await.map(|()| info)
    }

    pub(super) async fn take_idle_session(
        &self,
        id: SessionId,
    ) -> Result<(super::activity::Claim, std::sync::Arc<Frame>, Session)> {
        self.caller.require(Scope::RunsExecute)?;
        let (claim, position, ledger, session) = self.take_session(id, None, None).await?;
        if session.progress.parked {
            return Err(parked(id));
        }
        let since = position.version + 1;
        let frame = self.frame((None, Some(id)), position, since, ledger, &claim, None);
        Ok((claim, frame, session))
    }

    fn primary_bounds(&self, session: &Session) -> (u64, Option<u64>) {
        let gateway = &self.runtime.gateway;
        let route = gateway.routes.get(PRIMARY_ROLE);
        let offered = route.map(|route| self.offered_tools(route)).unwrap_or_default();
        let tools: Vec<_> = offered.iter().filter_map(|name| gateway.catalog.spec(name)).collect();
        (fixed_weight(&session.progress.instructions.text, &tools), route.and_then(|route| route.input_budget))
    }
}

fn snapshot_in(record: Record) -> Result<(Compaction, Timestamp)> {
    match record.event {
        Event::Compacted(snapshot) => Ok((*snapshot, record.timestamp)),
        _ => Err(crate::journal::misplaced()),
    }
}
