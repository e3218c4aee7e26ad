use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::future::Either;

use super::group::Batch;
use super::keys::Lease;
use super::segment::{Segment, Stored};
use super::{Journal, Rider};
use crate::contracts::{CAUSE_KEY, Error, ErrorKind, Event, Result, Timestamp};
use crate::domain::lock;

/// A stream as it was read. A writer that starts here fails if anyone has changed it since.
#[derive(Clone, Debug)]
pub struct Position {
    pub stream: String,
    pub version: u64,
    pub lease: Option<Lease>,
}

impl Position {
    pub fn new_stream(stream: String) -> Self {
        Self { stream, version: 0, lease: None }
    }
}

/// Gathers one stream's events in memory, and makes them durable at barriers.
///
/// The first barrier takes the stream's lease, and [`finish`](Self::finish) gives it up.
pub struct StreamWriter {
    journal: Arc<Journal>,
    actor: String,
    context: BTreeMap<String, String>,
    lease: Lease,
    state: Mutex<State>,
}

struct State {
    /// Where the stream will be once the submitted batches are committed.
    submitted: Position,
    gathered: Vec<Stored>,
    riders: Vec<Rider>,
    failure: Option<Error>,
}

impl StreamWriter {
    /// `context` goes on every record. If the process dies, recovery reads from version `since`.
    pub fn new(
        journal: Arc<Journal>,
        at: Position,
        actor: &str,
        context: BTreeMap<String, String>,
        since: u64,
    ) -> Self {
        let lease = Lease { owner: journal.shared.owner, since };
        let state = Mutex::new(State { submitted: at, gathered: Vec::new(), riders: Vec::new(), failure: None });
        Self { journal, actor: actor.into(), context, lease, state }
    }

    /// Returns the event's version. A failure surfaces at the next barrier.
    pub fn record(&self, event: &Event) -> u64 {
        self.record_at(event, Timestamp::now())
    }

    /// For an event whose time is also shown before it is read back.
    pub fn record_at(&self, event: &Event, at: Timestamp) -> u64 {
        let draft = Stored::draft(event, self.context.clone(), at, self.journal.shared.keys());
        let mut state = lock(&self.state);
        match draft {
            Ok(draft) => state.gathered.push(draft),
            Err(error) => state.failure = Some(error),
        }
        state.submitted.version + state.gathered.len() as u64
    }

    /// Has the next barrier commit these too, or fail.
    pub fn carry(&self, riders: Vec<Rider>) {
        lock(&self.state).riders.extend(riders.into_iter().map(|rider| rider.caused_by(self.context.get(CAUSE_KEY))));
    }

    /// A barrier that adds `event` and the riders, or on a `Conflict` neither. Nothing else may be recorded meanwhile.
    pub async fn barrier_with(&self, event: &Event, riders: Vec<Rider>) -> Result<()> {
        self.flush();
        self.record(event);
        self.carry(riders);
        match self.submit(Some(self.lease)).await {
            Err(conflict) if conflict.kind() == ErrorKind::Conflict => {
                lock(&self.state).submitted.version -= 1;
                Err(conflict)
            }
            outcome => self.settle(outcome),
        }
    }

    pub fn name(&self) -> String {
        lock(&self.state).submitted.stream.clone()
    }

    /// The version of the latest event.
    pub fn version(&self) -> u64 {
        let state = lock(&self.state);
        state.submitted.version + state.gathered.len() as u64
    }

    /// Returns once all that was recorded is durable.
    pub async fn barrier(&self) -> Result<()> {
        self.settle(self.submit(Some(self.lease)).await)
    }

    /// Starts a barrier without waiting for it. If it fails, so does the next one.
    pub fn flush(&self) {
        drop(self.submit(Some(self.lease)));
    }

    /// The last barrier.
    pub async fn finish(&self) -> Result<()> {
        self.settle(self.submit(None).await)
    }

    fn submit(&self, lease: Option<Lease>) -> impl Future<Output = Result<()>> + use<> {
        let mut state = lock(&self.state);
        if let Some(failure) = &state.failure {
            return Either::Left(std::future::ready(Err(failure.clone())));
        }
        let (stream, records) = (state.submitted.stream.clone(), std::mem::take(&mut state.gathered));
        let segment = Segment::new(stream, self.actor.clone(), state.submitted.version + 1, records);
        state.submitted.version = segment.last_version();
        let expected_lease = std::mem::replace(&mut state.submitted.lease, lease);
        // Queued under the lock, so that concurrent barriers commit in version order.
        Either::Right(self.journal.writer.submit(Batch {
            segment,
            expected_lease,
            lease,
            riders: std::mem::take(&mut state.riders),
        }))
    }

    fn settle(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| lock(&self.state).failure.get_or_insert(error).clone())
    }
}
