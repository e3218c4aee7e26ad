//! The part of JSON Schema 2020-12 that is derived from ordinary Rust types.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Number, Value};

const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";
const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];
/// The keywords that only describe a value.
const ANNOTATIONS: [&str; 9] = [
    "$comment",
    "default",
    "deprecated",
    "description",
    "examples",
    "format",
    "readOnly",
    "title",
    "writeOnly",
];

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Schema {
    /// `true` accepts every value, and `false` none.
    Constant(bool),
    Keywords(Box<Keywords>),
}

/// The keywords of one schema. Each field has the meaning that the standard gives its name.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Keywords {
    #[serde(rename = "$defs")]
    definitions: BTreeMap<String, Schema>,
    #[serde(rename = "$ref")]
    pub reference: Option<String>,
    #[serde(rename = "type")]
    pub types: Option<Types>,
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
    #[serde(rename = "const", deserialize_with = "present")]
    pub constant: Option<Value>,
    pub minimum: Option<Number>,
    pub maximum: Option<Number>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub min_items: Option<usize>,
    pub max_items: Option<usize>,
    pub unique_items: bool,
    pub prefix_items: Vec<Schema>,
    pub items: Option<Schema>,
    pub required: Vec<String>,
    pub properties: BTreeMap<String, Schema>,
    pub additional_properties: Option<Schema>,
    pub all_of: Vec<Schema>,
    pub any_of: Option<Vec<Schema>>,
    pub one_of: Option<Vec<Schema>>,
    pub not: Option<Schema>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// The value of the keyword `type`.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Types {
    One(String),
    Several(Vec<String>),
}

impl Types {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

/// Reads a field for which null is a value, and not the lack of one.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Schema {
    /// Reads a schema. Fails if it has anything that would go unchecked.
    pub fn read(schema: &Value) -> Result<Self, String> {
        let root =
            Self::deserialize(schema).map_err(|_| "it is no JSON Schema of draft 2020-12")?;
        let mut pending = vec![&root];
        while let Some(next) = pending.pop() {
            let Self::Keywords(keywords) = next else {
                continue;
            };
            if let Some(part) = keywords.unsupported_part(&root) {
                return Err(format!(
                    "it has {part:?}, which needs the feature json-schema of colossus-sdk"
                ));
            }
            pending.extend(keywords.subschemas());
        }
        Ok(root)
    }

    /// Returns what a reference in this root schema leads to: the root, or one of its definitions.
    pub fn resolve(&self, reference: &str) -> Option<&Self> {
        match self {
            _ if reference == "#" => Some(self),
            Self::Keywords(root) => {
                let name = reference.strip_prefix("#/$defs/")?;
                root.definitions
                    .get(name)
                    .filter(|_| !name.contains(['/', '~', '%']))
            }
            Self::Constant(_) => None,
        }
    }
}

impl Keywords {
    /// Returns a keyword, a type or a reference that cannot be checked, if there is one.
    fn unsupported_part(&self, root: &Schema) -> Option<&String> {
        let is_harmless = |name: &str, value: &Value| {
            ANNOTATIONS.contains(&name)
                || name.starts_with("x-")
                || (name == "$schema" && value == DRAFT)
        };
        let keyword = self
            .others
            .iter()
            .find(|(name, value)| !is_harmless(name, value))
            .map(|(name, _)| name);
        let mut types = self.types.iter().flat_map(Types::names);
        let type_name = types.find(|name| !TYPES.contains(&name.as_str()));
        let reference = self
            .reference
            .as_ref()
            .filter(|reference| root.resolve(reference).is_none());
        keyword.or(type_name).or(reference)
    }

    fn subschemas(&self) -> impl Iterator<Item = &Schema> {
        let named = self.definitions.values().chain(self.properties.values());
        let alternatives = self.any_of.iter().chain(&self.one_of).flatten();
        let single = [&self.items, &self.additional_properties, &self.not]
            .into_iter()
            .flatten();
        named
            .chain(alternatives)
            .chain(single)
            .chain(&self.prefix_items)
            .chain(&self.all_of)
    }
}
