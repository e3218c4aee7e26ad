//! The schemas that `api schema` prints, and their copy in `docs/api.schema.json`.

use serde_json::{Map, Value, json};

use super::SCHEMA;

const PATH: &str = "../docs/api.schema.json";
const REFERENCE_PREFIX: &str = "#/$defs/";
/// Starts the name of a type as the runtime reads it. Such a type can have more optional fields
/// than it has when it is written.
const INPUT_PREFIX: &str = "Input.";

/// One of the schemas in the description.
struct Place<'a> {
    /// Such as `runs.start reply`.
    name: String,
    /// Whether the client writes what it describes.
    is_input: bool,
    schema: &'a mut Value,
}

/// Finds every schema in a description.
fn places(description: &mut Value) -> Vec<Place<'_>> {
    let mut places = Vec::new();
    for (section, entries) in description.as_object_mut().unwrap() {
        let input_part = if section == "client_requests" {
            "reply"
        } else {
            "request"
        };
        let entries: Vec<_> = match &**section {
            "initialize" => vec![(section, entries)],
            _ => entries.as_object_mut().unwrap().iter_mut().collect(),
        };
        for (name, entry) in entries {
            for (part, schema) in entry.as_object_mut().unwrap() {
                if ["request", "reply", "event"].contains(&&**part) {
                    let name = format!("{name} {part}");
                    places.push(Place {
                        name,
                        is_input: part == input_part,
                        schema,
                    });
                }
            }
        }
    }
    places
}

/// Calls `visit` with the text of every `$ref` in a value.
fn for_each_reference(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| for_each_reference(item, visit)),
        Value::Object(fields) => {
            if let Some(Value::String(reference)) = fields.get_mut("$ref") {
                visit(reference);
            }
            fields
                .values_mut()
                .for_each(|field| for_each_reference(field, visit));
        }
        _ => {}
    }
}

#[track_caller]
fn assert_references_resolve(document: &Value, what: &str) {
    for_each_reference(&mut document.clone(), &mut |reference| {
        let target = reference
            .strip_prefix('#')
            .and_then(|pointer| document.pointer(pointer));
        assert!(
            target.is_some(),
            "{what} refers to {reference}, which it does not have"
        );
    });
}

#[test]
fn every_schema_is_valid_and_stands_alone() {
    let mut description = SCHEMA.clone();
    let places = places(&mut description);
    assert!(places.len() > 2 * super::operations().len());

    for Place { name, schema, .. } in places {
        assert_eq!(
            schema["$schema"],
            "https://json-schema.org/draft/2020-12/schema"
        );
        if let Err(fault) = jsonschema::meta::validate(schema) {
            panic!("{name} is no JSON Schema: {fault}");
        }
        assert_references_resolve(schema, &name);
    }
}

#[test]
fn the_schema_file_is_current() {
    let current = with_shared_definitions(SCHEMA.clone());
    assert_references_resolve(&current, PATH);
    if std::env::var_os("REGENERATE").is_some() {
        std::fs::write(PATH, one_entry_on_each_line(&current)).unwrap();
    }

    let written: Value = serde_json::from_slice(&std::fs::read(PATH).unwrap()).unwrap();
    assert!(
        written == current,
        "run `REGENERATE=1 cargo test --workspace --test e2e schema_file`"
    );
}

/// Moves every named type to one `$defs` at the top, so that a change to a type changes one line.
fn with_shared_definitions(mut description: Value) -> Value {
    let mut shared = Map::new();
    for Place {
        is_input, schema, ..
    } in places(&mut description)
    {
        let prefix = if is_input { INPUT_PREFIX } else { "" };
        let shared_prefix = format!("{REFERENCE_PREFIX}{prefix}");
        let own_place = format!("{shared_prefix}{}", schema["title"].as_str().unwrap());
        for_each_reference(schema, &mut |reference| {
            *reference = match reference.as_str() {
                "#" => own_place.clone(),
                _ => reference.replace(REFERENCE_PREFIX, &shared_prefix),
            };
        });

        let fields = schema.as_object_mut().unwrap();
        fields.remove("$schema");
        let title = fields.remove("title").unwrap();
        let title = title.as_str().unwrap();
        let mut definitions = match fields.remove("$defs") {
            Some(Value::Object(definitions)) => definitions,
            _ => Map::new(),
        };
        // Most requests have no type of their own, and are all called this.
        if title != "Request" {
            definitions.insert(title.into(), schema.take());
            *schema = json!({"$ref": format!("{shared_prefix}{title}")});
        }

        for (name, definition) in definitions {
            let first = shared
                .entry(format!("{prefix}{name}"))
                .or_insert(definition.clone());
            assert!(
                *first == definition,
                "two types are called {name}; rename one's schema"
            );
        }
    }
    description["$defs"] = shared.into();
    description
}

/// Writes an object of objects, with each inner entry on a line of its own.
fn one_entry_on_each_line(description: &Value) -> String {
    let write_section = |name: &str| {
        let entries = description[name].as_object().unwrap().iter();
        let lines: Vec<_> = entries
            .map(|(key, entry)| format!("    \"{key}\": {entry}"))
            .collect();
        format!("  \"{name}\": {{\n{}\n  }}", lines.join(",\n"))
    };
    let sections = [
        "operations",
        "client_requests",
        "initialize",
        "sidecar_requests",
        "$defs",
    ]
    .map(write_section);
    format!("{{\n{}\n}}\n", sections.join(",\n"))
}
