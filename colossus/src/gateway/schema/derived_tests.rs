//! Holds the validator of derived schemas to the full one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::{JsonSchema, schema_for};
use serde::Serialize;
use serde_json::{Value, json};

use super::derived::{compile, faults};

#[derive(JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct Order {
    /// The number on the receipt.
    #[schemars(range(min = 1, max = 9_007_199_254_740_993_u64))]
    id: u64,
    #[schemars(length(min = 1, max = 2))]
    note: Option<String>,
    tags: BTreeSet<u8>,
    place: (f64, bool),
    prices: BTreeMap<String, i8>,
    steps: Vec<Step>,
    size: Size,
    parent: Option<Box<Order>>,
}

#[derive(JsonSchema, Serialize)]
#[serde(tag = "kind")]
enum Step {
    Pack,
    Ship { days: u8 },
}

#[derive(JsonSchema, Serialize)]
enum Size {
    Small,
    Large,
}

fn order(size: Size, parent: Option<Order>) -> Order {
    Order {
        id: 7,
        note: Some("ok".into()),
        tags: [1, 2].into(),
        place: (0.5, true),
        prices: [("tea".into(), -3)].into(),
        steps: vec![Step::Pack, Step::Ship { days: 2 }],
        size,
        parent: parent.map(Box::new),
    }
}

/// Returns every value that differs from this one in one place.
fn variations(value: &Value) -> Vec<Value> {
    let replacements = json!([
        null, true, 0, 1, 1.0, 1.5, -1, -129, 256, 9_007_199_254_740_993_u64, 9_007_199_254_740_994_u64, 1e300,
        "", "éé", "long", "Pack", "Large", [], [1, 1.0], [1, true, 2], {}, {"kind": "Ship"},
    ]);
    let mut all = replacements.as_array().unwrap().clone();
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        for other in variations(item) {
            all.push(value.clone());
            all.last_mut().unwrap()[index] = other;
        }
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let mut renamed = value.as_object().unwrap().clone();
        renamed.remove(name);
        all.push(renamed.clone().into());
        renamed.insert("unknown".into(), field.clone());
        all.push(renamed.into());
        for other in variations(field) {
            all.push(value.clone());
            all.last_mut().unwrap()[name] = other;
        }
    }
    all
}

#[test]
fn it_accepts_exactly_what_the_full_validator_does() {
    let sample = json!(order(Size::Small, Some(order(Size::Large, None))));
    let schemas = [
        schema_for!(Order).to_value(),
        json!({"const": null}),
        json!({"enum": [1, [1, 1]]}),
        json!({"oneOf": [{"type": "integer"}, {"minimum": 1.5}], "not": {"type": "string"}}),
        json!({"allOf": [{"type": ["array", "null"]}, {"prefixItems": [true], "items": false}]}),
    ];
    for schema in schemas {
        let derived = compile(&schema).unwrap();
        let full = jsonschema::validator_for(&schema).unwrap();
        let mut verdicts = BTreeSet::new();
        for value in variations(&sample) {
            let fault = faults(&derived, &value);
            assert_eq!(
                fault.is_none(),
                full.is_valid(&value),
                "{value} gave {fault:?} under {schema}"
            );
            verdicts.insert(fault.is_none());
        }
        assert_eq!(verdicts.len(), 2, "{schema}");
    }
}

#[test]
fn a_fault_names_its_place() {
    let validator = compile(schema_for!(Order).as_value()).unwrap();
    let mut value = json!(order(Size::Small, None));
    value["tags"][1] = json!(256);
    assert_eq!(
        faults(&validator, &value).unwrap(),
        "at /tags/1, it is greater than the maximum of 255"
    );
}

#[test]
fn what_would_go_unchecked_is_refused_by_name() {
    for (schema, part) in [
        (json!({"properties": {"id": {"pattern": "^a"}}}), "pattern"),
        (
            json!({"$defs": {"a": {"anyOf": [{"multipleOf": 2}]}}}),
            "multipleOf",
        ),
        (json!({"$ref": "#/$defs/absent"}), "absent"),
        (
            json!({"$schema": "http://json-schema.org/draft-07/schema#"}),
            "$schema",
        ),
    ] {
        let refusal = compile(&schema).err().unwrap();
        assert!(
            refusal.contains(part) && refusal.contains("json-schema"),
            "{refusal}"
        );
    }
}

#[test]
fn references_that_circle_end_the_check() {
    let validator = compile(&json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]})).unwrap();
    assert!(faults(&validator, &json!(1)).unwrap().contains("too long"));
}
