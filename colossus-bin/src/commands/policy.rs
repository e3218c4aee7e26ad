use std::path::PathBuf;

use colossus_sdk::{Result, Simulation};

use crate::args::Global;
use crate::output::{Exit, Output, brief, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check that the access rules name real tools and actions, and that OPA gives a decision
    Doctor,
    /// List the past effects that another configuration would have decided differently
    Simulate {
        /// That configuration; a relative path starts at the workspace
        #[arg(long, value_name = "CONFIG")]
        against: PathBuf,
    },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Doctor => super::report(&global.inspect_settings().await?.check_policy().await, output),
        Command::Simulate { against } => {
            let (audit, other) = (global.inspect().await?.audit(), global.builder().config_file(against));
            output.show(&crate::terminal::patiently("Simulating", audit.simulate(other)).await?, render)
        }
    }
}

fn render(found: &Simulation) -> String {
    let rows = found.differences.iter().map(|one| {
        [
            one.sequence.to_string(),
            one.action.clone(),
            brief(&one.resources.join(" "), 60),
            one.recorded.to_string(),
            one.simulated.to_string(),
            brief(&one.reason, 100),
        ]
    });
    let listed = if found.different == 0 {
        String::new()
    } else {
        table(["seq", "action", "on", "was", "would be", "why"], rows)
    };
    format!("{listed}{} of {} effects would be decided differently", found.different, found.examined)
}
