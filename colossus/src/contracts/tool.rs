//! Tools, as models and policies see them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{canonical_json, sha256_hex};
use crate::domain::ActionClass;

/// The tool through which a model calls a found tool that is not in its list.
pub const CALL_TOOL: &str = "tool.call";

/// A tool as models and policies see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Such as `orders.find`.
    pub name: String,
    /// When and how to use it, for the model.
    pub description: String,
    /// The name that action lists decide on. Several tools may share one.
    pub action: String,
    /// What the action can do.
    pub class: ActionClass,
    /// The JSON Schema of the arguments.
    pub schema: Value,
}

impl ToolSpec {
    /// Describes a tool whose action has the same name as the tool.
    pub fn new(name: &str, description: &str, class: ActionClass, schema: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            action: name.into(),
            class,
            schema,
        }
    }

    /// Returns a number that changes with what a model is told of the tool.
    pub(crate) fn digest(&self) -> u32 {
        let hash = sha256_hex(self.description.clone() + &canonical_json(&self.schema));
        u32::from_str_radix(&hash[..8], 16).unwrap_or(0)
    }
}

/// A tool that was not in the prompt until the model found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundTool {
    pub spec: ToolSpec,
    /// Present if the name is only an alias. It holds the tool in the catalogue that is really
    /// called, and that tool's other arguments.
    pub via: Option<(String, serde_json::Map<String, Value>)>,
    /// True if the model has its schema only from a result, and calls it through [`CALL_TOOL`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlisted: bool,
}

impl FoundTool {
    /// Makes a tool that is called as it is or, with `via`, as an alias.
    pub fn new(spec: ToolSpec, via: Option<(String, serde_json::Map<String, Value>)>) -> Self {
        Self {
            spec,
            via,
            is_unlisted: false,
        }
    }

    /// Returns the name of the tool in the catalogue that is called.
    pub fn target(&self) -> &str {
        self.via.as_ref().map_or(&self.spec.name, |(tool, _)| tool)
    }

    /// Returns the arguments that the target is called with, given those that the model wrote.
    /// Text that is no JSON is left for the target to refuse.
    pub fn arguments(&self, written: &str) -> String {
        let Some((_, other_arguments)) = &self.via else {
            return written.into();
        };
        let Ok(parsed) = serde_json::from_str(written) else {
            return written.into();
        };
        let mut all = other_arguments.clone();
        all.insert("arguments".into(), parsed);
        Value::Object(all).to_string()
    }
}

/// A tool's name as every provider accepts it: 1 to 64 ASCII letters, digits, `_` and `-`.
pub fn provider_name(tool: &str) -> String {
    let safe = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    if tool.is_empty() {
        "_".into()
    } else {
        tool.chars().take(64).map(safe).collect()
    }
}
