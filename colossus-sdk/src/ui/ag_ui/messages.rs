//! A session's messages in the form that AG-UI keeps them.

use serde::Serialize;

use crate::ui::common::history::Entry;
use crate::ui::common::reply::{Call, Part, Prose, Reply};

/// A message that serializes as AG-UI's `Message`.
///
/// A user's attachments are only named, in `metadata.attachments`, because every snapshot of the
/// thread would otherwise carry them again.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub(super) id: String,
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Metadata {
    Attachments(Vec<String>),
    /// Marks the result of a call that did not complete.
    Failed(bool),
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall {
    id: String,
    function: Function,
}

#[derive(Clone, Debug, Serialize)]
struct Function {
    name: String,
    arguments: String,
}

impl Message {
    pub(super) fn new(id: String, role: &'static str, content: Option<String>) -> Self {
        Self {
            id,
            role,
            content,
            tool_calls: Vec::new(),
            tool_call_id: None,
            metadata: None,
        }
    }

    pub(super) fn is_reasoning(&self) -> bool {
        self.role == "reasoning"
    }

    /// Returns a call's result, if it has one. That of a denied call has the approver's reason.
    pub(super) fn result_of(reply: &Reply, call: &Call) -> Option<Self> {
        let result = call.result.as_ref()?;
        let denial = call.decision.as_ref().filter(|decision| !decision.approved);
        let content = match (result, denial.and_then(|denial| denial.reason.as_ref())) {
            (Ok(output), _) => output.clone(),
            (Err(cause), Some(reason)) => format!("{cause} {reason}"),
            (Err(cause), None) => cause.to_string(),
        };
        Some(Self {
            tool_call_id: Some(call.id.clone()),
            metadata: result.is_err().then_some(Metadata::Failed(true)),
            ..Self::new(format!("{}:{}", reply.id, call.id), "tool", Some(content))
        })
    }
}

/// Returns the id of the message that holds a turn's reasoning, or its text and calls.
pub(super) fn message_id(reply: &Reply, turn: usize, kind: Prose) -> String {
    match kind {
        Prose::Text => format!("{}:{turn}", reply.id),
        Prose::Reasoning => format!("{}:{turn}:reasoning", reply.id),
    }
}

pub(super) fn of_entry(entry: &Entry) -> Vec<Message> {
    match entry {
        Entry::Prompt {
            id,
            text,
            attachments,
        } => {
            let mut message = Message::new(id.clone(), "user", Some(text.clone()));
            if !attachments.is_empty() {
                let names = attachments.iter().map(|file| file.name().into());
                message.metadata = Some(Metadata::Attachments(names.collect()));
            }
            vec![message]
        }
        Entry::Reply(reply) => of_reply(reply),
    }
}

pub(super) fn of_reply(reply: &Reply) -> Vec<Message> {
    let turns = 0..reply.turns.len();
    turns.flat_map(|turn| of_turn(reply, turn)).collect()
}

fn of_turn(reply: &Reply, turn: usize) -> Vec<Message> {
    let empty = |kind, role| Message::new(message_id(reply, turn, kind), role, None);
    let mut reasoning = empty(Prose::Reasoning, "reasoning");
    let mut assistant = empty(Prose::Text, "assistant");
    let mut results = Vec::new();
    let mut steering = Vec::new();
    for (index, part) in reply.turns[turn].iter().enumerate() {
        match part {
            Part::Prose(Prose::Reasoning, text) => {
                reasoning.content.get_or_insert_default().push_str(text);
            }
            Part::Prose(Prose::Text, text) => {
                assistant.content.get_or_insert_default().push_str(text);
            }
            Part::Call(call) => {
                assistant.tool_calls.push(ToolCall {
                    id: call.id.clone(),
                    function: Function {
                        name: call.name.clone(),
                        arguments: call.arguments.clone(),
                    },
                });
                results.extend(Message::result_of(reply, call));
            }
            Part::Steering(text) => {
                let id = reply.part_id(turn, index);
                steering.push(Message::new(id, "user", Some(text.clone())));
            }
        }
    }
    let has_any = |message: &Message| message.content.is_some() || !message.tool_calls.is_empty();
    let of_model = [reasoning, assistant].into_iter().filter(has_any);
    of_model.chain(results).chain(steering).collect()
}
