//! Compacts a session's history when a person asks, and restores it.

use super::handle::Control;
use crate::agent::records::snapshot_in;
use crate::agent::run::{PRIMARY_ROLE, perform_in_task};
use crate::agent::state::{Lineage, Session, invalid_input, session_stream};
use crate::context::{Pressure, fixed_weight};
use crate::contracts::{
    ContextStatus, Event, Result, Scope, SessionId, SnapshotId, SnapshotInfo, Timestamp,
};
use crate::journal::{Kind, Located, View};

/// What bounds a request to the primary model, apart from the messages.
struct RequestSize {
    /// The weight of the instructions and the tools.
    fixed_weight: u64,
    /// The most tokens that the model takes, if that is known.
    input_budget: Option<u64>,
}

impl Control {
    /// Measures a session's window as the primary model would be sent it.
    pub async fn context_status(&self, id: SessionId) -> Result<ContextStatus> {
        self.caller().require(Scope::RunsRead)?;
        let load = |view: &View<'_>, located: Located, _| {
            Session::load(
                view,
                &located.stream,
                view.position(&located.stream)?.version,
                None,
            )
        };
        let (session, _) = self.records().find(Kind::Session, id, load).await?;
        let size = self.request_size(&session);
        let window = &session.window;
        let settings = &self.runtime().limits.context;
        let compact_at_tokens = match size.input_budget {
            Some(budget) if settings.auto_compaction => {
                Some(budget * settings.compact_at_percent / 100)
            }
            _ => None,
        };
        Ok(ContextStatus {
            session_id: id,
            messages: window.messages.len(),
            estimated_tokens: window.meter.tokens(size.fixed_weight + window.weight),
            input_budget_tokens: size.input_budget,
            compact_at_tokens,
            snapshot_id: window.snapshot.as_ref().map(|snapshot| snapshot.id),
        })
    }

    /// Replaces a session's messages with a summary. Fails while a run is open in it.
    pub async fn compact(&self, id: SessionId) -> Result<SnapshotInfo> {
        let (claim, context, mut session) = self.runner.take_idle_session(id).await?;
        session.give_up_calls(&context);
        self.runtime().gateway.refresh_secrets().await;
        session.window.redact(&self.runtime().gateway.redactor);
        let role = self.latest_role(id).await?;
        if self.caller().has_role(&role) {
            context.role.get_or_init(|| role);
        }

        let size = self.request_size(&session);
        let settings = self.runtime().limits.context;
        let fit = session.window.fit(
            size.fixed_weight,
            size.input_budget,
            &settings,
            Pressure::Asked,
        )?;
        let Some(cut) = fit.cut else {
            let cause = format!("session {id} has no messages to compact");
            return Err(invalid_input(&cause, "give it a prompt first"));
        };
        perform_in_task(claim, context, async move |context| {
            session.compact(&context, cut, &settings).await
        })
        .await
    }

    /// Puts an earlier snapshot of a session back in force or, with `None`, its whole history.
    pub async fn restore(
        &self,
        id: SessionId,
        snapshot: Option<SnapshotId>,
    ) -> Result<SnapshotInfo> {
        let (_claim, context, session) = self.runner.take_idle_session(id).await?;
        let read_earlier = move |view: &View<'_>| {
            let Some(snapshot) = snapshot else {
                return Ok(None);
            };
            let (_, record) =
                view.find(Kind::Snapshot, &session_stream(id), &snapshot.to_string())?;
            let (earlier, _) = snapshot_in(record)?;
            Ok(Some(earlier))
        };
        let earlier = self.runtime().journal.read(read_earlier).await?;

        let restored = session.restoring(&context, earlier);
        let info = restored.info(Timestamp::now());
        context.record(&Event::Compacted(Box::new(restored)));
        context.stream.finish().await?;
        Ok(info)
    }

    /// Returns the model role of the latest run in a session's history.
    async fn latest_role(&self, id: SessionId) -> Result<String> {
        self.records()
            .find(Kind::Session, id, |view, located, _| {
                for part in Lineage::to_end(view, &located.stream)?.parts.iter().rev() {
                    let role =
                        view.rfind(&part.stream, part.last, |record| match record.event {
                            Event::RunStarted(start) => Some(start.role),
                            _ => None,
                        })?;
                    if let Some(role) = role {
                        return Ok(role);
                    }
                }
                Ok(PRIMARY_ROLE.into())
            })
            .await
    }

    fn request_size(&self, session: &Session) -> RequestSize {
        let gateway = &self.runtime().gateway;
        let route = gateway.routes.get(PRIMARY_ROLE);
        let offered = route
            .map(|route| self.runner.offered_tools(route))
            .unwrap_or_default();
        let tools: Vec<_> = offered
            .iter()
            .filter_map(|name| gateway.catalog.spec(name))
            .collect();
        RequestSize {
            fixed_weight: fixed_weight(&session.progress.instructions.text, &tools),
            input_budget: route.and_then(|route| route.input_budget()),
        }
    }
}
