//! Adapts the schema of a tool's arguments to a provider. The gateway still checks each call
//! against the tool's own schema.

use std::borrow::Cow;

use colossus_core::contracts::{ToolSpec, provider_name, sha256_hex};
use colossus_core::ports::ModelRequest;
use serde_json::{Map, Value};

use super::format::{Profile, WholeCall};

/// llama.cpp writes a bound out as that many repetitions, and drops every tool's grammar if there
/// are too many.
const MAX_GRAMMAR_BOUND: u64 = 1000;
const BOUNDS: [&str; 4] = ["minLength", "maxLength", "minItems", "maxItems"];
const MAX_NAME_BYTES: usize = 64;

/// Returns a tool's schema as this provider takes it.
pub(super) fn offered_schema(tool: &ToolSpec, profile: &Profile) -> Value {
    let mut schema = tool.schema.clone();
    if profile.quirks.makes_grammar {
        remove_large_bounds(&mut schema);
    }
    if profile.quirks.plain_argument_names {
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            rename(properties, |name| plain_name(name).into_owned());
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            for name in required {
                *name = plain_name(name.as_str().unwrap_or_default()).into();
            }
        }
    }
    schema
}

/// Returns the arguments of an earlier call under the names that were offered, if any differs.
pub(super) fn with_offered_names(arguments: &str) -> Option<String> {
    let mut arguments: Map<String, Value> = serde_json::from_str(arguments).ok()?;
    arguments.keys().find(|name| !is_plain(name))?;
    rename(&mut arguments, |name| plain_name(name).into_owned());
    Some(Value::Object(arguments).to_string())
}

/// Returns the arguments of a new call under the tool's own names, if any differs.
pub(super) fn with_own_names(
    call: &WholeCall,
    request: &ModelRequest<'_>,
    profile: &Profile,
) -> Option<String> {
    if !profile.quirks.plain_argument_names {
        return None;
    }
    let tool = request
        .tools()
        .iter()
        .find(|tool| provider_name(&tool.name) == call.name)?;
    let properties = tool.schema["properties"].as_object()?;
    let renamed: Vec<_> = properties.keys().filter(|name| !is_plain(name)).collect();
    if renamed.is_empty() {
        return None;
    }
    let mut arguments: Map<String, Value> = serde_json::from_str(&call.arguments).ok()?;
    rename(&mut arguments, |name| {
        let own = renamed.iter().find(|own| plain_name(own) == name);
        own.map_or(name, |own| own.as_str()).into()
    });
    Some(Value::Object(arguments).to_string())
}

fn rename(fields: &mut Map<String, Value>, new_name: impl Fn(&str) -> String) {
    let old = std::mem::take(fields).into_iter();
    *fields = old.map(|(name, value)| (new_name(&name), value)).collect();
}

fn is_plain(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain_character)
}

fn is_plain_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

/// Returns a name such as `$top` as `top_` and a hash, which keeps it apart from `top`.
fn plain_name(name: &str) -> Cow<'_, str> {
    if is_plain(name) {
        return name.into();
    }
    let words: Vec<_> = name
        .split(|character| !is_plain_character(character))
        .filter(|word| !word.is_empty())
        .collect();
    format!("{:.56}_{}", words.join("_"), &sha256_hex(name)[..6]).into()
}

fn remove_large_bounds(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => keywords.retain(|keyword, value| {
            remove_large_bounds(value);
            !(BOUNDS.contains(&keyword.as_str()) && value.as_u64() > Some(MAX_GRAMMAR_BOUND))
        }),
        Value::Array(schemas) => schemas.iter_mut().for_each(remove_large_bounds),
        _ => {}
    }
}
