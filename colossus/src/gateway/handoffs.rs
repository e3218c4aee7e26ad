//! The named agents between which a session can be handed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Call, EffectContext};
use crate::contracts::{Error, ErrorKind, HANDOFF_TOOL, Result};

/// The agents of a workspace that can have a session.
#[derive(Clone, Default)]
pub struct Handoffs {
    pub agents: BTreeMap<String, HandoffAgent>,
    /// The agent that has a session until it is first handed off. Without one, that is the
    /// workspace's own, which has every tool.
    pub first: Option<String>,
}

/// What one agent has of its own.
#[derive(Clone)]
pub struct HandoffAgent {
    /// They follow the run's.
    pub instructions: String,
    /// Its model role, instead of the run's.
    pub role: Option<String>,
    /// The only tools that it has, beside the one that hands off.
    pub tools: Option<Vec<String>>,
}

/// The output of the tool that hands off. The loop acts on it, so a replay hands off too.
#[derive(Serialize, Deserialize)]
pub struct HandedOff {
    pub agent: String,
}

impl HandoffAgent {
    pub(crate) fn has_tool(&self, name: &str) -> bool {
        let lists_it = |tools: &Vec<String>| tools.iter().any(|tool| tool == name);
        name == HANDOFF_TOOL || self.tools.as_ref().is_none_or(lists_it)
    }
}

impl Handoffs {
    /// Returns the same agents on the run's own model.
    pub(crate) fn without_roles(&self) -> Self {
        let mut handoffs = self.clone();
        for agent in handoffs.agents.values_mut() {
            agent.role = None;
        }
        handoffs
    }
}

impl EffectContext {
    /// Returns the named agent that has the session. If the workspace no longer has the one that
    /// it was handed to, that is the first.
    pub(crate) fn agent(&self) -> Option<(&String, &HandoffAgent)> {
        let handoffs = &self.gateway.handoffs;
        if handoffs.agents.is_empty() || self.caller.origin.session_owner().is_some() {
            return None;
        }
        let named = |name: &Option<String>| handoffs.agents.get_key_value(name.as_ref()?);
        let handed_to = named(&self.ledger().agent);
        handed_to.or_else(|| named(&handoffs.first))
    }

    /// Whether the agent that has the session may use this tool.
    pub(crate) fn agent_has(&self, tool: &str) -> bool {
        self.agent().is_none_or(|(_, agent)| agent.has_tool(tool))
    }
}

impl Call {
    /// Returns the output that hands the run's session to an agent. Fails if there is no such
    /// agent, it has the session already, or the caller may not use its model.
    pub fn hand_off(&self, name: String) -> Result<HandedOff> {
        let context = &self.context;
        let invalid = |cause: String| Error::new(ErrorKind::InvalidToolCall, cause);
        let Some(agent) = context.gateway.handoffs.agents.get(&name) else {
            return Err(invalid(format!("there is no agent named {name:?}")));
        };
        if context.run.is_none() {
            return Err(invalid("only a run has a session to hand off".into()));
        }
        if context.agent().is_some_and(|(current, _)| *current == name) {
            return Err(invalid(format!("you are the agent {name}")).with_remedy("answer yourself"));
        }
        if let Some(role) = &agent.role
            && context.terms.route.is_none()
        {
            context.caller.require_role(role)?;
        }
        Ok(HandedOff { agent: name })
    }
}
