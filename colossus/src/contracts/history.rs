//! Reports on past runs: unknown effects, undo, replay, simulation and timelines.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AnswerInfo, EffectId, RunId, SessionId, Timestamp, Usage, WorkflowRunId};
use crate::domain::Verdict;

/// An effect that may or may not have happened, and that nobody has settled.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UnknownEffect {
    /// The effect's id.
    pub id: EffectId,
    /// The id of its caller.
    #[serde(default)]
    pub caller: String,
    /// Its action, such as `shell.run`.
    pub action: String,
    /// Its session, unless the host called the tool directly.
    pub session_id: Option<SessionId>,
    /// Its run, unless the host called the tool directly.
    pub run_id: Option<RunId>,
    /// The workflow run that waits until it is settled.
    pub workflow_run_id: Option<WorkflowRunId>,
    /// When it was permitted.
    pub started_at: Timestamp,
    /// Its arguments, as JSON text.
    pub arguments: String,
    /// What it was to touch.
    pub resources: Vec<String>,
    /// The idempotency key that its tool was given.
    pub idempotency_key: Option<String>,
}

/// What came of undoing a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Undone {
    /// The files that were put back.
    pub restored: Vec<String>,
    /// What the run did that could not be taken back.
    pub not_undone: Vec<NotUndone>,
    /// The background commands of the run that were stopped.
    #[serde(default)]
    pub stopped_commands: Vec<String>,
    /// A folder with copies of the files that the undo replaced or removed, if there were any.
    pub replaced_files: Option<PathBuf>,
    /// A folder with the earlier versions of the files that it left because someone else may have
    /// changed them.
    pub earlier_files: Option<PathBuf>,
}

/// Something that an undo cannot take back.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NotUndone {
    /// A file, or an action with its arguments.
    pub what: String,
    /// Why it cannot be taken back.
    pub why: String,
}

impl NotUndone {
    #[doc(hidden)]
    pub fn new(what: String, why: &str) -> Self {
        Self {
            what,
            why: why.into(),
        }
    }
}

/// What came of replaying a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Replay {
    /// The recorded run.
    pub run_id: RunId,
    /// How many of its steps went the same way.
    pub matching_steps: usize,
    /// The next step, if that went another way.
    pub divergence: Option<ReplayDivergence>,
}

/// One step of a run, as it went and as it would go now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReplayDivergence {
    /// The step as it was recorded.
    pub recorded: String,
    /// The step as it would go now.
    pub replayed: String,
}

/// How other rules would have decided the past.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Simulation {
    /// How many effects were decided again.
    pub examined: u64,
    /// How many of them came out differently.
    pub different: u64,
    /// The first 10,000 of those, oldest first.
    pub differences: Vec<PolicyDifference>,
}

/// A past effect that other rules would have decided differently.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyDifference {
    /// Its record's place in the journal.
    pub sequence: u64,
    /// Its run, if it had one.
    pub run_id: Option<RunId>,
    /// Its action, such as `filesystem.write`.
    pub action: String,
    /// What it touched, or would have touched.
    pub resources: Vec<String>,
    /// What was decided.
    pub recorded: Verdict,
    /// What the other rules would decide.
    pub simulated: Verdict,
    /// Why they would decide so, unless they would allow it.
    pub reason: String,
}

/// One effect of a run, or one that it was denied.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// When it was decided.
    pub started_at: Timestamp,
    /// How long it took, if it has ended.
    pub duration_ms: Option<u64>,
    /// Its action, such as `provider.generate`.
    pub action: String,
    /// What it touched.
    pub resources: Vec<String>,
    /// How it stands: `completed`, `failed`, `interrupted`, `outcome_unknown`, `denied` or
    /// `running`.
    pub outcome: String,
    /// What it used, if it is a model call.
    pub usage: Option<Usage>,
    /// The answer by which it was allowed or denied, if it needed an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<AnswerInfo>,
}
