//! A definition as it is written. This is a stored format: add to it, and rename nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::step::WorkflowStep;
use crate::contracts::{Result, canonical_json, sha256_hex};
use crate::workflow::values::check_against;

pub(crate) const API_VERSION: &str = "colossus.dev/v1alpha1";

/// A workflow's definition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Workflow {
    #[schemars(extend("const" = API_VERSION))]
    pub(crate) api_version: String,
    #[schemars(extend("const" = "Workflow"))]
    pub(crate) kind: String,
    pub(crate) metadata: Metadata,
    /// The JSON Schema of a run's inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inputs: Option<Value>,
    /// The JSON Schema of its outputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outputs: Option<Value>,
    /// The tools or actions that its steps may use. It is a ceiling, never a grant.
    #[serde(default)]
    pub(crate) capabilities: Vec<String>,
    /// The most tool and agent steps at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_concurrency: Option<usize>,
    /// The most steps in one run, with every iteration counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) step_budget: Option<usize>,
    pub(crate) steps: Vec<WorkflowStep>,
    /// Steps that are taken, last first, when the run fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) compensation: Vec<WorkflowStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Metadata {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl Workflow {
    /// Creates a definition with no steps and no capabilities yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let metadata = Metadata {
            name: name.into(),
            version: version.into(),
            description: None,
        };
        Self {
            api_version: API_VERSION.into(),
            kind: "Workflow".into(),
            metadata,
            inputs: None,
            outputs: None,
            capabilities: Vec::new(),
            max_concurrency: None,
            step_budget: None,
            steps: Vec::new(),
            compensation: Vec::new(),
        }
    }

    /// Returns the JSON Schema of the YAML form, for editors.
    pub fn json_schema() -> Value {
        schemars::schema_for!(Self).to_value()
    }

    /// Returns the workflow's name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Returns the workflow's version.
    pub fn version(&self) -> &str {
        &self.metadata.version
    }

    /// Returns the hash that the definition is registered with.
    pub fn sha256(&self) -> String {
        let document = serde_json::to_value(self).unwrap_or_default();
        sha256_hex(canonical_json(&document))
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

    /// Says what the workflow is for.
    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.metadata.description = Some(text.into());
        self
    }

    /// Sets the JSON Schema of a run's inputs.
    pub fn inputs(self, schema: Value) -> Self {
        Self {
            inputs: Some(schema),
            ..self
        }
    }

    /// Sets the JSON Schema of a run's outputs.
    pub fn outputs(self, schema: Value) -> Self {
        Self {
            outputs: Some(schema),
            ..self
        }
    }

    /// Sets how many tool and agent steps may be in progress at once.
    pub fn max_concurrency(self, limit: usize) -> Self {
        Self {
            max_concurrency: Some(limit),
            ..self
        }
    }

    /// Sets how many steps one run may take.
    pub fn step_budget(self, limit: usize) -> Self {
        Self {
            step_budget: Some(limit),
            ..self
        }
    }

    /// Returns a run's inputs with their schema's defaults filled in. Fails if they do not fit it.
    pub(crate) fn complete_inputs(&self, mut inputs: Value) -> Result<Value> {
        let schema = self.inputs.as_ref();
        let properties = schema.and_then(|schema| schema.get("properties")?.as_object());
        if let Some(given) = inputs.as_object_mut() {
            for (name, property) in properties.into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    given.entry(name).or_insert_with(|| default.clone());
                }
            }
        }
        check_against(&format!("the input of {}", self.name()), schema, &inputs)?;
        Ok(inputs)
    }
}
