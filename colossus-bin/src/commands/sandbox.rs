//! `colossus sandbox`: tries what the sandbox can confine on this machine.

use colossus_sdk::Result;

use super::common::report::show_report;
use crate::args::Global;
use crate::output::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Try each part, and report what works
    Doctor,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let Command::Doctor = command;
    let colossus = global.builder().in_memory().await?;
    show_report(&colossus.check_sandbox().await?, output)
}
