//! Tasks, decisions and memories.

use crate::agent::Agent;
use crate::contracts::{
    DecisionId, DecisionInfo, Lasting, MemoryId, MemoryInfo, MemoryScope, NoteStatus, Result, Scope, SessionId, TaskId,
    TaskInfo, TaskStatus, Timestamp, Work, check_text,
};

const TASK_KIB: usize = 4;

impl Agent {
    pub async fn create_task(&self, session_id: SessionId, text: &str) -> Result<TaskInfo> {
        let (text, now) = (check_text(TaskInfo::KIND, text, TASK_KIB)?, Timestamp::now());
        self.may_add_to(Some(session_id)).await?;
        self.add(
            TaskInfo {
                id: TaskId::generate(),
                session_id,
                text,
                status: TaskStatus::Pending,
                created_at: now,
                updated_at: now,
            },
            (),
        )
        .await
    }

    pub async fn update_task(&self, id: TaskId, status: Option<TaskStatus>, text: Option<&str>) -> Result<TaskInfo> {
        self.require(Scope::RunsExecute)?;
        let text = text.map(|text| check_text(TaskInfo::KIND, text, TASK_KIB)).transpose()?;
        let update = |task: &mut TaskInfo| {
            task.status = status.unwrap_or(task.status);
            text.iter().for_each(|text| task.text.clone_from(text));
            Ok((status.is_some() || text.is_some()).then_some("updated"))
        };
        self.change(&id, update).await
    }

    pub async fn create_decision(&self, session_id: SessionId, text: &str) -> Result<DecisionInfo> {
        let (id, text, now) =
            (DecisionId::generate(), check_text(DecisionInfo::KIND, text, DecisionInfo::MOST_KIB)?, Timestamp::now());
        self.may_add_to(Some(session_id)).await?;
        self.add(
            DecisionInfo {
                id,
                session_id,
                text,
                status: NoteStatus::Active,
                supersedes: None,
                superseded_by: None,
                created_at: now,
                updated_at: now,
            },
            (),
        )
        .await
    }

    /// A global one belongs in the caller's journal in the home.
    pub async fn create_memory(
        &self,
        scope: MemoryScope,
        session_id: Option<SessionId>,
        text: &str,
    ) -> Result<MemoryInfo> {
        let (id, text, now) =
            (MemoryId::generate(), check_text(MemoryInfo::KIND, text, MemoryInfo::MOST_KIB)?, Timestamp::now());
        self.may_add_to(session_id).await?;
        self.add(
            MemoryInfo {
                id,
                scope,
                session_id,
                text,
                status: NoteStatus::Active,
                supersedes: None,
                superseded_by: None,
                created_at: now,
                updated_at: now,
            },
            (),
        )
        .await
    }

    pub(super) async fn may_add_to(&self, session: Option<SessionId>) -> Result<()> {
        self.require(Scope::RunsExecute)?;
        match session {
            Some(id) => self.describe_session(id).await.map(drop),
            None => Ok(()),
        }
    }
}
