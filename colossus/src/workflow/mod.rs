//! Durable workflows. A run is a walk over its definition, in which a step that the log has an ending for is not taken
//! again. So one code path starts a run, resumes it, and recovers it.

mod answers;
mod compile;
mod document;
mod drain;
mod expression;
mod leaves;
mod log;
mod program;
mod registry;
mod runs;
mod schedule;
mod subscription;
mod template;
mod tree;
mod triggers;
mod walk;
mod webhook;

use serde_json::Value;

use crate::contracts::{Error, ErrorKind, Result};

pub use compile::Fault;
pub use document::{Workflow, WorkflowStep};
pub use runs::{Brief, Engine};
pub use schedule::{Missed, Schedule};
pub use subscription::Subscription;
pub use triggers::{Rule, TriggerInfo};
pub use webhook::{Webhook, WebhookFormat};

fn invalid(cause: impl Into<String>, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}

/// A value must stay readable within a record, and small enough to keep.
fn check_value(what: &str, value: &Value) -> Result<()> {
    const MAX_BYTES: usize = 8 << 20;
    const MAX_DEPTH: usize = 64;
    fn weigh(value: &Value, depth: usize) -> Option<usize> {
        let inside = |all: &mut dyn Iterator<Item = (usize, &Value)>| {
            all.map(|(key, value)| Some(key + weigh(value, depth + 1)?)).sum()
        };
        match value {
            _ if depth > MAX_DEPTH => None,
            Value::Array(items) => inside(&mut items.iter().map(|item| (1, item))),
            Value::Object(fields) => inside(&mut fields.iter().map(|(key, value)| (key.len(), value))),
            Value::String(text) => Some(text.len()),
            _ => Some(8),
        }
    }
    match weigh(value, 0) {
        None => Err(invalid(format!("{what} nests deeper than the limit of {MAX_DEPTH}"), "flatten it")),
        Some(bytes) if bytes > MAX_BYTES => {
            Err(invalid(format!("{what} is over the limit of 8 MiB"), "keep large data in files"))
        }
        _ => Ok(()),
    }
}

fn check_against(what: &str, schema: Option<&Value>, value: &Value) -> Result<()> {
    check_value(what, value)?;
    let validator =
        schema.map(crate::gateway::compile).transpose().map_err(|fault| invalid(fault, "correct the schema"))?;
    let fault = validator.and_then(|validator| crate::gateway::faults(&validator, value));
    fault.map_or(Ok(()), |fault| Err(invalid(format!("{what} does not fit its schema: {fault}"), "correct it")))
}
