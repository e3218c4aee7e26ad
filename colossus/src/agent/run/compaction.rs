//! Replaces the start of a session's window with a summary.

use crate::agent::state::Session;
use crate::context::{ContextSettings, Cut, SUMMARY_ROLE, excerpts, summary_request};
use crate::contracts::{
    Compaction, ErrorKind, Event, Result, RunEvent, SnapshotId, SnapshotInfo, SnapshotMethod,
    Timestamp,
};
use crate::domain::BYTES_PER_TOKEN;
use crate::gateway::{Consent, EffectContext};

impl Session {
    /// Has the cut's messages summarised, and records the snapshot.
    pub(crate) async fn compact(
        &mut self,
        context: &EffectContext,
        cut: Cut,
        settings: &ContextSettings,
    ) -> Result<SnapshotInfo> {
        let written = if settings.model_assisted {
            self.summary_by_model(context, &cut).await?
        } else {
            None
        };
        let (method, summary) = match written {
            Some(summary) => (SnapshotMethod::Model, summary),
            None => (
                SnapshotMethod::Deterministic,
                excerpts(&self.window, &cut, cut.summary_room()),
            ),
        };
        let replaced_earlier = self
            .window
            .snapshot
            .as_ref()
            .map_or(0, |snapshot| snapshot.replaced_messages);
        let own_version = self.inherited + context.stream.version() + 1;
        let snapshot = Compaction {
            summary,
            replaced_messages: replaced_earlier + cut.dropped.len() as u64,
            keep_from: cut.keep_from.unwrap_or(own_version),
            task: cut.task,
            ..self.whole_history(context, method)
        };
        let info = snapshot.info(Timestamp::now());
        let event = Event::Compacted(Box::new(snapshot));
        let version = context.record_at(&event, info.created_at);
        self.apply(version, None, info.created_at, event);
        context.emit(|| RunEvent::Compacted(info.clone()));
        Ok(info)
    }

    /// Records that the calls which an ended run never got to were not started. A compaction
    /// cannot wait for them.
    pub(crate) fn give_up_calls(&mut self, context: &EffectContext) {
        for result in self.progress.unstarted() {
            self.apply(context.record(&result), None, Timestamp::now(), result);
        }
    }

    /// Returns a model's summary of the cut, or `None` if excerpts have to stand in for one.
    async fn summary_by_model(&self, context: &EffectContext, cut: &Cut) -> Result<Option<String>> {
        let Some(route) = context.helper_route(SUMMARY_ROLE) else {
            return Ok(None);
        };
        // The request must suit whichever model of the chain ends up answering it.
        let budget = route.chain().filter_map(|route| route.input_budget()).min();
        let capacity = budget.map_or(u64::MAX, |tokens| tokens * BYTES_PER_TOKEN * 9 / 10);
        let output_limits = route.chain().map(|route| route.max_output_tokens);
        let output_limit = output_limits.min().unwrap_or(u32::MAX);
        let (instructions, prompt) = summary_request(&self.window, cut, capacity, output_limit);

        let consulting =
            context.consult(SUMMARY_ROLE, route, &instructions, prompt, Consent::Never);
        let failure = match consulting.await {
            Ok(summary) => {
                let summary = cut.bounded(&summary);
                return Ok((!summary.is_empty()).then_some(summary));
            }
            Err(failure) => failure,
        };
        let kind = failure.kind();
        if let ErrorKind::Cancelled | ErrorKind::Storage | ErrorKind::Busy = kind {
            return Err(failure);
        }
        let notice = format!("The summarizer failed ({kind}), so excerpts stand in");
        context.emit(|| RunEvent::Notice(notice));
        Ok(None)
    }

    /// Returns a snapshot that puts an earlier one, or the whole history, back in force.
    pub(crate) fn restoring(
        &self,
        context: &EffectContext,
        earlier: Option<Compaction>,
    ) -> Compaction {
        let mut restored = self.whole_history(context, SnapshotMethod::Restored);
        if let Some(earlier) = earlier {
            restored.summary = earlier.summary;
            restored.replaced_messages = earlier.replaced_messages;
            restored.keep_from = earlier.keep_from;
            restored.task = earlier.task;
        }
        restored
    }

    /// Returns a snapshot that replaces nothing.
    fn whole_history(&self, context: &EffectContext, method: SnapshotMethod) -> Compaction {
        let ledger = context.ledger();
        Compaction {
            id: SnapshotId::generate(),
            method,
            summary: String::new(),
            replaced_messages: 0,
            keep_from: 1,
            task: None,
            instructions: self.progress.instructions_at,
            approved: ledger.for_session.clone().into_iter().collect(),
            branches: ledger.branches.clone().into_iter().collect(),
            agent: ledger.agent.clone(),
            seen_files: ledger.seen_files.0.clone(),
        }
    }
}
