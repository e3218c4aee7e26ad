use serde::{Deserialize, Serialize};

use super::{
    Approval, EffectId, Error, ErrorKind, GoalId, JobId, JobInfo, PlanId, RunId, SessionId, SnapshotInfo, StepState,
    Timestamp, ToolCall, ToolResult, Usage, WorkflowRunId,
};
use crate::domain::named;

named! {
    /// Where a run stands.
    pub enum RunStatus {
        /// It waits for a worker.
        Queued = "queued",
        /// A live process is driving it.
        Running = "running",
        /// It is parked for an approval, and holds nothing.
        Waiting = "waiting",
        /// The model gave its answer.
        Completed = "completed",
        /// It ended with an error, or its process died while nothing was changing.
        Failed = "failed",
        /// It was cancelled or dropped.
        Cancelled = "cancelled",
        /// It stopped at an effect that may or may not have happened.
        OutcomeUnknown = "outcome_unknown",
    }
}

impl RunStatus {
    pub(crate) fn after(error: Option<&Error>) -> Self {
        match error.map(Error::kind) {
            None => Self::Completed,
            Some(ErrorKind::Waiting) => Self::Waiting,
            Some(ErrorKind::Cancelled) => Self::Cancelled,
            Some(ErrorKind::OutcomeUnknown) => Self::OutcomeUnknown,
            Some(_) => Self::Failed,
        }
    }
}

/// A run and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunInfo {
    /// The run.
    pub id: RunId,
    /// Its session, which a later run can continue.
    pub session_id: SessionId,
    /// Where it stands.
    pub status: RunStatus,
    /// The model role that it asked for.
    pub role: String,
    /// The model profile that the role led to, or the fallback that took over.
    pub profile: String,
    /// The provider's name for the model.
    pub model: String,
    /// The model's last reply, or as much of it as was released. Where a type was asked for, it is the JSON.
    pub output: String,
    /// The tokens of all its model calls, the runtime's own included.
    pub usage: Usage,
    /// How many journal records it made.
    pub event_count: u64,
    /// When it began.
    pub started_at: Timestamp,
    /// From its beginning to its latest record.
    pub elapsed_seconds: f64,
    /// Those of its effects whose outcome was unknown when they ended.
    pub unknown_effects: Vec<EffectId>,
    /// The draft that it left, in Plan Mode.
    pub plan_id: Option<PlanId>,
    /// The goal of which it is an iteration.
    pub goal_id: Option<GoalId>,
    /// The job that it does, as a child agent.
    pub job_id: Option<JobId>,
    /// The workflow run of which it is a step.
    pub workflow_run_id: Option<WorkflowRunId>,
    /// The run that delegated that job.
    pub parent_run_id: Option<RunId>,
    /// Why it is not completed, unless it is still running.
    pub error: Option<Error>,
}

impl RunInfo {
    /// The model's answer.
    pub fn text(&self) -> &str {
        &self.output
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Interrupted)
    }
}

/// A conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session.
    pub id: SessionId,
    /// The start of the prompt that created it, if one did.
    pub title: Option<String>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its latest record was made.
    pub updated_at: Timestamp,
    /// The session that it is a fork of.
    pub forked_from: Option<SessionId>,
    /// What it was made for, such as `job:ID`, unless it is a person's conversation.
    pub made_for: Option<String>,
    /// Its latest run.
    pub last_run_id: Option<RunId>,
}

/// What a run is doing, in order. All text has been redacted, and none of it is trusted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunEvent {
    /// More of the model's reply.
    Text(String),
    /// The tokens of the turn that just ended.
    Usage(Usage),
    /// A tool call is about to be checked and run.
    ToolCall(ToolCall),
    /// A running tool has something to show.
    #[non_exhaustive]
    ToolProgress {
        /// The call that is running.
        call_id: String,
        /// The next piece of its output or status.
        text: String,
    },
    /// A tool call has ended.
    ToolResult(ToolResult),
    /// A request is going to the approver, or is about to park the run.
    Approval(Box<Approval>),
    /// A model call failed before it said anything, and another follows.
    #[non_exhaustive]
    Retry {
        /// Why it failed.
        error: Error,
        /// The model that is tried next: the same one, or a fallback.
        model: String,
        /// How long until then.
        delay: std::time::Duration,
    },
    /// Older messages were replaced by a summary, to fit the model's window.
    Compacted(SnapshotInfo),
    /// A steering message is on its way to the model.
    Steered(String),
    /// Something that the runtime did by itself and a person should know, such as an automatic approval.
    Notice(String),
    /// A child agent's job has been queued, has started or has stopped. It is in the journal.
    Child(Box<JobInfo>),
    /// A workflow's step has come to a state.
    #[non_exhaustive]
    Step {
        /// Its path, such as `review` or `each[2].review`.
        path: String,
        /// The state.
        state: StepState,
    },
    /// The last event of every run.
    Finished(Box<RunInfo>),
}
