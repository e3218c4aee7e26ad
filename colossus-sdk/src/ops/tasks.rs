//! Operations on a session's tasks.

use colossus_core::contracts::{Result, SessionId, TaskId, TaskInfo, TaskStatus};

use super::records::listing_operations;
use crate::call::{Local, operations};
use colossus_core::work::Notes;

listing_operations!("tasks", colossus_core::contracts::TaskInfo);

operations!(
    /// Adds a pending task to a session.
    #[operation("tasks.create", Owner, Write)]
    async fn create(local: &Local, session_id: SessionId, text: String) -> Result<TaskInfo> {
        Notes::new(local.agent.records())
            .create_task(session_id, &text)
            .await
    }

    /// Changes a task's status, its text, or both.
    #[operation("tasks.update", Owner, Write)]
    async fn update(
        local: &Local,
        id: TaskId,
        status: Option<TaskStatus>,
        text: Option<String>,
    ) -> Result<TaskInfo> {
        Notes::new(local.agent.records())
            .update_task(id, status, text.as_deref())
            .await
    }
);
