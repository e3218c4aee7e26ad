//! Rewrites an expression so that its result says which text came from data.
//!
//! The author's strings stay the author's through `+`, `?:`, lists, maps, `map`, `join` and
//! `format`. What any other function gives counts as data.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, MapExpr, operators};
use serde_json::{Map, Value, json};

use super::rewriting::{ACCUMULATOR, MARK, is_variable, pass_through};
use crate::workflow::values::{Traced, UNTRACEABLE, as_text, mark_strings};

/// Where the result of an expression comes from.
pub(super) struct Origins {
    kind: Kind,
    /// The shape of a result, for the checks that are made before anything runs.
    pub sample: Traced,
}

enum Kind {
    /// The author wrote every result that it can have.
    Written,
    /// All of the result counts as data.
    Computed,
    /// The result has marks around the strings that came from data.
    Marked,
}

impl Origins {
    /// Returns the origins of an expression whose whole result counts as data.
    pub fn untraced() -> Self {
        Self {
            kind: Kind::Computed,
            sample: Traced::Computed("".into()),
        }
    }

    /// Rewrites an expression to mark the strings that come from data.
    pub fn trace(tree: &mut IdedExpr) -> Self {
        let Some(sample) = trace_parts(&mut tree.expr) else {
            return Self {
                kind: Kind::Computed,
                sample: Traced::Computed(stand_in(&tree.expr).into()),
            };
        };
        if exposure(&sample) == Exposure::None {
            return Self {
                kind: Kind::Written,
                sample: Traced::Written(sample),
            };
        }
        Self {
            kind: Kind::Marked,
            sample: Traced::from_marked(sample),
        }
    }

    /// Reads what the expression has evaluated to.
    pub fn read(&self, result: Value) -> Traced {
        match self.kind {
            Kind::Written => Traced::Written(result),
            Kind::Computed => Traced::Computed(result),
            Kind::Marked => Traced::from_marked(result),
        }
    }
}

/// Has an operand mark what comes from data, and returns a marked sample of its result.
fn trace_operand(operand: &mut IdedExpr) -> Value {
    if let Some(sample) = trace_parts(&mut operand.expr) {
        return sample;
    }
    let sample = mark_strings(stand_in(&operand.expr).into());
    pass_through(MARK, operand, None);
    sample
}

/// Traces an expression that only puts parts together. Returns `None` for any other.
fn trace_parts(expr: &mut Expr) -> Option<Value> {
    match expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner().into()),
        Expr::Literal(_) => Some("0".into()),
        Expr::Ident(name) if name == ACCUMULATOR => Some(json!([])),
        Expr::List(list) => Some(list.elements.iter_mut().map(trace_operand).collect()),
        Expr::Map(map) => trace_map(map),
        Expr::Comprehension(comprehension)
            if matches!(comprehension.accu_init.expr, Expr::List(_)) =>
        {
            Some(trace_operand(&mut comprehension.loop_step))
        }
        Expr::Call(call) => trace_call(call),
        _ => None,
    }
}

fn trace_map(map: &mut MapExpr) -> Option<Value> {
    let has_written_keys = map
        .entries
        .iter()
        .all(|entry| matches!(&entry.expr, EntryExpr::MapEntry(entry) if is_literal(&entry.key)));
    if !has_written_keys {
        return None;
    }
    let mut sample = Map::new();
    for entry in &mut map.entries {
        if let EntryExpr::MapEntry(entry) = &mut entry.expr {
            let name = match &entry.key.expr {
                Expr::Literal(LiteralValue::String(name)) => name.inner().to_owned(),
                other => format!("{other:?}"),
            };
            sample.insert(name, trace_operand(&mut entry.value));
        }
    }
    Some(sample.into())
}

