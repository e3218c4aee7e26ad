//! The tool `agent.handoff`, by which a model gives its session to another agent.

use colossus_core::contracts::HANDOFF_TOOL;
use colossus_core::domain::ActionClass;
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::record_tool;
use crate::adapters::Offer;
use crate::config::HandoffSettings;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HandOff {
    agent: String,
}

/// Offers the tool, if there is any agent to hand off to.
pub(crate) fn offer(settings: &HandoffSettings) -> Option<Offer> {
    if settings.is_empty() {
        return None;
    }
    let mut description = "Hand this conversation to another agent, which sees all of it and \
                           answers from then on."
        .to_owned();
    for (name, agent) in &settings.agents {
        description += &format!("\nagent {name}: {}", agent.description);
    }
    // The tool itself changes nothing: the loop acts on its result.
    let tool = record_tool(
        ActionClass::Read,
        HANDOFF_TOOL,
        &description,
        async |HandOff { agent }, _, call| crate::base::to_json(&call.hand_off(agent)?),
    );
    Some(Offer::extension(tool, None))
}
