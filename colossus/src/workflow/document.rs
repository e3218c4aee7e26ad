//! A definition as it is written. This is a stored format: add to it, and rename nothing.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contracts::{StepKind, canonical_json, sha256_hex};

pub(super) const API_VERSION: &str = "colossus.dev/v1alpha1";

/// A workflow's definition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Workflow {
    #[schemars(extend("const" = API_VERSION))]
    pub(super) api_version: String,
    #[schemars(extend("const" = "Workflow"))]
    pub(super) kind: String,
    pub(super) metadata: Metadata,
    /// The JSON Schema of a run's inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) inputs: Option<Value>,
    /// The JSON Schema of its outputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) outputs: Option<Value>,
    /// The tools or actions that its steps may use. It is a ceiling, never a grant.
    #[serde(default)]
    pub(super) capabilities: Vec<String>,
    /// The most tool and agent steps at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_concurrency: Option<usize>,
    /// The most steps in one run, with every iteration counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) step_budget: Option<usize>,
    pub(super) steps: Vec<WorkflowStep>,
    /// Steps that are taken, last first, when the run fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) compensation: Vec<WorkflowStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Metadata {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// One step of a workflow. Its texts and values may hold `${{ expressions }}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = fields_by_kind)]
pub struct WorkflowStep {
    pub(super) id: String,
    #[serde(rename = "type")]
    #[schemars(with = "String", extend("enum" = StepKind::NAMES))]
    pub(super) kind: StepKind,
    /// What a model or a person is asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) prompt: Option<String>,
    /// The model role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) role: Option<String>,
    /// The JSON Schema of the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) arguments: Option<Value>,
    /// CEL that gives true or false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) expression: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) then: Option<Vec<WorkflowStep>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) otherwise: Option<Vec<WorkflowStep>>,
    /// Each is a list of steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) branches: Option<Vec<Vec<WorkflowStep>>>,
    /// A list, or CEL that gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) items: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_items: Option<usize>,
    /// Another name for `item`, which an inner foreach does not hide.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub(super) alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) steps: Option<Vec<WorkflowStep>>,
    /// The name of a registered workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) workflow: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) inputs: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) timeout_ms: Option<u64>,
    /// How many more times a step that is safe to repeat is tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retries: Option<u32>,
    /// The run goes on after its failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) continue_on_error: Option<bool>,
    /// In `compensation`: it is taken only if this step was completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) compensates: Option<String>,
}

pub(super) const COMMON_FIELDS: [&str; 4] = ["id", "type", "continue_on_error", "compensates"];

/// The fields that a kind of step must have, and those that it may.
pub(super) fn fields_of(kind: StepKind) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        StepKind::Agent => (&["prompt"], &["role", "schema", "timeout_ms", "retries"]),
        StepKind::Tool => (&["tool"], &["arguments", "timeout_ms", "retries"]),
        StepKind::Approval => (&["prompt"], &["timeout_ms"]),
        StepKind::WaitForInput => (&["prompt"], &["schema", "timeout_ms"]),
        StepKind::Condition => (&["expression", "then"], &["otherwise"]),
        StepKind::Parallel => (&["branches"], &[]),
        StepKind::Foreach => (&["items", "steps"], &["max_items", "as"]),
        StepKind::Workflow => (&["workflow", "version"], &["inputs"]),
        StepKind::Emit => (&["value"], &[]),
    }
}

fn fields_by_kind(schema: &mut schemars::Schema) {
    let rules = StepKind::NAMES.iter().filter_map(|name| name.parse().ok()).map(|kind| {
        let (required, optional) = fields_of(kind);
        let names = [&COMMON_FIELDS, required, optional].concat();
        json!({"if": {"properties": {"type": {"const": kind}}}, "then": {"required": required, "propertyNames": {"enum": names}}})
    });
    schema.insert("allOf".into(), rules.collect());
}

impl Workflow {
    /// A definition with no steps and no capabilities yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let (inputs, outputs, capabilities, max_concurrency, step_budget, steps, compensation) = Default::default();
        let metadata = Metadata { name: name.into(), version: version.into(), description: None };
        Self {
            api_version: API_VERSION.into(),
            kind: "Workflow".into(),
            metadata,
            inputs,
            outputs,
            capabilities,
            max_concurrency,
            step_budget,
            steps,
            compensation,
        }
    }

    /// The JSON Schema of the YAML form, for editors.
    pub fn json_schema() -> Value {
        schemars::schema_for!(Self).to_value()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Its version.
    pub fn version(&self) -> &str {
        &self.metadata.version
    }

    /// The hash that it is registered with.
    pub fn sha256(&self) -> String {
        sha256_hex(canonical_json(&serde_json::to_value(self).unwrap_or_default()))
    }

    /// Adds a step.
    pub fn step(mut self, step: WorkflowStep) -> Self {
        self.steps.push(step);
        self
    }

    /// Adds a step to those that are taken, last first, when a run fails.
    pub fn compensation(mut self, step: WorkflowStep) -> Self {
        self.compensation.push(step);
        self
    }

    /// Lets its steps use a tool or an action, if the caller may.
    pub fn capability(mut self, name: impl Into<String>) -> Self {
        self.capabilities.push(name.into());
        self
    }

    /// What it is for.
    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.metadata.description = Some(text.into());
        self
    }

    /// The JSON Schema of a run's inputs.
    pub fn inputs(self, schema: Value) -> Self {
        Self { inputs: Some(schema), ..self }
    }

    /// The JSON Schema of its outputs.
    pub fn outputs(self, schema: Value) -> Self {
        Self { outputs: Some(schema), ..self }
    }

    /// The most tool and agent steps at once.
    pub fn max_concurrency(self, most: usize) -> Self {
        Self { max_concurrency: Some(most), ..self }
    }

    /// The most steps in one run.
    pub fn step_budget(self, most: usize) -> Self {
        Self { step_budget: Some(most), ..self }
    }
}

