use std::collections::BTreeMap;

use colossus_core::contracts::DELEGATE_TOOL;
use colossus_core::domain::clip;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{done, entry, lister, own, tool};
use crate::work::new_job;
use crate::{ActionClass, JobInfo, NamedAgent, Tool};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delegate {
    /// All that it needs to know: it sees nothing of this conversation.
    task: String,
    agent: Option<String>,
}

pub(super) fn delegate(named: &BTreeMap<String, NamedAgent>) -> Tool {
    let kinds: String = named.iter().map(|(name, agent)| format!("\nagent {name}: {}", agent.description)).collect();
    let (description, named) =
        (format!("Start a child agent on a task, beside you. Returns its id at once.{kinds}"), named.clone());
    tool(ActionClass::LocalState, DELEGATE_TOOL, &description, async move |Delegate { task, agent: name }, agent, _| {
        let job = agent.delegate(new_job(&named, task, name.filter(|name| !name.is_empty()))?).await?;
        Ok(done(job.id, job.status))
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ask {
    id: String,
    /// Default true.
    wait: Option<bool>,
}

pub(super) fn result() -> Tool {
    tool(ActionClass::Read, "agent.result", "Get a child agent's result.", async |Ask { id, wait }, agent, call| {
        Ok(agent.job_result(own::<JobInfo>(&id, &agent, &call).await?, wait.unwrap_or(true)).await?.result(usize::MAX))
    })
}

pub(super) fn list() -> Tool {
    lister("agent.list", "List this session's child agents.", |job: &JobInfo| {
        entry(job.id, job.status, &clip(&job.task, 160))
    })
}
