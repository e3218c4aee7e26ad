//! Shortens a JSON object without breaking it.

use serde_json::{Map, Value};

use crate::domain::{cut_middle, escaped_bytes, fair_share};

/// A string that is cut shorter than this says too little.
const MIN_FIELD_BYTES: usize = 256;

/// Fits a JSON object into `limit` bytes by cutting the middle out of each of its long strings.
///
/// The result still parses, and every field keeps both its ends. Returns `None` if the text is no
/// JSON object, or if such cuts are not enough.
pub fn clip_fields(text: &str, limit: usize) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_str(text).ok()?;
    let string_sizes: Vec<_> = fields
        .values()
        .filter_map(Value::as_str)
        .map(escaped_size)
        .collect();
    let other_bytes = text.len().saturating_sub(string_sizes.iter().sum());
    let share = fair_share(string_sizes, limit.checked_sub(other_bytes)?)?;
    if share < MIN_FIELD_BYTES {
        return None;
    }

    for value in fields.values_mut() {
        if let Value::String(string) = value
            && escaped_size(string) > share
        {
            *string = cut_middle(string, share, escaped_bytes);
        }
    }
    let json = Value::from(fields).to_string();
    (json.len() <= limit).then_some(json)
}

fn escaped_size(text: &str) -> usize {
    text.chars().map(escaped_bytes).sum()
}
