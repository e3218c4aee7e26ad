//! Writes a reply's updates as AG-UI's events.

use std::collections::BTreeMap;

use colossus_core::contracts::{ApprovalId, ErrorKind, Result, RunId, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use super::messages::{self, Message, Metadata, message_id};
use crate::api::colossus::Colossus;
use crate::ui::common::connection::Protocol;
use crate::ui::common::error::PageError;
use crate::ui::common::history::{self, Entry};
use crate::ui::common::position::Seen;
use crate::ui::common::reply::{ApprovalDetails, Call, Part, Prose, Reply, Status, Update};

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "SCREAMING_SNAKE_CASE",
    rename_all_fields = "camelCase"
)]
pub(super) enum Event {
    RunStarted {
        thread_id: String,
        run_id: String,
        protocol_version: &'static str,
    },
    MessagesSnapshot {
        messages: Vec<Message>,
    },
    TextMessageStart {
        message_id: String,
        role: &'static str,
    },
    TextMessageContent {
        message_id: String,
        delta: String,
    },
    TextMessageEnd {
        message_id: String,
    },
    ReasoningStart {
        message_id: String,
    },
    ReasoningMessageStart {
        message_id: String,
        role: &'static str,
    },
    ReasoningMessageContent {
        message_id: String,
        delta: String,
    },
    ReasoningMessageEnd {
        message_id: String,
    },
    ReasoningEnd {
        message_id: String,
    },
    ToolCallStart {
        tool_call_id: String,
        tool_call_name: String,
        parent_message_id: String,
    },
    ToolCallArgs {
        tool_call_id: String,
        delta: String,
    },
    ToolCallEnd {
        tool_call_id: String,
    },
    ToolCallResult {
        message_id: String,
        tool_call_id: String,
        content: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        metadata: Option<Metadata>,
    },
    Custom {
        name: &'static str,
        value: Value,
    },
    RunFinished {
        thread_id: String,
        run_id: String,
        outcome: Outcome,
    },
    RunError {
        code: String,
        message: String,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Outcome {
    Success,
    Interrupt { interrupts: Vec<Interrupt> },
    Cancelled,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Interrupt {
    id: ApprovalId,
    reason: &'static str,
    message: String,
    tool_call_id: String,
    response_schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    metadata: ApprovalDetails,
}

/// A client checks each connection by itself. So this opens a message or a call when it first adds
/// to it, and closes only what it has opened.
pub(super) struct Encoder {
    pub thread_id: String,
    pub run_id: String,
    /// The thread's messages before the run's own.
    earlier: Vec<Message>,
    /// The thread's messages after the run's own.
    later: Vec<Message>,
    is_from_start: bool,
    /// The open text or reasoning, with its message's id.
    open_message: Option<(Prose, String)>,
    /// The arguments that have been sent of each open call.
    open_calls: BTreeMap<String, String>,
}

impl Encoder {
    /// Reads the rest of the run's thread, which every snapshot must hold.
    pub async fn new(colossus: &Colossus, run: RunId, seen: &Seen) -> Result<Self> {
        let session = colossus.runs().get(run).await?.session_id;
        let entries = history::read(colossus, session, Some(run)).await?;
        let run_id = run.to_string();
        let is_own = |entry: &Entry| matches!(entry, Entry::Reply(reply) if reply.id == run_id);
        let own_index = entries.iter().position(is_own).unwrap_or(entries.len());
        let (earlier, later) = entries.split_at(own_index);
        Ok(Self {
            thread_id: session.to_string(),
            run_id,
            earlier: earlier.iter().flat_map(messages::of_entry).collect(),
            later: later.iter().flat_map(messages::of_entry).collect(),
            is_from_start: matches!(seen, Seen::Nothing),
            open_message: None,
            open_calls: BTreeMap::new(),
        })
    }

    /// Returns the whole thread, with `own` as the run's messages. Only a snapshot can change or
    /// remove what a client has.
    fn snapshot(&self, own: Vec<Message>) -> Event {
        let messages = [self.earlier.clone(), own, self.later.clone()].concat();
        Event::MessagesSnapshot { messages }
    }

    fn add_prose(&mut self, reply: &Reply, kind: Prose, delta: String) -> Vec<Event> {
        let message_id = latest_message_id(reply, kind);
        let id = || message_id.clone();
        let mut events = Vec::new();
        if self.open_message.is_none() {
            self.open_message = Some((kind, id()));
            match kind {
                Prose::Text => events.push(Event::TextMessageStart {
                    message_id: id(),
                    role: "assistant",
                }),
                Prose::Reasoning => {
                    events.extend(self.remove_old_reasoning(reply, &delta));
                    events.push(Event::ReasoningStart { message_id: id() });
                    events.push(Event::ReasoningMessageStart {
                        message_id: id(),
                        role: "reasoning",
                    });
                }
            }
        }
        events.push(match kind {
            Prose::Text => Event::TextMessageContent { message_id, delta },
            Prose::Reasoning => Event::ReasoningMessageContent { message_id, delta },
        });
        events
    }

    /// Before a thread's first reasoning, removes any copy of the reply's that the client has. The
    /// response's first snapshot did not, since a client keeps its reasoning if a snapshot has none.
    fn remove_old_reasoning(&self, reply: &Reply, delta: &str) -> Vec<Event> {
        let (reasoning, others): (Vec<_>, Vec<_>) = messages::of_reply(reply)
            .into_iter()
            .partition(Message::is_reasoning);
        let is_first = matches!(&reasoning[..], [only] if only.content.as_deref() == Some(delta));
        if !is_first
            || self
                .earlier
                .iter()
                .chain(&self.later)
                .any(Message::is_reasoning)
        {
            return Vec::new();
        }
        let with_empty = |id| {
            let empty = Message::new(id, "reasoning", Some(String::new()));
            self.snapshot([others.clone(), vec![empty]].concat())
        };
        // A message that the client has keeps its place, so another one displaces it first.
        vec![
            with_empty(format!("{}:placeholder", reply.id)),
            with_empty(latest_message_id(reply, Prose::Reasoning)),
        ]
    }

    fn close_message(&mut self) -> Vec<Event> {
        match self.open_message.take() {
            None => Vec::new(),
            Some((Prose::Text, message_id)) => vec![Event::TextMessageEnd { message_id }],
            Some((Prose::Reasoning, message_id)) => vec![
                Event::ReasoningMessageEnd {
                    message_id: message_id.clone(),
                },
                Event::ReasoningEnd { message_id },
            ],
        }
    }

    /// Sends what this connection has not sent of a call's arguments. A client that has the call
    /// from another connection replaces its arguments.
    fn add_arguments(&mut self, reply: &Reply, call: &Call) -> Vec<Event> {
        let mut events = Vec::new();
        let sent = self.open_calls.entry(call.id.clone()).or_insert_with(|| {
            events.push(Event::ToolCallStart {
                tool_call_id: call.id.clone(),
                tool_call_name: call.name.clone(),
                parent_message_id: parent_message_id(reply, call),
            });
            String::new()
        });
        if let Some(delta) = call.arguments.strip_prefix(sent.as_str())
            && !delta.is_empty()
        {
            sent.push_str(delta);
            events.push(Event::ToolCallArgs {
                tool_call_id: call.id.clone(),
                delta: delta.into(),
            });
        }
        events
    }

    fn close_call(&mut self, reply: &Reply, call: &Call) -> Vec<Event> {
        let mut events = self.add_arguments(reply, call);
        events.push(Event::ToolCallEnd {
            tool_call_id: call.id.clone(),
        });
        // The whole arguments differ from their pieces if a secret was removed from them.
        if self.open_calls.remove(&call.id).as_ref() != Some(&call.arguments) {
            events.push(self.snapshot(messages::of_reply(reply)));
        }
        events
    }

    fn close_all(&mut self) -> Vec<Event> {
        let mut events = self.close_message();
        let calls = std::mem::take(&mut self.open_calls).into_keys();
        events.extend(calls.map(|tool_call_id| Event::ToolCallEnd { tool_call_id }));
        events
    }

    fn discard(&mut self, reply: &Reply, had_reasoning: bool) -> Vec<Event> {
        let mut events = self.close_all();
        let mut own = messages::of_reply(reply);
        // A client keeps its reasoning messages if a snapshot has none, so that one is emptied.
        if had_reasoning {
            let id = latest_message_id(reply, Prose::Reasoning);
            own.push(Message::new(id, "reasoning", Some(String::new())));
        }
        events.push(self.snapshot(own));
        events
    }

    fn finished(&self, outcome: Outcome) -> Event {
        Event::RunFinished {
            thread_id: self.thread_id.clone(),
            run_id: self.run_id.clone(),
            outcome,
        }
    }
}

impl Protocol for Encoder {
    type Event = Event;

    const HEADERS: &'static [(&'static str, &'static str)] = &[];
    const LAST_FRAME: Option<&'static str> = None;

    fn start(&mut self, _: &Reply) -> Vec<Event> {
        let mut events = vec![Event::RunStarted {
            thread_id: self.thread_id.clone(),
            run_id: self.run_id.clone(),
            protocol_version: "1.0",
        }];
        // This gives the page's prompt its stored id and text, and removes any earlier copy of the
        // reply.
        if self.is_from_start {
            events.push(self.snapshot(Vec::new()));
        }
        events
    }

    fn update(&mut self, reply: &Reply, update: Update) -> Vec<Event> {
        match update {
            Update::Added(kind, delta) => self.add_prose(reply, kind, delta),
            Update::Closed(_) => self.close_message(),
            Update::CallStarted(id) | Update::ArgumentsAdded(id, _) => match reply.call(&id) {
                Some(call) => self.add_arguments(reply, call),
                None => Vec::new(),
            },
            Update::ArgumentsWhole(id) => match reply.call(&id) {
                Some(call) => self.close_call(reply, call),
                None => Vec::new(),
            },
            Update::CallEnded(id) => Vec::from_iter(result_of(reply, id)),
            Update::ArgumentsChanged(_) | Update::Steered => {
                vec![self.snapshot(messages::of_reply(reply))]
            }
            Update::Output(value) => vec![Event::Custom {
                name: "output",
                value,
            }],
            Update::Discarded { had_reasoning } => self.discard(reply, had_reasoning),
            Update::TurnStarted
            | Update::Opened(_)
            | Update::ApprovalAsked(_)
            | Update::ApprovalAnswered(_) => Vec::new(),
        }
    }

    fn end(&mut self, reply: &Reply) -> Vec<Event> {
        let interrupts: Vec<_> = reply.calls().filter_map(Interrupt::of).collect();
        let mut events = self.close_all();
        events.push(match &reply.status {
            Status::Completed => self.finished(Outcome::Success),
            Status::Cancelled => self.finished(Outcome::Cancelled),
            // Its approval has been answered, and nobody has resumed it yet.
            Status::Waiting if interrupts.is_empty() => run_error(&ErrorKind::Waiting.into()),
            Status::Waiting => self.finished(Outcome::Interrupt { interrupts }),
            Status::Running | Status::Interrupted => run_error(&ErrorKind::Interrupted.into()),
            Status::Failed(error) => run_error(error),
        });
        events
    }
}

impl Interrupt {
    /// Returns the interrupt of a call that waits for an approval.
    fn of(call: &Call) -> Option<Self> {
        let approval = call.open_approval()?;
        let response_schema = json!({
            "type": "object",
            "properties": {
                "approved": {"type": "boolean"},
                "reason": {"type": "string"},
                "editedArgs": {"type": "object"},
            },
            "required": ["approved"],
        });
        Some(Self {
            id: approval.id,
            reason: "tool_call",
            message: approval.reason.clone(),
            tool_call_id: call.id.clone(),
            response_schema,
            expires_at: approval.expires_at,
            metadata: approval.into(),
        })
    }
}

fn latest_message_id(reply: &Reply, kind: Prose) -> String {
    message_id(reply, reply.turns.len().saturating_sub(1), kind)
}

/// Returns the id of the assistant message that makes a call.
fn parent_message_id(reply: &Reply, call: &Call) -> String {
    let is_it = |part: &Part| matches!(part, Part::Call(other) if other.id == call.id);
    let turn = reply
        .turns
        .iter()
        .rposition(|parts| parts.iter().any(is_it));
    message_id(reply, turn.unwrap_or_default(), Prose::Text)
}

fn result_of(reply: &Reply, tool_call_id: String) -> Option<Event> {
    let message = Message::result_of(reply, reply.call(&tool_call_id)?)?;
    Some(Event::ToolCallResult {
        message_id: message.id,
        tool_call_id,
        content: message.content?,
        metadata: message.metadata,
    })
}

fn run_error(error: &PageError) -> Event {
    Event::RunError {
        code: error.code().into(),
        message: error.message().into(),
    }
}
