//! The agents that a model can delegate a task to, or hand its session to, by name.

use std::collections::BTreeMap;

use colossus_core::agent::NewJob;
use colossus_core::contracts::{InstructionSource, Instructions, Result, sha256_hex};
use colossus_core::gateway::{HandoffAgent, Handoffs};
use serde::{Deserialize, Serialize};

/// An agent that a model can delegate a task to, or hand its session to, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamedAgent {
    pub(crate) description: String,
    pub(crate) instructions: String,
    pub(crate) role: Option<String>,
    tools: Option<Vec<String>>,
}

impl NamedAgent {
    /// Describes an agent. `description` tells the other agents' models what the agent is for.
    pub fn new(description: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            ..Self::default()
        }
    }

    /// Sets the agent's own instructions, which follow its parent's or the run's.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self {
            instructions: text.into(),
            ..self
        }
    }

    /// Sets the agent's model role, in place of `subagent_default` or the run's.
    pub fn role(self, role: impl Into<String>) -> Self {
        Self {
            role: Some(role.into()),
            ..self
        }
    }

    /// Limits the agent to these of its parent's or the run's tools.
    pub fn tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            tools: Some(tools.into_iter().map(Into::into).collect()),
            ..self
        }
    }
}

/// The agents between which a session can be handed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HandoffSettings {
    pub agents: BTreeMap<String, NamedAgent>,
    /// The agent that has a new session.
    pub first: Option<String>,
}

impl HandoffSettings {
    pub fn is_empty(&self) -> bool {
        self.agents.is_empty()
    }

    /// Fails for an unusable name, and for a first agent that is none of them.
    pub(super) fn check(&self) -> Result<()> {
        self.agents.keys().try_for_each(|name| check_name(name))?;
        match &self.first {
            Some(first) => {
                super::checks::ensure_defined("the agent", first, "handoffs.agents", &self.agents)
            }
            None => Ok(()),
        }
    }

    pub fn for_gateway(&self) -> Handoffs {
        let convert = |(name, agent): (&String, &NamedAgent)| {
            let agent = HandoffAgent {
                instructions: agent.instructions.clone(),
                role: agent.role.clone(),
                tools: agent.tools.clone(),
            };
            (name.clone(), agent)
        };
        Handoffs {
            agents: self.agents.iter().map(convert).collect(),
            first: self.first.clone(),
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    super::checks::ensure(
        crate::base::is_credential_id(name),
        format!("{name:?} cannot name an agent"),
        "use letters, digits, `.`, `_` and `-`",
    )
}

/// Describes a job for the agent of that name, or for a plain one. It fails if `named` has no such
/// agent.
pub(crate) fn new_job(
    named: &BTreeMap<String, NamedAgent>,
    task: String,
    agent: Option<String>,
) -> Result<NewJob> {
    let Some(name) = &agent else {
        return Ok(NewJob {
            task,
            ..NewJob::default()
        });
    };
    super::checks::ensure_defined("the agent", name, "subagents.agents", named)?;
    let NamedAgent {
        instructions: text,
        role,
        tools,
        ..
    } = named[name].clone();
    let sources = vec![InstructionSource {
        source: colossus_core::agent::OWN_INSTRUCTIONS.into(),
        sha256: sha256_hex(&text),
    }];
    Ok(NewJob {
        task,
        agent,
        role,
        tools,
        instructions: Instructions { text, sources },
        rules: None,
    })
}
