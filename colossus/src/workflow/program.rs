//! A definition that has been checked against one caller's tools and models.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::template::Template;
use super::{Workflow, check_against};
use crate::contracts::{Result, WaitKind};

pub(super) struct Program {
    pub definition: Workflow,
    /// The tools that its capabilities come to.
    pub tools: Vec<String>,
    pub steps: Vec<Node>,
    pub compensation: Vec<Node>,
    /// How many workflows deep, and how many steps deep, it goes.
    pub depth: (usize, usize),
}

pub(super) struct Node {
    pub id: String,
    /// What expressions know its result by.
    pub name: Arc<str>,
    pub action: Action,
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub is_optional: bool,
    pub compensates: Option<String>,
}

pub(super) enum Action {
    Agent { prompt: Template, role: Option<String>, schema: Option<Value> },
    Tool { tool: String, arguments: Template },
    Wait { kind: WaitKind, prompt: Template, schema: Option<Value> },
    Condition { test: Template, then: Vec<Node>, otherwise: Vec<Node> },
    Parallel { branches: Vec<Vec<Node>> },
    Foreach { items: Template, most: usize, alias: Option<Arc<str>>, steps: Vec<Node> },
    Call { program: Arc<Program>, inputs: Template },
    Emit { value: Template },
}

impl Workflow {
    /// The inputs with the defaults of their schema's properties, if they fit it.
    pub(super) fn admit(&self, mut inputs: Value) -> Result<Value> {
        let properties = self.inputs.iter().filter_map(|schema| schema.get("properties")?.as_object()).flatten();
        for (name, default) in properties.filter_map(|(name, property)| Some((name, property.get("default")?))) {
            inputs.as_object_mut().map(|given| given.entry(name).or_insert_with(|| default.clone()));
        }
        check_against(&format!("the input of {}", self.name()), self.inputs.as_ref(), &inputs).map(|()| inputs)
    }
}
