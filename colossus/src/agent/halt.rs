use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use super::Started;
use super::recovery::interrupted;
use crate::contracts::{Error, Result, RunEvent, RunInfo};
use crate::gateway::{Watcher, cancelled};

/// Stops a run, or what drives runs: for good, or so that it can be resumed.
#[derive(Clone, Default)]
pub struct Halt {
    pub(crate) token: CancellationToken,
    suspends: Arc<AtomicBool>,
}

impl Halt {
    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// The run ends as interrupted, unless it was cancelled first.
    pub fn suspend(&self) {
        self.suspends.fetch_or(!self.token.is_cancelled(), Ordering::SeqCst);
        self.token.cancel();
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.suspends.load(Ordering::SeqCst)
    }

    /// The error to stop with, if it is time to.
    pub fn check(&self) -> Result<()> {
        if self.token.is_cancelled() { Err(self.reason()) } else { Ok(()) }
    }

    fn reason(&self) -> Error {
        if self.is_suspended() { interrupted() } else { cancelled() }
    }

    pub async fn stopped(&self) {
        self.token.cancelled().await;
    }

    /// Drops the work once this is stopped.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.token.run_until_cancelled(work).await.unwrap_or_else(|| Err(self.reason()))
    }

    pub(crate) fn pass_on(&self, other: &Self) {
        if self.is_suspended() { other.suspend() } else { other.cancel() }
    }

    /// The same as [`see_through`](Self::see_through), for a run of which a person need only hear what concerns them.
    pub(crate) async fn relaying(
        &self,
        run: Started,
        mut events: tokio::sync::mpsc::UnboundedReceiver<RunEvent>,
        to: Option<&Watcher>,
    ) -> Result<RunInfo> {
        let relay = async {
            while let Some(event) = events.recv().await {
                match event {
                    RunEvent::Approval(_) | RunEvent::Notice(_) => drop(to.map(|watcher| watcher.send(event))),
                    RunEvent::Finished(_) => break,
                    _ => {}
                }
            }
        };
        tokio::join!(self.see_through(run), relay).0
    }

    /// Waits for a run's end, and stops it as this is stopped.
    pub(crate) async fn see_through(&self, mut run: Started) -> Result<RunInfo> {
        let ended = match self.token.run_until_cancelled(&mut run.task).await {
            Some(ended) => ended,
            None => {
                self.pass_on(&run.halt);
                run.task.await
            }
        };
        ended.map_err(|_| interrupted())
    }
}
