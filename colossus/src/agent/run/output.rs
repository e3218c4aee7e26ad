//! An answer that must fit a type: through the provider's own support, or else as the arguments
//! of a tool.

use serde_json::{Value, json};

use crate::agent::state::{ANSWER_TOOL, AnswerForm, without_code_fence};
use crate::contracts::{Error, ErrorKind, Result, ToolSpec};
use crate::domain::ActionClass;
use crate::gateway::mend;
use crate::gateway::{Validator, compile, faults};

/// Says why JSON that fits the schema is still no value of the host's type.
pub type TypeCheck = fn(&str) -> Result<(), String>;

/// The type that a run's answer must have.
pub(crate) struct Output {
    /// The tool that takes the answer. Its schema has an object at the root, as providers need.
    pub tool: ToolSpec,
    pub form: AnswerForm,
    validator: Validator,
    check: Option<TypeCheck>,
}

impl Output {
    /// Fails if `schema` is no JSON Schema that can be checked.
    pub fn new(schema: &str, check: Option<TypeCheck>) -> Result<Self> {
        let unusable = |cause: String| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("the output's schema cannot be used: {cause}"),
            )
        };
        let mut schema: Value =
            serde_json::from_str(schema).map_err(|cause| unusable(cause.to_string()))?;
        let validator = compile(&schema).map_err(unusable)?;
        let form = AnswerForm::of(&schema);
        if form == AnswerForm::Wrapped {
            schema = wrap_in_object(schema);
        }
        let description = "Give the final answer. Call this once, when the work is done, \
            instead of replying in words.";
        Ok(Self {
            tool: ToolSpec::new(ANSWER_TOOL, description, ActionClass::None, schema),
            form,
            validator,
            check,
        })
    }

    /// Returns the JSON of the answer, or what is wrong with it.
    pub fn accept(&self, text: &str) -> Result<String, String> {
        let text = without_code_fence(text);
        let mut whole: Value =
            serde_json::from_str(text).map_err(|cause| format!("it is not JSON: {cause}"))?;
        if let Some(fault) = faults(&self.validator, self.answer_in(&whole)) {
            mend(&mut whole, &self.tool.schema);
            if faults(&self.validator, self.answer_in(&whole)).is_some() {
                return Err(fault);
            }
        }
        let json = self.answer_in(&whole).to_string();
        if let Some(check) = self.check {
            check(&json)?;
        }
        Ok(json)
    }

    /// Returns the answer itself, out of the object that it may be wrapped in.
    fn answer_in<'a>(&self, whole: &'a Value) -> &'a Value {
        match whole.get("value") {
            Some(value) if self.form == AnswerForm::Wrapped => value,
            _ => whole,
        }
    }
}

/// Returns the schema of an object whose one field, `value`, has this schema.
fn wrap_in_object(schema: Value) -> Value {
    // A recursive type names its own root, which is about to move.
    let moved = schema
        .to_string()
        .replace(r##""$ref":"#""##, r##""$ref":"#/properties/value""##);
    let mut schema = serde_json::from_str(&moved).unwrap_or(schema);
    let definitions = schema
        .as_object_mut()
        .and_then(|fields| fields.remove("$defs"));
    let mut wrapper = json!({
        "type": "object",
        "properties": {"value": schema},
        "required": ["value"],
        "additionalProperties": false,
    });
    if let Some(definitions) = definitions {
        wrapper["$defs"] = definitions;
    }
    wrapper
}
