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

use super::Halt;
use super::recovery::interrupted;
use crate::contracts::{ErrorKind, Grant, Result};
use crate::gateway::{Watcher, notify};
use crate::journal::{ANY, Journal, POLL};

/// How long work that this process could not take is left to others.
const LEAVE: Duration = Duration::from_secs(30);
/// The least time between two looks at a busy journal.
const BREATH: Duration = Duration::from_millis(10);

#[async_trait]
pub(crate) trait Backlog: Send + Sync + 'static {
    const NOUN: &'static str;
    type Id: Copy + Display + Eq + Hash + Send + Sync + 'static;
    type Done: Send + 'static;

    /// What is free, each with its caller. Those in `known` need not be included.
    async fn look(&self, known: HashSet<Self::Id>) -> Result<Vec<(Self::Id, Grant)>>;
    /// A `Busy` or a `Conflict` says that another process was first.
    async fn take(&self, id: Self::Id, grant: Grant, halt: Halt, watcher: Option<Watcher>) -> Result<Self::Done>;
}

/// One process's turn at a backlog.
#[derive(Clone)]
pub struct Shift {
    /// It waits for more, outlasts failures and keeps no results, until it is stopped.
    pub stays: bool,
    /// Takes up nothing more, and ends once the rest has.
    pub closing: Halt,
    pub halt: Halt,
    pub watcher: Option<Watcher>,
}

impl Shift {
    pub fn new(stays: bool, halt: Halt, watcher: Option<Watcher>) -> Self {
        Self { stays, closing: halt.clone(), halt, watcher }
    }

    /// Returns what it took up, `most` at a time.
    pub(crate) async fn work<B: Backlog>(&self, journal: &Journal, backlog: B, most: usize) -> Result<Vec<B::Done>> {
        let tell = |notice| notify(self.watcher.as_ref(), notice);
        let (backlog, mut running, mut done, mut ready) =
            (Arc::new(backlog), FuturesUnordered::new(), Vec::new(), VecDeque::new());
        // What is being done here, and what is left alone until some time.
        let mut known = HashMap::<B::Id, Option<Instant>>::new();
        let (mut changed, mut is_stale) = (later(journal), true);
        loop {
            let is_open = self.closing.check().is_ok();
            if is_open
                && ready.is_empty()
                && running.len() < most
                && if self.stays { is_stale } else { running.is_empty() }
            {
                known.retain(|_, until| !self.stays || until.is_none_or(|until| until > Instant::now()));
                (changed, is_stale) = (later(journal), false);
                match backlog.look(known.keys().copied().collect()).await {
                    Ok(found) => ready.extend(found.into_iter().filter(|(id, _)| !known.contains_key(id))),
                    Err(error) if self.stays && error.kind() != ErrorKind::Damaged => {
                        tell(format!("No {} could be looked for: {error}", B::NOUN))
                    }
                    Err(error) => return Err(error),
                }
            }
            while is_open
                && running.len() < most
                && let Some((id, grant)) = ready.pop_front()
            {
                let (backlog, halt, watcher) = (backlog.clone(), self.halt.clone(), self.watcher.clone());
                let task = tokio::spawn(async move { backlog.take(id, grant, halt, watcher).await });
                known.insert(id, None);
                running.push(async move { (id, task.await.unwrap_or_else(|_| Err(interrupted()))) });
            }
            if running.is_empty() && !(self.stays && is_open) {
                return if self.stays { Ok(done) } else { self.halt.check().map(|()| done) };
            }
            tokio::select! {
                Some((id, outcome)) = running.next() => {
                    let wait = match outcome {
                        Ok(finished) => {
                            done.extend((!self.stays).then_some(finished));
                            // It may have stopped in a state in which it is found again.
                            POLL
                        }
                        Err(error) if matches!(error.kind(), ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::Interrupted | ErrorKind::Waiting) => POLL,
                        Err(error) => {
                            tell(format!("The {} {id} is left: {error}", B::NOUN));
                            LEAVE
                        }
                    };
                    known.insert(id, Some(Instant::now() + wait));
                }
                () = &mut changed, if self.stays && !is_stale => is_stale = true,
                () = self.closing.token.cancelled(), if is_open => {}
            }
        }
    }
}

fn later(journal: &Journal) -> BoxFuture<'static, ()> {
    let (changed, breath) = (journal.changed(ANY, true), tokio::time::sleep(BREATH));
    Box::pin(async { tokio::join!(changed, breath).0 })
}
