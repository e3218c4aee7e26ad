//! Runs and sessions, as callers see them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Citation, EffectId, Error, ErrorKind, GoalId, JobId, PlanId, RunId, SessionId, Timestamp,
    Usage, WorkflowRunId,
};
use crate::domain::name_methods;

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It waits for a worker.
    Queued,
    /// A live process is driving it.
    Running,
    /// It has stopped to wait for an approval. No process is driving it.
    Waiting,
    /// The model gave its answer.
    Completed,
    /// It ended with an error, or its process died while nothing was changing.
    Failed,
    /// It was cancelled or dropped.
    Cancelled,
    /// It stopped at an effect that may or may not have happened.
    OutcomeUnknown,
}

name_methods!(RunStatus);

impl RunStatus {
    /// The status of a run that has stopped with this error, or with none.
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
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "RunInfo")] // Derives inherent functions, which the trait impls below wrap.
#[non_exhaustive]
pub struct RunInfo {
    /// The run's id.
    pub id: RunId,
    /// Its session, which a later run can continue.
    pub session_id: SessionId,
    /// The id of its caller.
    #[serde(default)]
    pub caller: String,
    /// Where it stands.
    pub status: RunStatus,
    /// The model role that it asked for.
    pub role: String,
    /// The model profile that the role led to, or the fallback that took over.
    pub profile: String,
    /// The provider's name for the model.
    pub model: String,
    /// The model's last reply, or as much of it as was released. A reply that was cut off and then
    /// continued is whole. Where a type was asked for, it is the JSON.
    pub output: String,
    /// The sources that the provider named for any of its replies.
    #[serde(default)]
    pub citations: Vec<Citation>,
    /// The tokens of all its model calls, the runtime's own included.
    pub usage: Usage,
    /// How many of its tool calls were denied, counted when it stopped.
    #[serde(default)]
    pub denied_calls: u64,
    /// How many journal records it made.
    pub event_count: u64,
    /// When it began.
    pub started_at: Timestamp,
    /// The time from its beginning to its latest record.
    pub elapsed_seconds: f64,
    /// Those of its effects whose outcome was unknown when they ended.
    pub unknown_effects: Vec<EffectId>,
    /// The plan that it drafted, if it ran in Plan Mode.
    pub plan_id: Option<PlanId>,
    /// The goal of which it is an iteration.
    pub goal_id: Option<GoalId>,
    /// The job that it does, if it is a child agent's run.
    pub job_id: Option<JobId>,
    /// The workflow run of which it is a step.
    pub workflow_run_id: Option<WorkflowRunId>,
    /// The run that delegated the job, if it is a child agent's run.
    pub parent_run_id: Option<RunId>,
    /// The named agent that had its session when it stopped.
    #[serde(default)]
    pub agent: Option<String>,
    /// If its session moved on while it waited for an approval, the id under which the rest of it
    /// is recorded. The other fields describe the whole run.
    #[serde(default)]
    pub branch_run_id: Option<RunId>,
    /// Why it is not completed, unless it is still running.
    #[serde(serialize_with = "super::stored_error")]
    pub error: Option<Error>,
}

impl Serialize for RunInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// The JSON names the run once, so the error gets its run back from the other fields.
impl<'de> Deserialize<'de> for RunInfo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut run = Self::deserialize(deserializer)?;
        run.error = run.error.map(|error| error.in_run(run.id, run.session_id));
        Ok(run)
    }
}

impl RunInfo {
    /// The model's answer.
    pub fn text(&self) -> &str {
        &self.output
    }

    /// Whether the process that drove the run died before the run ended.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.error
            .as_ref()
            .is_some_and(|error| error.kind() == ErrorKind::Interrupted)
    }
}

/// A conversation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session's id.
    pub id: SessionId,
    /// The title that it was given, or else the start of the prompt that created it.
    pub title: Option<String>,
    /// The host's own names and values, such as a ticket's number.
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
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

impl SessionInfo {
    /// Whether it only holds the rest of a run that another session has moved on from.
    pub(crate) fn is_branch(&self) -> bool {
        let owner = self.made_for.as_deref();
        owner.is_some_and(|owner| owner.starts_with(super::BRANCH_OWNER))
    }
}
