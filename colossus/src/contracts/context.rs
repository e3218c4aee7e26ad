//! How full a session's context is, and the summaries that keep it within a model's window.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApprovalId, SessionId, SnapshotId, Timestamp};
use crate::domain::name_methods;

/// A summary that stands for a session's older messages when a model is called.
///
/// The journal keeps the messages themselves.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// The snapshot's id.
    pub id: SnapshotId,
    /// When it was made.
    pub created_at: Timestamp,
    /// How it was made.
    pub method: SnapshotMethod,
    /// How many of the session's messages it stands for.
    pub replaced_messages: u64,
    /// What the model is told of those messages.
    pub summary: String,
}

/// How a snapshot came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SnapshotMethod {
    /// The `context_summarizer` model wrote it.
    Model,
    /// It is made of excerpts, by rule.
    Deterministic,
    /// It puts an earlier snapshot, or the whole history, back in force.
    Restored,
}

name_methods!(SnapshotMethod);

/// How full a session's context is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ContextStatus {
    /// The session's id.
    pub session_id: SessionId,
    /// How many messages a model would be sent now.
    pub messages: usize,
    /// The estimated tokens of those messages, with the instructions and the tools.
    pub estimated_tokens: u64,
    /// The most tokens that may be sent, unless the model's window is unknown.
    pub input_budget_tokens: Option<u64>,
    /// The number of tokens above which the next turn compacts the session.
    pub compact_at_tokens: Option<u64>,
    /// The snapshot in force.
    pub snapshot_id: Option<SnapshotId>,
}

/// A snapshot as it is stored.
///
/// With the records from `keep_from` on, it is all that is needed to continue the session.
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
    /// The branches that can go on, each with the version up to which the session has been told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<(super::RunId, u64)>,
    /// The hash of each file as the model last knew it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seen_files: BTreeMap<String, String>,
    /// The named agent to which the session has been handed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

impl Compaction {
    /// The snapshot as callers see it.
    pub(crate) fn info(&self, created_at: Timestamp) -> SnapshotInfo {
        SnapshotInfo {
            id: self.id,
            created_at,
            method: self.method,
            replaced_messages: self.replaced_messages,
            summary: self.summary.clone(),
        }
    }
}
