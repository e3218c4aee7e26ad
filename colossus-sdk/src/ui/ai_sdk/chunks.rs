//! Writes a reply's updates as the chunks of a UI message stream.

use colossus_core::contracts::ApprovalId;
use serde::Serialize;
use serde_json::Value;

use super::messages::{REASONING_ID, ToolState, UiPart, json_or_text};
use crate::ui::common::connection::Protocol;
use crate::ui::common::reply::{ApprovalDetails, Call, Part, Prose, Reply, Status, Update};

/// The id of every text part. It need only differ from those of the other open parts.
const TEXT_ID: &str = "text";

/// A tool's chunks say `provider_executed`, so that the page does not try to run the tool itself.
#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Chunk {
    Start {
        message_id: String,
        message_metadata: Status,
    },
    StartStep,
    FinishStep,
    ResetStep,
    TextStart {
        id: &'static str,
    },
    TextDelta {
        id: &'static str,
        delta: String,
    },
    TextEnd {
        id: &'static str,
    },
    ReasoningStart {
        id: &'static str,
    },
    ReasoningDelta {
        id: &'static str,
        delta: String,
    },
    ReasoningEnd {
        id: &'static str,
    },
    ToolInputStart {
        tool_call_id: String,
        tool_name: String,
        provider_executed: bool,
    },
    ToolInputDelta {
        tool_call_id: String,
        input_text_delta: String,
    },
    ToolInputAvailable {
        tool_call_id: String,
        tool_name: String,
        input: Value,
        provider_executed: bool,
    },
    ToolApprovalRequest {
        approval_id: ApprovalId,
        tool_call_id: String,
        approval_descriptor: ApprovalDetails,
        reason: String,
    },
    ToolApprovalResponse {
        approval_id: ApprovalId,
        approved: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    ToolOutputAvailable {
        tool_call_id: String,
        output: Value,
    },
    ToolOutputError {
        tool_call_id: String,
        error_text: &'static str,
    },
    ToolOutputDenied {
        tool_call_id: String,
    },
    SteeringMessage {
        id: String,
        parts: Vec<UiPart>,
    },
    DataOutput {
        data: Value,
        transient: bool,
    },
    MessageMetadata {
        message_metadata: Status,
    },
    Finish {
        finish_reason: &'static str,
    },
    Abort,
    Error {
        error_text: String,
    },
}

/// The AI SDK keeps a message's state across connections, so this has none.
pub(super) struct Encoder;

impl Protocol for Encoder {
    type Event = Chunk;

    const HEADERS: &'static [(&'static str, &'static str)] =
        &[("x-vercel-ai-ui-message-stream", "v1")];
    const LAST_FRAME: Option<&'static str> = Some("data: [DONE]\n\n");

    fn start(&mut self, reply: &Reply) -> Vec<Chunk> {
        vec![Chunk::Start {
            message_id: reply.id.clone(),
            message_metadata: Status::Running,
        }]
    }

