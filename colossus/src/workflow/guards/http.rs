//! Puts values into a URL, a form or a JSON text, so that each stays one value.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::contracts::Result;
use crate::domain::MARKER;
use crate::workflow::values::{Piece, Traced, UNTRACEABLE, as_text, invalid, join_pieces};

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A language in which values have to be escaped.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Url,
    Form,
    Json,
}

/// Returns the arguments of an HTTP request, with the values in its URL and its body escaped.
///
/// Fails for a value that no escaping would keep in its place.
pub(crate) fn escape_request(arguments: Traced) -> Result<Value> {
    let Traced::Object(fields) = &arguments else {
        return Ok(arguments.into_value());
    };
    let escape_field = |(name, field): &(String, Traced)| {
        let value = match (syntax_of(name, &arguments), field) {
            (Some(syntax), Traced::Text(pieces)) => syntax.join(pieces.clone())?.into(),
            _ => field.clone().into_value(),
        };
        Ok((name.clone(), value))
    };
    fields.iter().map(escape_field).collect()
}

/// Fails for a sample of a request in which an expression would join values that go unescaped.
pub(crate) fn check_request(sample: &Traced) -> Result<(), String> {
    for (name, field) in sample.fields() {
        let Some(syntax) = syntax_of(&name, sample) else {
            continue;
        };
        let pieces = field.into_pieces();
        let is_unescaped = syntax == Syntax::Url || is_one_value(&pieces);
        let first = pieces.first().and_then(Piece::computed);
        if is_unescaped && first.is_some_and(|value| value == UNTRACEABLE) {
            return Err(format!(
                "an expression builds `{name}` with a function in whose result values cannot be \
                 escaped; build it with `+`, `?:`, `format` or `join`, and apply other functions \
                 to each value"
            ));
        }
    }
    Ok(())
}

/// Returns the syntax of one argument of a request, if values must be escaped in it.
fn syntax_of(argument: &str, arguments: &Traced) -> Option<Syntax> {
    match argument {
        "url" => Some(Syntax::Url),
        "body" => body_syntax(arguments),
        _ => None,
    }
}

fn body_syntax(arguments: &Traced) -> Option<Syntax> {
    let media_type = media_type(arguments).unwrap_or_default();
    if media_type == "application/x-www-form-urlencoded" {
        return Some(Syntax::Form);
    }
    let is_json = media_type.ends_with("json") || begins_as_json(arguments.field("body")?);
    is_json.then_some(Syntax::Json)
}

fn media_type(arguments: &Traced) -> Option<String> {
    let mut headers = arguments.field("headers")?.fields().into_iter();
    let (_, value) = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-type"))?;
    let value = as_text(value.into_value());
    Some(value.split(';').next()?.trim().to_ascii_lowercase())
}

/// Returns whether the author began a text as a JSON object or list. `[${{ level }}] Done` is not.
fn begins_as_json(text: Traced) -> bool {
    let pieces = text.into_pieces();
    let Some(Piece::Written(start)) = pieces.first() else {
        return false;
    };
    let start = start.trim_start();
    let inside = start.trim_start_matches(|c: char| c == '{' || c == '[' || c.is_whitespace());
    start.starts_with(['{', '[']) && inside.starts_with('"')
}

/// Returns whether a text is one value, with nothing but white space around it.
fn is_one_value(pieces: &[Piece]) -> bool {
    let is_blank = |piece: &&Piece| matches!(piece, Piece::Written(text) if text.trim().is_empty());
    pieces.iter().filter(|piece| !is_blank(piece)).count() == 1
}

impl Syntax {
    fn join(self, pieces: Vec<Piece>) -> Result<String> {
        match self {
            Self::Url => join_url(pieces),
            // The value is the whole body.
            _ if is_one_value(&pieces) => Ok(join_pieces(pieces)),
            Self::Form => Ok(join_form(pieces)),
            Self::Json => join_json(pieces),
        }
    }
}

fn join_form(pieces: Vec<Piece>) -> String {
    let texts = pieces.into_iter().map(|piece| match piece {
        Piece::Written(text) => text,
        Piece::Computed(value) => percent_encoded(value),
    });
    texts.collect()
}

