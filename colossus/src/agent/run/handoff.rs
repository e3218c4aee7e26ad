//! Has the loop follow a session from one named agent to another.

use std::borrow::Cow;

use super::driver::Driver;
use crate::agent::state::Progress;
use crate::contracts::{Event, HANDOFF_TOOL, Result, RunStart, ToolResult, ToolStatus};
use crate::gateway::{EffectContext, HandedOff};

/// Returns the agent to which a tool's result hands the session, if it does.
pub(super) fn handed_to(result: &ToolResult) -> Option<String> {
    if result.name != HANDOFF_TOOL || result.status != ToolStatus::Completed {
        return None;
    }
    let HandedOff { agent } = serde_json::from_str(&result.content).ok()?;
    Some(agent)
}

impl Driver {
    /// Takes up the model of the agent that has the session, if that is a new agent.
    pub(super) fn follow_agent(&mut self) -> Result<()> {
        let context = self.context.clone();
        let Some((name, agent)) = context.agent() else {
            return Ok(());
        };
        if self.agent.as_ref() == Some(name) {
            return Ok(());
        }
        self.agent = Some(name.clone());
        self.fixed_weight = None;
        self.session.window.encoded = Default::default();

        let start = &self.run().start;
        let route = self
            .runner
            .route(agent.role.as_ref().unwrap_or(&start.role))?;
        // It fails if a cost budget is set, and the new model has no prices.
        self.runner.answer_terms(start, &route, None)?;
        if route.profile != self.route.profile || route.origin != self.route.origin {
            self.record(Event::Rerouted {
                profile: route.profile.clone(),
                model: route.model.clone(),
            });
        }
        self.route = route;
        Ok(())
    }
}

/// Returns a run's system text: the session's, then its agent's, and then its mode's.
pub(super) fn system_text<'a>(
    context: &EffectContext,
    start: &RunStart,
    progress: &'a Progress,
) -> Cow<'a, str> {
    let text = &progress.instructions.text;
    let Some((name, agent)) = context.agent() else {
        return start.origin.instruct(text);
    };
    let whole = format!("{text}\n\nYou are the agent {name}. {}", agent.instructions);
    start.origin.instruct(whole.trim()).into_owned().into()
}