    fn update(&mut self, reply: &Reply, update: Update) -> Vec<Chunk> {
        let about = |id: &str, chunk: fn(&Call) -> Option<Chunk>| {
            Vec::from_iter(reply.call(id).and_then(chunk))
        };
        match update {
            Update::TurnStarted if reply.turns.len() == 1 => vec![Chunk::StartStep],
            Update::TurnStarted => vec![Chunk::FinishStep, Chunk::StartStep],
            Update::Opened(Prose::Text) => vec![Chunk::TextStart { id: TEXT_ID }],
            Update::Added(Prose::Text, delta) => vec![Chunk::TextDelta { id: TEXT_ID, delta }],
            Update::Closed(Prose::Text) => vec![Chunk::TextEnd { id: TEXT_ID }],
            Update::Opened(Prose::Reasoning) => vec![Chunk::ReasoningStart { id: REASONING_ID }],
            Update::Added(Prose::Reasoning, delta) => vec![Chunk::ReasoningDelta {
                id: REASONING_ID,
                delta,
            }],
            Update::Closed(Prose::Reasoning) => vec![Chunk::ReasoningEnd { id: REASONING_ID }],
            Update::CallStarted(id) => about(&id, input_start),
            Update::ArgumentsAdded(tool_call_id, input_text_delta) => vec![Chunk::ToolInputDelta {
                tool_call_id,
                input_text_delta,
            }],
            Update::ArgumentsWhole(id) | Update::ArgumentsChanged(id) => about(&id, input),
            Update::ApprovalAsked(id) => about(&id, approval_request),
            Update::ApprovalAnswered(id) => about(&id, approval_response),
            Update::CallEnded(id) => about(&id, output),
            Update::Steered => Vec::from_iter(steering_messages(reply).pop()),
            Update::Output(data) => vec![Chunk::DataOutput {
                data,
                transient: true,
            }],
            // A reset takes the user's messages out of the step too, so they are sent again.
            Update::Discarded { .. } => {
                let reset = std::iter::once(Chunk::ResetStep);
                reset.chain(steering_messages(reply)).collect()
            }
        }
    }

    fn end(&mut self, reply: &Reply) -> Vec<Chunk> {
        let finish = |finish_reason| Chunk::Finish { finish_reason };
        let mut chunks = Vec::new();
        if !reply.turns.is_empty() {
            chunks.push(Chunk::FinishStep);
        }
        chunks.push(Chunk::MessageMetadata {
            message_metadata: reply.status.clone(),
        });
        chunks.push(match &reply.status {
            Status::Completed => finish("stop"),
            Status::Waiting => finish("tool-calls"),
            Status::Running | Status::Interrupted => finish("interrupted"),
            Status::Cancelled => Chunk::Abort,
            Status::Failed(error) => Chunk::Error {
                error_text: error.message().into(),
            },
        });
        chunks
    }
}

fn input_start(call: &Call) -> Option<Chunk> {
    Some(Chunk::ToolInputStart {
        tool_call_id: call.id.clone(),
        tool_name: call.name.clone(),
        provider_executed: true,
    })
}

fn input(call: &Call) -> Option<Chunk> {
    Some(Chunk::ToolInputAvailable {
        tool_call_id: call.id.clone(),
        tool_name: call.name.clone(),
        input: json_or_text(&call.arguments),
        provider_executed: true,
    })
}

fn approval_request(call: &Call) -> Option<Chunk> {
    let approval = call.approval.as_ref()?;
    Some(Chunk::ToolApprovalRequest {
        approval_id: approval.id,
        tool_call_id: call.id.clone(),
        approval_descriptor: approval.into(),
        reason: approval.reason.clone(),
    })
}

fn approval_response(call: &Call) -> Option<Chunk> {
    let decision = call.decision.as_ref()?;
    Some(Chunk::ToolApprovalResponse {
        approval_id: call.approval.as_ref()?.id,
        approved: decision.approved,
        reason: decision.reason.clone(),
    })
}

fn output(call: &Call) -> Option<Chunk> {
    let tool_call_id = call.id.clone();
    match ToolState::of(call) {
        ToolState::OutputAvailable { output } => Some(Chunk::ToolOutputAvailable {
            tool_call_id,
            output,
        }),
        ToolState::OutputError { error_text } => Some(Chunk::ToolOutputError {
            tool_call_id,
            error_text,
        }),
        ToolState::OutputDenied => Some(Chunk::ToolOutputDenied { tool_call_id }),
        _ => None,
    }
}

/// Returns what the user said during the latest turn.
fn steering_messages(reply: &Reply) -> Vec<Chunk> {
    let parts = reply.turns.last().into_iter().flatten();
    let message = |(index, part): (usize, &Part)| match part {
        Part::Steering(text) => Some(Chunk::SteeringMessage {
            id: reply.part_id(reply.turns.len() - 1, index),
            parts: vec![UiPart::users_text(text.clone())],
        }),
        _ => None,
    };
    parts.enumerate().filter_map(message).collect()
}
