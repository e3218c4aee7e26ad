//! Operations on commands and their sandbox.

use colossus_core::contracts::Result;
use colossus_core::contracts::{Error, ErrorKind, Scope, SessionId};

use super::tools::call_for_json;
use super::tools::parse_result;
use crate::adapters::process::BackgroundCommand;
use crate::adapters::process::{Command, CommandOutput, examine};
use crate::base::Report;
use crate::call::{Local, operations};

operations!(
    /// Runs a program in the sandbox, as the action `shell.run`.
    #[operation("process.run", Owner, Act)]
    async fn run(local: &Local, argv: Vec<String>) -> Result<CommandOutput> {
        call_for_json(local, "shell.run", Command::argv(argv)).await
    }

    /// Runs a line as the action `shell.run`, and tells the session's model of it and its output.
    #[operation("process.run-in", Owner, Act)]
    async fn run_in(local: &Local, session_id: SessionId, line: String) -> Result<CommandOutput> {
        let arguments = serde_json::json!({"command": line}).to_string();
        let control = local.agent.control();
        let output = control
            .call_tool_in(session_id, "shell.run".into(), arguments)
            .await?;
        parse_result("shell.run", &output.text)
    }

    /// Lists the commands that run in the background, oldest first.
    #[operation("process.list", Owner, Read)]
    async fn list(local: &Local) -> Result<Vec<BackgroundCommand>> {
        let caller = &local.agent.caller;
        caller.require(Scope::RunsRead)?;
        Ok(local.setup.runner.background.list(caller.id()))
    }

    /// Stops a command that runs in the background, and replies with it once it has ended.
    #[operation("process.stop", Owner, Write)]
    async fn stop(local: &Local, id: u64) -> Result<BackgroundCommand> {
        let caller = &local.agent.caller;
        caller.require(Scope::RunsControl)?;
        let background = &local.setup.runner.background;
        let mut stopped = background
            .stop_all(caller.id(), |command| command.id == id)
            .await;
        let cause = format!("no command {id} runs in the background");
        stopped
            .pop()
            .ok_or_else(|| Error::new(ErrorKind::NotFound, cause))
    }

    /// Finds out which of the sandbox's protections work, by trying each in a temporary folder.
    #[operation("sandbox.doctor", Owner, Read)]
    async fn check_sandbox(local: &Local) -> Result<Report> {
        examine(&local.setup.config.0.sandbox, local.setup.boundary.clone()).await
    }
);
