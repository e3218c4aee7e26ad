//! A value that knows which of its parts the workflow's author wrote, and which came from data.
//!
//! CEL joins plain strings. So while an expression is evaluated, each string that comes from data
//! is put between two marks, and the result is cut at the marks afterwards.

use serde_json::Value;

/// Begins and ends a string that came from data. It is a Unicode noncharacter.
const MARK: char = '\u{ffff}';
/// Escapes the mark, and itself, inside a marked string, so that data cannot forge a mark.
const ESCAPE: char = '\u{fffe}';
const ESCAPED_ESCAPE: &str = "\u{fffe}0";
const ESCAPED_MARK: &str = "\u{fffe}1";

/// Stands, in the sample of an expression's result, for a value in which a function has joined text
/// with data in a way that cannot be traced. Any other value is the empty string there.
pub(crate) const UNTRACEABLE: &str = "untraceable";

/// A JSON value, with the origin of each of its parts.
#[derive(Clone)]
pub(crate) enum Traced {
    /// The author wrote all of it.
    Written(Value),
    /// All of it came from data.
    Computed(Value),
    Text(Vec<Piece>),
    List(Vec<Traced>),
    Object(Vec<(String, Traced)>),
}

/// One piece of a string.
#[derive(Clone)]
pub(crate) enum Piece {
    /// Text that the author wrote. It is never empty.
    Written(String),
    /// A value that came from data.
    Computed(Value),
}

impl Traced {
    /// Reads a value in which each string that came from data is marked.
    pub fn from_marked(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(cut_at_marks(&text)),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from_marked).collect()),
            Value::Object(fields) => {
                let fields = fields.into_iter().map(|(name, field)| {
                    let name = join_pieces(cut_at_marks(&name));
                    (name, Self::from_marked(field))
                });
                Self::Object(fields.collect())
            }
            other => Self::Computed(other),
        }
    }

    /// Returns the plain value, with nothing escaped.
    pub fn into_value(self) -> Value {
        match self {
            Self::Written(value) | Self::Computed(value) => value,
            Self::Text(pieces) => join_pieces(pieces).into(),
            Self::List(items) => items.into_iter().map(Self::into_value).collect(),
            Self::Object(fields) => fields
                .into_iter()
                .map(|(name, field)| (name, field.into_value()))
                .collect(),
        }
    }

    /// Returns the pieces that this value adds to a string.
    pub fn into_pieces(self) -> Vec<Piece> {
        match self {
            Self::Text(pieces) => pieces,
            Self::Written(value) if value == "" => Vec::new(),
            Self::Written(value) if !value.is_array() => vec![Piece::Written(as_text(value))],
            other => vec![Piece::Computed(other.into_value())],
        }
    }

    /// Returns the items of a list, and none for any other value.
    pub fn items(&self) -> Vec<Self> {
        match self {
            Self::List(items) => items.clone(),
            Self::Written(Value::Array(items)) | Self::Computed(Value::Array(items)) => {
                items.iter().map(|item| self.part(item)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns the fields of an object, and none for any other value.
    pub fn fields(&self) -> Vec<(String, Self)> {
        match self {
            Self::Object(fields) => fields.clone(),
            Self::Written(Value::Object(fields)) | Self::Computed(Value::Object(fields)) => fields
                .iter()
                .map(|(name, field)| (name.clone(), self.part(field)))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Returns one field of an object.
    pub fn field(&self, name: &str) -> Option<Self> {
        let mut fields = self.fields().into_iter();
        fields.find_map(|(known, field)| (known == name).then_some(field))
    }

    /// Returns each part that came from data.
    pub fn computed_parts(&self) -> Vec<&Value> {
        match self {
            Self::Written(_) => Vec::new(),
            Self::Computed(value) => vec![value],
            Self::Text(pieces) => pieces.iter().filter_map(Piece::computed).collect(),
            Self::List(items) => items.iter().flat_map(Self::computed_parts).collect(),
            Self::Object(fields) => fields
                .iter()
                .flat_map(|(_, field)| field.computed_parts())
                .collect(),
        }
    }

    /// Gives an item or a field the origin of the whole.
    fn part(&self, part: &Value) -> Self {
        match self {
            Self::Written(_) => Self::Written(part.clone()),
            _ => Self::Computed(part.clone()),
        }
    }
}

impl Piece {
    /// Returns the value, if it came from data.
    pub fn computed(&self) -> Option<&Value> {
        match self {
            Self::Written(_) => None,
            Self::Computed(value) => Some(value),
        }
    }
}

/// Returns a string as it is, and any other value as its JSON.
pub(crate) fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Joins pieces into one string, with nothing escaped.
pub(crate) fn join_pieces(pieces: Vec<Piece>) -> String {
    let texts = pieces.into_iter().map(|piece| match piece {
        Piece::Written(text) => text,
        Piece::Computed(value) => as_text(value),
    });
    texts.collect()
}

/// Marks every string of a value, and the name of every field, as having come from data.
pub(crate) fn mark_strings(value: Value) -> Value {
    match value {
        Value::String(text) => marked(&text).into(),
        Value::Array(items) => items.into_iter().map(mark_strings).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, field)| (marked(&name), mark_strings(field)))
            .collect(),
        other => other,
    }
}

fn marked(text: &str) -> String {
    let escaped = text
        .replace(ESCAPE, ESCAPED_ESCAPE)
        .replace(MARK, ESCAPED_MARK);
    format!("{MARK}{escaped}{MARK}")
}

fn cut_at_marks(text: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (index, part) in text.split(MARK).enumerate() {
        let is_marked = index % 2 == 1;
        if is_marked {
            let original = part
                .replace(ESCAPED_MARK, &MARK.to_string())
                .replace(ESCAPED_ESCAPE, &ESCAPE.to_string());
            pieces.push(Piece::Computed(original.into()));
        } else if !part.is_empty() {
            pieces.push(Piece::Written(part.into()));
        }
    }
    pieces
}
