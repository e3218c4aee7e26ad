//! The replies of the operations on workflows. The command prints the same values.

use std::path::PathBuf;

use colossus_core::contracts::{StepNode, WorkflowInfo, WorkflowRunId, WorkflowRunInfo};
use colossus_core::workflow::Workflow;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::workflow_source::WorkflowFile;

/// A definition that has no fault.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ValidWorkflow {
    valid: bool,
    name: String,
    version: String,
    /// The hash that it would be registered with.
    sha256: String,
    /// The definition, as it was read.
    pub definition: Workflow,
}

impl From<Workflow> for ValidWorkflow {
    fn from(definition: Workflow) -> Self {
        Self {
            valid: true,
            name: definition.name().into(),
            version: definition.version().into(),
            sha256: definition.sha256(),
            definition,
        }
    }
}

/// A registered version of a workflow.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RegisteredWorkflow {
    /// Its record.
    #[serde(flatten)]
    pub info: WorkflowInfo,
    /// Its definition.
    pub definition: Workflow,
    /// Its steps, as a tree.
    pub steps: Vec<StepNode>,
}

/// A registered version, or a file whose definition is not registered.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ListedWorkflow {
    /// A registered version.
    Version {
        /// Its record.
        #[serde(flatten)]
        info: WorkflowInfo,
        /// Always true.
        registered: bool,
    },
    /// A file in a folder of workflows.
    File {
        /// Its path.
        id: PathBuf,
        /// What it holds.
        #[serde(flatten)]
        file: WorkflowFile,
        /// Always false.
        registered: bool,
    },
}

/// A workflow's run. It has the id as both `id` and `run_id`, as an agent's run has.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowRunReply {
    /// Its record.
    #[serde(flatten)]
    pub run: WorkflowRunInfo,
    run_id: WorkflowRunId,
    /// Its steps, each with its state, in the replies that have them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<StepNode>>,
}

impl From<WorkflowRunInfo> for WorkflowRunReply {
    fn from(run: WorkflowRunInfo) -> Self {
        Self {
            run_id: run.id,
            run,
            steps: None,
        }
    }
}

/// The replies for several runs.
pub(super) fn to_replies(runs: Vec<WorkflowRunInfo>) -> Vec<WorkflowRunReply> {
    runs.into_iter().map(WorkflowRunReply::from).collect()
}

/// The runs of several replies.
pub(crate) fn to_runs(replies: Vec<WorkflowRunReply>) -> Vec<WorkflowRunInfo> {
    replies.into_iter().map(|reply| reply.run).collect()
}
