//! The tools `plan.*` and `goal.update`. No tool approves a plan.

use colossus_core::contracts::{GOAL_TOOL, GoalStatus, PlanInfo};
use colossus_core::domain::ActionClass;
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{Text, json_entry, json_status, list_tool, record_tool, session_of};
use crate::base::Tool;
use colossus_core::work::{Goals, Plans};

pub(super) fn tools() -> [Tool; 2] {
    [
        record_tool(
            ActionClass::LocalState,
            "plan.create",
            "Save a draft plan, for a person to approve.",
            async |Text { text }, records, call| {
                Plans::new(records)
                    .create(session_of(&call)?, &text)
                    .await
                    .map(|plan| json_status(plan.id, plan.status))
            },
        ),
        list_tool(
            "plan.list",
            "List this session's plans.",
            |plan: &PlanInfo| json_entry(plan.id, plan.status, &plan.text),
        ),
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

pub(super) fn update_goal() -> Tool {
    record_tool(
        ActionClass::LocalState,
        GOAL_TOOL,
        "Say that the goal is reached, or cannot be without a person.",
        async |Claim { status, summary }, records, _| {
            Goals::claim(&records, status, &summary.unwrap_or_default())
                .await
                .map(|_| "noted; now end your turn".into())
        },
    )
}
