//! Takes up work that nobody is driving: queued runs, jobs, and workflows' runs.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use crate::agent::leases::Halt;
use crate::agent::state::interrupted;
use crate::contracts::{ErrorKind, Grant, Result};
use crate::gateway::{Watcher, notify};
use crate::journal::{ANY, Journal, POLL};

/// How long work that this process could not take is left to others.
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// The least time between two searches of a busy journal.
const MIN_SEARCH_INTERVAL: Duration = Duration::from_millis(10);

/// One kind of work that waits in the journal for any process to take it up.
#[async_trait]
pub(crate) trait Backlog: Send + Sync + 'static {
    /// What one item is called in a notice.
    const NOUN: &'static str;
    type Id: Copy + Display + Eq + Hash + Send + Sync + 'static;
    type Done: Send + 'static;

    /// Returns the items that nobody is driving, each with its caller. Those in `known` need not
    /// be included.
    async fn find_ready(&self, known: HashSet<Self::Id>) -> Result<Vec<(Self::Id, Grant)>>;

    /// Drives one item until it stops. A `Busy` or a `Conflict` says that another process was
    /// first.
    async fn take(
        &self,
        id: Self::Id,
        grant: Grant,
        halt: Halt,
        watcher: Option<Watcher>,
    ) -> Result<Self::Done>;
}

/// A loop that takes up queued work and drives it.
#[derive(Clone)]
pub struct DrainLoop {
    /// If true, it waits for more work, outlasts failures and keeps no results, until it is
    /// stopped. Otherwise it ends once nothing is left.
    pub is_continuous: bool,
    /// Once this is stopped, the loop takes up nothing more, and ends when the rest has.
    pub closing: Halt,
    /// Stops the work that has been taken up.
    pub halt: Halt,
    pub watcher: Option<Watcher>,
}

/// Why the loop does not take up an item that it may find.
enum Skipped {
    Running,
    Until(Instant),
}

impl DrainLoop {
    pub fn new(is_continuous: bool, halt: Halt, watcher: Option<Watcher>) -> Self {
        Self {
            is_continuous,
            closing: halt.clone(),
            halt,
            watcher,
        }
    }

    /// Drives a backlog's items, up to `max_running` at a time, and returns their results.
    pub(crate) async fn run<B: Backlog>(
        &self,
        journal: &Journal,
        backlog: B,
        max_running: usize,
    ) -> Result<Vec<B::Done>> {
        let backlog = Arc::new(backlog);
        let mut ready = VecDeque::new();
        let mut running = FuturesUnordered::new();
        let mut skipped = HashMap::new();
        let mut done = Vec::new();
        let mut changed = next_change(journal);
        let mut has_changed = true;
        // The last search found as much as can run at once, so it may have left some out.
        let mut was_cut_short = false;
        loop {
            let is_open = self.closing.check().is_ok();
            let may_find_more = if self.is_continuous {
                has_changed
            } else {
                was_cut_short || running.is_empty()
            };
            if is_open && may_find_more && ready.is_empty() && running.len() < max_running {
                changed = next_change(journal);
                has_changed = false;
                ready.extend(self.search(&*backlog, &mut skipped).await?);
                was_cut_short = ready.len() >= max_running;
            }

            while is_open
                && running.len() < max_running
                && let Some((id, grant)) = ready.pop_front()
            {
                skipped.insert(id, Skipped::Running);
                let outcome = self.spawn(backlog.clone(), id, grant);
                running.push(async move { (id, outcome.await) });
            }

            if running.is_empty() && !self.is_continuous {
                return self.halt.check().map(|()| done);
            }
            if running.is_empty() && !is_open {
                return Ok(done);
            }
            tokio::select! {
                Some((id, outcome)) = running.next() => {
                    let delay = self.retry_delay::<B>(id, &outcome);
                    skipped.insert(id, Skipped::Until(Instant::now() + delay));
                    if !self.is_continuous {
                        done.extend(outcome.ok());
                    }
                }
                () = &mut changed, if self.is_continuous && !has_changed => has_changed = true,
                () = self.closing.stopped(), if is_open => {}
            }
        }
    }

    /// Returns the items that are ready and not skipped. Only a continuous loop tries one again.
    async fn search<B: Backlog>(
        &self,
        backlog: &B,
        skipped: &mut HashMap<B::Id, Skipped>,
    ) -> Result<Vec<(B::Id, Grant)>> {
        if self.is_continuous {
            skipped.retain(|_, reason| match reason {
                Skipped::Running => true,
                Skipped::Until(time) => *time > Instant::now(),
            });
        }
        match backlog.find_ready(skipped.keys().copied().collect()).await {
            Ok(mut items) => {
                items.retain(|(id, _)| !skipped.contains_key(id));
                Ok(items)
            }
            Err(error) if self.is_continuous && error.kind() != ErrorKind::Damaged => {
                let notice = format!("No {} could be looked for: {error}", B::NOUN);
                notify(self.watcher.as_ref(), notice);
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    fn spawn<B: Backlog>(
        &self,
        backlog: Arc<B>,
        id: B::Id,
        grant: Grant,
    ) -> impl Future<Output = Result<B::Done>> + use<B> {
        let halt = self.halt.clone();
        let watcher = self.watcher.clone();
        let task = tokio::spawn(async move { backlog.take(id, grant, halt, watcher).await });
        async move { task.await.unwrap_or_else(|_| Err(interrupted())) }
    }

    /// Returns how long to skip an item that has stopped, and reports a failure that will last.
    fn retry_delay<B: Backlog>(&self, id: B::Id, outcome: &Result<B::Done>) -> Duration {
        let Err(error) = outcome else {
            // It may have stopped in a state in which it is found again.
            return POLL;
        };
        match error.kind() {
            ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::Interrupted | ErrorKind::Waiting => {
                POLL
            }
            _ => {
                let notice = format!("The {} {id} is left: {error}", B::NOUN);
                notify(self.watcher.as_ref(), notice);
                RETRY_AFTER_FAILURE
            }
        }
    }
}

/// Completes once the journal may have changed, but not before the least interval has passed.
fn next_change(journal: &Journal) -> BoxFuture<'static, ()> {
    let changed = journal.changed(ANY, true);
    let interval = tokio::time::sleep(MIN_SEARCH_INTERVAL);
    Box::pin(async {
        tokio::join!(changed, interval);
    })
}
