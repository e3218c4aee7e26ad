//! A session's messages in the form that the AI SDK keeps them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use colossus_core::contracts::{ApprovalId, Attachment};
use serde::Serialize;
use serde_json::Value;

use crate::ui::common::history::Entry;
use crate::ui::common::reply::{ApprovalDetails, Call, Part, Prose, Reply, Status};

/// A message that serializes as the AI SDK's `UIMessage`.
///
/// An assistant message's `metadata.status` is `running`, `waiting`, `interrupted`, `completed`,
/// `cancelled` or `failed`. A failed one has a `metadata.error` too.
#[derive(Clone, Debug, Serialize)]
pub struct UiMessage {
    id: String,
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Status>,
    parts: Vec<UiPart>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum UiPart {
    StepStart,
    Text {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<&'static str>,
    },
    Reasoning {
        id: &'static str,
        text: String,
        state: &'static str,
    },
    File {
        media_type: String,
        filename: String,
        url: String,
    },
    SteeringMessage {
        id: String,
        parts: Vec<UiPart>,
    },
    #[serde(untagged)]
    Tool(Box<ToolPart>),
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolPart {
    /// `tool-` and the tool's name.
    #[serde(rename = "type")]
    kind: String,
    tool_call_id: String,
    provider_executed: bool,
    input: Value,
    #[serde(flatten)]
    state: ToolState,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<ToolApproval>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(
    tag = "state",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum ToolState {
    InputStreaming,
    InputAvailable,
    ApprovalRequested,
    ApprovalResponded,
    OutputAvailable { output: Value },
    OutputError { error_text: &'static str },
    OutputDenied,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolApproval {
    id: ApprovalId,
    descriptor: ApprovalDetails,
    request_reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl UiMessage {
    pub(super) fn new(entry: Entry) -> Self {
        match entry {
            Entry::Prompt {
                id,
                text,
                attachments,
            } => {
                let files = attachments.iter().map(UiPart::file);
                Self {
                    id,
                    role: "user",
                    metadata: None,
                    parts: files.chain([UiPart::users_text(text)]).collect(),
                }
            }
            Entry::Reply(reply) => Self {
                parts: parts_of(&reply),
                id: reply.id,
                role: "assistant",
                metadata: Some(reply.status),
            },
        }
    }
}

fn parts_of(reply: &Reply) -> Vec<UiPart> {
    let mut parts = Vec::new();
    for (turn, turn_parts) in reply.turns.iter().enumerate() {
        parts.push(UiPart::StepStart);
        let convert = |(index, part): (usize, &Part)| match part {
            Part::Prose(Prose::Text, text) => UiPart::Text {
                text: text.clone(),
                state: Some("done"),
            },
            Part::Prose(Prose::Reasoning, text) => UiPart::Reasoning {
                id: REASONING_ID,
                text: text.clone(),
                state: "done",
            },
            Part::Call(call) => UiPart::Tool(Box::new(ToolPart::new(call))),
            Part::Steering(text) => UiPart::SteeringMessage {
                id: reply.part_id(turn, index),
                parts: vec![UiPart::users_text(text.clone())],
            },
        };
        parts.extend(turn_parts.iter().enumerate().map(convert));
    }
    // The AI SDK's validator refuses a message without parts.
    if parts.is_empty() {
        parts.push(UiPart::StepStart);
    }
    parts
}

/// The id of every reasoning part. It need only differ from those of the other open parts.
pub(super) const REASONING_ID: &str = "reasoning";

impl UiPart {
    pub fn users_text(text: String) -> Self {
        Self::Text { text, state: None }
    }

    fn file(attachment: &Attachment) -> Self {
        let media_type = attachment.media_type();
        let base64 = BASE64_STANDARD.encode(attachment.bytes());
        Self::File {
            media_type: media_type.into(),
            filename: attachment.name().into(),
            url: format!("data:{media_type};base64,{base64}"),
        }
    }
}

impl ToolPart {
    fn new(call: &Call) -> Self {
        let decision = call.decision.as_ref();
        let approval = call.approval.as_ref().map(|approval| ToolApproval {
            id: approval.id,
            descriptor: approval.into(),
            request_reason: approval.reason.clone(),
            approved: decision.map(|decision| decision.approved),
            reason: decision.and_then(|decision| decision.reason.clone()),
        });
        Self {
            kind: format!("tool-{}", call.name),
            tool_call_id: call.id.clone(),
            provider_executed: true,
            input: json_or_text(&call.arguments),
            state: ToolState::of(call),
            approval,
        }
    }
}

impl ToolState {
    pub fn of(call: &Call) -> Self {
        match (&call.result, &call.decision) {
            (Some(Ok(output)), _) => Self::OutputAvailable {
                output: json_or_text(output),
            },
            (Some(Err(_)), Some(decision)) if !decision.approved => Self::OutputDenied,
            (Some(Err(error_text)), _) => Self::OutputError { error_text },
            (None, Some(_)) => Self::ApprovalResponded,
            (None, None) if call.open_approval().is_some() => Self::ApprovalRequested,
            (None, None) if call.is_whole => Self::InputAvailable,
            (None, None) => Self::InputStreaming,
        }
    }
}

/// Reads text as a JSON object or array, or else keeps it as a string.
pub(super) fn json_or_text(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => json,
        _ => text.into(),
    }
}
