//! Cancels and steers runs, wherever they are driven.

use super::handle::Control;
use crate::agent::leases::not_running;
use crate::agent::state::check_prompt;
use crate::contracts::{Result, RunId, RunInfo, RunStatus, Scope};
use crate::journal::Kind;

impl Control {
    /// Cancels a run and its children. One that has ended stays as it is.
    pub async fn cancel(&self, id: RunId) -> Result<RunInfo> {
        self.caller().require(Scope::RunsControl)?;
        self.runner.stop_with_children(id).await
    }

    /// Sends a message into a run, and returns once that is durable. Fails if the run is not being
    /// driven.
    pub async fn steer(&self, id: RunId, message: String) -> Result<()> {
        self.caller().require(Scope::RunsExecute)?;
        let records = self.records();
        let id = records.current_id(id).await?;
        let stream = records
            .find(Kind::Run, id, |_, located, _| Ok(located.stream))
            .await?;
        if let Some(steering) = self.runtime().leases.activity.steering(&stream, id) {
            return steering.send(message)?.await;
        }

        check_prompt(&message)?;
        if records.describe_run(id).await?.status != RunStatus::Running {
            return Err(not_running());
        }
        // The message is stored on its way to the other process, whose hooks see it only then.
        let message = self.runner.guarded_prompt(message).await?;
        let is_delivered = records
            .send_signal(&stream, Some(id), Some(message))
            .await?;
        if is_delivered {
            Ok(())
        } else {
            Err(not_running())
        }
    }
}
