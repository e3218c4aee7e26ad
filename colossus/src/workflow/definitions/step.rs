//! One step of a definition as it is written. This is a stored format: rename nothing.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contracts::StepKind;

/// One step of a workflow. Its texts and values may hold `${{ expressions }}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = fields_by_kind)]
pub struct WorkflowStep {
    pub(crate) id: String,
    #[serde(rename = "type")]
    #[schemars(with = "String", extend("enum" = StepKind::NAMES))]
    pub(crate) kind: StepKind,
    /// What a model or a person is asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    /// The model role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) role: Option<String>,
    /// The JSON Schema of the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<Value>,
    /// CEL that gives true or false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expression: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) then: Option<Vec<WorkflowStep>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) otherwise: Option<Vec<WorkflowStep>>,
    /// Each is a list of steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) branches: Option<Vec<Vec<WorkflowStep>>>,
    /// A list, or CEL that gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) items: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_items: Option<usize>,
    /// Another name for `item`, which an inner foreach does not hide.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub(crate) alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) steps: Option<Vec<WorkflowStep>>,
    /// The name of a registered workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) workflow: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inputs: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timeout_ms: Option<u64>,
    /// How many more times a step that is safe to repeat is tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retries: Option<u32>,
    /// The run goes on after its failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) continue_on_error: Option<bool>,
    /// In `compensation`: it is taken only if this step was completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) compensates: Option<String>,
}

/// The fields that every kind of step can have.
const COMMON_FIELDS: [&str; 4] = ["id", "type", "continue_on_error", "compensates"];

/// The fields of one kind of step, beside the common ones.
pub(super) struct Fields {
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
}

impl Fields {
    pub fn of(kind: StepKind) -> Self {
        let new = |required: &'static [_], optional: &'static [_]| Self { required, optional };
        match kind {
            StepKind::Agent => new(&["prompt"], &["role", "schema", "timeout_ms", "retries"]),
            StepKind::Tool => new(&["tool"], &["arguments", "timeout_ms", "retries"]),
            StepKind::Approval => new(&["prompt"], &["timeout_ms"]),
            StepKind::WaitForInput => new(&["prompt"], &["schema", "timeout_ms"]),
            StepKind::Condition => new(&["expression", "then"], &["otherwise"]),
            StepKind::Parallel => new(&["branches"], &[]),
            StepKind::Foreach => new(&["items", "steps"], &["max_items", "as"]),
            StepKind::Workflow => new(&["workflow", "version"], &["inputs"]),
            StepKind::Emit => new(&["value"], &[]),
        }
    }
}

/// Adds to the JSON Schema of a step which fields each kind must have, and which it may.
fn fields_by_kind(schema: &mut schemars::Schema) {
    let kinds = StepKind::NAMES.iter().filter_map(|name| name.parse().ok());
    let rules = kinds.map(|kind| {
        let Fields { required, optional } = Fields::of(kind);
        let names = [&COMMON_FIELDS, required, optional].concat();
        json!({
            "if": {"properties": {"type": {"const": kind}}},
            "then": {"required": required, "propertyNames": {"enum": names}},
        })
    });
    schema.insert("allOf".into(), rules.collect());
}

impl WorkflowStep {
    fn new(id: &str, kind: StepKind) -> Self {
        Self {
            id: id.into(),
            kind,
            prompt: None,
            role: None,
            schema: None,
            tool: None,
            arguments: None,
            expression: None,
            then: None,
            otherwise: None,
            branches: None,
            items: None,
            max_items: None,
            alias: None,
            steps: None,
            workflow: None,
            version: None,
            inputs: None,
            value: None,
            timeout_ms: None,
            retries: None,
            continue_on_error: None,
            compensates: None,
        }
    }

    /// Creates a step that runs the agent.
    pub fn agent(id: &str, prompt: &str) -> Self {
        Self {
            prompt: Some(prompt.into()),
            ..Self::new(id, StepKind::Agent)
        }
    }

    /// Creates a step that calls one tool.
    pub fn tool(id: &str, tool: &str, arguments: Value) -> Self {
        Self {
            tool: Some(tool.into()),
            arguments: Some(arguments),
            ..Self::new(id, StepKind::Tool)
        }
    }

    /// Creates a step that waits for a person's yes. A no fails it.
    pub fn approval(id: &str, prompt: &str) -> Self {
        Self {
            prompt: Some(prompt.into()),
            ..Self::new(id, StepKind::Approval)
        }
    }

