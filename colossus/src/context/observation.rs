//! The bounded form in which a model sees a tool's result.
//!
//! Anything but a whole, successful result is one JSON object.

use serde_json::Value;

use super::meter::attachment_weight;
use crate::contracts::{Attachment, ToolResult, ToolStatus, clip_fields};
use crate::domain::{escaped_bytes, head_within, tail_within};

/// The most that a model sees of one result's text.
pub(super) const OBSERVATION_BYTES: usize = 64 * 1024;
/// The default budget for all results since the last prompt.
pub(super) const TURN_BYTES: usize = 256 * 1024;
/// The size of the largest stub, and of the fields around a cut result.
const STUB_BYTES: usize = 128;

/// Returns a result's text within `limit` bytes, or `None` if it can be shown as it is.
pub(super) fn observe(result: &ToolResult, limit: usize) -> Option<String> {
    let status = result.status;
    let content = result.content.as_str();
    let fits = content.len() <= limit;
    if status == ToolStatus::Completed {
        if fits {
            let is_blank = content.trim().is_empty();
            return is_blank.then(|| r#"{"status":"completed","output":""}"#.into());
        }
        if let Some(clipped_json) = clip_fields(content, limit) {
            return Some(clipped_json);
        }
    } else if fits {
        let whole = format!(
            r#"{{"status":"{status}","error":{}}}"#,
            Value::from(content)
        );
        if whole.len() <= limit {
            return Some(whole);
        }
    }

    let half = limit.saturating_sub(STUB_BYTES) / 2;
    let head = head_within(content, half, escaped_bytes);
    let tail = tail_within(content, half, escaped_bytes);
    let cut = content.len().saturating_sub(head.len() + tail.len());
    Some(format!(
        r#"{{"status":"{status}","truncated":true,"head":{},"bytes_cut":{cut},"tail":{}}}"#,
        Value::from(head),
        Value::from(tail)
    ))
}

/// Returns what stands for an old result that no longer fits the budget.
pub(super) fn stub(result: &ToolResult) -> String {
    format!(
        r#"{{"status":"{}","omitted":"this old output was dropped to save space"}}"#,
        result.status
    )
}

/// Returns how much an observation counts against [`TURN_BYTES`]. One attachment counts for at most
/// half of that, so that a long PDF is sent if the model's window has room for it.
pub(super) fn budget_bytes(observed: &ToolResult) -> usize {
    let counted = |attachment| media_bytes(attachment).min(TURN_BYTES / 2);
    let media: usize = observed.attachments.iter().map(counted).sum();
    observed.content.len() + media
}

/// Returns the size of an image or a PDF in the budget's terms. The whole budget holds no more of
/// them than one prompt may have, and no more tokens than it would as text.
fn media_bytes(media: &Attachment) -> usize {
    let by_count = TURN_BYTES / Attachment::MAX_PER_MESSAGE;
    let by_size = media.data().len() / (Attachment::MAX_BYTES_PER_MESSAGE / TURN_BYTES);
    let by_tokens = attachment_weight(media) as usize;
    by_count.max(by_size).max(by_tokens)
}

/// Keeps those of a message's images and PDFs that fit in `room` of the budget. Each of the others
/// is replaced with a note in `content`.
pub(super) fn keep_media(content: &mut String, attachments: &mut Vec<Attachment>, room: usize) {
    let mut used: usize = 0;
    attachments.retain(|attachment| {
        if attachment.is_text() {
            return true;
        }
        used = used.saturating_add(media_bytes(attachment));
        if used > room {
            let kind = attachment.kind();
            *content += &format!("\n[The {kind} {:?} was left out.]", attachment.name());
        }
        used <= room
    });
}
