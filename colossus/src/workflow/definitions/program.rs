//! A definition that has been checked against one caller's tools and models, and is ready to run.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::document::Workflow;
use crate::contracts::{Result, WaitKind};
use crate::workflow::templates::Template;
use crate::workflow::values::invalid;

/// Something that is wrong with a definition.
#[derive(Debug)]
pub struct Fault {
    /// A JSON pointer into the definition.
    pub at: String,
    pub message: String,
}

/// A compiled definition.
pub(crate) struct Program {
    pub definition: Workflow,
    /// The tools that its capabilities allow.
    pub tools: Vec<String>,
    pub steps: Vec<Node>,
    pub compensation: Vec<Node>,
    pub depth: Depth,
    /// Whether it has an agent step, or calls a workflow that does.
    pub has_agents: bool,
    /// The rules that it breaks, which an earlier release may not have had.
    ///
    /// They keep a run from starting. One that has begun goes on, so that it can still compensate.
    pub violations: Vec<Fault>,
}

/// How deep a program goes, with the workflows that it calls.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    /// The length of its longest chain of calls, counting itself.
    pub workflows: usize,
    /// The most steps that are one inside another.
    pub steps: usize,
}

/// A compiled step.
pub(crate) struct Node {
    pub id: String,
    /// The name of the variable that holds its result.
    pub variable: Arc<str>,
    pub action: Action,
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub continues_on_error: bool,
    /// The variable of the step that this one undoes.
    pub compensates: Option<String>,
}

/// What a step does.
pub(crate) enum Action {
    Agent(AgentStep),
    Tool(ToolStep),
    Wait(WaitStep),
    Condition {
        test: Template,
        then: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Parallel {
        branches: Vec<Vec<Node>>,
    },
    Foreach(ForeachStep),
    Call {
        program: Arc<Program>,
        inputs: Template,
    },
    Emit {
        value: Template,
    },
}

/// A step that runs the agent.
pub(crate) struct AgentStep {
    pub prompt: Template,
    pub role: Option<String>,
    pub schema: Option<Value>,
}

/// A step that calls one tool.
pub(crate) struct ToolStep {
    pub tool: String,
    pub arguments: Template,
    /// The tool changes nothing, so it can be called again for an output that is not stored.
    pub only_reads: bool,
}

/// A step that waits for a person's approval or input.
pub(crate) struct WaitStep {
    pub kind: WaitKind,
    pub prompt: Template,
    pub schema: Option<Value>,
}

/// A step that takes a list of steps once for each item.
pub(crate) struct ForeachStep {
    pub items: Template,
    pub max_items: usize,
    /// Another name for `item`.
    pub alias: Option<Arc<str>>,
    pub steps: Vec<Node>,
}

impl Program {
    /// Fails, naming the step, if the definition breaks a rule.
    pub fn check_startable(&self) -> Result<()> {
        let Some(violation) = self.violations.first() else {
            return Ok(());
        };
        let name = self.definition.name();
        let version = self.definition.version();
        Err(invalid(
            format!("{name} {version} cannot be started: {}", violation.message),
            "correct it, and register it as a new version",
        ))
    }
}

impl Action {
    /// Returns whether an agent, a tool or a person takes the step, so that it must not be retaken.
    pub fn is_external(&self) -> bool {
        matches!(self, Self::Agent(_) | Self::Tool(_) | Self::Wait(_))
    }
}