    /// Creates a step that waits for a value.
    pub fn wait_for_input(id: &str, prompt: &str) -> Self {
        Self {
            prompt: Some(prompt.into()),
            ..Self::new(id, StepKind::WaitForInput)
        }
    }

    /// Creates a step that takes one of two lists of steps.
    pub fn condition(id: &str, expression: &str, then: Vec<Self>, otherwise: Vec<Self>) -> Self {
        let otherwise = (!otherwise.is_empty()).then_some(otherwise);
        Self {
            expression: Some(expression.into()),
            then: Some(then),
            otherwise,
            ..Self::new(id, StepKind::Condition)
        }
    }

    /// Creates a step that takes several lists of steps at once.
    pub fn parallel(id: &str, branches: Vec<Vec<Self>>) -> Self {
        Self {
            branches: Some(branches),
            ..Self::new(id, StepKind::Parallel)
        }
    }

    /// Creates a step that takes `steps` for each item of a list, or of an expression's list.
    pub fn foreach(id: &str, items: impl Into<Value>, steps: Vec<Self>) -> Self {
        Self {
            items: Some(items.into()),
            steps: Some(steps),
            ..Self::new(id, StepKind::Foreach)
        }
    }

    /// Creates a step that calls a registered workflow.
    pub fn workflow(id: &str, name: &str, version: &str, inputs: Value) -> Self {
        Self {
            workflow: Some(name.into()),
            version: Some(version.into()),
            inputs: Some(inputs),
            ..Self::new(id, StepKind::Workflow)
        }
    }

    /// Creates a step that works a value out, and adds it to the outputs.
    pub fn emit(id: &str, value: impl Into<Value>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::new(id, StepKind::Emit)
        }
    }

    /// Sets the JSON Schema of an agent's answer, or of an input.
    pub fn schema(self, schema: Value) -> Self {
        Self {
            schema: Some(schema),
            ..self
        }
    }

    /// Sets an agent step's model role.
    pub fn role(self, role: &str) -> Self {
        Self {
            role: Some(role.into()),
            ..self
        }
    }

    /// Sets how many items a foreach may have.
    pub fn max_items(self, limit: usize) -> Self {
        Self {
            max_items: Some(limit),
            ..self
        }
    }

    /// Gives a foreach's `item` another name.
    pub fn item_as(self, name: &str) -> Self {
        Self {
            alias: Some(name.into()),
            ..self
        }
    }

    /// Sets how long the tool, the agent or the person has.
    pub fn timeout(self, limit: Duration) -> Self {
        Self {
            timeout_ms: Some(limit.as_millis().try_into().unwrap_or(u64::MAX)),
            ..self
        }
    }

    /// Sets how many more times a read or an agent step is tried.
    pub fn retries(self, count: u32) -> Self {
        Self {
            retries: Some(count),
            ..self
        }
    }

    /// Lets the run go on if this step fails.
    pub fn continue_on_error(self) -> Self {
        Self {
            continue_on_error: Some(true),
            ..self
        }
    }

    /// Has this compensation step taken only if `step` was completed.
    pub fn compensates(self, step: &str) -> Self {
        Self {
            compensates: Some(step.into()),
            ..self
        }
    }

    /// Returns the names of the fields that the step has, except for the common ones.
    pub(super) fn given_fields(&self) -> Vec<&'static str> {
        let fields = [
            ("prompt", self.prompt.is_some()),
            ("role", self.role.is_some()),
            ("schema", self.schema.is_some()),
            ("tool", self.tool.is_some()),
            ("arguments", self.arguments.is_some()),
            ("expression", self.expression.is_some()),
            ("then", self.then.is_some()),
            ("otherwise", self.otherwise.is_some()),
            ("branches", self.branches.is_some()),
            ("items", self.items.is_some()),
            ("max_items", self.max_items.is_some()),
            ("as", self.alias.is_some()),
            ("steps", self.steps.is_some()),
            ("workflow", self.workflow.is_some()),
            ("version", self.version.is_some()),
            ("inputs", self.inputs.is_some()),
            ("value", self.value.is_some()),
            ("timeout_ms", self.timeout_ms.is_some()),
            ("retries", self.retries.is_some()),
        ];
        fields
            .into_iter()
            .filter_map(|(name, is_given)| is_given.then_some(name))
            .collect()
    }
}
