//! JSON Schemas that are safe to use, whoever wrote them and whatever is checked against them.

use jsonschema::{PatternOptions, ValidationError};
use serde_json::Value;

use super::cost::SchemaCost;
use super::pattern::MAX_BACKTRACKS;
use crate::domain::clip;

/// The memory that all the patterns of one schema share.
const PATTERN_BYTES: usize = 64 << 20;
/// The memory for one pattern.
const MAX_PATTERN_BYTES: usize = 10 << 20;
const MAX_FAULT_BYTES: usize = 300;

/// A compiled schema.
pub struct Validator {
    inner: jsonschema::Validator,
    cost: SchemaCost,
}

/// Compiles a JSON Schema.
///
/// Fails for what is no schema, and for one that could not be checked in bounded time.
pub fn compile(schema: &Value) -> Result<Validator, String> {
    let cost = SchemaCost::of(schema)?;
    let bytes_each = (PATTERN_BYTES / cost.automata().max(1)).min(MAX_PATTERN_BYTES);
    let patterns = PatternOptions::fancy_regex()
        .backtrack_limit(MAX_BACKTRACKS)
        .size_limit(bytes_each)
        .dfa_size_limit(bytes_each);
    let inner = jsonschema::options()
        .with_pattern_options(patterns)
        .build(schema)
        .map_err(|cause| {
            let path = cause.instance_path().as_str();
            format!("at {path:?}, {}", describe(&cause))
        })?;
    Ok(Validator { inner, cost })
}

/// Describes the first few ways in which a value does not fit. Returns `None` if it fits.
pub fn faults(validator: &Validator, value: &Value) -> Option<String> {
    if !validator.cost.can_check(value) {
        return Some(
            "checking it would take too long; simplify the schema, or give a smaller value".into(),
        );
    }
    if validator.inner.is_valid(value) {
        return None;
    }
    let with_path = |fault: ValidationError<'_>| match fault.instance_path().as_str() {
        "" => describe(&fault),
        path => format!("at {path}, {}", describe(&fault)),
    };
    let listed: Vec<_> = validator.errors(value).take(5).map(with_path).collect();
    Some(if listed.is_empty() {
        "it is not valid, and is too complex to say where".into()
    } else {
        listed.join("; ")
    })
}

impl Validator {
    /// Returns the ways in which a value does not fit, or none if that would take too long.
    pub(crate) fn errors<'a>(
        &'a self,
        value: &'a Value,
    ) -> impl Iterator<Item = ValidationError<'a>> {
        let can_explain = self.cost.can_explain(value);
        let errors = can_explain.then(|| self.inner.iter_errors(value));
        errors.into_iter().flatten()
    }
}