impl WorkflowStep {
    fn new(id: &str, kind: StepKind) -> Self {
        let (prompt, role, schema, tool, arguments, expression, then, otherwise, branches, items) = Default::default();
        let (
            max_items,
            alias,
            steps,
            workflow,
            version,
            inputs,
            value,
            timeout_ms,
            retries,
            continue_on_error,
            compensates,
        ) = Default::default();
        Self {
            id: id.into(),
            kind,
            prompt,
            role,
            schema,
            tool,
            arguments,
            expression,
            then,
            otherwise,
            branches,
            items,
            max_items,
            alias,
            steps,
            workflow,
            version,
            inputs,
            value,
            timeout_ms,
            retries,
            continue_on_error,
            compensates,
        }
    }

    /// A run of the agent.
    pub fn agent(id: &str, prompt: &str) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::new(id, StepKind::Agent) }
    }

    /// One tool call.
    pub fn tool(id: &str, tool: &str, arguments: Value) -> Self {
        Self { tool: Some(tool.into()), arguments: Some(arguments), ..Self::new(id, StepKind::Tool) }
    }

    /// Waits for a yes. A no fails it.
    pub fn approval(id: &str, prompt: &str) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::new(id, StepKind::Approval) }
    }

    /// Waits for a value.
    pub fn wait_for_input(id: &str, prompt: &str) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::new(id, StepKind::WaitForInput) }
    }

    /// Takes one of two lists of steps.
    pub fn condition(id: &str, expression: &str, then: Vec<Self>, otherwise: Vec<Self>) -> Self {
        let otherwise = (!otherwise.is_empty()).then_some(otherwise);
        Self { expression: Some(expression.into()), then: Some(then), otherwise, ..Self::new(id, StepKind::Condition) }
    }

    /// Takes several lists of steps at once.
    pub fn parallel(id: &str, branches: Vec<Vec<Self>>) -> Self {
        Self { branches: Some(branches), ..Self::new(id, StepKind::Parallel) }
    }

    /// Takes the steps for each item of a list, or of the list that an expression gives.
    pub fn foreach(id: &str, items: impl Into<Value>, steps: Vec<Self>) -> Self {
        Self { items: Some(items.into()), steps: Some(steps), ..Self::new(id, StepKind::Foreach) }
    }

    /// Calls a registered workflow.
    pub fn workflow(id: &str, name: &str, version: &str, inputs: Value) -> Self {
        Self {
            workflow: Some(name.into()),
            version: Some(version.into()),
            inputs: Some(inputs),
            ..Self::new(id, StepKind::Workflow)
        }
    }

    /// Works a value out, and adds it to the outputs.
    pub fn emit(id: &str, value: impl Into<Value>) -> Self {
        Self { value: Some(value.into()), ..Self::new(id, StepKind::Emit) }
    }

    /// The JSON Schema of an agent's answer, or of an input.
    pub fn schema(self, schema: Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// An agent step's model role.
    pub fn role(self, role: &str) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// The most items of a foreach.
    pub fn max_items(self, most: usize) -> Self {
        Self { max_items: Some(most), ..self }
    }

    /// Another name for a foreach's `item`.
    pub fn item_as(self, name: &str) -> Self {
        Self { alias: Some(name.into()), ..self }
    }

    /// How long a tool, an agent or a person has.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout_ms: Some(limit.as_millis().try_into().unwrap_or(u64::MAX)), ..self }
    }

    /// How many more times a read or an agent step is tried.
    pub fn retries(self, count: u32) -> Self {
        Self { retries: Some(count), ..self }
    }

    /// The run goes on after its failure.
    pub fn continue_on_error(self) -> Self {
        Self { continue_on_error: Some(true), ..self }
    }

    /// As compensation, it is taken only if that step was completed.
    pub fn compensates(self, step: &str) -> Self {
        Self { compensates: Some(step.into()), ..self }
    }
}
