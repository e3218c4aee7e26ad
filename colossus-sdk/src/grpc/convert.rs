//! Converts between the SDK's types and the API's messages.

use colossus_core::contracts::{Result, RunEvent};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::pb;
use super::pb::event::Kind;
use crate::call::messages::{from_value, to_value};

/// Converts between a type and a message that have the same fields.
pub(crate) fn convert<T: DeserializeOwned>(value: impl Serialize) -> Result<T> {
    from_value(to_value(value)?)
}

/// An event as `AgentService` sends it, or `None` for a kind that it does not have.
pub(crate) fn event_out(event: RunEvent) -> Option<pb::Event> {
    let kind = match event {
        RunEvent::Text(text) => Kind::Text(text),
        RunEvent::Steered(text) => Kind::Steered(text),
        RunEvent::Notice(text) => Kind::Notice(text),
        other => {
            // The API keeps an event's fields under its kind, not beside a `type`.
            let fields = serde_json::to_value(other).ok()?;
            let kind = fields["type"].as_str()?;
            convert(serde_json::json!({kind: fields})).ok()?
        }
    };
    Some(pb::Event { kind: Some(kind) })
}

/// A field that is JSON in the SDK, and its text in the API.
pub(crate) mod json_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(text)
            .unwrap_or_default()
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Value::deserialize(deserializer).map(|value| value.to_string())
    }
}
