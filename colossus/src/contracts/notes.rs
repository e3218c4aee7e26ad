//! What an agent is to keep in mind: tasks, decisions and memories.

use serde::{Deserialize, Serialize};

use super::{DecisionId, MemoryId, SessionId, TaskId, Timestamp, Work};
use crate::domain::named;

named! {
    /// Where a task stands.
    pub enum TaskStatus {
        /// Not begun.
        Pending = "pending",
        /// Begun.
        InProgress = "in_progress",
        /// Done.
        Completed = "completed",
        /// No longer wanted.
        Cancelled = "cancelled",
    }
}

/// Something to do in a session. While it is pending or in progress, the session's model is shown it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The task.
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
        self.scope().filter(|_| matches!(self.status, TaskStatus::Pending | TaskStatus::InProgress))
    }
}

named! {
    /// Whether a decision or a memory still holds.
    pub enum NoteStatus {
        /// It does.
        Active = "active",
        /// It was withdrawn.
        Archived = "archived",
        /// Another has taken its place.
        Superseded = "superseded",
    }
}

/// A record that is never edited: it is archived, or another takes its place.
pub trait Lasting: Work {
    /// The most text in one.
    const MOST_KIB: usize;
    /// Its standing, and its successor.
    fn standing(&mut self) -> (&mut NoteStatus, &mut Option<Self::Id>);
    fn successor(&self, text: String) -> Self;
}

/// Something that was settled in a session. While it is active, the session's model is shown it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DecisionInfo {
    /// The decision.
    pub id: DecisionId,
    /// Its session.
    pub session_id: SessionId,
    /// What was decided, and why.
    pub text: String,
    /// Whether it still holds.
    pub status: NoteStatus,
    /// The one whose place it took.
    pub supersedes: Option<DecisionId>,
    /// The one that took its place.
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
        self.scope().filter(|_| self.status == NoteStatus::Active)
    }
}

impl Lasting for DecisionInfo {
    const MOST_KIB: usize = 4;

    fn standing(&mut self) -> (&mut NoteStatus, &mut Option<DecisionId>) {
        (&mut self.status, &mut self.superseded_by)
    }

    fn successor(&self, text: String) -> Self {
        Self { id: DecisionId::generate(), text, supersedes: Some(self.id), ..self.clone() }
    }
}

named! {
    /// Where a memory is recalled.
    pub enum MemoryScope {
        /// In one session.
        Session = "session",
        /// In all of its caller's sessions in the workspace.
        Workspace = "workspace",
        /// In all of its caller's workspaces.
        Global = "global",
    }
}

/// Something to recall when a prompt is about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// The memory.
    pub id: MemoryId,
    /// Where it is recalled.
    pub scope: MemoryScope,
    /// The session, if that is its scope.
    pub session_id: Option<SessionId>,
    /// What is remembered.
    pub text: String,
    /// Whether it still holds.
    pub status: NoteStatus,
    /// The one whose place it took.
    pub supersedes: Option<MemoryId>,
    /// The one that took its place.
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

impl Lasting for MemoryInfo {
    const MOST_KIB: usize = 8;

    fn standing(&mut self) -> (&mut NoteStatus, &mut Option<MemoryId>) {
        (&mut self.status, &mut self.superseded_by)
    }

    fn successor(&self, text: String) -> Self {
        Self { id: MemoryId::generate(), text, supersedes: Some(self.id), ..self.clone() }
    }
}
