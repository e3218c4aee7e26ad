//! Checks values against derived schemas, for an app that links no full validator.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::{Map, Number, Value};

use super::keywords::{Keywords, Schema};
use crate::gateway::arguments::has_type;

/// The budget of one check, in steps of about one byte read or compared.
const BUDGET: usize = 256 << 20;
/// The cost of applying one subschema to one value.
const VISIT_COST: usize = 32;
/// How many subschemas a check can be inside at once, so that it fits the stack.
const MAX_DEPTH: usize = 256;
const MAX_SHOWN_BYTES: usize = 300;

/// A compiled schema.
pub struct Validator(Schema);

/// Compiles a JSON Schema. Fails for what is no schema, and for one that needs the full validator.
pub fn compile(schema: &Value) -> Result<Validator, String> {
    Schema::read(schema).map(Validator)
}

/// Describes the first way in which a value does not fit. Returns `None` if it fits.
pub fn faults(validator: &Validator, value: &Value) -> Option<String> {
    let mut check = Check {
        root: &validator.0,
        budget: BUDGET,
        depth: 0,
    };
    Some(match check.apply(&validator.0, value).err()? {
        Stop::Misfit { path, cause } if path.is_empty() => cause,
        Stop::Misfit { path, cause } => format!("at {path}, {cause}"),
        Stop::OverBudget => {
            "checking it would take too long; simplify the schema, or give a smaller value".into()
        }
    })
}

/// Why a check ends early.
enum Stop {
    Misfit { path: String, cause: String },
    OverBudget,
}

impl Stop {
    /// Makes the fault of a field or an item into that of the value which holds it.
    fn within(self, name: &str) -> Self {
        match self {
            Self::Misfit { path, cause } => Self::Misfit {
                path: format!("/{}{path}", shown(name)),
                cause,
            },
            Self::OverBudget => Self::OverBudget,
        }
    }
}

/// One check of a value against a root schema.
struct Check<'a> {
    root: &'a Schema,
    budget: usize,
    depth: usize,
}

