//! Sends a run's events and states to the control plane, from the cursor that it names.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{ErrorKind, Result, RunEvent, RunId, RunStatus};
use tokio::time::{Instant, sleep_until};

use super::driver::Drivers;
use super::link::Outgoing;
use super::pb::{self, from_connector};
use crate::base::to_json;

/// The largest event or approval that is sent.
const MAX_ITEM_BYTES: usize = 1 << 20;
/// The most approvals of one run that are shown at once.
const MAX_APPROVALS: usize = 8;
/// A longer text is stored in several events.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// For how long live pieces of text are gathered into one message.
const LIVE_DELAY: Duration = Duration::from_millis(60);

struct Reporter {
    drivers: Arc<Drivers>,
    outgoing: Outgoing,
    task_id: String,
    /// The number and the cursor of the last event that was sent.
    number: u64,
    cursor: Option<String>,
    /// The pieces of text since then, joined, with the cursor of the last one.
    joined: Option<(String, RunEvent)>,
    /// The part of those that has not been shown, and when it is to be.
    live: Option<(String, Instant)>,
    /// The number of the event after which text was last shown.
    shown_after: Option<u64>,
    last_state: Option<pb::TaskState>,
}

/// Reports a run until it has ended. It fails if the link should be made again.
pub(super) async fn report(
    drivers: Arc<Drivers>,
    follow: pb::Follow,
    outgoing: Outgoing,
) -> Result<()> {
    let mut reporter = Reporter {
        drivers,
        outgoing,
        task_id: follow.task_id,
        number: follow.number,
        cursor: follow.cursor,
        joined: None,
        live: None,
        shown_after: None,
        last_state: None,
    };
    match reporter.report_run(&follow.run_id).await {
        // The run has been erased, or the state was replaced.
        Err(gone) if matches!(gone.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            let mut state = reporter.bare_state(RunStatus::Failed);
            state.problem = Some(gone.message().into());
            reporter.send_state(state).await
        }
        outcome => outcome,
    }
}

impl Reporter {
    async fn report_run(&mut self, id: &str) -> Result<()> {
        let id: RunId = id.parse()?;
        let records = self.drivers.local.agent.records();
        let mut changes = self.drivers.changes();
        let mut watch = records.watch(id, self.cursor.as_deref()).await?;
        self.drivers.drive(id)?;
        self.send_open_state(id).await?;
        loop {
            let live_time = self.live.as_ref().map(|(_, time)| *time);
            let next = tokio::select! {
                biased;
                () = sleep_until(live_time.unwrap_or_else(Instant::now)), if live_time.is_some() => {
                    self.send_live_text().await?;
                    continue;
                }
                next = watch.next() => next?,
                () = changes.next() => {
                    self.send_open_state(id).await?;
                    continue;
                }
            };
            match next {
                Some((_, RunEvent::Finished(run))) if run.status != RunStatus::Waiting => {
                    self.send_joined().await?;
                    let mut state = self.bare_state(run.status);
                    state.problem = run.error.map(|error| error.to_string());
                    return self.send_state(state).await;
                }
                Some((_, RunEvent::Finished(_))) | None => {
                    self.send_joined().await?;
                    self.send_open_state(id).await?;
                    changes.next().await;
                    self.send_open_state(id).await?;
                    watch = records.watch(id, self.cursor.as_deref()).await?;
                }
                Some((cursor, event)) => self.add(cursor, event).await?,
            }
        }
    }

    async fn add(&mut self, cursor: String, event: RunEvent) -> Result<()> {
        match (&mut self.joined, &event) {
            // The whole call or answer follows these.
            (_, RunEvent::ToolCallDelta { .. } | RunEvent::PartialOutput { .. }) => return Ok(()),
            (Some((last, RunEvent::Text(text))), RunEvent::Text(more))
            | (Some((last, RunEvent::Reasoning(text))), RunEvent::Reasoning(more))
                if text.len() < MAX_TEXT_BYTES =>
            {
                text.push_str(more);
                *last = cursor;
            }
            (_, RunEvent::Text(_) | RunEvent::Reasoning(_)) => {
                self.send_joined().await?;
                self.joined = Some((cursor, event.clone()));
            }
            _ => {
                self.send_joined().await?;
                return self.send_event(cursor, &event).await;
            }
        }
        if let RunEvent::Text(piece) = event {
            let (text, _) = self
                .live
                .get_or_insert_with(|| (String::new(), Instant::now() + LIVE_DELAY));
            text.push_str(&piece);
        }
        Ok(())
    }

    async fn send_live_text(&mut self) -> Result<()> {
        let Some((text, _)) = self.live.take() else {
            return Ok(());
        };
        let live = pb::LiveText {
            task_id: self.task_id.clone(),
            after: self.number,
            is_first: self.shown_after.replace(self.number) != Some(self.number),
            text,
        };
        self.outgoing.send(from_connector::Kind::Text(live)).await
    }

    async fn send_joined(&mut self) -> Result<()> {
        self.live = None;
        match self.joined.take() {
            Some((cursor, event)) => self.send_event(cursor, &event).await,
            None => Ok(()),
        }
    }

    async fn send_event(&mut self, cursor: String, event: &RunEvent) -> Result<()> {
        let mut event = to_json(event)?;
        if event.len() > MAX_ITEM_BYTES {
            let notice = "An event of over 1 MiB is left out. The machine's journal has it.";
            event = to_json(&RunEvent::Notice(notice.into()))?;
        }
        self.number = self.number.saturating_add(1);
        self.cursor = Some(cursor.clone());
        let stored = pb::StoredEvent {
            task_id: self.task_id.clone(),
            number: self.number,
            cursor,
            event,
        };
        self.outgoing
            .send(from_connector::Kind::Event(stored))
            .await
    }

    /// Sends the state of a run that has not ended. An ending waits for the run's last event.
    async fn send_open_state(&mut self, id: RunId) -> Result<()> {
        let status = self.drivers.local.agent.records().run(id).await?.status;
        let mut state = self.bare_state(status);
        state.problem = self.drivers.problem_of(id);
        match status {
            RunStatus::Queued => {}
            RunStatus::Running => state.question = self.drivers.question_of(id),
            RunStatus::Waiting => {
                for approval in self
                    .drivers
                    .approvals_of(id)
                    .await?
                    .into_iter()
                    .take(MAX_APPROVALS)
                {
                    let approval = to_json(&approval)?;
                    if approval.len() <= MAX_ITEM_BYTES {
                        state.approvals.push(approval);
                    } else {
                        state.problem =
                            Some("an approval is over 1 MiB; answer it on the machine".into());
                    }
                }
            }
            _ => return Ok(()),
        }
        self.send_state(state).await
    }

    async fn send_state(&mut self, state: pb::TaskState) -> Result<()> {
        if self.last_state.as_ref() == Some(&state) {
            return Ok(());
        }
        self.last_state = Some(state.clone());
        self.outgoing.send(from_connector::Kind::State(state)).await
    }

    fn bare_state(&self, status: RunStatus) -> pb::TaskState {
        pb::TaskState {
            task_id: self.task_id.clone(),
            status: status.as_str().into(),
            ..pb::TaskState::default()
        }
    }
}
