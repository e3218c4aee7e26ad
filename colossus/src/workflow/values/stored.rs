//! The form in which the journal holds a value, with markers in place of its secrets.

use serde_json::Value;

use super::data::Data;
use crate::contracts::ValueNotes;
use crate::domain::MARKER;
use crate::gateway::Redactor;

/// Why a secret that was read back from the journal cannot be used.
pub(crate) const NOT_STORED: &str =
    "it held a secret, which is never stored, and the run has since moved to another process";

/// A redacted value, with the notes that say which parts of it are not the real data.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub json: Value,
    pub notes: ValueNotes,
}

impl Data {
    /// Returns the form of this value that may be stored.
    pub fn store(&self, redactor: &Redactor) -> Stored {
        let json = redacted(&self.json, redactor);
        // Redaction can swallow one marker and write another, which counting would not notice.
        let is_unchanged = json == self.json;
        let notes = ValueNotes {
            gaps: self.gaps.clone(),
            literal_markers: if is_unchanged {
                count_markers(&json)
            } else {
                0
            },
        };
        Stored { json, notes }
    }

    /// Makes a gap of each part that holds a redaction marker.
    pub fn without_markers(self, reason: &str) -> Self {
        self.with_gaps(reason, |part| count_own_markers(part) > 0)
    }
}

impl Stored {
    /// Returns whether redaction has changed the value.
    pub fn lacks_secrets(&self) -> bool {
        count_markers(&self.json) != self.notes.literal_markers
    }

    /// Returns the value, with a gap for each secret.
    pub fn restore(&self) -> Data {
        let data = self.with_json(self.json.clone());
        if self.lacks_secrets() {
            data.without_markers(NOT_STORED)
        } else {
            data
        }
    }

    /// Returns the value with its secrets, if redacting `original` gives what was stored.
    pub fn restore_from(&self, original: Value, redactor: &Redactor) -> Option<Data> {
        if redacted(&original, redactor) != self.json {
            return None;
        }
        Some(self.with_json(original))
    }

    fn with_json(&self, json: Value) -> Data {
        Data {
            json,
            gaps: self.notes.gaps.clone(),
        }
    }
}

/// Returns a value as it may be shown or stored.
pub(crate) fn redacted(value: &Value, redactor: &Redactor) -> Value {
    let mut clean = value.clone();
    redactor.redact_json(&mut clean);
    // A secret can also be a field's name or a number, or be known only by the text before it.
    let text = clean.to_string();
    let clean_text = redactor.redact(&text);
    if clean_text == text {
        clean
    } else {
        serde_json::from_str(&clean_text).unwrap_or_else(|_| MARKER.into())
    }
}

/// Counts the redaction markers anywhere in a value.
pub(crate) fn count_markers(value: &Value) -> usize {
    let inside = match value {
        Value::Array(items) => items.iter().map(count_markers).sum(),
        Value::Object(fields) => fields.values().map(count_markers).sum(),
        _ => 0,
    };
    count_own_markers(value) + inside
}

/// Counts the redaction markers in a string, or in the names of an object's fields.
fn count_own_markers(value: &Value) -> usize {
    match value {
        Value::String(text) => text.matches(MARKER).count(),
        Value::Object(fields) => fields.keys().map(|name| name.matches(MARKER).count()).sum(),
        _ => 0,
    }
}
