//! `task.*` and `decision.*`.

use std::str::FromStr;

use colossus_core::contracts::Lasting;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{done, entry, lister, own, session, tool};
use crate::{ActionClass, DecisionInfo, Error, TaskInfo, TaskStatus, Tool};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Text {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    id: String,
    #[schemars(with = "Option<String>", extend("enum" = TaskStatus::NAMES))]
    status: Option<TaskStatus>,
    text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replace {
    id: String,
    /// What holds instead. Leave it out to withdraw it.
    text: Option<String>,
}

pub(super) fn tools() -> [Tool; 6] {
    let class = ActionClass::LocalState;
    [
        tool(
            class,
            "task.create",
            "Add a task to this session's to-do list, which you are always shown.",
            async |Text { text }, agent, call| {
                agent.create_task(session(&call)?, &text).await.map(|task| done(task.id, task.status))
            },
        ),
        tool(
            class,
            "task.update",
            "Change a task's status or text.",
            async |Update { id, status, text }, agent, call| {
                agent
                    .update_task(own::<TaskInfo>(&id, &agent, &call).await?, status, text.as_deref())
                    .await
                    .map(|task| done(task.id, task.status))
            },
        ),
        lister("task.list", "List this session's tasks.", |task: &TaskInfo| entry(task.id, task.status, &task.text)),
        tool(
            class,
            "decision.create",
            "Record a decision and its reason, which you are always shown in this session.",
            async |Text { text }, agent, call| {
                agent.create_decision(session(&call)?, &text).await.map(|decision| done(decision.id, decision.status))
            },
        ),
        superseder::<DecisionInfo>("decision.supersede", "Replace or withdraw a decision."),
        lister("decision.list", "List this session's decisions.", |decision: &DecisionInfo| {
            entry(decision.id, decision.status, &decision.text)
        }),
    ]
}

pub(super) fn superseder<T: Lasting<Terms = (), Id: FromStr<Err = Error>>>(name: &str, description: &str) -> Tool {
    tool(ActionClass::LocalState, name, description, async |Replace { id, text }, agent, call| {
        let id = own::<T>(&id, &agent, &call).await?;
        let mut record: T = match text {
            Some(text) => agent.supersede(&id, &text).await?,
            None => agent.archive(&id).await?,
        };
        Ok(done(record.id(), record.standing().0))
    })
}
