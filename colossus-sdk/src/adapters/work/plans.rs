//! `plan.*` and `goal.update`. No tool approves a plan.

use colossus_core::contracts::GOAL_TOOL;
use schemars::JsonSchema;
use serde::Deserialize;

use super::notes::Text;
use super::{done, entry, lister, session, tool};
use crate::{ActionClass, GoalStatus, PlanInfo, Tool};

pub(super) fn tools() -> [Tool; 2] {
    [
        tool(
            ActionClass::LocalState,
            "plan.create",
            "Save a draft plan, for a person to approve.",
            async |Text { text }, agent, call| {
                agent.create_plan(session(&call)?, &text).await.map(|plan| done(plan.id, plan.status))
            },
        ),
        lister("plan.list", "List this session's plans.", |plan: &PlanInfo| entry(plan.id, plan.status, &plan.text)),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Claim {
    #[schemars(with = "String", extend("enum" = ["complete", "blocked"]))]
    status: GoalStatus,
    /// What was reached, or what is in the way.
    summary: Option<String>,
}

pub(super) fn goal() -> Tool {
    tool(
        ActionClass::LocalState,
        GOAL_TOOL,
        "Say that the goal is reached, or cannot be without a person.",
        async |Claim { status, summary }, agent, _| {
            agent.claim_goal(status, &summary.unwrap_or_default()).await.map(|_| "noted; now end your turn".into())
        },
    )
}
