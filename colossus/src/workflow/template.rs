//! A value with `${{ expressions }}` in its strings. It is parsed once, from the definition, so what an expression
//! gives is only ever data.

use serde_json::Value;

use super::check_value;
use super::expression::{Expression, Names, extent};
use crate::contracts::Result;

const OPEN: &str = "${{";

pub(super) enum Template {
    Plain(Value),
    /// A string that is one expression, and takes its type.
    Whole(Expression),
    Text(Vec<Template>),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
}

pub(super) fn is_open(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains(OPEN))
}

impl Template {
    pub fn parse(value: &Value) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) if is_open(value) => Self::text(text)?,
            Value::Array(items) => Self::List(items.iter().map(Self::parse).collect::<Result<_, _>>()?),
            Value::Object(fields) => Self::Object(
                fields
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), Self::parse(value)?)))
                    .collect::<Result<_, String>>()?,
            ),
            plain => Self::Plain(plain.clone()),
        })
    }

    /// The same where a string can only be an expression, and so needs no marks.
    pub fn bare(value: &Value) -> Result<Self, String> {
        match value {
            Value::String(text) if text.trim_start().starts_with(OPEN) => Self::text(text.trim()),
            Value::String(text) => Expression::parse(text).map(Self::Whole),
            other => Self::parse(other),
        }
    }

    fn text(mut rest: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some((before, inside)) = rest.split_once(OPEN) {
            let (source, after) = inside.split_at(extent(inside)?);
            rest = after.strip_prefix("}}").ok_or("a ${{ is not closed")?;
            parts.extend((!before.is_empty()).then(|| Self::Plain(before.into())));
            parts.push(Self::Whole(Expression::parse(source)?));
        }
        parts.extend((!rest.is_empty()).then(|| Self::Plain(rest.into())));
        Ok(if parts.len() == 1 { parts.remove(0) } else { Self::Text(parts) })
    }

    pub fn uses(&self) -> Vec<&(String, Option<String>)> {
        match self {
            Self::Plain(_) => Vec::new(),
            Self::Whole(expression) => expression.uses.iter().collect(),
            Self::Text(parts) | Self::List(parts) => parts.iter().flat_map(Self::uses).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, field)| field.uses()).collect(),
        }
    }

    pub fn fill(&self, names: &Names) -> Result<Value> {
        let value = match self {
            Self::Plain(value) => return Ok(value.clone()),
            Self::Whole(expression) => expression.evaluate(names)?,
            Self::Text(parts) => parts.iter().map(|part| part.fill_text(names)).collect::<Result<String>>()?.into(),
            Self::List(items) => items.iter().map(|item| item.fill(names)).collect::<Result<_>>()?,
            Self::Object(fields) => {
                fields.iter().map(|(key, field)| Ok((key.clone(), field.fill(names)?))).collect::<Result<_>>()?
            }
        };
        check_value("a value", &value).map(|()| value)
    }

    /// Anything but a string becomes its JSON.
    pub fn fill_text(&self, names: &Names) -> Result<String> {
        Ok(match self.fill(names)? {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }
}
