//! Turns the result of an MCP tool into text and attachments.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use colossus_core::contracts::{Attachment, Error, ErrorKind, Result};
use colossus_core::gateway::Call;

use serde::Deserialize;
use serde_json::Value;

use super::server::Server;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    #[serde(default)]
    content: Vec<Value>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
    result_type: Option<String>,
}

/// Returns a call's result as text, and attaches its images and files to the call. A result that
/// the server marks as an error becomes one.
pub(super) fn to_text(server: &Server, result: Value, call: &Call) -> Result<String> {
    let result: ToolResult = serde_json::from_value(result).map_err(|cause| {
        let what = format!("gave a malformed result: {cause}");
        server.error(ErrorKind::OutcomeUnknown, what)
    })?;
    if let Some(kind) = result.result_type
        && kind != "complete"
    {
        let what = format!("answered with {kind:?}, which Colossus does not take up");
        return Err(server.error(ErrorKind::Tool, what));
    }

    let is_error = result.is_error == Some(true);
    // An error has no attachments, and a program takes only the text.
    let may_attach = !is_error && !call.is_for_program();
    let mut parts = Vec::new();
    for (number, block) in (1..).zip(&result.content) {
        parts.push(block_text(block, number, may_attach, call));
    }
    // Servers usually repeat the structured content as text.
    if let Some(structured) = result.structured_content
        && !parts.iter().any(|part| is_json_of(part, &structured))
    {
        parts.push(structured.to_string());
    }
    let text = if parts.is_empty() && !call.is_for_program() {
        "[no content]".into()
    } else {
        parts.join("\n")
    };
    if is_error {
        return Err(Error::new(ErrorKind::Tool, text));
    }
    Ok(text)
}

fn is_json_of(text: &str, value: &Value) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

/// Returns one block of content as text, or a note on it if it is not text. `number` is its place
/// in the result.
pub(super) fn block_text(block: &Value, number: usize, may_attach: bool, call: &Call) -> String {
    let fields = block.get("resource").unwrap_or(block);
    let field = |name| fields[name].as_str().unwrap_or_default();
    let kind = block["type"].as_str().unwrap_or_default();
    let uri = field("uri");
    let take_bytes = |base64: &str| {
        call.report_incomplete(None, "a part of it is not text");
        let base64 = base64.trim_end().trim_end_matches('=');
        let fate = if may_attach && kind != "audio" {
            let name = file_name(uri).unwrap_or_else(|| format!("{kind}-{number}"));
            attach(&name, base64, call)
        } else {
            "not shown".into()
        };
        let size = base64.len() * 3 / 4;
        format!("{}, {size} bytes, {fate}", field("mimeType"))
    };
    let has_text = fields["text"].is_string();
    match kind {
        "text" => field("text").into(),
        "resource" if has_text && call.is_for_program() => field("text").into(),
        "resource" if has_text => format!("[resource {uri}]\n{}", field("text")),
        "resource" => format!("[resource {uri}: {}]", take_bytes(field("blob"))),
        "resource_link" => {
            let name = field("name");
            let link = format!("[link to {uri}: {name}] {}", field("description"));
            link.trim_end().into()
        }
        _ => format!("[{kind}: {}]", take_bytes(field("data"))),
    }
}

/// Returns the last part of a URI's path, unless that is empty.
fn file_name(uri: &str) -> Option<String> {
    let path = uri.split(['?', '#']).next()?;
    let name = path.rsplit('/').next()?;
    (!name.is_empty()).then(|| name.into())
}

/// Attaches a file to the call, and returns the words that say so, or why not. The server has done
/// its work, so a file that cannot be attached does not fail the call.
fn attach(name: &str, base64: &str, call: &Call) -> String {
    let without_line_breaks: String = base64.split_ascii_whitespace().collect();
    let Ok(bytes) = BASE64_STANDARD_NO_PAD.decode(without_line_breaks) else {
        return "not shown: it is not base64".into();
    };
    match Attachment::new(name, bytes).and_then(|attachment| call.attach(attachment)) {
        Ok(()) => format!("attached as {name:?}"),
        Err(refusal) => format!("not shown: {}", refusal.message()),
    }
}
