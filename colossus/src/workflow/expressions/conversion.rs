//! Converts values between JSON and CEL.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use cel::ExecutionError;
use cel::common::traits::Indexer;
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelList, CelMap, CelMapKey, CelNull, CelString, CelType, Type,
};
use cel::common::value::{CowVal, StaticVal, Val};
use serde_json::{Map, Value};

use super::numbers::{Number, cel_integer};
use crate::workflow::values::{Data, as_text, push_name};

/// Converts a value to CEL, with a [`Gap`] in place of each of its gaps.
pub(super) fn to_cel(data: &Data) -> Box<dyn Val> {
    convert(&data.json, &data.gaps, &mut String::new())
}

/// Converts the part of a value that is at `pointer`.
fn convert(value: &Value, gaps: &BTreeMap<String, String>, pointer: &mut String) -> Box<dyn Val> {
    if let Some(reason) = gaps.get(pointer) {
        return Box::new(Gap(reason.as_str().into()));
    }
    let mut convert_part = |name: &dyn ToString, part| {
        let length = pointer.len();
        if !gaps.is_empty() {
            push_name(pointer, &name.to_string());
        }
        let converted = convert(part, gaps, pointer);
        pointer.truncate(length);
        converted
    };
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => number
            .as_i128()
            .and_then(cel_integer)
            .unwrap_or_else(|| Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN)))),
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => {
            let items: Vec<_> = items
                .iter()
                .enumerate()
                .map(|(index, item)| convert_part(&index, item))
                .collect();
            Box::new(CelList::from(items))
        }
        Value::Object(fields) => {
            let entry = |(name, field): (&String, _)| {
                (CelMapKey::from(name.clone()), convert_part(name, field))
            };
            let entries: HashMap<_, _> = fields.iter().map(entry).collect();
            Box::new(CelMap::from(entries))
        }
    }
}

/// Converts a CEL value to JSON, with bytes as Base64. Fails for what JSON cannot hold.
pub(super) fn to_json(value: &dyn Val) -> Result<Value, String> {
    if let Some(number) = Number::of(value) {
        let exact = match number {
            Number::Integer(number) => serde_json::Number::from_i128(number),
            Number::Decimal(number) => serde_json::Number::from_f64(number),
        };
        exact
            .map(Value::Number)
            .ok_or_else(|| "it is infinite, or not a number".into())
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        Ok(text.inner().into())
    } else if let Some(flag) = value.downcast_ref::<CelBool>() {
        Ok((*flag.inner()).into())
    } else if let Some(items) = value.downcast_ref::<CelList>() {
        items.iter().map(|item| to_json(&**item)).collect()
    } else if let Some(entries) = value.downcast_ref::<CelMap>() {
        let mut fields = Map::new();
        for (key, field) in entries.iter().collect::<BTreeMap<_, _>>() {
            let name = as_text(to_json(key.inner())?);
            fields.insert(name, to_json(&**field)?);
        }
        Ok(fields.into())
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        Ok(BASE64_STANDARD.encode(bytes.inner()).into())
    } else if let Some(kind) = value.downcast_ref::<CelType>() {
        Ok(kind.name().into())
    } else if value.downcast_ref::<CelNull>().is_some() {
        Ok(Value::Null)
    } else {
        Err(format!("JSON has no {}", value.get_type().name()))
    }
}

/// The CEL value for a gap in [`Data`]. It holds the gap's reason, and any use of it fails.
#[derive(Clone, Debug)]
pub(super) struct Gap(Arc<str>);

impl Gap {
    /// The name under which a gap's error passes through CEL.
    pub const ERROR: &str = "@gap";

    pub fn error(&self) -> ExecutionError {
        ExecutionError::function_error(Self::ERROR, &self.0)
    }
}

impl StaticVal for Gap {}

impl Val for Gap {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: Type = Type::new_unspecified_type("missing");
        &TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Indexer for Gap {
    fn get<'b, 'v>(&'b self, _: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError> {
        Err(self.error())
    }

    fn steal<'v>(self: Box<Self>, _: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        Err(self.error())
    }
}
