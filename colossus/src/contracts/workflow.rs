//! Registered workflows, their runs and their steps, as callers see them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Error, Grant, Probe, QUEUE, Result, RunId, RunOrigin, Timestamp, Work, WorkflowId,
    WorkflowRunId,
};
use crate::domain::name_methods;

/// The queue of the records that have to be looked at again at some time.
pub const DUE: &str = "due";

/// The text by which a time sorts in the [`DUE`] queue.
pub fn due_at(time: Timestamp) -> String {
    format!("{:020}", time.millis().max(0))
}

/// A registered version of a workflow. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WorkflowInfo {
    /// The registration's id.
    pub id: WorkflowId,
    /// The workflow's name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// What it is for.
    pub description: Option<String>,
    /// The hash of the definition, which its layout and comments do not change.
    pub sha256: String,
    /// When it was registered.
    pub created_at: Timestamp,
}

impl Work for WorkflowInfo {
    const KIND: &'static str = "workflow";
    type Id = WorkflowId;
    /// The definition.
    type Terms = Value;

    fn id(&self) -> WorkflowId {
        self.id
    }

    fn unique_name(&self) -> Option<String> {
        Some(format!("{}@{}", self.name, self.version))
    }
}

/// Where a workflow's run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum WorkflowStatus {
    /// It waits for a process to take it up.
    Queued,
    /// A live process is driving it.
    Running,
    /// It has stopped to wait for a person. No process is driving it.
    Waiting,
    /// It has ended, and has its outputs.
    Completed,
    /// A step failed, and its compensation has run.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// Its process stopped first. It goes on when it is resumed or drained.
    Interrupted,
    /// It has stopped until a person settles an effect whose outcome is unknown.
    OutcomeUnknown,
}

name_methods!(WorkflowStatus);

impl WorkflowStatus {
    /// Whether it can never go on.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

/// One run of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WorkflowRunInfo {
    /// The run's id.
    pub id: WorkflowRunId,
    /// The workflow's name.
    pub name: String,
    /// The version that it started with, and keeps.
    pub version: String,
    /// That version's hash.
    pub sha256: String,
    /// Where it stands.
    pub status: WorkflowStatus,
    /// What it was given.
    pub inputs: Value,
    /// What it emitted, once it is completed.
    pub outputs: Option<Value>,
    /// The steps that wait for a person.
    pub waiting: Vec<Wait>,
    /// If a trigger started it: the trigger's id, a `/`, and the time, delivery or event.
    /// No two runs have the same.
    pub occasion: Option<String>,
    /// Why it failed, or what is in doubt.
    #[serde(serialize_with = "super::stored_error")]
    pub error: Option<Error>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its status last changed.
    pub updated_at: Timestamp,
}

/// All that any process needs to drive a workflow's run as its caller meant it.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkflowRunTerms {
    pub grant: Grant,
    #[serde(rename = "remit")]
    pub origin: RunOrigin,
    #[serde(default, skip_serializing_if = "ValueNotes::is_empty")]
    pub input_notes: ValueNotes,
}

/// What is stored beside a workflow's value, so that a run which is resumed knows which parts are
/// not the real data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ValueNotes {
    /// Why a part cannot be used, by its JSON pointer.
    pub gaps: BTreeMap<String, String>,
    /// How often the value held the text of the redaction marker before it was redacted.
    pub literal_markers: usize,
}

impl ValueNotes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl WorkflowRunInfo {
    /// The name of the stream that holds its steps and their effects.
    pub(crate) fn log(&self) -> String {
        format!("steps:{}", self.id)
    }

    /// Gives the run a status in which it goes on, and forgets why it had stopped.
    pub(crate) fn reactivate(&mut self, status: WorkflowStatus) {
        self.status = status;
        self.waiting.clear();
        self.error = None;
    }
}

impl Work for WorkflowRunInfo {
    const KIND: &'static str = "workflow_run";
    type Id = WorkflowRunId;
    type Terms = WorkflowRunTerms;

    fn id(&self) -> WorkflowRunId {
        self.id
    }

    fn unique_name(&self) -> Option<String> {
        self.occasion.clone()
    }

    /// A run that waits without a time limit is in no queue, and so costs nothing.
    fn queue(&self) -> Option<String> {
        match self.status {
            WorkflowStatus::Queued | WorkflowStatus::Running => Some(QUEUE.into()),
            WorkflowStatus::Waiting => {
                let expiries = self.waiting.iter().filter_map(|wait| wait.expires_at);
                Some(format!("{DUE}/{}", due_at(expiries.min()?)))
            }
            _ => None,
        }
    }

    fn fill_in(&mut self, _: &WorkflowRunTerms, probe: &dyn Probe) -> Result<()> {
        if self.status == WorkflowStatus::Running && !probe.is_driven(&self.log())? {
            self.status = WorkflowStatus::Interrupted;
        }
        Ok(())
    }
}

/// What a step waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum WaitKind {
    /// A yes or a no, given as `true` or `false`.
    Approval,
    /// A value that fits its schema.
    Input,
    /// The answer to a deferred approval of one of its effects.
    Effect,
}

name_methods!(WaitKind);

/// A step that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Wait {
    /// The step's path, such as `review` or `each[2].review`.
    pub step: String,
    /// What it waits for.
    pub kind: WaitKind,
    /// What the person is asked.
    pub prompt: String,
    /// The JSON Schema of the input.
    pub schema: Option<Value>,
    /// When the step fails for want of an answer.
    pub expires_at: Option<Timestamp>,
}

/// The `type` of a workflow's step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// An agent's run.
    Agent,
    /// One tool call.
    Tool,
    /// Waits for a yes or a no.
    Approval,
    /// Waits for a value.
    WaitForInput,
    /// Takes one of two lists of steps.
    Condition,
    /// Takes several lists of steps at once.
    Parallel,
    /// Takes a list of steps for each item.
    Foreach,
    /// Calls another workflow.
    Workflow,
    /// Works a value out, and adds it to the outputs.
    Emit,
}

name_methods!(StepKind);

/// Where a step stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum StepState {
    /// It has not been reached.
    Pending,
    /// It has begun.
    Started,
    /// It waits for a person.
    Waiting,
    /// It is done, and never runs again.
    Completed,
    /// It failed.
    Failed,
    /// The run went another way, or ended first.
    Skipped,
}

name_methods!(StepState);

/// A node of a workflow's tree: a step with the steps inside it, or a heading over some steps,
/// such as `then` or `[2]`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StepNode {
    /// The step's id, or the heading.
    pub id: String,
    /// The step's type.
    #[serde(rename = "type")]
    pub kind: Option<StepKind>,
    /// Where the step stands, in a run.
    pub state: Option<StepState>,
    /// The tool or the workflow that it calls.
    pub calls: Option<String>,
    /// An agent step's run.
    pub run_id: Option<RunId>,
    /// Why it failed.
    #[serde(serialize_with = "super::stored_error")]
    pub error: Option<Error>,
    /// What is inside it.
    pub steps: Vec<StepNode>,
}
