//! Narrows a JSON Schema to the part that providers can make a reply fit.
//!
//! What is left out is still checked once the reply has arrived.

use serde_json::{Map, Value, json};

use super::format::items_of;

// The lowest limits of OpenAI and Anthropic.
const MAX_DEPTH: usize = 10;
const MAX_UNIONS: usize = 16;

/// Returns the narrowed schema, or `None` for what providers cannot express, such as a map, a tuple
/// or a recursive type.
pub(super) fn strict(schema: &Value) -> Option<Value> {
    schema.get("properties")?;
    let mut unions = 0;
    let root = narrow(schema, 0, &mut unions)?;
    if unions > MAX_UNIONS || root.get("anyOf").is_some() {
        return None;
    }
    Some(root)
}

/// Narrows a schema at some depth, and adds the number of its unions to `unions`.
fn narrow(schema: &Value, depth: usize, unions: &mut usize) -> Option<Value> {
    if depth >= MAX_DEPTH {
        return None;
    }
    let mut kept = supported_keywords(schema.as_object()?, depth, unions)?;
    let kind = kept.get("type").cloned().unwrap_or_default();
    let allows = |name: &str| match &kind {
        Value::Array(kinds) => kinds.contains(&name.into()),
        kind => kind == name,
    };
    let has_alternatives = kept.contains_key("anyOf");
    if has_alternatives || kind.is_array() {
        *unions += 1;
    }

    let allows_anything = kind.is_null() && !has_alternatives;
    let allows_any_items = allows("array") && !kept.contains_key("items");
    if allows_anything || allows_any_items {
        return None;
    }
    if allows("object") {
        require_all(&mut kept, &schema["required"], unions)?;
    }
    // Anthropic refuses `enum` beside a list of types, and the values say what the types are.
    if kind.is_array()
        && let Some(Value::Array(values)) = kept.get("enum")
        && values
            .iter()
            .all(|value| value.is_string() || value.is_null())
    {
        let texts: Vec<_> = values.iter().filter(|value| value.is_string()).collect();
        let mut alternatives = vec![json!({"type": "string", "enum": texts})];
        alternatives.extend(
            values
                .contains(&Value::Null)
                .then(|| json!({"type": "null"})),
        );
        kept.retain(|keyword, _| keyword == "description");
        kept.insert("anyOf".into(), alternatives.into());
    } else if kind.is_array() {
        kept.remove("enum");
    }
    Some(kept.into())
}

/// Makes every property of an object required, as providers need. One that was optional may be
/// null instead. Those that were required keep their order, and come first.
fn require_all(object: &mut Map<String, Value>, stated: &Value, unions: &mut usize) -> Option<()> {
    let properties = object.get_mut("properties")?.as_object_mut()?;
    let mut required = stated.as_array().cloned().unwrap_or_default();
    required.retain(|name| {
        name.as_str()
            .is_some_and(|name| properties.contains_key(name))
    });
    for (name, property) in properties {
        if required.iter().any(|listed| listed == name) {
            continue;
        }
        required.push(name.clone().into());
        if !allows_null(property) {
            *unions += 1;
            *property = json!({"anyOf": [property.take(), {"type": "null"}]});
        }
    }
    object.insert("required".into(), required.into());
    object.insert("additionalProperties".into(), false.into());
    Some(())
}

fn allows_null(schema: &Value) -> bool {
    schema["type"] == "null"
        || items_of(schema.get("type")).contains(&"null".into())
        || items_of(schema.get("anyOf")).iter().any(allows_null)
}

/// Returns the keywords that providers understand, with the schemas inside them narrowed.
fn supported_keywords(
    keywords: &Map<String, Value>,
    depth: usize,
    unions: &mut usize,
) -> Option<Map<String, Value>> {
    let mut narrow_inner = |schema: &Value| narrow(schema, depth + 1, unions);
    let mut kept = Map::new();
    for (keyword, value) in keywords {
        match keyword.as_str() {
            "type" | "description" | "enum" | "const" => {
                kept.insert(keyword.clone(), value.clone());
            }
            "items" => {
                kept.insert(keyword.clone(), narrow_inner(value)?);
            }
            "anyOf" | "oneOf" => {
                let alternatives = value.as_array()?.iter().map(&mut narrow_inner);
                kept.insert("anyOf".into(), alternatives.collect::<Option<_>>()?);
            }
            "properties" => {
                let mut properties = Map::new();
                for (name, schema) in value.as_object()? {
                    properties.insert(name.clone(), narrow_inner(schema)?);
                }
                kept.insert(keyword.clone(), properties.into());
            }
            "additionalProperties" if value != false => return None,
            "$ref" | "allOf" | "patternProperties" | "prefixItems" => return None,
            _ => {}
        }
    }
    Some(kept)
}
