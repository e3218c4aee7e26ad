//! Scripted replies of Bedrock's Converse API, in AWS's binary event stream.

use serde_json::{Value, json};

use super::Turn;

/// A reply with signed reasoning, a text and these calls.
pub fn reply(text: &str, calls: &[(&str, Value)]) -> Turn {
    let delta = |index: usize, delta| {
        frame(
            "event",
            "contentBlockDelta",
            json!({"contentBlockIndex": index, "delta": delta}),
        )
    };
    let mut frames = vec![
        frame("event", "messageStart", json!({"role": "assistant"})),
        delta(0, json!({"reasoningContent": {"text": "hidden-converse"}})),
        delta(0, json!({"reasoningContent": {"signature": "signed"}})),
        delta(1, json!({"text": text})),
    ];
    for (index, (name, arguments)) in (2..).zip(calls) {
        let start = json!({"toolUse": {"toolUseId": format!("tooluse_{index}"), "name": name}});
        frames.push(frame(
            "event",
            "contentBlockStart",
            json!({"contentBlockIndex": index, "start": start}),
        ));
        frames.push(delta(
            index,
            json!({"toolUse": {"input": arguments.to_string()}}),
        ));
    }
    let usage = json!({"inputTokens": 10, "cacheReadInputTokens": 90, "outputTokens": 5, "totalTokens": 105});
    frames.push(frame(
        "event",
        "messageStop",
        json!({"stopReason": "end_turn"}),
    ));
    frames.push(frame(
        "event",
        "metadata",
        json!({"usage": usage, "metrics": {"latencyMs": 1}}),
    ));
    stream(frames.concat())
}

/// A stream that is only an exception, such as `throttlingException`.
pub fn exception(kind: &str) -> Turn {
    stream(frame("exception", kind, json!({"message": "Not now."})))
}

fn stream(bytes: Vec<u8>) -> Turn {
    Turn {
        headers: "content-type: application/vnd.amazon.eventstream\r\n".into(),
        ..Turn::raw(bytes)
    }
}

/// Encodes two lengths, their checksum, the headers, the payload, and the checksum of it all.
fn frame(message_type: &str, kind: &str, payload: Value) -> Vec<u8> {
    const STRING: u8 = 7;
    let mut headers = Vec::new();
    for (name, value) in [
        (":message-type", message_type),
        (&format!(":{message_type}-type"), kind),
    ] {
        headers.push(name.len() as u8);
        headers.extend(name.bytes().chain([STRING]));
        headers.extend((value.len() as u16).to_be_bytes());
        headers.extend(value.bytes());
    }
    let payload = payload.to_string();
    let add_checksum = |frame: &mut Vec<u8>| {
        let mut crc = flate2::Crc::new();
        crc.update(frame);
        frame.extend(crc.sum().to_be_bytes());
    };
    let mut frame = Vec::from(((16 + headers.len() + payload.len()) as u32).to_be_bytes());
    frame.extend((headers.len() as u32).to_be_bytes());
    add_checksum(&mut frame);
    frame.extend(headers.into_iter().chain(payload.bytes()));
    add_checksum(&mut frame);
    frame
}
