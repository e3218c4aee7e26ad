use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, Grant, Probe, QUEUE, Remit, Result, RunId, Timestamp, Work, WorkflowId, WorkflowRunId};
use crate::domain::named;

/// The queue of what has a time to be looked at again.
pub const DUE: &str = "due";

/// A place in that queue's order.
pub fn due_at(time: Timestamp) -> String {
    format!("{:020}", time.millis().max(0))
}

/// A registered version of a workflow. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkflowInfo {
    /// The registration.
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

named! {
    /// Where a workflow's run stands.
    pub enum WorkflowStatus {
        /// It waits for a process to take it up.
        Queued = "queued",
        /// A live process is driving it.
        Running = "running",
        /// It is parked for a person, and holds nothing.
        Waiting = "waiting",
        /// It has its outputs.
        Completed = "completed",
        /// A step failed, and its compensation has run.
        Failed = "failed",
        /// It was cancelled.
        Cancelled = "cancelled",
        /// Its process stopped first. It goes on when it is resumed or drained.
        Interrupted = "interrupted",
        /// It is parked until a person settles an effect.
        OutcomeUnknown = "outcome_unknown",
    }
}

impl WorkflowStatus {
    /// Whether it can never go on.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

/// One run of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkflowRunInfo {
    /// The run.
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
    /// What it is parked for.
    pub waiting: Vec<Wait>,
    /// The trigger that started it, and then `/` and the time, delivery or event. No two runs have the same.
    pub occasion: Option<String>,
    /// Why it failed, or what is in doubt.
    pub error: Option<Error>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its status last changed.
    pub updated_at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkflowRunTerms {
    pub grant: Grant,
    pub remit: Remit,
}

impl WorkflowRunInfo {
    /// The stream of its steps and their effects.
    pub(crate) fn log(&self) -> String {
        format!("steps:{}", self.id)
    }

    pub(crate) fn set_going(&mut self, status: WorkflowStatus) {
        (self.status, self.waiting, self.error) = (status, Vec::new(), None);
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

    /// One that waits without a limit is in no queue, and so costs nothing.
    fn queue(&self) -> Option<String> {
        match self.status {
            WorkflowStatus::Queued | WorkflowStatus::Running => Some(QUEUE.into()),
            WorkflowStatus::Waiting => {
                self.waiting.iter().filter_map(|wait| wait.expires_at).min().map(|at| format!("{DUE}/{}", due_at(at)))
            }
            _ => None,
        }
    }

    fn look(&mut self, _: &WorkflowRunTerms, probe: &dyn Probe) -> Result<()> {
        if self.status == WorkflowStatus::Running && !probe.is_driven(&self.log())? {
            self.status = WorkflowStatus::Interrupted;
        }
        Ok(())
    }
}

named! {
    /// What a step waits for.
    pub enum WaitKind {
        /// `true` or `false`, as its input.
        Approval = "approval",
        /// A value that fits its schema.
        Input = "input",
        /// The answer to a deferred approval of one of its effects.
        Effect = "effect",
    }
}

/// A step that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

named! {
    /// The `type` of a workflow's step.
    pub enum StepKind {
        /// An agent's run.
        Agent = "agent",
        /// One tool call.
        Tool = "tool",
        /// Waits for a yes or a no.
        Approval = "approval",
        /// Waits for a value.
        WaitForInput = "wait_for_input",
        /// Takes one of two lists of steps.
        Condition = "condition",
        /// Takes several lists of steps at once.
        Parallel = "parallel",
        /// Takes a list of steps for each item.
        Foreach = "foreach",
        /// Calls another workflow.
        Workflow = "workflow",
        /// Works a value out, and adds it to the outputs.
        Emit = "emit",
    }
}

named! {
    /// Where a step stands.
    pub enum StepState {
        /// It has not been reached.
        Pending = "pending",
        /// It has begun.
        Started = "started",
        /// It waits for a person.
        Waiting = "waiting",
        /// It is done, and never runs again.
        Completed = "completed",
        /// It failed.
        Failed = "failed",
        /// The run went another way, or ended first.
        Skipped = "skipped",
    }
}

/// A step with those inside it, or else a heading over some, such as `then` or `[2]`.
#[derive(Clone, Debug, Serialize)]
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
    pub error: Option<Error>,
    /// What is inside it.
    pub steps: Vec<StepNode>,
}
