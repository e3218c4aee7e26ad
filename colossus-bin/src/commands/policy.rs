//! `colossus policy`: checks the access rules, and tries others against the past.

use std::path::PathBuf;

use colossus_sdk::{Result, Simulation};

use super::common::report::show_report;
use crate::args::Global;
use crate::output::{Exit, Output, shorten, table};
use crate::terminal::with_timer;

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
        Command::Doctor => {
            let colossus = global.open_settings().await?;
            show_report(&colossus.check_policy().await, output)
        }
        Command::Simulate { against } => {
            let audit = global.open_read_only().await?.audit();
            let other_rules = global.builder().config_file(against);
            let simulation = with_timer("Simulating", audit.simulate(other_rules)).await?;
            output.show(&simulation, describe_simulation)
        }
    }
}

fn describe_simulation(simulation: &Simulation) -> String {
    let summary = format!(
        "{} of {} effects would be decided differently",
        simulation.different, simulation.examined
    );
    if simulation.different == 0 {
        return summary;
    }
    let rows = simulation.differences.iter().map(|effect| {
        [
            effect.sequence.to_string(),
            effect.action.clone(),
            shorten(&effect.resources.join(" "), 60),
            effect.recorded.to_string(),
            effect.simulated.to_string(),
            shorten(&effect.reason, 100),
        ]
    });
    table(["seq", "action", "on", "was", "would be", "why"], rows) + &summary
}
