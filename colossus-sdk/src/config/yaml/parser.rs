//! Reads and writes YAML 1.2.

use colossus_core::contracts::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::{Path, Segment, Track};
use serde_saphyr::{Error as YamlError, Options};

use super::size::Size;
use crate::base::{invalid, nearest};

/// Reads one document. An error gives `name`, the line and the field.
pub(crate) fn read<T: DeserializeOwned>(text: &str, name: &str, size: Size) -> Result<T> {
    let mut track = Track::new();
    let parsed =
        serde_saphyr::with_deserializer_from_str_with_options(text, options(size), |yaml| {
            T::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
        });
    parsed.map_err(|fault| {
        let (cause, remedy) = explain(&fault, field_name(&track.path()).as_deref());
        let place = fault
            .location()
            .map_or_else(|| name.into(), |at| format!("{name}, line {}", at.line()));
        invalid(format!("{place}: {cause}")).with_remedy(remedy)
    })
}

/// Writes a configuration, or a part of one.
pub(crate) fn write(value: &impl Serialize) -> Result<String> {
    serde_saphyr::to_string(value)
        .map_err(|cause| invalid("the configuration cannot be written").with_source(cause))
}

/// Writes a path like `sandbox.filesystem[0].mode`. A key that could not be read is left out.
fn field_name(path: &Path) -> Option<String> {
    let is_named = path
        .iter()
        .any(|segment| !matches!(segment, Segment::Unknown));
    is_named.then(|| path.to_string().trim_end_matches(".?").into())
}

fn options(size: Size) -> Options {
    let mut options = serde_saphyr::options! {
        // `no`, `off` and `1_000` are text. Only YAML 1.1 made booleans and numbers of them.
        strict_booleans: true,
        allow_numeric_underscores: false,
        // A list or a group whose entries are all commented out is empty.
        null_as_string: true,
        with_snippet: false,
    };
    match size {
        Size::Small => {
            options.budget = serde_saphyr::budget! {
                max_depth: 48,
                max_nodes: 100_000,
                max_aliases: 1000,
                max_total_scalar_bytes: 4 << 20,
            };
            options.alias_limits =
                serde_saphyr::alias_limits! { max_total_replayed_events: 50_000 };
        }
        #[cfg(feature = "integrations")]
        Size::Large => {
            options.budget = serde_saphyr::budget! {
                max_depth: 100,
                max_nodes: 4 << 20,
                max_events: 8 << 20,
                max_total_scalar_bytes: 64 << 20,
            };
        }
    }
    options
}

/// Gives an error's cause and remedy. Neither quotes a value of the wrong kind, which may be a
/// secret that was pasted in.
fn explain(fault: &YamlError, field_name: Option<&str>) -> (String, String) {
    let field = field_name.unwrap_or("the document");
    let must_be = |expected: &str| {
        let (kind, remedy) = describe_kind(expected);
        (format!("{field} must be {kind}"), remedy.into())
    };
    match fault {
        YamlError::AliasError { error, .. } => explain(error, field_name),
        YamlError::SerdeUnknownField {
            field: name,
            expected,
            ..
        } => (format!("unknown field `{name}`"), suggest(name, expected)),
        YamlError::SerdeUnknownVariant {
            variant, expected, ..
        } => (
            format!("{field} has the unknown value `{variant}`"),
            suggest(variant, expected),
        ),
        YamlError::SerdeMissingField { field: name, .. } => (
            format!("{field} is missing the field `{name}`"),
            "add it".into(),
        ),
        YamlError::InvalidScalar { ty, .. } => must_be(ty),
        YamlError::Unexpected { expected, .. } => must_be(expected),
        YamlError::SerdeInvalidType { expected, .. }
        | YamlError::SerdeInvalidValue { expected, .. } => must_be(expected),
        YamlError::InvalidBooleanStrict { .. } => must_be("boolean"),
        YamlError::NullIntoString { .. } => must_be("string"),
        YamlError::ExternallyTaggedEnumExpectedScalarOrMapping { .. } => must_be("enum"),
        YamlError::NumericUnderscoresDisabled { .. } => (
            format!("{field} has `_` in a number, which YAML 1.2 does not allow"),
            "write only the digits".into(),
        ),
        YamlError::Budget { .. } => (
            "the document is too large, too deeply nested, or has too many aliases".into(),
            "make it smaller".into(),
        ),
        YamlError::DuplicateMappingKey { key: Some(key), .. } => (
            format!("{field} has `{key}` twice"),
            "merge the two, or remove one".into(),
        ),
        YamlError::MultipleDocuments { .. } => (
            "the file has several documents".into(),
            "remove the `---` between them".into(),
        ),
        YamlError::Eof { .. } => (
            format!("{field} is empty or cut short"),
            "write it out".into(),
        ),
        other => {
            let cause = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause =
                field_name.map_or_else(|| cause.clone(), |field| format!("in {field}, {cause}"));
            let remedy = "correct the YAML: indent with spaces, and quote text that has `: ` or \
                          starts with `*`";
            (cause, remedy.into())
        }
    }
}

/// What the parser or serde expected, in a user's words, and how to write one.
fn describe_kind(expected: &str) -> (&str, &'static str) {
    const DIGITS: &str = "write digits alone, with no unit and no quotes";
    let mut words = expected.trim_start_matches("a ").split(' ');
    match words.next().unwrap_or_default() {
        "u8" => ("a whole number from 0 to 255", DIGITS),
        "u16" => ("a whole number from 0 to 65535", DIGITS),
        "u32" => ("a whole number from 0 to 4294967295", DIGITS),
        "u64" | "u128" | "usize" => ("a whole number that is not negative", DIGITS),
        "i8" | "i16" | "i32" | "i64" | "i128" | "isize" => ("a whole number", DIGITS),
        "f32" | "f64" | "floating" => ("a number", "write it like 0.5, with no unit and no quotes"),
        "boolean" => (
            "true or false",
            "write one of those without quotes; in YAML 1.2, yes, no, on and off are text",
        ),
        "string" | "path" => (
            "text",
            "write one value, in quotes if it starts with [ or {",
        ),
        "sequence" => (
            "a list",
            "write it like [a, b], or with a line for each entry that starts with `- `",
        ),
        "mapping" | "map" | "struct" => (
            "a group of fields",
            "write each as `name: value`, indented below it",
        ),
        "enum" => (
            "a single word",
            "write one of the values that the manual lists",
        ),
        _ => (expected, "correct it"),
    }
}

fn suggest(found: &str, valid: &[&str]) -> String {
    match nearest(found, valid) {
        Some(best) => format!(
            "did you mean `{best}`? The valid names are {}",
            valid.join(", ")
        ),
        None => "remove it".into(),
    }
}
