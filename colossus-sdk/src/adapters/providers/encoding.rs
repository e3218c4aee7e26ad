//! What the formats share in writing a request.
//!
//! The history comes after the settings, so that a turn only appends to the one before. The few
//! fields that differ between turns come after the history.

use std::borrow::Cow;
use std::collections::BTreeMap;

#[cfg(feature = "anthropic")]
use colossus_core::contracts::Message;
use colossus_core::contracts::{ModelSettings, Opaque, ToolCall, sha256_hex};
use colossus_core::ports::ModelRequest;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::format::Profile;
use super::tool_schemas::with_offered_names;

/// The names that the formats have for the limit on a reply.
const OUTPUT_LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// Begins a request's body: it writes the settings, and opens the array named `list`.
///
/// The profile's `body` fields override the settings, but not those that the run has `chosen`. Of
/// those it can only remove one, for a model that refuses it.
///
/// The `turn_fields` are left to [`close_body`].
pub(super) fn open_body(
    body: &mut Vec<u8>,
    settings: &impl Serialize,
    chosen: &ModelSettings,
    profile: &Profile,
    list: &str,
    turn_fields: &[&str],
) {
    let mut fields = serde_json::to_value(settings).unwrap_or_default();
    let mut chosen_fields = Map::new();
    for name in chosen_names(chosen) {
        if !is_unset(&fields[name]) {
            chosen_fields.insert(name.into(), fields[name].clone());
        }
    }
    merge(&mut fields, &profile.provider.body);
    merge(&mut fields, &profile.model.body);
    chosen_fields.retain(|name, _| fields.get(name).is_some());
    merge(&mut fields, &chosen_fields);

    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, value| !is_unset(value) && !turn_fields.contains(&name.as_str()));
    }
    append(body, &InSchemaOrder(&fields));
    // The object stays open.
    body.pop();
    let comma = if body.len() > 1 { "," } else { "" };
    body.extend(format!(r#"{comma}"{list}":["#).bytes());
}

/// Writes JSON with each schema's `properties` in the order of its `required`. A model writes the
/// fields in the order that it is shown, and a `Value` would sort them.
struct InSchemaOrder<'a>(&'a Value);

impl Serialize for InSchemaOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = match self.0 {
            Value::Object(fields) => fields,
            Value::Array(items) => return serializer.collect_seq(items.iter().map(InSchemaOrder)),
            other => return other.serialize(serializer),
        };
        let mut map = serializer.serialize_map(Some(fields.len()))?;
        for (name, value) in fields {
            match (name.as_str(), value, fields.get("required")) {
                ("properties", Value::Object(properties), Some(Value::Array(required))) => map
                    .serialize_entry(
                        name,
                        &Properties {
                            properties,
                            required,
                        },
                    )?,
                _ => map.serialize_entry(name, &InSchemaOrder(value))?,
            }
        }
        map.end()
    }
}

struct Properties<'a> {
    properties: &'a Map<String, Value>,
    required: &'a [Value],
}

impl Serialize for Properties<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let places: BTreeMap<_, _> = self
            .required
            .iter()
            .filter_map(Value::as_str)
            .zip(0..)
            .collect();
        let mut properties: Vec<_> = self.properties.iter().collect();
        properties.sort_by_key(|(name, _)| places.get(name.as_str()).unwrap_or(&usize::MAX));
        serializer.collect_map(
            properties
                .into_iter()
                .map(|(name, schema)| (name, InSchemaOrder(schema))),
        )
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