fn trace_call(call: &mut CallExpr) -> Option<Value> {
    let target = call.target.as_deref_mut();
    match (call.func_name.as_str(), target, &mut call.args[..]) {
        (operators::ADD, _, [left, right]) if !gives_bytes(left) && !gives_bytes(right) => {
            Some(sum(trace_operand(left), trace_operand(right)))
        }
        (operators::CONDITIONAL, _, [_, then, otherwise]) => {
            most_exposed(vec![trace_operand(then), trace_operand(otherwise)])
        }
        (operators::INDEX, _, [choices, _])
            if matches!(choices.expr, Expr::List(_) | Expr::Map(_)) =>
        {
            let samples = members(trace_parts(&mut choices.expr)?);
            Some(most_exposed(samples).unwrap_or_default())
        }
        ("join", Some(list), separator) => {
            let separator: String = separator
                .iter_mut()
                .map(|separator| as_text(trace_operand(separator)))
                .collect();
            let items = members(trace_operand(list)).into_iter();
            let joined: String = items.map(|item| as_text(item) + &separator).collect();
            Some(joined.into())
        }
        ("format", Some(layout), [values]) => {
            let layout = traceable_layout(layout)?;
            Some(format!("{layout}{}", trace_operand(values)).into())
        }
        _ => None,
    }
}

/// Returns the written layout of a `format`, unless it would turn marks into hexadecimal digits.
fn traceable_layout(layout: &IdedExpr) -> Option<&str> {
    let Expr::Literal(LiteralValue::String(text)) = &layout.expr else {
        return None;
    };
    let is_hexadecimal = |clause: &str| {
        let conversion = clause.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
        conversion.starts_with(['x', 'X'])
    };
    let has_hexadecimal = text.inner().split('%').skip(1).any(is_hexadecimal);
    (!has_hexadecimal).then_some(text.inner())
}

fn is_literal(operand: &IdedExpr) -> bool {
    matches!(operand.expr, Expr::Literal(_))
}

fn gives_bytes(operand: &IdedExpr) -> bool {
    match &operand.expr {
        Expr::Literal(literal) => matches!(literal, LiteralValue::Bytes(_)),
        Expr::Call(call) => call.func_name == "bytes",
        _ => false,
    }
}

/// Returns the sample of `left + right`.
fn sum(left: Value, right: Value) -> Value {
    if left.is_array() || right.is_array() {
        return [members(left), members(right)].concat().into();
    }
    (as_text(left) + &as_text(right)).into()
}

/// Returns the members of a sample. One that stands for unknown data is its own only member.
fn members(sample: Value) -> Vec<Value> {
    match sample {
        Value::Array(items) => items,
        Value::Object(fields) => fields.into_iter().map(|(_, field)| field).collect(),
        other => vec![other],
    }
}

/// How much of a sample is data.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Exposure {
    None,
    Traced,
    Untraceable,
}

fn exposure(sample: &Value) -> Exposure {
    let traced = Traced::from_marked(sample.clone());
    let computed = traced.computed_parts();
    if computed.iter().any(|part| *part == UNTRACEABLE) {
        Exposure::Untraceable
    } else if computed.is_empty() {
        Exposure::None
    } else {
        Exposure::Traced
    }
}

/// Picks, of the results that an expression may have, the one that checks have to look at.
fn most_exposed(samples: Vec<Value>) -> Option<Value> {
    samples.into_iter().max_by_key(exposure)
}

fn stand_in(expr: &Expr) -> &'static str {
    if joins_text(expr) { UNTRACEABLE } else { "" }
}

/// Returns whether text is joined with data on its way into an expression's result.
fn joins_text(expr: &Expr) -> bool {
    let joins = |operand: &IdedExpr| joins_text(&operand.expr);
    match expr {
        Expr::Select(select) => joins(&select.operand),
        Expr::List(list) => list.elements.iter().any(joins),
        Expr::Map(map) => map
            .entries
            .iter()
            .any(|entry| matches!(&entry.expr, EntryExpr::MapEntry(entry) if joins(&entry.value))),
        Expr::Comprehension(comprehension) => {
            joins(&comprehension.iter_range) || joins(&comprehension.loop_step)
        }
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::ADD, [list, added]) if is_variable(list, ACCUMULATOR) => joins(added),
            (operators::ADD | "format" | "join", _) => true,
            ("replace", [_, replacement, ..]) if !is_literal(replacement) => true,
            (operators::CONDITIONAL, [_, arms @ ..]) => arms.iter().any(joins),
            (_, args) => call.target.as_deref().or(args.first()).is_some_and(joins),
        },
        _ => false,
    }
}
