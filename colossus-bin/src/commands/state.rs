use std::path::PathBuf;

use colossus_sdk::Result;

use crate::args::Global;
use crate::output::{Exit, Output};
use crate::terminal::patiently;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the journal, the open runs and the instruction files
    Doctor,
    /// Copy the state to a new file, while runs go on
    Backup { path: PathBuf },
    /// Copy the state into the empty store of another configuration, such as a PostgreSQL schema, and verify it there
    Copy {
        #[arg(long, value_name = "CONFIG")]
        to: PathBuf,
    },
    /// Derive every index again from the records
    RebuildIndexes,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Doctor => super::report(&global.builder().read_only().await?.check_state().await?, output),
        Command::Backup { path } => {
            let count = patiently("Copying", global.inspect().await?.audit().backup(&path)).await?;
            let written = serde_json::json!({"path": path.to_string_lossy(), "event_count": count});
            output.show(&written, |_| format!("wrote {count} records to {}", path.display()))
        }
        Command::Copy { to } => super::audit::verdict(
            &patiently("Copying", global.inspect().await?.audit().copy_to(global.builder().config_file(to))).await?,
            output,
        ),
        Command::RebuildIndexes => super::audit::verdict(
            &patiently("Rebuilding", global.builder().await?.audit().rebuild_indexes()).await?,
            output,
        ),
    }
}