fn join_url(pieces: Vec<Piece>) -> Result<String> {
    let mut url = String::new();
    let mut segment_starts = Vec::new();
    for (position, piece) in pieces.into_iter().enumerate() {
        match piece {
            Piece::Written(text) => url += &text,
            // It is the address that the rest is added to.
            Piece::Computed(base) if position == 0 => url += &as_text(base),
            Piece::Computed(value) if url.contains(['?', '#']) => url += &percent_encoded(value),
            Piece::Computed(value) if has_path(&url) => {
                let segments = match value {
                    Value::Array(segments) => segments,
                    segment => vec![segment],
                };
                for (index, segment) in segments.into_iter().enumerate() {
                    if index > 0 {
                        url.push('/');
                    }
                    segment_starts.push(url.len());
                    url += &percent_encoded(segment);
                }
            }
            Piece::Computed(value) => url += &part_of_host(value)?,
        }
    }
    for start in segment_starts {
        check_segment(&url, start)?;
    }
    Ok(url)
}

fn has_path(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(_, rest)| rest.contains('/'))
}

/// Percent-encodes a value.
///
/// A redaction marker stays as it is, so that a URL of redacted values equals the redacted URL.
pub(crate) fn percent_encoded(value: Value) -> String {
    let text = as_text(value);
    let parts: Vec<_> = text
        .split(MARKER)
        .map(|part| utf8_percent_encode(part, RESERVED).to_string())
        .collect();
    parts.join(MARKER)
}

fn part_of_host(value: Value) -> Result<String> {
    let text = as_text(value);
    let fits_host = |c: char| c.is_alphanumeric() || "-._:[]".contains(c);
    if text.chars().all(fits_host) {
        return Ok(text);
    }
    Err(invalid(
        "a value before the path of a URL can only be a part of its host or its port",
        "write the / before the value, and give several segments as a list, such as \
         path.split('/')",
    ))
}

/// Fails if the segment around the offset `within` would lead to another path, however escaped.
fn check_segment(url: &str, within: usize) -> Result<()> {
    let start = url[..within].rfind('/').map_or(0, |slash| slash + 1);
    let segment = url[start..]
        .split(['/', '?', '#'])
        .next()
        .unwrap_or_default();
    if ["", ".", ".."].contains(&segment) {
        return Err(invalid(
            format!("a value would make {segment:?} a segment of the URL's path"),
            "correct the value",
        ));
    }
    Ok(())
}

/// Where the end of an unfinished JSON text is.
#[derive(Clone, Copy)]
enum JsonPosition {
    OutsideString,
    InString,
    AfterBackslash,
}

fn join_json(pieces: Vec<Piece>) -> Result<String> {
    let mut json = String::new();
    let mut position = JsonPosition::OutsideString;
    for piece in pieces {
        match (piece, position) {
            (Piece::Written(text), _) => position = push_written_json(&mut json, &text, position),
            (Piece::Computed(value), JsonPosition::InString) => {
                json += &json_escaped(as_text(value));
            }
            (Piece::Computed(value), JsonPosition::OutsideString) => json += &whole_json(value)?,
            (Piece::Computed(_), JsonPosition::AfterBackslash) => {
                return Err(invalid(
                    "a value follows a backslash in a string of the JSON body",
                    "write two backslashes",
                ));
            }
        }
    }
    Ok(json)
}

/// Adds the author's text to a JSON text, and returns where that then ends.
fn push_written_json(json: &mut String, text: &str, mut position: JsonPosition) -> JsonPosition {
    use JsonPosition::{AfterBackslash, InString, OutsideString};
    for character in text.chars() {
        match position {
            // Such as the line break of `lines.join('\n')`, which JSON allows only when escaped.
            InString if character < ' ' => json.push_str(&json_escaped(character.into())),
            _ => json.push(character),
        }
        position = match (position, character) {
            (OutsideString, '"') | (AfterBackslash, _) => InString,
            (InString, '"') => OutsideString,
            (InString, '\\') => AfterBackslash,
            (unchanged, _) => unchanged,
        };
    }
    position
}

/// Returns a text as it is written between the quotes of a JSON string.
fn json_escaped(text: String) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Returns the text for a value that stands outside quotes, where it must be one JSON value.
fn whole_json(value: Value) -> Result<String> {
    let text = as_text(value);
    if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
        return Ok(text);
    }
    Err(invalid(
        "a string that is not JSON stands outside quotes in the JSON body",
        "write \" before and after the expression",
    ))
}
