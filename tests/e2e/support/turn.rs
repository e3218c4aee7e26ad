//! Scripted responses.

use serde_json::{Value, json};

use super::merged;

/// One HTTP response of a scripted server.
#[derive(Clone)]
pub struct Turn {
    pub status: u16,
    pub headers: String,
    pub body: Vec<u8>,
    /// How many bytes go in each HTTP chunk.
    pub split: usize,
    /// The body never ends.
    pub hangs: bool,
}

impl Turn {
    /// Responds with these bytes as an event stream.
    pub fn raw(body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: 200,
            headers: "content-type: text/event-stream\r\n".into(),
            body: body.into(),
            split: usize::MAX,
            hangs: false,
        }
    }

    /// Responds with a JSON body.
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            headers: "content-type: application/json\r\n".into(),
            ..Self::raw(body.to_string())
        }
    }

    /// Responds with an error, in the form that providers use.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"error": {"message": message}}))
    }

    /// Adds a header, written as `name: value`.
    pub fn with_header(mut self, line: &str) -> Self {
        self.headers += &format!("{line}\r\n");
        self
    }

    /// Streams server-sent events, each named by its `type` field.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let event = |data: Value| {
            format!(
                "event: {}\ndata: {data}\n\n",
                data["type"].as_str().unwrap()
            )
        };
        Self::raw(events.into_iter().map(event).collect::<String>())
    }

    /// Returns the text of one Chat Completions event.
    pub fn event(delta: Value, finish: Value) -> String {
        let chunk = json!({
            "id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": "scripted",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        });
        format!("data: {chunk}\n\n")
    }

    /// Streams these Chat Completions deltas, and ends the reply.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>) -> Self {
        let events: String = deltas
            .into_iter()
            .map(|delta| Self::event(delta, Value::Null))
            .collect();
        Self::raw(events + &Self::event(json!({}), "stop".into()) + "data: [DONE]\n\n")
    }

    /// Streams a Chat Completions reply of text.
    pub fn say(text: &str) -> Self {
        Self::deltas([json!({"content": text})])
    }

    /// Streams a Chat Completions reply of one tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::deltas([json!({
            "tool_calls": [
                {
                    "index": 0,
                    "id": "c1",
                    "function": {"name": name, "arguments": arguments.to_string()},
                },
            ],
        })])
    }

    /// Streams text, and then never ends the reply.
    pub fn hang_after(text: &str) -> Self {
        Self {
            hangs: true,
            ..Self::raw(Self::event(json!({"content": text}), Value::Null))
        }
    }
}

/// A provider's wire format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Messages,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    /// A streamed reply that begins with hidden reasoning. Its call ids suit no other format. The
    /// official clients' parsers are made to read each of these.
    pub fn reply(self, text: &str, calls: &[(&str, Value)]) -> Turn {
        match self {
            Self::Chat => chat_reply(text, calls),
            Self::Responses => {
                let reasoning = json!({
                    "type": "reasoning",
                    "id": "rs_1",
                    "summary": [],
                    "encrypted_content": "hidden-responses",
                });
                let mut items = vec![reasoning, message_item(text)];
                for (at, (name, arguments)) in calls.iter().enumerate() {
                    items.push(json!({
                        "type": "function_call",
                        "id": "fc_1",
                        "call_id": format!("{at:060}"),
                        "name": name,
                        "arguments": arguments.to_string(),
                    }));
                }
                Turn::items(&items, json!({}))
            }
            Self::Messages => {
                let thinking =
                    json!({"type": "thinking", "thinking": "hidden-messages", "signature": ""});
                let mut blocks = vec![
                    (
                        thinking,
                        json!({"type": "signature_delta", "signature": "signed"}),
                    ),
                    text_block(text),
                ];
                for (at, (name, arguments)) in calls.iter().enumerate() {
                    let id = format!("toolu_{at}");
                    let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                    blocks.push((
                        block,
                        json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
                    ));
                }
                Turn::blocks(&blocks, json!({"stop_reason": "end_turn"}))
            }
        }
    }
}

fn chat_reply(text: &str, calls: &[(&str, Value)]) -> Turn {
    let mut deltas = vec![
        json!({"role": "assistant", "reasoning_content": "hidden-chat"}),
        json!({"content": text}),
    ];
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let id = format!("functions.{name}:{index}");
        let call = json!({"index": index, "id": id, "type": "function", "function": function});
        deltas.push(json!({"tool_calls": [call]}));
    }
    Turn::deltas(deltas)
}

/// Returns a finished message of the Responses API.
pub fn message_item(text: &str) -> Value {
    json!({
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    })
}

/// Returns a text block of the Messages API, and its one delta.
pub fn text_block(text: &str) -> (Value, Value) {
    (
        json!({"type": "text", "text": ""}),
        json!({"type": "text_delta", "text": text}),
    )
}

impl Turn {
    /// Streams these items in the Responses format. `ending` adds to the last event's response.
    pub fn items(items: &[Value], ending: Value) -> Self {
        let response = json!({
            "id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": [],
            "access_programs": null, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        });
        let mut events = vec![json!({"type": "response.created", "response": response})];
        for (index, item) in items.iter().enumerate() {
            let event = |kind: &str, fields| {
                merged(
                    json!({"type": format!("response.{kind}"), "output_index": index}),
                    fields,
                )
            };
            if item["type"] == "message" {
                let place = json!({"item_id": item["id"], "content_index": 0});
                let in_part = |fields| merged(place.clone(), fields);
                let empty = json!({"type": "output_text", "text": "", "annotations": []});
                let text = &item["content"][0]["text"];
                events.extend([
                    event(
                        "output_item.added",
                        json!({"item": merged(item.clone(), json!({"content": []}))}),
                    ),
                    event("content_part.added", in_part(json!({"part": empty}))),
                    event(
                        "output_text.delta",
                        in_part(json!({"delta": text, "logprobs": []})),
                    ),
                ]);
            } else {
                events.push(event("output_item.added", json!({"item": item})));
            }
            events.push(event("output_item.done", json!({"item": item})));
        }
        let response = merged(response, merged(json!({"output": items}), ending));
        events.push(json!({"type": "response.completed", "response": response}));
        let numbered = |(number, event)| merged(event, json!({"sequence_number": number}));
        Self::events(events.into_iter().enumerate().map(numbered))
    }

    /// Streams these blocks in the Messages format, each with its delta unless that is null. `ending`
    /// is the message's last delta.
    pub fn blocks(blocks: &[(Value, Value)], ending: Value) -> Self {
        let usage = json!({"input_tokens": 0, "output_tokens": 0});
        let message = json!({
            "id": "msg_1", "type": "message", "role": "assistant", "model": "scripted",
            "content": [], "usage": usage,
        });
        let mut events = vec![json!({"type": "message_start", "message": message})];
        for (index, (block, delta)) in blocks.iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            if !delta.is_null() {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": ending, "usage": usage}));
        events.push(json!({"type": "message_stop"}));
        Self::events(events)
    }
}
