//! A value that steps compute with, and the gaps in it.
//!
//! A gap is a part that was cut, lost or rounded, or a secret that the journal does not hold. It
//! does no harm until an expression uses it. Then the step fails with the gap's reason.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::checks::invalid;
use super::integers::{ROUNDED, is_rounded, oversized_integers};
use crate::contracts::{Error, ErrorKind, Result};

/// A value with more gaps of one kind counts as one gap.
const MAX_GAPS: usize = 256;

/// A JSON value, with the parts of it that cannot be used.
#[derive(Clone, Default)]
pub(crate) struct Data {
    pub json: Value,
    /// Why each gap cannot be used, by its JSON pointer.
    pub gaps: BTreeMap<String, String>,
}

/// Parses a workflow's inputs, or an answer for one of its steps.
///
/// It fails for an integer of more than 64 bits, which `serde_json` would round.
pub fn parse_json(text: &str) -> Result<Value> {
    let data = Data::parse(text)
        .map_err(|cause| invalid(format!("that is not JSON: {cause}"), "correct it"))?;
    data.refuse_rounded()
}

impl From<Value> for Data {
    fn from(json: Value) -> Self {
        Self {
            json,
            gaps: BTreeMap::new(),
        }
    }
}

impl Data {
    /// Returns a value that is one gap as a whole.
    pub fn missing(reason: impl Into<String>) -> Self {
        Self {
            json: Value::Null,
            gaps: [(String::new(), reason.into())].into(),
        }
    }

    /// Takes a value that someone else has parsed, with a gap for each number that looks rounded.
    pub fn received(json: Value) -> Self {
        Self::from(json).with_gaps(ROUNDED, is_rounded)
    }

    /// Parses JSON, with a gap for each integer that does not fit 64 bits.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let oversized: HashSet<u64> = oversized_integers(text).map(f64::to_bits).collect();
        let was_oversized = |part: &Value| {
            part.as_f64()
                .is_some_and(|number| oversized.contains(&number.to_bits()))
        };
        Ok(Self::from(json).with_gaps(ROUNDED, |part| is_rounded(part) || was_oversized(part)))
    }

    /// Returns the JSON of a value that was just received or parsed. Fails if a number was rounded.
    pub fn refuse_rounded(self) -> Result<Value> {
        let Some(pointer) = self.gaps.keys().next() else {
            return Ok(self.json);
        };
        let cause = format!("the number at {pointer:?} cannot be used: {ROUNDED}");
        Err(Error::new(ErrorKind::InvalidInput, cause))
    }

    /// Makes a list that keeps its items' gaps.
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let mut gaps = BTreeMap::new();
        let mut list = Vec::new();
        for item in items {
            gaps.extend(item.gaps_below(&list.len().to_string()));
            list.push(item.json);
        }
        Self {
            json: list.into(),
            gaps,
        }
    }

    /// Makes the `{output, error}` that expressions see as `steps.ID`.
    pub fn step_result(output: Self, error: Option<&Error>) -> Self {
        let gaps = output.gaps_below("output").collect();
        let fields = [
            ("output".into(), output.json),
            ("error".into(), error.map(Error::message).into()),
        ];
        Self {
            json: Map::from_iter(fields).into(),
            gaps,
        }
    }

    /// Returns one item or field, with its gaps. Its name must need no escaping in a JSON pointer.
    pub fn part(&self, name: &str) -> Self {
        if let Some(reason) = self.gaps.get("") {
            return Self::missing(reason);
        }
        let start = format!("/{name}");
        // `0` is the character after `/`, so this ends after the last pointer into the part.
        let inside = self.gaps.range(start.clone()..format!("{start}0"));
        Self {
            json: self.json.pointer(&start).cloned().unwrap_or_default(),
            gaps: inside
                .map(|(pointer, reason)| (pointer[start.len()..].into(), reason.clone()))
                .collect(),
        }
    }

    /// Makes a gap, with this reason, of each part that `is_gap` picks.
    pub(super) fn with_gaps(mut self, reason: &str, is_gap: impl Fn(&Value) -> bool) -> Self {
        let mut pointers = Vec::new();
        find_parts(&self.json, &is_gap, &mut String::new(), &mut pointers);
        if pointers.len() > MAX_GAPS {
            pointers = vec![String::new()];
        }
        for pointer in pointers {
            self.gaps.insert(pointer, reason.into());
        }
        self
    }

    /// Returns the gaps as they are once this value is the item or the field `name` of another.
    fn gaps_below(&self, name: &str) -> impl Iterator<Item = (String, String)> {
        self.gaps
            .iter()
            .map(move |(pointer, reason)| (format!("/{name}{pointer}"), reason.clone()))
    }
}

/// Adds the JSON pointers of the wanted parts to `pointers`, until there are too many.
fn find_parts(
    value: &Value,
    is_wanted: &impl Fn(&Value) -> bool,
    pointer: &mut String,
    pointers: &mut Vec<String>,
) {
    if pointers.len() > MAX_GAPS {
        return;
    }
    if is_wanted(value) {
        pointers.push(pointer.clone());
        return;
    }
    let mut visit = |name: &str, part| {
        let length = pointer.len();
        push_name(pointer, name);
        find_parts(part, is_wanted, pointer, pointers);
        pointer.truncate(length);
    };
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit(&index.to_string(), item);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                visit(name, field);
            }
        }
        _ => {}
    }
}

/// Extends a JSON pointer by one level.
pub(crate) fn push_name(pointer: &mut String, name: &str) {
    pointer.push('/');
    pointer.push_str(&name.replace('~', "~0").replace('/', "~1"));
}

#[test]
fn only_integers_that_would_be_rounded_are_refused() {
    let exact = r#"[18446744073709551615, -9223372036854775808, 6.02e23, 0.100000000000000000001,
        "\"1000000000000000000001"]"#;
    assert_eq!(parse_json(exact).unwrap()[0], u64::MAX);
    for rounded in [
        "18446744073709551616",
        "-9223372036854775809",
        "100000000000000000001",
        "1.8446744073709552e19",
    ] {
        let refusal = parse_json(&format!(r#"{{"a\\": [{rounded}]}}"#)).unwrap_err();
        assert!(refusal.message().contains("more than 64 bits"), "{refusal}");
    }
}
