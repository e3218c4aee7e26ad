//! Operations on commands and their sandbox.

use colossus_core::contracts::Result;

use super::tools::call_for_json;
use crate::adapters::process::{Command, CommandOutput, examine};
use crate::base::Report;
use crate::call::{Local, operations};

operations!(
    /// Runs a program in the sandbox, as the action `shell.run`.
    #[operation("process.run", Owner, Act)]
    async fn run(local: &Local, argv: Vec<String>) -> Result<CommandOutput> {
        call_for_json(local, "shell.run", Command::argv(argv)).await
    }

    /// Finds out which of the sandbox's protections work, by trying each in a temporary folder.
    #[operation("sandbox.doctor", Owner, Read)]
    async fn check_sandbox(local: &Local) -> Result<Report> {
        examine(&local.setup.config.0.sandbox, local.setup.boundary.clone()).await
    }
);
