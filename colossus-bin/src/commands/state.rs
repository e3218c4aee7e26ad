//! `colossus state`: inspects, backs up, shrinks and mends the stored state.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use colossus_sdk::Result;

use super::common::evidence::show_verification;
use super::common::report::show_report;
use crate::args::Global;
use crate::output::{Exit, Output};
use crate::terminal::with_timer;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the journal, the open runs and the instruction files
    Doctor,
    /// Copy the state to a new file, while runs go on
    Backup { path: PathBuf },
    /// Copy the state into the empty store of another configuration, such as a PostgreSQL schema,
    /// and verify it there
    Copy {
        #[arg(long, value_name = "CONFIG")]
        to: PathBuf,
    },
    /// Take over the sessions that this folder had before it was renamed
    Adopt {
        /// The path that it had [default: the latest that is known]
        #[arg(long, value_name = "PATH")]
        from: Option<PathBuf>,
        /// Set aside the state that it has by now, which is kept
        #[arg(long)]
        replace: bool,
    },
    /// Erase the conversations that have not been used for a number of days
    Prune {
        #[arg(long, value_name = "DAYS")]
        older_than: u16,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
    },
    /// Give back the space that the state does not need
    Compact,
    /// Derive every index again from the records
    RebuildIndexes,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Doctor => {
            let colossus = global.builder().read_only().await?;
            show_report(&colossus.check_state().await?, output)
        }
        Command::Backup { path } => {
            let audit = global.open_read_only().await?.audit();
            let count = with_timer("Copying", audit.backup(&path)).await?;
            let path = path.to_string_lossy();
            let reply = serde_json::json!({"path": path, "event_count": count});
            output.show(&reply, |_| format!("wrote {count} records to {path}"))
        }
        Command::Copy { to } => {
            let audit = global.open_read_only().await?.audit();
            let destination = global.builder().config_file(to);
            let verification = with_timer("Copying", audit.copy_to(destination)).await?;
            show_verification(&verification, output)
        }
        Command::Adopt { from, replace } => {
            let earlier = global.builder().adopt_state(from, replace).await?;
            let earlier = earlier.to_string_lossy();
            let reply = serde_json::json!({"adopted_from": earlier});
            output.show(&reply, |_| {
                format!("this folder now has the sessions of {earlier}")
            })
        }
        Command::Prune {
            older_than,
            dry_run,
        } => {
            let age = Duration::from_hours(u64::from(older_than) * 24);
            let before = SystemTime::now()
                .checked_sub(age)
                .unwrap_or(SystemTime::UNIX_EPOCH)
                .into();
            let audit = global.builder().await?.audit();
            let (verb, pruned) = if dry_run {
                (
                    "would erase",
                    with_timer("Counting", audit.preview_prune(before)).await?,
                )
            } else {
                ("erased", with_timer("Pruning", audit.prune(before)).await?)
            };
            output.show(&pruned, |pruned| {
                format!(
                    "conversations: {verb} {}; kept {} that are old but still needed",
                    pruned.erased, pruned.kept
                )
            })
        }
        Command::Compact => {
            let audit = global.builder().await?.audit();
            let reclaimed = with_timer("Compacting", audit.compact()).await?;
            output.show(&reclaimed, |reclaimed| {
                format!(
                    "the state took {} KiB, and takes {} KiB",
                    reclaimed.bytes_before / 1024,
                    reclaimed.bytes_after / 1024
                )
            })
        }
        Command::RebuildIndexes => {
            let audit = global.builder().await?.audit();
            let verification = with_timer("Rebuilding", audit.rebuild_indexes()).await?;
            show_verification(&verification, output)
        }
    }
}
