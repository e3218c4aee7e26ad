//! The part of an agent that acts outside a run.

use std::time::Duration;

use crate::agent::leases::Halt;
use crate::agent::records::RecordStore;
use crate::agent::run::{Runner, Runtime};
use crate::contracts::Caller;

/// Does what one caller asks outside a run: cancels, steers, answers, forks, undoes and replays.
#[derive(Clone)]
pub struct Control {
    pub(super) runner: Runner,
}

impl Control {
    pub(crate) fn new(runner: Runner) -> Self {
        Self { runner }
    }

    /// Interrupts this caller's work so that it can be resumed, and returns once each ending is
    /// in the journal.
    pub async fn suspend_work(&self) {
        self.runtime()
            .leases
            .activity
            .stop(self.caller(), Halt::suspend)
            .await;
    }

    /// Suspends this caller's work. If it opened the workspace, new work is refused from now on.
    pub async fn shut_down(&self) {
        self.runtime().leases.shut_down(self.caller()).await;
    }

    /// Shuts down, but first gives this caller's work `grace` to end, and queues the runs that
    /// have not ended by then.
    pub async fn drain(&self, grace: Duration) {
        self.runtime().leases.drain(self.caller(), grace).await;
    }

    pub(super) fn caller(&self) -> &Caller {
        self.runner.caller()
    }

    pub(super) fn records(&self) -> &RecordStore {
        &self.runner.records
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.runner.runtime
    }
}
