//! The handle for commands that a person runs, and for those that run in the background.

use colossus_core::contracts::{Result, SessionId};

use super::colossus::Colossus;
use crate::adapters::process::{BackgroundCommand, CommandOutput};
use crate::call::Target;
use crate::ops;

/// Runs a person's own commands, and lists and stops the caller's background commands.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// for command in colossus.processes().list().await? {
///     colossus.processes().stop(command.id).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Processes(Target);

impl Colossus {
    /// Returns the handle for the caller's commands.
    pub fn processes(&self) -> Processes {
        Processes(self.target.clone())
    }
}

impl Processes {
    /// Runs a line as the action `shell.run`, and tells the session's model of it and its output.
    /// It fails with `Busy` while the session has a run.
    pub async fn run_in(
        &self,
        session: SessionId,
        line: impl Into<String>,
    ) -> Result<CommandOutput> {
        ops::process::run_in(&self.0, session, line.into()).await
    }

    /// Lists the commands that run in the background, oldest first. Those of another process are
    /// not among them.
    pub async fn list(&self) -> Result<Vec<BackgroundCommand>> {
        ops::process::list(&self.0).await
    }

    /// Stops a background command, and returns once it has ended. It fails with `NotFound` unless
    /// that was running.
    pub async fn stop(&self, id: u64) -> Result<BackgroundCommand> {
        ops::process::stop(&self.0, id).await
    }
}
