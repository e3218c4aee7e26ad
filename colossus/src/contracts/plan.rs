//! Plans, and the goals that carry work on over several runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GoalId, Instructions, PlanId, RunId, SessionId, Timestamp, Work};
use crate::domain::name_methods;

/// Where a plan stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PlanStatus {
    /// Its latest revision has no approval.
    Draft,
    /// Its latest revision may be executed, once.
    Approved,
    /// A run or a goal has used it up.
    Executed,
    /// It is not wanted.
    Discarded,
}

name_methods!(PlanStatus);

/// Steps for a person to review before an agent takes them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanInfo {
    /// The plan's id.
    pub id: PlanId,
    /// The session that drafted it, and in which it is executed.
    pub session_id: SessionId,
    /// The steps.
    pub text: String,
    /// The revision's number, from 1. An edit adds one, and takes the approval away.
    pub revision: u32,
    /// Where it stands.
    pub status: PlanStatus,
    /// The run that executed it.
    pub run_id: Option<RunId>,
    /// The goal that executed it, if a goal did instead of a run.
    pub goal_id: Option<GoalId>,
    /// When it was drafted.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl PlanInfo {
    /// The prompt of the run or the goal that executes the plan.
    pub(crate) fn prompt(&self) -> String {
        format!("Carry out this approved plan.\n\n{}", self.text)
    }

    /// The first revision of a plan, which has no approval yet.
    pub(crate) fn draft(id: PlanId, session_id: SessionId, text: String) -> Self {
        let now = Timestamp::now();
        Self {
            id,
            session_id,
            text,
            revision: 1,
            status: PlanStatus::Draft,
            run_id: None,
            goal_id: None,
            created_at: now,
            updated_at: now,
        }
    }
}

impl Work for PlanInfo {
    const KIND: &'static str = "plan";
    type Id = PlanId;
    type Terms = ();

    fn id(&self) -> PlanId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(self.session_id.to_string())
    }
}

/// Where a goal stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum GoalStatus {
    /// It is being pursued, or can be resumed.
    Active,
    /// Its check passed or, without one, the model says that it is reached.
    Complete,
    /// The model cannot go on without a person.
    Blocked,
    /// It has used all its iterations.
    OutOfBudget,
    /// It was given up.
    Cancelled,
}

name_methods!(GoalStatus);

/// What decides that a goal is complete, in place of the model's word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GoalCheck {
    /// A shell line that exits with 0.
    Command(String),
    /// A closure of the host's.
    Host,
}

/// An objective that one session's runs work toward, until it is reached or they are used up.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GoalInfo {
    /// The goal's id.
    pub id: GoalId,
    /// The session of its runs.
    pub session_id: SessionId,
    /// What is to be reached.
    pub objective: String,
    /// The plan that it executes.
    pub plan_id: Option<PlanId>,
    /// The model role of its runs.
    pub role: String,
    /// Where it stands.
    pub status: GoalStatus,
    /// How many runs it has started.
    pub iterations: u32,
    /// How many runs it may start.
    pub max_iterations: u32,
    /// Its latest run.
    pub run_id: Option<RunId>,
    /// What decides that it is complete.
    pub check: Option<GoalCheck>,
    /// What the model has said of the goal in that run: `complete` or `blocked`.
    pub claimed: Option<GoalStatus>,
    /// The model's explanation of that claim, or why the check failed.
    pub summary: Option<String>,
    /// When it was set.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Work for GoalInfo {
    const KIND: &'static str = "goal";
    type Id = GoalId;
    /// The instructions that every iteration gets.
    type Terms = Instructions;

    fn id(&self) -> GoalId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(self.session_id.to_string())
    }
}
