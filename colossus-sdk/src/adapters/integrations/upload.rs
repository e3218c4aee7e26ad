//! Files in a request: their schema for a model, and their bytes in a multipart body.

use base64::prelude::{BASE64_STANDARD, Engine};
use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::adapters::schema::{portable, resolved};

/// How many choices or parts of a schema are searched for files.
const MAX_PARTS: usize = 32;

/// A file, as a model gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Upload {
    filename: String,
    text: Option<String>,
    base64: Option<String>,
    content_type: Option<String>,
}

pub(super) fn file_schema() -> Value {
    let text = json!({"type": "string"});
    json!({
        "type": "object",
        "description": "A file. Give its content as text or as base64.",
        "properties": {"filename": text, "text": text, "base64": text, "content_type": text},
        "required": ["filename"],
        "additionalProperties": false,
    })
}

/// Copies the schema of a multipart body, with that of a file for each binary field.
pub(super) fn multipart_schema(schema: &Value, document: &Value) -> Value {
    let mut copy = portable(schema, document);
    for (name, files) in file_fields(schema, document) {
        copy["properties"][name] = files;
    }
    copy["type"] = "object".into();
    copy
}

/// Whether any field of a multipart body is a file.
pub(super) fn has_files(schema: &Value, document: &Value) -> bool {
    file_fields(schema, document).next().is_some()
}

/// Lists the fields of a body that take files, each with its schema for a model.
fn file_fields<'a>(
    schema: &'a Value,
    document: &'a Value,
) -> impl Iterator<Item = (&'a String, Value)> {
    let schema = resolved(schema, document);
    let parts = schema["allOf"]
        .as_array()
        .into_iter()
        .flatten()
        .take(MAX_PARTS);
    parts
        .map(|part| resolved(part, document))
        .chain([schema])
        .filter_map(|part| part["properties"].as_object())
        .flatten()
        .filter_map(|(name, field)| Some((name, files_schema(field, document)?)))
}

/// Returns the schema of a file, a list of files or a choice of those, if the field is one.
fn files_schema(field: &Value, document: &Value) -> Option<Value> {
    let is_file = |schema: &Value| {
        let schema = resolved(schema, document);
        schema["format"] == "binary" || schema.get("contentMediaType").is_some()
    };
    let field = resolved(field, document);
    let choices = field["anyOf"].as_array().or(field["oneOf"].as_array());
    let choices: Vec<_> = choices
        .into_iter()
        .flatten()
        .take(MAX_PARTS)
        .chain([field])
        .collect();

    let takes_one = choices.iter().any(|choice| is_file(choice));
    let takes_list = choices
        .iter()
        .any(|choice| is_file(&resolved(choice, document)["items"]));
    let list = || json!({"type": "array", "items": file_schema()});
    match (takes_one, takes_list) {
        (true, true) => Some(json!({"anyOf": [file_schema(), list()]})),
        (true, false) => Some(file_schema()),
        (false, true) => Some(list()),
        (false, false) => None,
    }
}

/// Returns the bytes of an argument that is a file.
pub(super) fn file_bytes(file: &Value) -> Result<Vec<u8>> {
    Upload::deserialize(file)
        .map_err(|cause| invalid(&cause.to_string()))?
        .bytes()
}

/// Writes an object's fields as `multipart/form-data`, and returns the media type with the body.
pub(super) fn multipart(fields: &Value) -> Result<(String, Vec<u8>)> {
    // No content can hold the hash of itself.
    let boundary = sha256_hex(fields.to_string());
    let mut body = Vec::new();
    for (name, field) in fields.as_object().into_iter().flatten() {
        let values = field
            .as_array()
            .map_or(std::slice::from_ref(field), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            let (headers, content) = part(value)?;
            let name = quoted(name);
            body.extend(
                format!(
                    "--{boundary}\r\nContent-Disposition: form-data; name={name}{headers}\r\n\r\n"
                )
                .bytes(),
            );
            body.extend(content);
            body.extend(b"\r\n");
        }
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    Ok((format!("multipart/form-data; boundary={boundary}"), body))
}

/// Returns what follows the name in a part's headers, and the part's content.
fn part(value: &Value) -> Result<(String, Vec<u8>)> {
    Ok(match (value, Upload::deserialize(value)) {
        (Value::Object(_), Ok(file)) => {
            let media_type = file
                .content_type
                .as_deref()
                .unwrap_or("application/octet-stream");
            if media_type.contains(char::is_control) {
                return Err(invalid("its content_type has a control character"));
            }
            (
                format!(
                    "; filename={}\r\nContent-Type: {media_type}",
                    quoted(&file.filename)
                ),
                file.bytes()?,
            )
        }
        (Value::Object(_) | Value::Array(_), _) => (
            "\r\nContent-Type: application/json".into(),
            value.to_string().into(),
        ),
        (Value::String(text), _) => (String::new(), text.clone().into()),
        _ => (String::new(), value.to_string().into()),
    })
}

/// Quotes a name as browsers do.
fn quoted(name: &str) -> String {
    let escaped = name
        .replace('"', "%22")
        .replace('\\', "%5C")
        .replace('\r', "%0D")
        .replace('\n', "%0A");
    format!("\"{escaped}\"")
}

impl Upload {
    fn bytes(self) -> Result<Vec<u8>> {
        match (self.text, self.base64) {
            (Some(text), None) => Ok(text.into()),
            (None, Some(encoded)) => BASE64_STANDARD
                .decode(encoded)
                .map_err(|_| invalid("its base64 is malformed")),
            _ => Err(invalid("it needs either text or base64")),
        }
    }
}

fn invalid(why: &str) -> Error {
    Error::new(
        ErrorKind::InvalidToolCall,
        format!("a file cannot be sent: {why}"),
    )
}
