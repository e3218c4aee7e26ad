//! `colossus tools`: the tools that a model is offered.

use colossus_sdk::Result;

use crate::args::Global;
use crate::output::{Exit, Output, shorten};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tools that a model is offered, and whether it may use each
    List,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let Command::List = command;
    let mut tools = global.builder().effective().await?.tools;
    tools.retain(|tool| tool.visible);
    let headings = ["tool", "class", "decision", "description"];
    output.table(&tools, headings, |tool| {
        [
            tool.id.clone(),
            tool.spec.class.to_string(),
            tool.decision.to_string(),
            shorten(&tool.spec.description, 70),
        ]
    })
}