/// Ends a request's body: it closes the history, and writes those of this turn's fields that are
/// set.
pub(super) fn close_body(body: &mut Vec<u8>, turn_fields: &[(&str, Option<Value>)]) {
    body.push(b']');
    for (name, value) in turn_fields {
        if let Some(value) = value {
            body.extend(format!(r#","{name}":"#).bytes());
            append(body, value);
        }
    }
    body.push(b'}');
}

/// Returns the names that any format has for the settings which a run has chosen.
fn chosen_names(chosen: &ModelSettings) -> Vec<&'static str> {
    let mut names = Vec::new();
    if chosen.temperature.is_some() {
        names.push("temperature");
    }
    if chosen.top_p.is_some() {
        names.push("top_p");
    }
    if chosen.max_output_tokens.is_some() {
        names.extend(OUTPUT_LIMIT_FIELDS);
    }
    if !chosen.stop.is_empty() {
        names.extend(["stop", "stop_sequences"]);
    }
    if chosen.seed.is_some() {
        names.extend(["seed", "random_seed"]);
    }
    names
}

/// Returns the value of one field after the profile's `body` fields have been applied to it.
#[cfg(feature = "anthropic")]
pub(super) fn patched(name: &str, value: Option<Value>, profile: &Profile) -> Option<Value> {
    let mut value = value.unwrap_or_default();
    for body in [&profile.provider.body, &profile.model.body] {
        match body.get(name) {
            Some(Value::Object(patch)) => merge(&mut value, patch),
            Some(other) => value = other.clone(),
            None => {}
        }
    }
    (!value.is_null()).then_some(value)
}

/// Applies a JSON merge patch, in which null removes a field.
fn merge(target: &mut Value, patch: &Map<String, Value>) {
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (name, value) in patch {
        match value {
            Value::Null => {
                if let Some(fields) = target.as_object_mut() {
                    fields.remove(name);
                }
            }
            Value::Object(inner) => merge(&mut target[name], inner),
            _ => target[name] = value.clone(),
        }
    }
}

/// Opens a message with a list of blocks, unless the one at `index` joins the one before it.
#[cfg(feature = "anthropic")]
pub(super) fn open_message(messages: &[Message], index: usize, body: &mut Vec<u8>) {
    let role_of = |index: usize| match messages[index] {
        Message::Assistant { .. } => "assistant",
        _ => "user",
    };
    let role = role_of(index);
    if index == 0 || role_of(index - 1) != role {
        let close_previous = if index == 0 { "" } else { "]}," };
        body.extend(format!(r#"{close_previous}{{"role":"{role}","content":["#).bytes());
    }
}

/// Describes a call, for a request that offers no tool and so may hold no call.
#[cfg(feature = "anthropic")]
pub(super) fn call_as_text(call: &ToolCall) -> String {
    format!("[called {} {}]", call.name, call.arguments)
}

/// Adds an item to the array that is open at the end of the body.
pub(super) fn push(body: &mut Vec<u8>, item: &impl Serialize) {
    if !body.ends_with(b"[") {
        body.push(b',');
    }
    append(body, item);
}

fn append(body: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(body, value)
        .expect("these types have only string keys, and a vector takes any write");
}

/// Returns a call's id in a form that every provider takes. One that another provider made may be
/// too long, or have other characters.
pub(super) fn plain_id(id: &str, max_bytes: usize) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if id.len() <= max_bytes && id.bytes().all(is_plain) {
        id.into()
    } else {
        format!("call_{}", &sha256_hex(id)[..32]).into()
    }
}

/// Returns a call's arguments as a JSON object. Servers parse them again, and would refuse the
/// session for good over any that are no object.
pub(super) fn arguments<'a>(call: &'a ToolCall, profile: &Profile) -> Cow<'a, str> {
    if profile.quirks.plain_argument_names
        && let Some(renamed) = with_offered_names(&call.arguments)
    {
        return renamed.into();
    }
    match serde_json::from_str::<BTreeMap<Cow<'_, str>, IgnoredAny>>(&call.arguments) {
        Ok(_) => Cow::from(&call.arguments),
        Err(_) => json!({"invalid_arguments": call.arguments})
            .to_string()
            .into(),
    }
}

/// Returns what this provider attached to one of its own replies, or else the default.
pub(super) fn attached<'a, T: DeserializeOwned + Default>(
    request: &ModelRequest<'a>,
    opaque: &'a Option<Opaque>,
) -> T {
    let json = opaque.as_ref().and_then(|opaque| request.reveal(opaque));
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}

/// One part of a reply, as it is stored for a provider that wants the parts back in their order.
/// The text and the calls themselves are not stored here again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    /// Reasoning or the use of a hosted tool, as the provider sent it.
    Hidden(Value),
    /// The length of a text, and any fields that came with it.
    Text(usize, Map<String, Value>),
    /// The fields that came with a call.
    Call(Map<String, Value>),
}

/// A [`Part`] with its text or its call put back in.
#[cfg_attr(
    not(feature = "openai"),
    expect(dead_code, reason = "only Responses sends the fields back")
)]
pub(super) enum Placed<'a> {
    Hidden(Value),
    Text(&'a str, Map<String, Value>),
    Call(&'a ToolCall, Map<String, Value>),
}

/// Puts a reply's text and calls into its stored parts, or after them where those have no place for
/// them. Blank text is left out.
pub(super) fn place<'a>(
    parts: Vec<Part>,
    mut text: &'a str,
    calls: &'a [ToolCall],
) -> Vec<Placed<'a>> {
    let last_text = parts
        .iter()
        .rposition(|part| matches!(part, Part::Text(..)));
    let mut calls = calls.iter();
    let mut placed = Vec::new();
    for (index, part) in parts.into_iter().enumerate() {
        match part {
            Part::Hidden(value) => placed.push(Placed::Hidden(value)),
            Part::Call(fields) => {
                if let Some(call) = calls.next() {
                    placed.push(Placed::Call(call, fields));
                }
            }
            Part::Text(stored_length, fields) => {
                // Redaction may have changed the lengths, so the last part takes what is left.
                let length = if Some(index) == last_text {
                    text.len()
                } else {
                    text.floor_char_boundary(stored_length)
                };
                placed.push(Placed::Text(&text[..length], fields));
                text = &text[length..];
            }
        }
    }
    placed.push(Placed::Text(text, Map::new()));
    placed.retain(|part| !matches!(part, Placed::Text(text, _) if text.trim().is_empty()));
    placed.extend(calls.map(|call| Placed::Call(call, Map::new())));
    placed
}
