//! Mends the slips in a model's JSON that have only one reading, and says what a tool takes.

use serde_json::{Map, Value};

/// The most digits that a fraction keeps exactly.
const MAX_FRACTION_DIGITS: usize = 15;
const MAX_LISTED_FIELDS: usize = 40;

/// Returns a call's arguments with their slips mended, or `None` if there is nothing to mend.
pub(super) fn mended(arguments: &str, schema: &Value) -> Option<String> {
    let mut value = serde_json::from_str(arguments).ok()?;
    mend(&mut value, schema).then(|| value.to_string())
}

/// Changes the parts of a value whose type the schema refuses, where it is plain what was meant.
/// Returns whether it changed any.
///
/// - A text that holds a number, a boolean, a list or an object becomes that.
/// - A whole number becomes its digits.
/// - A null field that is not required is removed. A provider that holds a reply to a schema fills
///   every field, so null is how its model leaves one out.
pub(crate) fn mend(value: &mut Value, schema: &Value) -> bool {
    let mut is_changed = false;
    if let Some(types) = allowed_types(schema)
        && !types.iter().any(|name| has_type(value, name))
        && let Some(converted) = convert(value, &types)
    {
        *value = converted;
        is_changed = true;
    }

    // With several alternatives of its type, nothing says which one the value is meant for.
    let mut fitting =
        alternatives(schema).filter(|alternative| may_have_type_of(alternative, value));
    let only_alternative = fitting.next().filter(|_| fitting.next().is_none());
    drop(fitting);
    if let Some(alternative) = only_alternative {
        is_changed |= mend(value, alternative);
    }

    match value {
        Value::Object(fields) => is_changed |= mend_fields(fields, schema),
        Value::Array(items) if schema.get("prefixItems").is_none() => {
            for item in items {
                is_changed |= mend(item, &schema["items"]);
            }
        }
        _ => {}
    }
    is_changed
}

fn mend_fields(fields: &mut Map<String, Value>, schema: &Value) -> bool {
    let mut is_changed = false;
    fields.retain(|name, field| {
        let Some(field_schema) = schema["properties"].get(name) else {
            if schema.get("patternProperties").is_none() {
                is_changed |= mend(field, &schema["additionalProperties"]);
            }
            return true;
        };
        let is_left_out =
            field.is_null() && !is_required(schema, name) && !may_have_type_of(field_schema, field);
        is_changed |= is_left_out || mend(field, field_schema);
        !is_left_out
    });
    is_changed
}

/// Returns the value as one of these types, if nothing is lost by that.
fn convert(value: &Value, types: &[&str]) -> Option<Value> {
    let converted = match value {
        Value::String(text) if text.eq_ignore_ascii_case("true") => true.into(),
        Value::String(text) if text.eq_ignore_ascii_case("false") => false.into(),
        Value::String(text) => match serde_json::from_str(text).ok()? {
            Value::Null => return None,
            Value::Number(number) if number.is_f64() && digit_count(text) > MAX_FRACTION_DIGITS => {
                return None;
            }
            parsed => parsed,
        },
        Value::Number(number) if !number.is_f64() => number.to_string().into(),
        _ => return None,
    };
    let fits = types.iter().any(|name| has_type(&converted, name));
    fits.then_some(converted)
}

fn digit_count(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

/// Names an object's fields with their types, such as `"path": string, "limit"?: integer`. Returns
/// `None` if the schema lists none.
pub(super) fn signature(schema: &Value) -> Option<String> {
    let mut fields: Vec<_> = schema["properties"].as_object()?.iter().collect();
    fields.sort_by_key(|(name, _)| !is_required(schema, name));

    let mut parts = Vec::new();
    for (name, field) in fields.into_iter().take(MAX_LISTED_FIELDS) {
        let mark = if is_required(schema, name) { "" } else { "?" };
        let mut types = allowed_types(field).unwrap_or(vec!["any"]);
        types.retain(|name| *name != "null");
        parts.push(format!("{name:?}{mark}: {}", types.join(" or ")));
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Returns the names of the types that a schema allows, or `None` if it does not say.
fn allowed_types(schema: &Value) -> Option<Vec<&str>> {
    match &schema["type"] {
        Value::String(name) => Some(vec![name]),
        Value::Array(names) => Some(names.iter().filter_map(Value::as_str).collect()),
        _ => {
            let of_each: Vec<_> = alternatives(schema)
                .map(allowed_types)
                .collect::<Option<_>>()?;
            (!of_each.is_empty()).then(|| of_each.concat())
        }
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["anyOf", "oneOf"].map(|keyword| schema[keyword].as_array());
    lists.into_iter().flatten().flatten()
}

fn may_have_type_of(schema: &Value, value: &Value) -> bool {
    allowed_types(schema).is_none_or(|types| types.iter().any(|name| has_type(value, name)))
}

pub(super) fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            let is_whole = number.as_f64().is_some_and(|number| number.fract() == 0.0);
            name == "number" || (name == "integer" && is_whole)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn is_required(schema: &Value, field: &str) -> bool {
    let required = schema["required"].as_array();
    required.is_some_and(|names| names.iter().any(|name| name == field))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mended_field(schema: Value, value: Value) -> Option<Value> {
        let schema = json!({"type": "object", "properties": {"field": schema}});
        let json = mended(&json!({"field": value}).to_string(), &schema)?;
        Some(serde_json::from_str(&json).unwrap())
    }

    #[test]
    fn a_value_with_one_reading_is_mended() {
        for (schema, written, meant) in [
            (json!({"type": ["integer", "null"]}), json!("2"), json!(2)),
            (json!({"type": "number"}), json!("-1.50"), json!(-1.5)),
            (json!({"type": "boolean"}), json!("True"), json!(true)),
            (json!({"type": "string"}), json!(7), json!("7")),
            (
                json!({"type": "array", "items": {"type": "integer"}}),
                json!(r#"["1", 2]"#),
                json!([1, 2]),
            ),
            (
                json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}),
                json!("3"),
                json!(3),
            ),
        ] {
            assert_eq!(mended_field(schema, written), Some(json!({"field": meant})));
        }
        assert_eq!(
            mended_field(json!({"type": "string"}), Value::Null),
            Some(json!({}))
        );
    }

    #[test]
    fn a_value_that_fits_or_would_lose_something_stays() {
        for (schema, written) in [
            (json!({"type": ["integer", "string"]}), json!("2")),
            (json!({}), json!("2")),
            (json!({"type": ["string", "null"]}), Value::Null),
            (json!({"type": "integer"}), json!("007")),
            (json!({"type": "integer"}), json!("1,000")),
            (json!({"type": "integer"}), json!("2.5")),
            (
                json!({"type": "integer"}),
                json!("123456789012345678901234567890"),
            ),
            (json!({"type": ["integer", "null"]}), json!("null")),
            (json!({"type": "boolean"}), json!(1)),
            (json!({"type": "string"}), json!(1.10)),
            (json!({"type": "string"}), json!({"a": 1})),
        ] {
            assert_eq!(mended_field(schema, written.clone()), None, "{written}");
        }
    }
}
