//! Makes a portable copy of an untrusted JSON Schema: one that every provider takes, and that
//! accepts at least what the original does.

use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 10;
const MAX_NODES: usize = 600;
/// The most that a copy's property names and `enum` values may hold. References could otherwise
/// repeat them hundreds of times.
const MAX_BYTES: usize = 256 << 10;
const MAX_DESCRIPTION_BYTES: usize = 500;
const MAX_ENUM_VALUES: usize = 200;
const MAX_CHOICES: usize = 32;
const MAX_REFERENCE_HOPS: usize = 16;
const TYPES: [&str; 7] = [
    "object", "array", "string", "number", "integer", "boolean", "null",
];
const NUMBER_BOUNDS: [&str; 2] = ["minimum", "maximum"];
const COUNT_BOUNDS: [&str; 4] = ["minLength", "maxLength", "minItems", "maxItems"];

type Schema = Map<String, Value>;

/// Copies the schema of a tool's arguments. The copy is an object with properties, whatever the
/// original's root was.
#[cfg(feature = "mcp")]
pub(crate) fn portable_arguments(schema: &Value) -> Value {
    let mut root = Copier::new(schema).copy(schema, 0);
    // Providers take no choice at the root, so the root gets the properties of every choice.
    let choices = root.remove("anyOf").unwrap_or_default();
    for choice in choices.as_array().into_iter().flatten() {
        for (name, property) in choice["properties"].as_object().into_iter().flatten() {
            let known = &mut root.entry("properties").or_insert(json!({}))[name];
            *known = if known.is_null() || known == property {
                property.clone()
            } else {
                json!({"anyOf": [known.take(), property]})
            };
        }
    }
    root.retain(|name, _| matches!(&**name, "properties" | "required" | "additionalProperties"));
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert(json!({}));
    root.into()
}

/// Copies the schema of one argument, whose references point into `document`.
#[cfg(feature = "integrations")]
pub(crate) fn portable(schema: &Value, document: &Value) -> Value {
    Copier::new(document).copy(schema, 1).into()
}

/// Follows `$ref` within the document. Nothing is fetched, and a dead end gives null.
pub(crate) fn resolved<'a>(mut value: &'a Value, document: &'a Value) -> &'a Value {
    for _ in 0..MAX_REFERENCE_HOPS {
        let Some(reference) = value["$ref"].as_str() else {
            return value;
        };
        value = reference
            .strip_prefix('#')
            .and_then(|pointer| document.pointer(pointer))
            .unwrap_or(&Value::Null);
    }
    &Value::Null
}

/// Makes one copy, and counts how much more may go into it.
struct Copier<'a> {
    document: &'a Value,
    nodes_left: usize,
    bytes_left: usize,
}

impl<'a> Copier<'a> {
    fn new(document: &'a Value) -> Self {
        Self {
            document,
            nodes_left: MAX_NODES,
            bytes_left: MAX_BYTES,
        }
    }

    /// Copies a schema. What is too deep or too much, as in a cycle, becomes "anything".
    fn copy(&mut self, given: &Value, depth: usize) -> Schema {
        let mut copy = Schema::new();
        if depth > MAX_DEPTH || self.nodes_left == 0 || self.bytes_left == 0 {
            return copy;
        }
        self.nodes_left -= 1;
        let schema = resolved(given, self.document);

        let types = types_of(schema);
        match types[..] {
            [] => {}
            [only] => set(&mut copy, "type", only),
            _ => set(&mut copy, "type", &types[..]),
        }
        // A description beside a reference overrides that of its target.
        let own_description = given["description"].as_str();
        if let Some(text) = own_description.or(schema["description"].as_str()) {
            let end = text.floor_char_boundary(MAX_DESCRIPTION_BYTES);
            set(&mut copy, "description", &text[..end]);
        }
        copy_bounds(schema, &mut copy);
        self.copy_enum(schema, &mut copy);
        if types.contains(&"array") {
            self.copy_items(schema, depth, &mut copy);
        }
        self.copy_properties(schema, depth, &mut copy);
        self.copy_choices(schema, depth, &mut copy);
        for part in schema["allOf"].as_array().into_iter().flatten() {
            merge(&mut copy, self.copy(part, depth + 1));
        }
        if schema["nullable"] == true {
            allow_null(&mut copy);
        }
        copy
    }

    fn copy_enum(&mut self, schema: &Value, copy: &mut Schema) {
        let values = match (schema["enum"].as_array(), schema.get("const")) {
            (Some(values), _) => &values[..],
            (None, Some(value)) => std::slice::from_ref(value),
            (None, None) => return,
        };
        if values.is_empty() || values.len() > self.nodes_left.min(MAX_ENUM_VALUES) {
            return;
        }
        if self.reserve(values.iter().map(|value| value.to_string().len()).sum()) {
            self.nodes_left -= values.len() / 4;
            set(copy, "enum", values);
        }
    }

