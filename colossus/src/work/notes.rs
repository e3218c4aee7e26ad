//! Tasks, decisions and memories: the short texts that a model is reminded of.

use crate::agent::RecordStore;
use crate::contracts::{
    DecisionId, DecisionInfo, MemoryId, MemoryInfo, MemoryScope, NoteStatus, Result, Scope,
    SessionId, Supersedable, TaskId, TaskInfo, TaskStatus, Timestamp, Work, check_text,
};

const TASK_KIB: usize = 4;

/// Creates and changes one caller's tasks, decisions and memories.
#[derive(Clone)]
pub struct Notes {
    records: RecordStore,
}

impl Notes {
    pub fn new(records: RecordStore) -> Self {
        Self { records }
    }

    /// Adds a pending task to one of the caller's sessions.
    pub async fn create_task(&self, session_id: SessionId, text: &str) -> Result<TaskInfo> {
        let text = check_text(TaskInfo::KIND, text, TASK_KIB)?;
        self.records.check_can_add_to(Some(session_id)).await?;
        let now = Timestamp::now();
        let task = TaskInfo {
            id: TaskId::generate(),
            session_id,
            text,
            status: TaskStatus::Pending,
            created_at: now,
            updated_at: now,
        };
        self.records.create(task, ()).await
    }

    /// Changes a task's status, its text, or both. What is `None` stays as it is.
    pub async fn update_task(
        &self,
        id: TaskId,
        status: Option<TaskStatus>,
        text: Option<&str>,
    ) -> Result<TaskInfo> {
        self.records.require(Scope::RunsExecute)?;
        let text = text
            .map(|text| check_text(TaskInfo::KIND, text, TASK_KIB))
            .transpose()?;
        let update = |task: &mut TaskInfo| {
            if status.is_none() && text.is_none() {
                return Ok(None);
            }
            if let Some(status) = status {
                task.status = status;
            }
            if let Some(text) = &text {
                task.text.clone_from(text);
            }
            Ok(Some("updated"))
        };
        self.records.update(&id, update).await
    }

    /// Adds an active decision to one of the caller's sessions.
    pub async fn create_decision(&self, session_id: SessionId, text: &str) -> Result<DecisionInfo> {
        let text = check_text(DecisionInfo::KIND, text, DecisionInfo::MAX_TEXT_KIB)?;
        self.records.check_can_add_to(Some(session_id)).await?;
        let now = Timestamp::now();
        let decision = DecisionInfo {
            id: DecisionId::generate(),
            session_id,
            text,
            status: NoteStatus::Active,
            supersedes: None,
            superseded_by: None,
            created_at: now,
            updated_at: now,
        };
        self.records.create(decision, ()).await
    }

    /// Adds an active memory. For a global one, the store must be that of the caller's journal in
    /// the home.
    pub async fn create_memory(
        &self,
        scope: MemoryScope,
        session_id: Option<SessionId>,
        text: &str,
    ) -> Result<MemoryInfo> {
        let text = check_text(MemoryInfo::KIND, text, MemoryInfo::MAX_TEXT_KIB)?;
        self.records.check_can_add_to(session_id).await?;
        let now = Timestamp::now();
        let memory = MemoryInfo {
            id: MemoryId::generate(),
            scope,
            session_id,
            text,
            status: NoteStatus::Active,
            supersedes: None,
            superseded_by: None,
            created_at: now,
            updated_at: now,
        };
        self.records.create(memory, ()).await
    }
}
