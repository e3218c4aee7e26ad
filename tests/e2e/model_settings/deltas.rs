//! Reasoning and arguments as each format streams them.

use colossus_sdk::{ModelSettings, RunEvent, ToolCall};
use serde_json::{Value, json};

use crate::support::{Format, Server, Turn, World, mirror};

/// What a run showed of its first reply.
#[derive(Default)]
struct Seen {
    reasoning: String,
    /// The pieces of arguments that are not empty.
    pieces: Vec<String>,
    calls: Vec<ToolCall>,
}

/// Plays a reply that calls tools, and checks that the pieces of each call add up to it.
async fn seen(format: Format, turn: Turn, settings: ModelSettings) -> Seen {
    let world = World::new();
    let server = Server::new([turn, Turn::error(400, "one turn is enough")]);
    let open = world.open().model(server.speaking(format));
    let open = open.tool(mirror("get_weather")).tool(mirror("look"));
    let colossus = open.in_memory().await.unwrap();
    let mut run = colossus
        .run("go")
        .model_settings(settings)
        .start()
        .await
        .unwrap();

    let mut seen = Seen::default();
    let mut deltas = Vec::new();
    while let Some(event) = run.next().await {
        match event {
            RunEvent::Reasoning(piece) => seen.reasoning += &piece,
            RunEvent::ToolCallDelta {
                call_id,
                name,
                arguments,
                ..
            } => {
                deltas.push((call_id, name, arguments));
            }
            RunEvent::ToolCall(call) => seen.calls.push(call),
            RunEvent::Discarded => panic!("something was shown too early"),
            _ => {}
        }
    }
    for call in &seen.calls {
        let own = deltas
            .iter()
            .filter(|(id, name, _)| *id == call.id && *name == call.name);
        let arguments: String = own.map(|(.., piece)| piece.as_str()).collect();
        assert_eq!(arguments, call.arguments, "{deltas:?}");
    }
    seen.pieces = deltas.into_iter().map(|(.., piece)| piece).collect();
    seen.pieces.retain(|piece| !piece.is_empty());
    seen
}

fn summaries() -> ModelSettings {
    ModelSettings::new().reasoning_summaries()
}

fn chat_piece(index: usize, id: &str, name: &str, arguments: &str) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
}

#[tokio::test]
async fn a_real_servers_arguments_arrive_in_pieces() {
    for (format, capture) in [
        (
            Format::Chat,
            include_str!("../../captures/chat-tool-auto.sse"),
        ),
        (
            Format::Responses,
            include_str!("../../captures/responses-tool.sse"),
        ),
        (
            Format::Messages,
            include_str!("../../captures/messages-tool.sse"),
        ),
    ] {
        let seen = seen(format, Turn::raw(capture), ModelSettings::new()).await;
        assert_eq!(seen.calls.len(), 1, "{format:?}");
        assert!(seen.pieces.len() > 2, "{format:?}: {:?}", seen.pieces);
    }
}

#[tokio::test]
async fn chat_shows_only_the_pieces_that_will_stand() {
    let whole = r#"{"n":1}"#;
    let split_name = vec![
        chat_piece(0, "a", "lo", ""),
        chat_piece(0, "", "ok", ""),
        chat_piece(0, "", "", whole),
    ];
    let placeholder = vec![
        chat_piece(0, "a", "look", "{}"),
        chat_piece(0, "", "", whole),
    ];
    let twice = vec![chat_piece(0, "a", "look", whole); 2];
    let after_empty = vec![
        chat_piece(0, "a", "look", ""),
        chat_piece(1, "b", "look", whole),
    ];
    let interleaved = vec![
        chat_piece(0, "a", "look", r#"{"n""#),
        chat_piece(1, "b", "look", r#"{"m""#),
        chat_piece(0, "", "", ":1}"),
        chat_piece(1, "", "", ":2}"),
    ];
    for (deltas, expected) in [
        (split_name, whole),
        (placeholder, whole),
        (twice, whole),
        (after_empty, r#"{}{"n":1}"#),
        (interleaved, r#"{"n":1}{"m":2}"#),
    ] {
        let seen = seen(Format::Chat, Turn::deltas(deltas), ModelSettings::new()).await;
        assert_eq!(seen.pieces.concat(), expected);
        assert!(seen.calls.iter().all(|call| call.name == "look"));
    }
}

#[tokio::test]
async fn chat_shows_readable_reasoning_once_and_only_on_request() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "four"}]});
    let turn = Turn::deltas([
        json!({"reasoning_content": "one "}),
        json!({"reasoning": "two ", "reasoning_content": "two "}),
        json!({"reasoning": "three ", "reasoning_details": [{"text": "three "}]}),
        json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]}),
        json!({"content": [thinking]}),
        chat_piece(0, "a", "look", "{}"),
    ]);
    let asked = seen(Format::Chat, turn.clone(), summaries()).await;
    assert_eq!(asked.reasoning, "one two three four");
    let unasked = seen(Format::Chat, turn, ModelSettings::new()).await;
    assert_eq!(unasked.reasoning, "");
}

#[tokio::test]
async fn responses_shows_summaries_and_never_the_reasoning_itself() {
    let delta = |summary_index, delta| {
        let kind = "response.reasoning_summary_text.delta";
        json!({"type": kind, "output_index": 0, "summary_index": summary_index, "delta": delta})
    };
    let reasoning = json!({
        "type": "reasoning",
        "summary": [
            {"type": "summary_text", "text": "Plan it."},
            {"type": "summary_text", "text": "Do it."},
        ],
        "content": [{"type": "reasoning_text", "text": "raw"}],
        "encrypted_content": "sealed",
    });
    let call = json!({"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"});
    let response = json!({"output": [reasoning, call]});
    let streamed = Turn::events([
        json!({"type": "response.reasoning_text.delta", "delta": "raw"}),
        delta(0, "Plan "),
        delta(0, "it."),
        delta(1, "Do it."),
        json!({"type": "response.completed", "response": response}),
    ]);
    for turn in [streamed, Turn::json(200, response)] {
        let seen = seen(Format::Responses, turn, summaries()).await;
        assert_eq!(seen.reasoning, "Plan it.\n\nDo it.");
    }
}

#[tokio::test]
async fn messages_shows_thinking_and_never_its_signature_or_what_is_redacted() {
    let start = |index, block: &Value| {
        let kind = "content_block_start";
        json!({"type": kind, "index": index, "content_block": block})
    };
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let thinking = |text| json!({"type": "thinking", "thinking": text, "signature": "signed"});
    let redacted = json!({"type": "redacted_thinking", "data": "sealed"});
    let call = json!({"type": "tool_use", "id": "a", "name": "look", "input": {"n": 1}});
    let streamed = Turn::events([
        start(0, &thinking("")),
        delta(0, json!({"thinking": "Plan "})),
        delta(0, json!({"thinking": "it."})),
        delta(0, json!({"signature": "more"})),
        start(1, &redacted),
        start(2, &thinking("Do it.")),
        start(3, &call),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        json!({"type": "message_stop"}),
    ]);
    let content = json!([thinking("Plan it."), redacted, thinking("Do it."), call]);
    let whole = Turn::json(200, json!({"content": content, "stop_reason": "tool_use"}));
    for turn in [streamed, whole] {
        let seen = seen(Format::Messages, turn, summaries()).await;
        assert_eq!(seen.reasoning, "Plan it.\n\nDo it.");
        assert_eq!(seen.pieces, [r#"{"n":1}"#]);
    }
}
