//! What an agent is to keep in mind: tasks, decisions and memories.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DecisionId, MemoryId, SessionId, TaskId, Timestamp, Work};
use crate::domain::name_methods;

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It has not been begun.
    Pending,
    /// It is being worked on.
    InProgress,
    /// It is done.
    Completed,
    /// It is no longer wanted.
    Cancelled,
}

name_methods!(TaskStatus);

/// Something to do in a session. While it is pending or in progress, the session's model is shown
/// it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The task's id.
    pub id: TaskId,
    /// Its session.
    pub session_id: SessionId,
    /// What is to be done.
    pub text: String,
    /// Where it stands.
    pub status: TaskStatus,
    /// When it was created.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Work for TaskInfo {
    const KIND: &'static str = "task";
    type Id = TaskId;
    type Terms = ();

    fn id(&self) -> TaskId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(self.session_id.to_string())
    }

    fn queue(&self) -> Option<String> {
        match self.status {
            TaskStatus::Pending | TaskStatus::InProgress => self.scope(),
            TaskStatus::Completed | TaskStatus::Cancelled => None,
        }
    }
}

/// Whether a decision or a memory still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum NoteStatus {
    /// It still holds.
    Active,
    /// It was withdrawn.
    Archived,
    /// Another has taken its place.
    Superseded,
}

name_methods!(NoteStatus);

/// A record that is never edited: it is archived, or another takes its place.
pub trait Supersedable: Work {
    /// The longest that such a record's text can be, in KiB.
    const MAX_TEXT_KIB: usize;
    /// The record's status, and the id of the record that took its place.
    fn status_and_successor(&mut self) -> (&mut NoteStatus, &mut Option<Self::Id>);
    /// A new record with this text, to take this one's place.
    fn successor(&self, text: String) -> Self;
}

/// Something that was settled in a session. While it is active, the session's model is shown it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DecisionInfo {
    /// The decision's id.
    pub id: DecisionId,
    /// Its session.
    pub session_id: SessionId,
    /// What was decided, and why.
    pub text: String,
    /// Whether it still holds.
    pub status: NoteStatus,
    /// The record whose place it took.
    pub supersedes: Option<DecisionId>,
    /// The record that took its place.
    pub superseded_by: Option<DecisionId>,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Work for DecisionInfo {
    const KIND: &'static str = "decision";
    type Id = DecisionId;
    type Terms = ();

    fn id(&self) -> DecisionId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(self.session_id.to_string())
    }

    fn queue(&self) -> Option<String> {
        match self.status {
            NoteStatus::Active => self.scope(),
            NoteStatus::Archived | NoteStatus::Superseded => None,
        }
    }
}

impl Supersedable for DecisionInfo {
    const MAX_TEXT_KIB: usize = 4;

    fn status_and_successor(&mut self) -> (&mut NoteStatus, &mut Option<DecisionId>) {
        (&mut self.status, &mut self.superseded_by)
    }

    fn successor(&self, text: String) -> Self {
        Self {
            id: DecisionId::generate(),
            text,
            supersedes: Some(self.id),
            ..self.clone()
        }
    }
}

/// Where a memory is recalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum MemoryScope {
    /// It is recalled in one session.
    Session,
    /// It is recalled in all of its caller's sessions in the workspace.
    Workspace,
    /// It is recalled in all of its caller's workspaces.
    Global,
}

name_methods!(MemoryScope);

/// Something to recall when a prompt is about it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// The memory's id.
    pub id: MemoryId,
    /// Where it is recalled.
    pub scope: MemoryScope,
    /// The session, if that is its scope.
    pub session_id: Option<SessionId>,
    /// What is remembered.
    pub text: String,
    /// Whether it still holds.
    pub status: NoteStatus,
    /// The record whose place it took.
    pub supersedes: Option<MemoryId>,
    /// The record that took its place.
    pub superseded_by: Option<MemoryId>,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Work for MemoryInfo {
    const KIND: &'static str = "memory";
    const HAS_FEED: bool = true;
    type Id = MemoryId;
    type Terms = ();

    fn id(&self) -> MemoryId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        self.session_id.map(|id| id.to_string())
    }
}

impl Supersedable for MemoryInfo {
    const MAX_TEXT_KIB: usize = 8;

    fn status_and_successor(&mut self) -> (&mut NoteStatus, &mut Option<MemoryId>) {
        (&mut self.status, &mut self.superseded_by)
    }

    fn successor(&self, text: String) -> Self {
        Self {
            id: MemoryId::generate(),
            text,
            supersedes: Some(self.id),
            ..self.clone()
        }
    }
}
