//! The switch that stops work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use crate::agent::state::interrupted;
use crate::contracts::{Error, Result};
use crate::gateway::cancelled;

/// Stops a run, or what drives runs: for good, or so that it can be resumed.
#[derive(Clone, Default)]
pub struct Halt {
    pub(crate) token: CancellationToken,
    /// True if the work was stopped so that it can be resumed.
    is_suspended: Arc<AtomicBool>,
    /// True if a run that this suspends is to be queued for another process.
    is_handed_over: Arc<AtomicBool>,
}

impl Halt {
    /// Stops the work for good.
    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// Stops the work so that it can be resumed: a run ends as interrupted. Work that was cancelled
    /// first stays cancelled.
    pub fn suspend(&self) {
        if !self.token.is_cancelled() {
            self.is_suspended.store(true, Ordering::SeqCst);
        }
        self.token.cancel();
    }

    /// Suspends the work, and has a run queued for another process to take up.
    pub(crate) fn hand_over(&self) {
        self.is_handed_over.store(true, Ordering::SeqCst);
        self.suspend();
    }

    pub(crate) fn is_handed_over(&self) -> bool {
        self.is_handed_over.load(Ordering::SeqCst)
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.is_suspended.load(Ordering::SeqCst)
    }

    /// Fails with `Cancelled` or `Interrupted` once this has been stopped.
    pub fn check(&self) -> Result<()> {
        if self.token.is_cancelled() {
            Err(self.reason())
        } else {
            Ok(())
        }
    }

    fn reason(&self) -> Error {
        if self.is_suspended() {
            interrupted()
        } else {
            cancelled()
        }
    }

    /// Completes once this has been stopped.
    pub async fn stopped(&self) {
        self.token.cancelled().await;
    }

    /// Does `work`, but drops it and fails once this is stopped.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.token
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(self.reason()))
    }

    /// Stops `other` in the way that this was stopped.
    pub(crate) fn pass_on(&self, other: &Self) {
        if self.is_suspended() {
            other.suspend()
        } else {
            other.cancel()
        }
    }
}