impl Check<'_> {
    fn apply(&mut self, schema: &Schema, value: &Value) -> Result<(), Stop> {
        self.spend(VISIT_COST)?;
        let keywords = match schema {
            Schema::Constant(accepts) => return require(*accepts, || "it is not allowed".into()),
            Schema::Keywords(_) if self.depth == MAX_DEPTH => return Err(Stop::OverBudget),
            Schema::Keywords(keywords) => keywords,
        };
        self.depth += 1;
        let outcome = self
            .check_value(keywords, value)
            .and_then(|()| self.apply_in_place(keywords, value));
        self.depth -= 1;
        outcome
    }

    fn check_value(&mut self, keywords: &Keywords, value: &Value) -> Result<(), Stop> {
        if let Some(types) = &keywords.types {
            let names = types.names();
            let fits = names.iter().any(|name| has_type(value, name));
            require(fits, || format!("it is not of type {}", names.join(" or ")))?;
        }
        if let Some(choices) = &keywords.choices {
            self.check_choices(choices, value)?;
        }
        if let Some(constant) = &keywords.constant {
            self.check_choices(std::slice::from_ref(constant), value)?;
        }
        match value {
            Value::Number(number) => check_range(keywords, number),
            Value::String(text) => {
                self.spend(text.len() / 8)?;
                check_count(
                    text.chars().count(),
                    keywords.min_length,
                    keywords.max_length,
                    "characters",
                )
            }
            Value::Array(items) => self.check_items(keywords, items),
            Value::Object(fields) => self.check_fields(keywords, fields),
            Value::Null | Value::Bool(_) => Ok(()),
        }
    }

    /// Applies the subschemas that hold for the value itself, and not for its parts.
    fn apply_in_place(&mut self, keywords: &Keywords, value: &Value) -> Result<(), Stop> {
        let root = self.root;
        let referred = keywords
            .reference
            .as_ref()
            .and_then(|reference| root.resolve(reference));
        for schema in keywords.all_of.iter().chain(referred) {
            self.apply(schema, value)?;
        }
        if let Some(alternatives) = &keywords.any_of {
            let count = self.count_fitting(alternatives, value, 1)?;
            require(count == 1, || "it fits none of the schemas in anyOf".into())?;
        }
        if let Some(alternatives) = &keywords.one_of {
            let count = self.count_fitting(alternatives, value, 2)?;
            require(count == 1, || {
                "it does not fit exactly one of the schemas in oneOf".into()
            })?;
        }
        let count = self.count_fitting(keywords.not.as_slice(), value, 1)?;
        require(count == 0, || "it is not allowed".into())
    }

    /// Counts the schemas that a value fits, up to `limit`.
    fn count_fitting(
        &mut self,
        schemas: &[Schema],
        value: &Value,
        limit: usize,
    ) -> Result<usize, Stop> {
        let mut count = 0;
        for schema in schemas {
            match self.apply(schema, value) {
                Ok(()) => count += 1,
                Err(Stop::Misfit { path, cause }) => self.spend(path.len() + cause.len())?,
                Err(Stop::OverBudget) => return Err(Stop::OverBudget),
            }
            if count == limit {
                break;
            }
        }
        Ok(count)
    }

    fn check_choices(&mut self, choices: &[Value], value: &Value) -> Result<(), Stop> {
        let value = self.comparable(value)?;
        for choice in choices {
            if self.comparable(choice)? == value {
                return Ok(());
            }
        }
        require(false, || {
            format!(
                "it is not one of {}",
                shown(&Value::from(choices).to_string())
            )
        })
    }

    fn check_items(&mut self, keywords: &Keywords, items: &[Value]) -> Result<(), Stop> {
        check_count(items.len(), keywords.min_items, keywords.max_items, "items")?;
        self.spend(items.len())?;
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            if let Some(schema) = keywords.prefix_items.get(index).or(keywords.items.as_ref()) {
                self.apply(schema, item)
                    .map_err(|stop| stop.within(&index.to_string()))?;
            }
            if keywords.unique_items {
                let is_new = seen.insert(self.comparable(item)?);
                require(is_new, || "it has an item twice".into())?;
            }
        }
        Ok(())
    }

    fn check_fields(
        &mut self,
        keywords: &Keywords,
        fields: &Map<String, Value>,
    ) -> Result<(), Stop> {
        for name in &keywords.required {
            self.spend(name.len() + 1)?;
            require(fields.contains_key(name), || {
                format!("{name:?} is a required property")
            })?;
        }
        for (name, field) in fields {
            self.spend(name.len() + 1)?;
            if let Some(schema) = keywords
                .properties
                .get(name)
                .or(keywords.additional_properties.as_ref())
            {
                self.apply(schema, field)
                    .map_err(|stop| stop.within(name))?;
            }
        }
        Ok(())
    }

    /// Copies a value so that equal numbers, such as `1` and `1.0`, are written alike.
    fn comparable(&mut self, value: &Value) -> Result<Value, Stop> {
        self.spend(VISIT_COST + value.as_str().map_or(0, str::len))?;
        Ok(match value {
            Value::Number(number) => match whole(number) {
                Some(whole) => Number::from_i128(whole)
                    .unwrap_or_else(|| number.clone())
                    .into(),
                None => number.as_f64().into(),
            },
            Value::Array(items) => items
                .iter()
                .map(|item| self.comparable(item))
                .collect::<Result<_, _>>()?,
            Value::Object(fields) => {
                let mut copy = Map::new();
                for (name, field) in fields {
                    self.spend(name.len())?;
                    copy.insert(name.clone(), self.comparable(field)?);
                }
                copy.into()
            }
            other => other.clone(),
        })
    }

    fn spend(&mut self, cost: usize) -> Result<(), Stop> {
        self.budget = self.budget.checked_sub(cost).ok_or(Stop::OverBudget)?;
        Ok(())
    }
}

fn require(holds: bool, cause: impl FnOnce() -> String) -> Result<(), Stop> {
    if holds {
        Ok(())
    } else {
        Err(Stop::Misfit {
            path: String::new(),
            cause: cause(),
        })
    }
}

fn check_count(
    count: usize,
    least: Option<usize>,
    most: Option<usize>,
    unit: &str,
) -> Result<(), Stop> {
    let least = least.unwrap_or(0);
    let most = most.unwrap_or(usize::MAX);
    require(count >= least, || {
        format!("it has fewer than {least} {unit}")
    })?;
    require(count <= most, || format!("it has more than {most} {unit}"))
}

fn check_range(keywords: &Keywords, number: &Number) -> Result<(), Stop> {
    if let Some(minimum) = &keywords.minimum {
        let fits = compare(number, minimum).is_some_and(Ordering::is_ge);
        require(fits, || format!("it is less than the minimum of {minimum}"))?;
    }
    if let Some(maximum) = &keywords.maximum {
        let fits = compare(number, maximum).is_some_and(Ordering::is_le);
        require(fits, || {
            format!("it is greater than the maximum of {maximum}")
        })?;
    }
    Ok(())
}

/// Compares whole numbers exactly, however large they are.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    match (whole(one), whole(other)) {
        (Some(one), Some(other)) => Some(one.cmp(&other)),
        _ => one.as_f64()?.partial_cmp(&other.as_f64()?),
    }
}

/// Returns a number that has no fraction, whether or not it is written with one.
fn whole(number: &Number) -> Option<i128> {
    let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < i128::MAX as f64;
    number
        .as_i128()
        .or_else(|| number.as_f64().filter(is_whole).map(|float| float as i128))
}

/// Leaves a long text out. It is not cut, since a secret that is cut in two cannot be redacted.
fn shown(text: &str) -> &str {
    if text.len() <= MAX_SHOWN_BYTES {
        text
    } else {
        "(too long to show)"
    }
}
