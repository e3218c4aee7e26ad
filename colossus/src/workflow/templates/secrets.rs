//! Keeps an expression from turning a secret into something that redaction would not recognise.
//!
//! A secret can be redacted only while it is whole. So a template is filled twice, from the real
//! data and from the redacted data. Once both are redacted, the first may hold no text that the
//! second does not.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::contracts::{Error, Result};
use crate::domain::MARKER;
use crate::gateway::Redactor;
use crate::workflow::expressions::{Evaluator, Expression, Meter, Variables};
use crate::workflow::guards::percent_encoded;
use crate::workflow::values::{Traced, invalid};

/// Fills a template whose variables hold secrets.
pub(super) struct SecretGuard<'a> {
    real: Evaluator<'a>,
    redacted: Evaluator<'a>,
    redacted_variables: &'a Variables,
    meter: &'a Meter,
    redactor: &'a Redactor,
}

impl<'a> SecretGuard<'a> {
    pub fn new(
        real: Evaluator<'a>,
        redacted_variables: &'a Variables,
        meter: &'a Arc<Meter>,
        redactor: &'a Redactor,
    ) -> Self {
        Self {
            real,
            redacted: Evaluator::new(redacted_variables, meter),
            redacted_variables,
            meter,
            redactor,
        }
    }

    /// Returns the value that `assemble` makes of the expressions' real results.
    ///
    /// Fails if that value would still show a part of a secret once it is redacted.
    pub fn fill(
        &self,
        expressions: &[Expression],
        assemble: impl Fn(Vec<Traced>) -> Result<Value>,
    ) -> Result<Value> {
        let mut results = Vec::new();
        let mut harmless_results = Vec::new();
        for expression in expressions {
            let result = self.evaluate(expression)?;
            self.learn_encoded_credentials(&result);
            harmless_results.push(self.harmless_result(expression, &result)?);
            results.push(result);
        }
        let value = assemble(results)?;
        let mut harmless = assemble(harmless_results).map_err(|_| would_expose())?;

        let mut shown = value.clone();
        self.redactor.redact_json(&mut shown);
        self.redactor.redact_json(&mut harmless);
        let harmless: HashSet<_> = strings(&harmless).into_iter().chain([MARKER]).collect();
        if strings(&shown).iter().all(|text| harmless.contains(text)) {
            Ok(value)
        } else {
            Err(would_expose())
        }
    }

    /// Evaluates with the real data. An error can quote its operand, so it is the redacted data's.
    fn evaluate(&self, expression: &Expression) -> Result<Traced> {
        self.real.trace(expression).map_err(|error| {
            let unquoted = Error::new(
                error.kind(),
                "an expression over data that holds a secret has no value",
            );
            self.redacted.trace(expression).err().unwrap_or(unquoted)
        })
    }

    /// Has each credential redacted in its percent-encoded form too, as it may go into a URL.
    fn learn_encoded_credentials(&self, result: &Traced) {
        for part in result.computed_parts() {
            let is_credential = part.as_str().is_some_and(|text| {
                self.redactor.holds_credential(text) && self.redactor.redact(text) == MARKER
            });
            if is_credential {
                self.redactor.learn(&percent_encoded(part.clone()));
            }
        }
    }

    /// Returns what an expression gives without showing any secret.
    fn harmless_result(&self, expression: &Expression, real: &Traced) -> Result<Traced> {
        let parts = real.computed_parts();
        if parts.iter().all(|part| self.is_public(part, expression)) {
            return Ok(real.clone());
        }
        let number = match real {
            Traced::Computed(Value::Number(number)) => Some(number.to_string()),
            _ => None,
        };
        match (self.redacted.trace(expression), number) {
            // A size or a position differs, but holds none of the secret's text.
            (Ok(_), Some(_)) => Ok(real.clone()),
            (Ok(redacted), None) => Ok(redacted),
            (Err(over_budget), _) if self.meter.is_spent() => Err(over_budget),
            // The number was read from a secret's digits, and is redacted only if it has them all.
            (Err(_), Some(digits)) if self.redactor.redact(&digits) == MARKER => Ok(real.clone()),
            (Err(_), _) => Err(would_expose()),
        }
    }

    /// Returns whether a secret at most chose this value, which the definition or the redacted
    /// variables show anyway.
    fn is_public(&self, value: &Value, expression: &Expression) -> bool {
        let Value::String(text) = value else {
            return value.is_boolean();
        };
        if self.redactor.redact(text) != *text {
            return false;
        }
        let mut variables = expression
            .uses
            .iter()
            .filter_map(|used| self.redacted_variables.get(&used.name));
        expression.literals.contains(text) || variables.any(|data| has_string(&data.json, text))
    }
}

fn would_expose() -> Error {
    invalid(
        "an expression would split or change a secret, which could then not be redacted",
        "pass the text that holds it on whole, or have a command work on it",
    )
}

fn has_string(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_string(item, wanted)),
        Value::Object(fields) => fields.values().any(|field| has_string(field, wanted)),
        other => other == wanted,
    }
}

/// Returns every string of a value, and the name of every field.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields
            .keys()
            .map(String::as_str)
            .chain(fields.values().flat_map(strings))
            .collect(),
        _ => Vec::new(),
    }
}