/// Describes one fault.
///
/// A long value is left out and not cut, since a secret that is cut in two cannot be redacted.
pub(crate) fn describe(fault: &ValidationError<'_>) -> String {
    let whole = fault.to_string();
    if whole.len() <= MAX_FAULT_BYTES {
        whole
    } else {
        clip(&fault.masked().to_string(), MAX_FAULT_BYTES).into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::{compile, faults};

    /// Definitions that each refer to the next, as `link` says.
    fn chain(length: usize, link: fn(Value) -> Value) -> Value {
        let mut definitions: Map<_, _> = (0..length)
            .map(|at| {
                (
                    at.to_string(),
                    link(json!({"$ref": format!("#/$defs/{}", at + 1)})),
                )
            })
            .collect();
        definitions.insert(length.to_string(), json!({"type": "string"}));
        json!({"$defs": definitions, "$ref": "#/$defs/0"})
    }

    fn fault(schema: Value, value: Value) -> Option<String> {
        faults(&compile(&schema).unwrap(), &value)
    }

    #[test]
    fn references_that_circle_or_multiply_are_refused() {
        for (schema, cause) in [
            (
                json!({"anyOf": [{"type": "string"}, {"$ref": "#"}]}),
                "in a circle",
            ),
            (
                json!({"$anchor": "top", "not": {"$ref": "#top"}}),
                "in a circle",
            ),
            (
                chain(2000, |next| json!({"allOf": [next]})),
                "in a circle, or more than",
            ),
            (
                chain(18, |next| json!({"anyOf": [next, next]})),
                "to one value",
            ),
            (
                chain(18, |next| json!({"allOf": [next, next]})),
                "to one value",
            ),
        ] {
            let refusal = compile(&schema).err().unwrap();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }

    #[test]
    fn costly_checks_are_refused_and_costly_explanations_are_left_out() {
        let branch = |least: usize| {
            let properties = json!({"a": {"$ref": "#"}});
            json!({"type": "object", "properties": properties, "minProperties": least})
        };
        let tree = json!({"anyOf": [branch(0), branch(1)]});
        let nested = |leaf| (0..50).fold(leaf, |inner, _| json!({"a": inner}));
        assert_eq!(fault(tree.clone(), nested(json!({}))), None);
        assert!(
            fault(tree, nested(json!(1)))
                .unwrap()
                .contains("too complex to say where")
        );

        let names: Vec<_> = (0..3000).map(|n| n.to_string()).collect();
        for (schema, value) in [
            (
                json!({"items": {"pattern": r"^(a|a?)+\1b$"}}),
                json!(vec!["a".repeat(30); 10_000]),
            ),
            (
                json!({"pattern": "[ab]*a[ab]{3000}c"}),
                json!("ab".repeat(100_000)),
            ),
            (
                json!({"items": {"required": names}}),
                json!(vec![json!({}); 100_000]),
            ),
        ] {
            assert!(
                fault(schema, value)
                    .unwrap()
                    .contains("would take too long")
            );
        }
    }

    #[test]
    fn a_pattern_is_priced_by_its_size_and_by_the_text() {
        let look_aheads = format!("^{}", "(?!.*b)".repeat(2000));
        for (pattern, length, count) in [
            ("^(a|aa|aaa){3000}$", 6000, 100),
            ("(a?){5000}b", 0, 100_000),
            ("(?![ab]*a[ab]{3000}c)b", 4000, 1),
            ("^((?!.*b).)*$", 100_000, 1),
            (&look_aheads, 1000, 100),
        ] {
            let text = "a".repeat(length);
            for (schema, item) in [
                (json!({"pattern": pattern}), json!(text)),
                (
                    json!({"patternProperties": {pattern: {}}}),
                    json!({&text: 1}),
                ),
            ] {
                let refusal = fault(json!({"items": schema}), json!(vec![item; count]));
                assert!(
                    refusal.unwrap().contains("would take too long"),
                    "{pattern}"
                );
            }
        }
        let refusal = compile(&json!({"pattern": r"\p{L}".repeat(100_000)})).err();
        assert!(refusal.unwrap().contains("too large to compile"));
    }

    #[test]
    fn ordinary_patterns_take_many_strings_and_long_ones() {
        let email = r"^(?!\.)(?!.*\.\.)[\w.+-]*[\w+-]@([a-z0-9][a-z0-9-]*\.)+[a-z]{2,}$";
        let host = r"^(?=.{1,253}$)((?!-)[a-z0-9-]{1,63}(?<!-)\.)+[a-z]{2,63}$";
        let base64 = "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";
        for (pattern, text, count) in [
            (email, "ann.smith@mail.example.com".into(), 10_000),
            (host, "api.eu.example.com".into(), 10_000),
            (
                r"^(?=.*\d)(?=.*[a-z])(?!.*\s).{8,}$",
                "abcdefg1".into(),
                10_000,
            ),
            (r"^((?!test).)*$", "a release build".into(), 10_000),
            (r"^(?!\s*$).+", "a".repeat(1 << 20), 1),
            (base64, "AAAA".repeat(1 << 18), 1),
        ] {
            let schema = json!({"items": {"pattern": pattern}});
            assert_eq!(fault(schema, json!(vec![text; count])), None, "{pattern}");
        }
    }

    #[test]
    fn ordinary_schemas_take_large_values_and_name_their_faults() {
        let row = json!({
            "properties": {"name": {"pattern": "^.{1,4096}$"}, "kids": {"$ref": "#"}},
            "required": ["name"],
        });
        let schema = json!({
            "$id": "https://example.com/rows",
            "items": {"$ref": "rows#/$defs/row"},
            "$defs": {"row": row},
        });
        let mut rows = vec![json!({"name": "x".repeat(100), "kids": [{"name": "y"}]}); 10_000];
        assert_eq!(fault(schema.clone(), json!(rows)), None);
        rows[7] = json!({});
        assert_eq!(
            fault(schema, json!(rows)).unwrap(),
            "at /7, \"name\" is a required property"
        );

        let password = json!({"pattern": r"^(?=.*\d)(?!.*\s).{8,}$"});
        assert_eq!(fault(password.clone(), json!("abcdefg1")), None);
        assert!(
            fault(password, json!("abcdefgh"))
                .unwrap()
                .contains("does not match")
        );
        assert_eq!(
            fault(
                json!({"$ref": "https://json-schema.org/draft/2020-12/schema"}),
                json!({"items": {}})
            ),
            None
        );
        assert!(
            !fault(json!({"maxLength": 9}), json!("secret".repeat(100)))
                .unwrap()
                .contains("secret")
        );
    }
}
