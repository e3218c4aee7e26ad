//! What can be asked of past runs.

use serde::Serialize;

use super::{EffectId, RunId, SessionId, Timestamp};
use crate::domain::Verdict;

/// An effect that may or may not have happened, and that nobody has settled.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnknownEffect {
    /// The effect.
    pub id: EffectId,
    /// Such as `shell.run`.
    pub action: String,
    /// Its session, unless the host called the tool directly.
    pub session_id: Option<SessionId>,
    /// Its run, likewise.
    pub run_id: Option<RunId>,
    /// The workflow run that it parks.
    pub workflow_run_id: Option<super::WorkflowRunId>,
    /// When it was permitted.
    pub started_at: Timestamp,
    /// Its arguments, as JSON text.
    pub arguments: String,
    /// What it was to touch.
    pub resources: Vec<String>,
    /// The key that its tool was given.
    pub idempotency_key: Option<String>,
}

/// What came of undoing a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Undone {
    /// The files that were put back.
    pub restored: Vec<String>,
    /// What the run did that stays done.
    pub not_undone: Vec<NotUndone>,
}

/// Something that an undo cannot take back.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NotUndone {
    /// A file, or an action with its arguments.
    pub what: String,
    /// Why not.
    pub why: &'static str,
}

/// What came of replaying a run.
#[derive(Clone, Debug, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReplayDivergence {
    /// Then.
    pub recorded: String,
    /// Now.
    pub replayed: String,
}

/// How other rules would have decided the past.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Simulation {
    /// How many effects were decided again.
    pub examined: u64,
    /// How many came out differently.
    pub different: u64,
    /// The first 10,000 of those, oldest first.
    pub differences: Vec<PolicyDifference>,
}

/// A past effect that other rules would have decided differently.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PolicyDifference {
    /// Its record's place in the journal.
    pub sequence: u64,
    /// Its run, if it had one.
    pub run_id: Option<RunId>,
    /// Such as `filesystem.write`.
    pub action: String,
    /// What it touched, or was to.
    pub resources: Vec<String>,
    /// What was decided.
    pub recorded: Verdict,
    /// What would be.
    pub simulated: Verdict,
    /// Why, unless it would be allowed.
    pub reason: String,
}

/// One effect of a run, or one that it was denied.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// When it was decided.
    pub started_at: Timestamp,
    /// How long it took, if it has ended.
    pub duration_ms: Option<u64>,
    /// Such as `provider.generate`.
    pub action: String,
    /// What it touched.
    pub resources: Vec<String>,
    /// `completed`, `failed`, `interrupted`, `outcome_unknown`, `denied` or `running`.
    pub outcome: &'static str,
    /// What a model call used.
    pub usage: Option<super::Usage>,
}
