//! A reply: how it is written in a transcript, and how two are compared.

use std::fmt;

use regex::Regex;
use serde_json::{Value, json};

/// The room for a reply's line, after the transcript's indent.
const WIDTH: usize = 98;

pub struct Reply {
    /// How it ended, such as `exit 0` or `status 5`.
    pub ending: String,
    pub body: Value,
}

impl Reply {
    pub fn parse(text: &str) -> Self {
        let (ending, body) = text.split_once(':').unwrap();
        Self {
            ending: ending.into(),
            body: serde_json::from_str(body).unwrap(),
        }
    }

    /// Lists what this reply lacks of the recorded one, or has with another value.
    pub fn differences_from(&self, recorded: &Self, growing: &[Regex]) -> Vec<String> {
        if self.ending != recorded.ending {
            return vec![format!("was {}, and is {self}", recorded.ending)];
        }
        differences(&recorded.body, &self.body, "", growing)
    }
}

fn differences(old: &Value, new: &Value, pointer: &str, growing: &[Regex]) -> Vec<String> {
    let compare = |key: &dyn fmt::Display, old: &Value, new: &Value| {
        differences(old, new, &format!("{pointer}/{key}"), growing)
    };
    let may_grow = growing.iter().any(|pattern| pattern.is_match(pointer));
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old
            .iter()
            .flat_map(|(key, old)| match new.get(key) {
                Some(new) => compare(key, old, new),
                None => vec![format!("{pointer}/{key} is gone")],
            })
            .collect(),
        (Value::Array(old), Value::Array(new)) if may_grow => {
            let mut unmatched = new.iter();
            for (index, old) in old.iter().enumerate() {
                if !unmatched.any(|new| compare(&index, old, new).is_empty()) {
                    return vec![format!("{pointer}/{index} is gone or changed: {old}")];
                }
            }
            Vec::new()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .flat_map(|index| compare(&index, &old[index], &new[index]))
            .collect(),
        _ if old == new => Vec::new(),
        _ => vec![format!("{pointer} was {old}, and is {new}")],
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{}:", self.ending);
        lay_out(&mut text, "", &self.body, 1);
        out.write_str(&text)
    }
}

/// Appends a value and its label. It fills lines, and breaks only values too long for one.
fn lay_out(text: &mut String, label: &str, value: &Value, indent: usize) {
    let whole = format!("{label}{value}");
    let members: Vec<(String, &Value)> = match value {
        _ if indent + whole.len() < WIDTH - 3 => Vec::new(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (format!("{}:", json!(key)), field))
            .collect(),
        Value::Array(items) => items.iter().map(|item| (String::new(), item)).collect(),
        _ => Vec::new(),
    };

    let column = text.rsplit('\n').next().unwrap_or_default().len();
    if !text.ends_with(['{', '[']) {
        if column + whole.len() < WIDTH - 3 {
            text.push(' ');
        } else {
            *text += &format!("\n{}", " ".repeat(indent));
        }
    }
    if members.is_empty() {
        *text += &whole;
        return;
    }

    *text += label;
    text.push(if value.is_object() { '{' } else { '[' });
    for (index, (label, member)) in members.iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        lay_out(text, label, member, indent + 1);
    }
    text.push(if value.is_object() { '}' } else { ']' });
}

#[test]
fn a_reply_may_only_gain_fields() {
    let recorded = Reply::parse(r#"exit 0: {"a": [{"b": null}], "c": 1}"#);
    let count = |text, growing: &[Regex]| {
        let reply = Reply::parse(text);
        reply.differences_from(&recorded, growing).len()
    };
    assert_eq!(
        count(r#"exit 0: {"a": [{"b": null, "d": 2}], "c": 1}"#, &[]),
        0
    );
    assert_eq!(count(r#"exit 1: {"a": [{"b": null}], "c": 1}"#, &[]), 1);
    assert_eq!(count(r#"exit 0: {"a": [{}], "c": "1"}"#, &[]), 2);

    let longer = r#"exit 0: {"a": [7, {"b": null}], "c": 1}"#;
    let growing = [Regex::new("^/a$").unwrap()];
    assert_eq!(count(longer, &[]), 1);
    assert_eq!(count(longer, &growing), 0);
    assert_eq!(count(r#"exit 0: {"a": [7], "c": 1}"#, &growing), 1);
}
