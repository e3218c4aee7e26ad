//! `colossus context`: what a model is sent of a session.

use colossus_sdk::{ContextStatus, Result, SessionId, SnapshotId, SnapshotInfo};

use super::common::follow::describe_snapshot;
use super::common::session::given_or_latest;
use crate::args::{Global, Page};
use crate::output::{Exit, Output, fields, or_blank, shorten};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show how full a session's context is
    Status(TargetSession),
    /// List a session's snapshots; the newest is in force
    List {
        #[command(flatten)]
        target: TargetSession,
        #[command(flatten)]
        page: Page<SnapshotId>,
    },
    /// Replace a session's older messages with a summary; the journal keeps them
    Compact(TargetSession),
    /// Put an earlier snapshot back in force, with every message since
    Restore {
        session_id: SessionId,
        #[arg(required_unless_present = "full")]
        snapshot_id: Option<SnapshotId>,
        /// Go back to the whole history
        #[arg(long, conflicts_with = "snapshot_id")]
        full: bool,
    },
}

#[derive(clap::Args)]
pub struct TargetSession {
    /// [default: the latest session]
    session_id: Option<SessionId>,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Status(target) => {
            let colossus = global.open_read_only().await?;
            let session = given_or_latest(target.session_id, &colossus).await?;
            output.show(
                &colossus.sessions().context(session).await?,
                describe_status,
            )
        }
        Command::List { target, page } => {
            let colossus = global.open_read_only().await?;
            let session = given_or_latest(target.session_id, &colossus).await?;
            let snapshots = page.apply(colossus.sessions().snapshots(session)).await?;
            let headings = ["id", "created", "method", "replaces", "summary"];
            output.table(&snapshots, headings, snapshot_row)
        }
        Command::Compact(target) => {
            let colossus = global.open_with_approver(global.builder()).await?;
            let session = given_or_latest(target.session_id, &colossus).await?;
            let snapshot = colossus.sessions().compact(session).await?;
            output.show(&snapshot, describe_snapshot)
        }
        // With --full there is no snapshot id, which restores the whole history.
        Command::Restore {
            session_id,
            snapshot_id,
            ..
        } => {
            let sessions = global.builder().await?.sessions();
            let snapshot = sessions.restore(session_id, snapshot_id).await?;
            output.show(&snapshot, describe_snapshot)
        }
    }
}

fn describe_status(status: &ContextStatus) -> String {
    fields([
        ("session", status.session_id.to_string()),
        ("messages", status.messages.to_string()),
        ("tokens", format!("about {}", status.estimated_tokens)),
        ("compacts at", or_blank(status.compact_at_tokens)),
        ("input budget", or_blank(status.input_budget_tokens)),
        ("snapshot", or_blank(status.snapshot_id)),
    ])
}

fn snapshot_row(snapshot: &SnapshotInfo) -> [String; 5] {
    [
        snapshot.id.to_string(),
        snapshot.created_at.to_string(),
        snapshot.method.to_string(),
        snapshot.replaced_messages.to_string(),
        shorten(&snapshot.summary, 50),
    ]
}
