//! What a call has beside its request: where its events go, how it is stopped, and its closures.

use std::sync::Arc;

use colossus_core::agent::{DrainLoop, Halt, TypeCheck};
use colossus_core::contracts::{LocalContext, Result, RunEvent, RunId, RunInfo, SessionId};
use colossus_core::gateway::Watcher;
use colossus_core::work::HostCheck;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::base::{Hook, Tool};
use crate::compose::Model;

/// Whoever follows a call while it goes on. The default follows nothing and never stops it.
#[derive(Clone, Default)]
pub(crate) struct Follower {
    /// Gets events as they happen.
    pub events: Option<Watcher>,
    /// Gets stored events with their cursors. A full channel holds the call up.
    pub stored_events: Option<mpsc::Sender<(String, RunEvent)>>,
    /// Is told once that the call was accepted, and gets the run that it started, if any.
    pub beginning: Option<mpsc::UnboundedSender<Option<RunGuard>>>,
    /// Stops work that is more than one run, so that it can be resumed.
    pub halt: Halt,
    /// The run that the call starts goes on even if this follower goes away.
    pub detaches_run: bool,
    /// Checks that a run's answer is of the Rust type that was asked for.
    pub output_check: Option<TypeCheck>,
    /// Decides whether a goal is complete.
    pub goal_check: Option<HostCheck>,
    /// The own tools of the run that the call starts or resumes.
    pub tools: Vec<Tool>,
    /// That run's own hooks.
    pub hooks: Vec<Hook>,
    /// That run's local context.
    pub local_context: LocalContext,
    /// That run's own model.
    pub model: Option<Model>,
    /// Returns the own terms of each run that the call takes from the queue.
    pub terms_of: Option<TermsOf>,
}

/// Returns a follower that has a queued run's own tools, hooks, local context and model.
pub(crate) type TermsOf =
    Arc<dyn Fn(RunInfo) -> BoxFuture<'static, Result<Follower>> + Send + Sync>;

impl Follower {
    /// The loop for taking up all that is queued now, as this follower sees and stops it.
    pub fn drain_once(&self) -> DrainLoop {
        DrainLoop::new(false, self.halt.clone(), self.events.clone())
    }

    /// The loop for taking up what is queued, now and later, until this follower stops it.
    pub fn drain_until_stopped(&self) -> DrainLoop {
        DrainLoop::new(true, self.halt.clone(), self.events.clone())
    }

    /// Whether it has stopped listening to events.
    #[cfg(feature = "worker")]
    pub fn has_left(&self) -> bool {
        self.events.as_ref().is_some_and(Watcher::is_closed)
    }

    /// Completes when it stops listening to events.
    #[cfg(feature = "worker")]
    pub async fn left(&self) {
        match &self.events {
            Some(events) => events.closed().await,
            None => std::future::pending().await,
        }
    }

    /// Says that the call was accepted. If nobody listens for that, `run` is returned, and the
    /// call must keep it until the run ends.
    #[must_use]
    pub fn begin(&self, mut run: Option<RunGuard>) -> Option<RunGuard> {
        if let Some(run) = &mut run {
            run.is_detached = self.detaches_run;
        }
        let Some(listener) = &self.beginning else {
            return run;
        };
        // If the listener has gone, dropping the guard cancels the run.
        let _ = listener.send(run);
        None
    }
}

/// The ids of a run that has started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunIds {
    pub run: RunId,
    pub session: SessionId,
}

/// Steers and cancels a run, in this process or in a worker.
pub(crate) trait RunControl: Send + Sync {
    fn steer(&self, message: String) -> Result<()>;
    fn cancel(&self);
}

/// A run that has started. Dropping this cancels the run, unless it was detached.
pub(crate) struct RunGuard {
    pub ids: RunIds,
    pub control: Arc<dyn RunControl>,
    pub is_detached: bool,
}

impl RunGuard {
    pub fn new(ids: RunIds, control: impl RunControl + 'static) -> Self {
        Self {
            ids,
            control: Arc::new(control),
            is_detached: false,
        }
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        if !self.is_detached {
            self.control.cancel();
        }
    }
}
