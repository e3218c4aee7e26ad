//! The tools `task.*` and `decision.*`.

use colossus_core::contracts::{DecisionInfo, TaskInfo, TaskStatus};
use colossus_core::domain::ActionClass;
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{
    Text, id_in_session, json_entry, json_status, list_tool, record_tool, session_of,
    supersede_tool,
};
use crate::base::Tool;
use colossus_core::work::Notes;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    id: String,
    #[schemars(with = "Option<String>", extend("enum" = TaskStatus::NAMES))]
    status: Option<TaskStatus>,
    text: Option<String>,
}

pub(super) fn tools() -> [Tool; 6] {
    let class = ActionClass::LocalState;
    [
        record_tool(
            class,
            "task.create",
            "Add a task to this session's to-do list, which you are always shown.",
            async |Text { text }, records, call| {
                Notes::new(records)
                    .create_task(session_of(&call)?, &text)
                    .await
                    .map(|task| json_status(task.id, task.status))
            },
        ),
        record_tool(
            class,
            "task.update",
            "Change a task's status or text.",
            async |Update { id, status, text }, records, call| {
                let id = id_in_session::<TaskInfo>(&id, &records, &call).await?;
                let task = Notes::new(records)
                    .update_task(id, status, text.as_deref())
                    .await?;
                Ok(json_status(task.id, task.status))
            },
        ),
        list_tool(
            "task.list",
            "List this session's tasks.",
            |task: &TaskInfo| json_entry(task.id, task.status, &task.text),
        ),
        record_tool(
            class,
            "decision.create",
            "Record a decision and its reason, which you are always shown in this session.",
            async |Text { text }, records, call| {
                Notes::new(records)
                    .create_decision(session_of(&call)?, &text)
                    .await
                    .map(|decision| json_status(decision.id, decision.status))
            },
        ),
        supersede_tool::<DecisionInfo>("decision.supersede", "Replace or withdraw a decision."),
        list_tool(
            "decision.list",
            "List this session's decisions.",
            |decision: &DecisionInfo| json_entry(decision.id, decision.status, &decision.text),
        ),
    ]
}
