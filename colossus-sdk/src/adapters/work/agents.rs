//! The tools `agent.*`, by which a model starts child agents and gets their results.

use std::collections::BTreeMap;

use colossus_core::contracts::{DELEGATE_TOOL, JobInfo};
use colossus_core::domain::{ActionClass, clip};
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{id_in_session, json_entry, json_status, list_tool, record_tool};
use crate::base::Tool;
use crate::config::{NamedAgent, new_job};
use colossus_core::agent::Delegator;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delegate {
    /// All that it needs to know: it sees nothing of this conversation.
    task: String,
    agent: Option<String>,
}

pub(super) fn delegate(named: &BTreeMap<String, NamedAgent>) -> Tool {
    let kinds: String = named
        .iter()
        .map(|(name, agent)| format!("\nagent {name}: {}", agent.description))
        .collect();
    let description =
        format!("Start a child agent on a task, beside you. Returns its id at once.{kinds}");
    let named = named.clone();
    record_tool(
        ActionClass::LocalState,
        DELEGATE_TOOL,
        &description,
        async move |Delegate { task, agent: name }, _, call| {
            // Some models fill in every field, and give an empty name for none.
            let name = name.filter(|name| !name.is_empty());
            let new = new_job(&named, task, name)?;
            let job = Delegator::for_call(&call).delegate(new).await?;
            Ok(json_status(job.id, job.status))
        },
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ask {
    id: String,
    /// Default true.
    wait: Option<bool>,
}

pub(super) fn result() -> Tool {
    record_tool(
        ActionClass::Read,
        "agent.result",
        "Get a child agent's result.",
        async |Ask { id, wait }, records, call| {
            let id = id_in_session::<JobInfo>(&id, &records, &call).await?;
            let job = Delegator::for_call(&call)
                .result(id, wait.unwrap_or(true))
                .await?;
            Ok(job.result(usize::MAX))
        },
    )
}

pub(super) fn list() -> Tool {
    list_tool(
        "agent.list",
        "List this session's child agents.",
        |job: &JobInfo| json_entry(job.id, job.status, &clip(&job.task, 160)),
    )
}
