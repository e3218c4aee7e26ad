use serde::{Deserialize, Serialize};

use super::{ApprovalId, SessionId, SnapshotId, Timestamp};
use crate::domain::named;

/// A summary that stands for a session's older messages when a model is called. The journal keeps the messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// The snapshot.
    pub id: SnapshotId,
    /// When it was made.
    pub created_at: Timestamp,
    /// How it was made.
    pub method: SnapshotMethod,
    /// How many of the session's messages it stands for.
    pub replaced_messages: u64,
    /// What the model is told of them.
    pub summary: String,
}

named! {
    /// How a snapshot came about.
    pub enum SnapshotMethod {
        /// The `context_summarizer` model wrote it.
        Model = "model",
        /// It is made of excerpts, by rule.
        Deterministic = "deterministic",
        /// It puts an earlier snapshot, or the whole history, back in force.
        Restored = "restored",
    }
}

/// How full a session's context is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ContextStatus {
    /// The session.
    pub session_id: SessionId,
    /// How many messages a model would be sent now.
    pub messages: usize,
    /// Their tokens, with the instructions and the tools.
    pub estimated_tokens: u64,
    /// The most that may be sent, unless the model's window is unknown.
    pub input_budget_tokens: Option<u64>,
    /// Past this, the next turn compacts.
    pub compact_at_tokens: Option<u64>,
    /// The snapshot in force.
    pub snapshot_id: Option<SnapshotId>,
}

/// A snapshot as it is stored: with the records from `keep_from` on, all that is needed to continue the session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compaction {
    pub id: SnapshotId,
    pub method: SnapshotMethod,
    pub summary: String,
    pub replaced_messages: u64,
    /// The version at which the first kept message begins.
    pub keep_from: u64,
    /// The version of an earlier prompt that is still sent whole.
    pub task: Option<u64>,
    /// The version of the instructions in force.
    pub instructions: Option<u64>,
    /// The hashes of the requests that were approved for the session.
    pub approved: Vec<(String, ApprovalId)>,
}

impl Compaction {
    pub(crate) fn info(&self, created_at: Timestamp) -> SnapshotInfo {
        let &Self { id, method, replaced_messages, .. } = self;
        SnapshotInfo { id, created_at, method, replaced_messages, summary: self.summary.clone() }
    }
}
