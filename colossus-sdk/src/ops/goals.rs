//! Operations on goals.

use colossus_core::contracts::{GoalCheck, GoalId, GoalInfo, PlanId, Result, SessionId};
use colossus_core::work::NewGoal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::listing_operations;
use crate::call::{Local, operations};
use colossus_core::work::Goals;

listing_operations!("goals", colossus_core::contracts::GoalInfo);

/// A goal to record.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GoalRequest {
    /// What to achieve. It is needed unless a plan is given.
    pub objective: String,
    /// The approved plan to carry out, in its session.
    pub plan_id: Option<PlanId>,
    /// The session to work in. Without it, the goal has a new one.
    pub session_id: Option<SessionId>,
    /// The model role. The default is `primary`.
    pub role: Option<String>,
    /// How many runs it may take, from 1 to 50. The default is 5.
    pub max_iterations: Option<u32>,
    /// What decides that it is complete.
    pub check: Option<GoalCheck>,
}

operations!(
    /// Records a goal, for `goals.resume` to work toward.
    #[operation("goals.create", Owner, Write)]
    #[serde(transparent)]
    async fn create(local: &Local, request: GoalRequest) -> Result<GoalInfo> {
        let new = NewGoal {
            objective: request.objective,
            plan: request.plan_id,
            session: request.session_id,
            role: request.role,
            max_iterations: request.max_iterations,
            check: request.check,
            instructions: local.instructions(None).await?,
        };
        Goals::new(&local.agent).create(new).await
    }

    /// Iterates until a goal is complete, blocked or out of budget.
    #[operation("goals.resume", Owner, Act, Stream)]
    async fn resume(local: &Local, id: GoalId) -> Result<GoalInfo> {
        local.begin_work().await?;
        let follower = local.follower.clone();
        Goals::new(&local.agent)
            .pursue(id, follower.goal_check, follower.halt, follower.events)
            .await
    }

    /// Records a goal and works toward it.
    #[operation("goals.run", Owner, Act, Stream)]
    #[serde(transparent)]
    async fn run(local: &Local, request: GoalRequest) -> Result<GoalInfo> {
        local.check_approval_mode()?;
        let goal = Self::create(local, request).await?;
        Self::resume(local, goal.id).await
    }

    /// Gives a goal up for good, and cancels its run.
    #[operation("goals.cancel", Owner, Write)]
    async fn cancel(local: &Local, id: GoalId) -> Result<GoalInfo> {
        Goals::new(&local.agent).cancel(id).await
    }
);
