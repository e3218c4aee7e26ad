//! Measures how the parsing of a streamed tool call scales with the size of its argument.

use colossus_sdk::{Caller, Colossus, ErrorKind};
use serde_json::json;

use crate::compare;
use crate::support::{Format, Server, Turn};

pub async fn run() {
    for format in Format::ALL {
        let small = open_with_long_calls(format, 400 << 10).await;
        let large = open_with_long_calls(format, 4 << 20).await;
        compare(
            &format!("{format:?}, an argument of 4 MiB over one of 400 KiB"),
            5,
            async || take_one_turn(&small).await,
            async || take_one_turn(&large).await,
        )
        .await;
    }
}

/// Opens a workspace whose model always replies with a [`long_call`], and whose runs have one turn.
async fn open_with_long_calls(format: Format, bytes: usize) -> Colossus {
    let turn = Turn {
        split: 16 * 1024,
        ..long_call(format, bytes)
    };
    let model = Server::answering(move |_| turn.clone()).speaking(format);
    Colossus::open_workspace(".", Caller::app("bench"))
        .model(model)
        .max_turns(1)
        .in_memory()
        .await
        .unwrap()
}

async fn take_one_turn(colossus: &Colossus) {
    let error = colossus.run("go").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MaxTurns);
}

/// Returns a reply with one tool call, whose argument of `bytes` arrives ten bytes at a time.
fn long_call(format: Format, bytes: usize) -> Turn {
    let arguments = json!({"text": "x".repeat(bytes)}).to_string();
    let pieces = arguments
        .as_bytes()
        .chunks(10)
        .map(|piece| str::from_utf8(piece).unwrap());

    match format {
        Format::Chat => Turn::deltas(pieces.map(|piece| {
            let function = json!({"name": "f", "arguments": piece});
            json!({"tool_calls": [{"index": 0, "function": function}]})
        })),
        Format::Responses => {
            let kind = "response.function_call_arguments.delta";
            let deltas = pieces.map(|piece| json!({"type": kind, "item_id": "a", "delta": piece}));
            let call =
                json!({"type": "function_call", "id": "a", "name": "f", "arguments": arguments});
            let end = json!({"type": "response.completed", "response": {"output": [call]}});
            Turn::events(deltas.chain([end]))
        }
        Format::Messages => {
            let block = json!({"type": "tool_use", "name": "f"});
            let start = json!({"type": "content_block_start", "content_block": block});
            let deltas = pieces.map(|piece| {
                let delta = json!({"partial_json": piece});
                json!({"type": "content_block_delta", "delta": delta})
            });
            let end = json!({"type": "message_stop"});
            Turn::events([start].into_iter().chain(deltas).chain([end]))
        }
    }
}