    fn copy_items(&mut self, schema: &Value, depth: usize, copy: &mut Schema) {
        // Beside `prefixItems`, `items` holds only for the later items, so it would be too strict.
        let items = match schema.get("prefixItems") {
            Some(_) => &Value::Null,
            None => &schema["items"],
        };
        set(copy, "items", self.copy(items, depth + 1));
    }

    fn copy_properties(&mut self, schema: &Value, depth: usize, copy: &mut Schema) {
        let Some(properties) = schema["properties"].as_object() else {
            return;
        };
        if !self.reserve(properties.keys().take(MAX_NODES).map(String::len).sum()) {
            return;
        }
        let mut copied = Map::new();
        for (name, property) in properties.iter().take(MAX_NODES) {
            copied.insert(name.clone(), self.copy(property, depth + 1).into());
        }
        set(copy, "properties", copied);

        // OpenAPI requires a read-only property only in a response.
        let is_input = |name: &&Value| {
            let property = name.as_str().and_then(|name| properties.get(name));
            property.is_some_and(|property| resolved(property, self.document)["readOnly"] != true)
        };
        let required: Vec<_> = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(is_input)
            .take(properties.len().min(MAX_NODES))
            .cloned()
            .collect();
        if !required.is_empty() {
            set(copy, "required", required);
        }
    }

    /// Copies `anyOf`, or `oneOf` as the looser `anyOf`.
    fn copy_choices(&mut self, schema: &Value, depth: usize, copy: &mut Schema) {
        let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) else {
            return;
        };
        if (1..=MAX_CHOICES).contains(&choices.len()) {
            let copies = choices.iter().map(|choice| self.copy(choice, depth + 1));
            set(copy, "anyOf", copies.collect::<Vec<_>>());
        }
    }

    /// Counts bytes against the limit, and says whether they fit. Once some do not, nothing does.
    fn reserve(&mut self, bytes: usize) -> bool {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        self.bytes_left > 0
    }
}

fn set(schema: &mut Schema, keyword: &str, value: impl Into<Value>) {
    schema.insert(keyword.into(), value.into());
}

/// Returns the standard types that a schema names, as one or as a list.
fn types_of(schema: &Value) -> Vec<&str> {
    let named = match &schema["type"] {
        Value::Array(names) => &names[..],
        name => std::slice::from_ref(name),
    };
    let names = named.iter().filter_map(Value::as_str);
    names.filter(|name| TYPES.contains(name)).collect()
}

fn copy_bounds(schema: &Value, copy: &mut Schema) {
    for keyword in NUMBER_BOUNDS {
        if schema[keyword].is_number() {
            set(copy, keyword, schema[keyword].clone());
        }
    }
    for keyword in COUNT_BOUNDS {
        if schema[keyword].is_u64() {
            set(copy, keyword, schema[keyword].clone());
        }
    }
}

/// Merges one part of an `allOf` into a copy. Of any other keyword that both have, the first wins.
fn merge(copy: &mut Schema, part: Schema) {
    for (keyword, value) in part {
        match (copy.get_mut(&keyword), value) {
            (Some(Value::Object(known)), Value::Object(more)) if keyword == "properties" => {
                known.extend(more);
            }
            (Some(Value::Array(known)), Value::Array(mut more)) if keyword == "required" => {
                more.retain(|name| !known.contains(name));
                known.extend(more);
            }
            (Some(_), _) => {}
            (None, value) => set(copy, &keyword, value),
        }
    }
}

/// Says in plain JSON Schema what OpenAPI 3.0 says with `nullable`.
fn allow_null(copy: &mut Schema) {
    for (keyword, null) in [
        ("type", json!("null")),
        ("enum", Value::Null),
        ("anyOf", json!({"type": "null"})),
    ] {
        let Some(allowed) = copy.get_mut(keyword) else {
            continue;
        };
        let mut values = match allowed.take() {
            Value::Array(values) => values,
            only => vec![only],
        };
        if !values.contains(&null) {
            values.push(null);
        }
        *allowed = values.into();
    }
}

#[test]
fn a_copy_stays_small_however_often_a_large_part_is_referred_to() {
    let large = "x".repeat(100_000);
    for part in [
        json!({"const": large}),
        json!({"properties": {&large: {}}, "required": [large]}),
    ] {
        let properties: Map<_, _> = (0..500)
            .map(|number| (number.to_string(), json!({"$ref": "#/$defs/part"})))
            .collect();
        let schema = json!({"properties": properties, "$defs": {"part": part}});
        let copy = Value::from(Copier::new(&schema).copy(&schema, 0));
        assert_eq!(copy["properties"].as_object().unwrap().len(), 500);
        assert!(copy.to_string().len() < 2 * MAX_BYTES);
    }
}
