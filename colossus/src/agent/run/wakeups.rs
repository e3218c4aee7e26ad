//! Puts a parked run in the queue: when one of its approvals expires or, if a worker owns it, once
//! an approval of its child's has been answered.
//!
//! The answer may come while the parent is still running, when it cannot be queued yet. The
//! answer's commit therefore leaves a record that stays open until the parent has been queued or
//! has ended.

use serde::{Deserialize, Serialize};

use super::runner::Runner;
use crate::agent::state::{Tail, new_id, session_stream};
use crate::contracts::{
    Approval, DUE, ErrorKind, Event, QUEUE, Result, RunId, RunStatus, Timestamp, Work, due_at,
};
use crate::journal::{RecordChange, RecordIndex, Versioned};
use crate::ports::Order;

/// The record that says that a run is to be queued as soon as it is parked.
#[derive(Clone, Serialize, Deserialize)]
struct Wakeup {
    id: String,
    run: RunId,
    delivered: bool,
    /// When an approval expires, if that is what it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    due_at: Option<Timestamp>,
    /// True if that approval is the run's own, and not its child's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_own: bool,
}

impl Work for Wakeup {
    const KIND: &'static str = "wakeup";
    type Id = String;
    type Terms = ();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn queue(&self) -> Option<String> {
        if self.delivered {
            return None;
        }
        Some(match self.due_at {
            Some(time) => format!("{DUE}/{}", due_at(time)),
            None => QUEUE.into(),
        })
    }
}

impl Runner {
    /// Returns the wake-up to commit with the answer, if the parent is to be queued.
    pub(crate) async fn wakeup_for(
        &self,
        parent: RunId,
        is_asked_for: bool,
    ) -> Result<Option<RecordChange>> {
        let start = self.records.start_of(parent).await?.start;
        let is_queued = start.origin.is_served || (is_asked_for && !start.origin.is_part_of_work());
        if !is_queued {
            return Ok(None);
        }
        self.new_wakeup(parent, None, false).map(Some)
    }

    /// Returns the wake-up to commit with the parking of a run whose approval expires.
    pub(super) fn wakeup_at(&self, run: RunId, expiry: Timestamp) -> Result<RecordChange> {
        self.new_wakeup(run, Some(expiry), true)
    }

    /// Returns the wake-up to commit with the parking of a child whose approval expires.
    pub(super) fn wakeup_for_child_at(
        &self,
        parent: RunId,
        expiry: Timestamp,
    ) -> Result<RecordChange> {
        self.new_wakeup(parent, Some(expiry), false)
    }

    fn new_wakeup(
        &self,
        run: RunId,
        due_at: Option<Timestamp>,
        is_own: bool,
    ) -> Result<RecordChange> {
        let wakeup = Wakeup {
            id: new_id(),
            run,
            delivered: false,
            due_at,
            is_own,
        };
        let mut wakeup = Versioned::new(wakeup, (), self.caller().id());
        self.records.revise(&mut wakeup, "created")
    }

    /// Delivers the open wake-ups of this caller and of those within it, as far as their runs
    /// allow now.
    pub(crate) async fn deliver_wakeups(&self) -> Result<()> {
        let open = self
            .records
            .read(|reader| {
                let now = due_at(Timestamp::now());
                let bounds = (None, Some(now.as_str()));
                let index = RecordIndex::Open(DUE);
                let mut open =
                    reader
                        .view
                        .read_index(index, bounds, Order::Ascending, usize::MAX)?;
                open.extend(reader.view.open::<Wakeup>(QUEUE)?);
                Ok(open)
            })
            .await?;
        for wakeup in open
            .into_iter()
            .filter(|wakeup| self.caller().covers(&wakeup.actor))
        {
            let owner = self.with_caller(self.caller().named_as(&wakeup.actor));
            match owner.deliver_wakeup(wakeup).await {
                // Another process has the run or the record. If that is still open
                // afterwards, the next search finds it.
                Err(error) if matches!(error.kind(), ErrorKind::Busy | ErrorKind::Conflict) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn deliver_wakeup(&self, mut wakeup: Versioned<Wakeup>) -> Result<()> {
        let (id, status) = match self.records.describe_run(wakeup.info.run).await {
            Err(erased) if erased.kind() == ErrorKind::NotFound => {
                (wakeup.info.run, RunStatus::Cancelled)
            }
            Err(error) => return Err(error),
            Ok(run) => (run.branch_run_id.unwrap_or(run.id), run.status),
        };
        if status == RunStatus::Running {
            return Ok(());
        }
        wakeup.info.delivered = true;
        let delivered = vec![self.records.revise(&mut wakeup, "delivered")?];
        if status != RunStatus::Waiting {
            return self.records.commit(delivered).await;
        }

        let recorded = self.records.start_of(id).await?;
        let (_claim, position) = self.take_stream(&session_stream(recorded.session)).await?;
        let read = self
            .runtime
            .journal
            .read(move |view| Ok((Tail::read(view, &position, recorded.version)?, position)));
        let (tail, position) = read.await?;
        let is_latest_run = tail.progress.run.as_ref().is_some_and(|run| run.id == id);
        let is_parked = is_latest_run && tail.progress.parked && !tail.progress.queued;
        // If it has an open approval of its own, the answer to that queues it.
        let open = tail.ledger.deferred();
        let is_ready =
            open.iter().all(Approval::has_expired) && open.is_empty() != wakeup.info.is_own;
        let origin = &recorded.start.origin;
        let goes_on_with_other_work = origin.is_part_of_work() && !origin.is_served;
        if !is_parked || !is_ready || goes_on_with_other_work {
            return self.records.commit(delivered).await;
        }
        let stream = tail.writer(&self.runtime.journal, position);
        for approval in open {
            stream.record(&approval.expired().into());
        }
        stream.record(&Event::RunQueued);
        stream.add_changes(delivered);
        stream.finish().await
    }
}
