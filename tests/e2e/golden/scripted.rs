//! The server that transcripts use as their model, their search engine and their web API.
//!
//! The model calls a tool when it is told `call TOOL JSON`, fails when it is told `fail`, and
//! otherwise says `Done.` It reports a fixed usage, so no count depends on a prompt's wording.

use serde_json::{Value, json};

use super::transcript::split_word;
use crate::support::{Server, Turn};

pub fn server() -> Server {
    Server::answering(|request| {
        let target = request.head.split(' ').nth(1).unwrap_or_default();
        let body = match target.split('?').next().unwrap_or_default() {
            "/v1/chat/completions" => return model_turn(&request.body["messages"]),
            "/v1/models" => json!({"data": [{"id": "scripted", "context_length": 32768}]}),
            "/search" => json!({"results": [
                {"title": "Otters", "url": "https://example.com/otters", "content": "They swim."}
            ]}),
            "/pets" => json!(["otter"]),
            _ => return Turn::error(404, "there is no such page"),
        };
        Turn::json(200, body)
    })
}

fn model_turn(messages: &Value) -> Turn {
    let messages = messages.as_array().unwrap();
    let instructions = messages[0]["content"].as_str().unwrap_or_default();
    let latest = messages.last().unwrap()["content"].as_str();
    let say = |text: &str| json!({"content": text});
    let delta = match split_word(latest.unwrap_or_default()) {
        ("fail", _) => return Turn::error(400, "the model was told to fail"),
        ("call", call) => {
            let (tool, arguments) = split_word(call);
            let function = json!({"name": tool.replace('.', "_"), "arguments": arguments});
            let id = format!("call-{}", messages.len());
            json!({"tool_calls": [{"index": 0, "id": id, "function": function}]})
        }
        // The three stages of research.
        _ if instructions.starts_with("You plan") => say(r#"["otters"]"#),
        _ if instructions.starts_with("You read") => {
            say(r#"[{"claim": "Otters swim.", "quote": "Otters swim in cold rivers."}]"#)
        }
        _ if instructions.starts_with("Answer the question") => say("Otters swim [1]."),
        _ => say("Done."),
    };
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}});
    let event = Turn::event(delta, "stop".into());
    Turn::raw(format!("{event}data: {usage}\n\ndata: [DONE]\n\n"))
}
