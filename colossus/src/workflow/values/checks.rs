//! Checks a value against the limits that all values have, and against a JSON Schema.

use serde_json::Value;

use crate::contracts::{Error, ErrorKind, Result};
use crate::gateway::{compile, faults};

const MAX_BYTES: usize = 8 << 20;
/// A deeper value could not be read back from the record that holds it.
const MAX_DEPTH: usize = 64;

/// Returns an error of the kind `InvalidInput`.
pub(crate) fn invalid(cause: impl Into<String>, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}

/// Fails if a value is too large or too deep to store. The error calls it `what`.
pub(crate) fn check_value(what: &str, value: &Value) -> Result<()> {
    match content_bytes(value, 0) {
        None => Err(invalid(
            format!("{what} nests deeper than the limit of {MAX_DEPTH}"),
            "flatten it",
        )),
        Some(bytes) if bytes > MAX_BYTES => Err(invalid(
            format!("{what} is over the limit of 8 MiB"),
            "keep large data in files",
        )),
        Some(_) => Ok(()),
    }
}

/// Fails if a value is over the limits, or does not fit the schema. The error calls it `what`.
pub(crate) fn check_against(what: &str, schema: Option<&Value>, value: &Value) -> Result<()> {
    check_value(what, value)?;
    let Some(schema) = schema else {
        return Ok(());
    };
    let validator = compile(schema).map_err(|fault| invalid(fault, "correct the schema"))?;
    match faults(&validator, value) {
        None => Ok(()),
        Some(fault) => Err(invalid(
            format!("{what} does not fit its schema: {fault}"),
            "correct it",
        )),
    }
}

/// Returns about how many bytes a value holds, or `None` if it nests too deep.
fn content_bytes(value: &Value, depth: usize) -> Option<usize> {
    if depth > MAX_DEPTH {
        return None;
    }
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| Some(1 + content_bytes(item, depth + 1)?))
            .sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| Some(name.len() + content_bytes(field, depth + 1)?))
            .sum(),
        Value::String(text) => Some(text.len()),
        _ => Some(8),
    }
}
