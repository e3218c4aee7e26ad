//! The handle of a run that is being driven.

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use crate::agent::leases::{Halt, Steering};
use crate::agent::state::interrupted;
use crate::contracts::{Result, RunEvent, RunId, RunInfo, SessionId};
use crate::gateway::Watcher;

/// A run that holds its session and is being driven.
pub struct Started {
    pub id: RunId,
    pub session: SessionId,
    pub halt: Halt,
    pub steering: Steering,
    pub task: JoinHandle<RunInfo>,
}

impl Started {
    /// Waits for the run's end. If `halt` is stopped first, the run is stopped in the same way.
    pub(crate) async fn wait(mut self, halt: &Halt) -> Result<RunInfo> {
        let ended = match halt.token.run_until_cancelled(&mut self.task).await {
            Some(ended) => ended,
            None => {
                halt.pass_on(&self.halt);
                self.task.await
            }
        };
        ended.map_err(|_| interrupted())
    }

    /// Waits as [`wait`](Self::wait) does, and meanwhile passes the run's approvals and notices
    /// to `watcher`. Those are all that a person needs to hear of a run within another.
    pub(crate) async fn wait_and_relay(
        self,
        halt: &Halt,
        mut events: UnboundedReceiver<RunEvent>,
        watcher: Option<&Watcher>,
    ) -> Result<RunInfo> {
        let relay = async {
            while let Some(event) = events.recv().await {
                match (&event, watcher) {
                    (RunEvent::Approval(_) | RunEvent::Notice(_), Some(watcher)) => {
                        let _ = watcher.send(event);
                    }
                    (RunEvent::Finished(_), _) => break,
                    _ => {}
                }
            }
        };
        let (ended, ()) = tokio::join!(self.wait(halt), relay);
        ended
    }
}
