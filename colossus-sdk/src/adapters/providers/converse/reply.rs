//! Puts a reply together from the deltas of its blocks. A whole response has one delta for each.

use std::collections::BTreeMap;

use bytes::Bytes;
use colossus_core::contracts::{Result, Usage};
use colossus_core::ports::{ModelRequest, Reply};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::adapters::http::{incomplete, reported};
use crate::adapters::providers::encoding::Part;
use crate::adapters::providers::format::{
    Format, MAX_CALLS, Profile, WholeCall, count, cut_at_output_limit, discarded_reply,
    filled_window, not_a_reply, parse, path_segment, refusal, too_many_calls,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(alias = "contentBlockStart")]
    content_block_delta: Option<BlockEvent>,
    message_stop: Option<Response>,
    metadata: Option<Response>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockEvent {
    #[serde(default)]
    content_block_index: usize,
    #[serde(alias = "start")]
    delta: Delta,
}

/// A whole response, or the part of one that an event holds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    output: Option<Output>,
    stop_reason: Option<String>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Output {
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Delta>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delta {
    text: Option<String>,
    tool_use: Option<ToolUse>,
    reasoning_content: Option<Reasoning>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolUse {
    tool_use_id: Option<String>,
    name: Option<String>,
    /// A piece of JSON text, or the whole value.
    input: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reasoning {
    text: String,
    signature: String,
    redacted_content: String,
    /// A whole response has the text and the signature in here.
    reasoning_text: Option<Box<Reasoning>>,
}

/// A reply of the Converse API, as far as it has arrived.
#[derive(Default)]
pub(crate) struct Converse {
    blocks: BTreeMap<usize, Block>,
    stop_reason: Option<String>,
}

#[derive(Default)]
struct Block {
    text_bytes: usize,
    call: Option<WholeCall>,
    reasoning: Option<Reasoning>,
}

impl Format for Converse {
    fn path(profile: &Profile) -> String {
        let method = if profile.model.capabilities.streaming {
            "converse-stream"
        } else {
            "converse"
        };
        format!("model/{}/{method}", path_segment(&profile.model.model))
    }

    fn encode(&self, request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes {
        super::request::encode(request, profile)
    }

    fn event(&mut self, data: &[u8], reply: &mut Reply<'_>) -> Result<bool> {
        let event: Event = parse(data)?;
        if let Some(error) = &event.error {
            return Err(reported(error));
        }
        if let Some(block) = event.content_block_delta {
            self.add_delta(block.content_block_index, block.delta, reply)?;
        }
        // The usage comes last, after the reason.
        let is_last = event.metadata.is_some() && self.has_ended();
        for response in event.message_stop.into_iter().chain(event.metadata) {
            self.add_response(response, reply)?;
        }
        Ok(is_last)
    }

    fn whole(&mut self, json: &[u8], reply: &mut Reply<'_>) -> Result<()> {
        let response: Response = parse(json)?;
        if response.output.is_none() {
            return Err(not_a_reply(json));
        }
        self.add_response(response, reply)
    }

    fn has_ended(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn finish(self, reply: &mut Reply<'_>) -> Result<Vec<WholeCall>> {
        match &*self.stop_reason.ok_or_else(incomplete)? {
            "max_tokens" => return Err(cut_at_output_limit()),
            "model_context_window_exceeded" => return Err(filled_window()),
            reason @ ("content_filtered" | "guardrail_intervened") => {
                return Err(refusal(Some(reason)));
            }
            "malformed_model_output" | "malformed_tool_use" => return Err(discarded_reply()),
            _ => {}
        }

        let mut calls = Vec::new();
        let mut parts = Vec::new();
        for block in self.blocks.into_values() {
            parts.extend(
                block
                    .reasoning
                    .and_then(Reasoning::into_json)
                    .map(Part::Hidden),
            );
            if block.text_bytes > 0 {
                parts.push(Part::Text(block.text_bytes, Map::new()));
            }
            if let Some(call) = block.call {
                parts.push(Part::Call(Map::new()));
                calls.push(call);
            }
        }
        if parts.iter().any(|part| matches!(part, Part::Hidden(_))) {
            reply.opaque(serde_json::to_string(&parts).unwrap_or_default());
        }
        Ok(calls)
    }
}

impl Converse {
    fn add_response(&mut self, response: Response, reply: &mut Reply<'_>) -> Result<()> {
        let blocks = response.output.map(|output| output.message.content);
        for (index, block) in blocks.into_iter().flatten().enumerate() {
            self.add_delta(index, block, reply)?;
        }
        if let Some(tokens) = &response.usage {
            reply.usage(usage(tokens));
        }
        self.stop_reason = response.stop_reason.or(self.stop_reason.take());
        Ok(())
    }

    fn add_delta(&mut self, index: usize, delta: Delta, reply: &mut Reply<'_>) -> Result<()> {
        if index >= MAX_CALLS {
            return Err(too_many_calls());
        }
        let block = self.blocks.entry(index).or_default();
        if let Some(text) = delta.text {
            block.text_bytes += text.len();
            reply.text(&text);
        }
        if let Some(piece) = delta.tool_use {
            let call = block.call.get_or_insert_with(|| WholeCall {
                id: piece.tool_use_id.unwrap_or_default(),
                name: piece.name.unwrap_or_default(),
                arguments: String::new(),
            });
            let arguments = match piece.input {
                Some(Value::String(text)) => text,
                whole => whole.map(|value| value.to_string()).unwrap_or_default(),
            };
            reply.call_piece(index, &call.id, &call.name, &arguments);
            call.arguments += &arguments;
        }
        if let Some(mut piece) = delta.reasoning_content {
            let piece = piece.reasoning_text.take().map_or(piece, |inner| *inner);
            reply.reasoning(&piece.text);
            let reasoning = block.reasoning.get_or_insert_default();
            reasoning.text += &piece.text;
            reasoning.signature += &piece.signature;
            reasoning.redacted_content += &piece.redacted_content;
        }
        Ok(())
    }
}

impl Reasoning {
    /// Returns the block that goes back to the model. Models that do not sign their reasoning refuse
    /// to get it back.
    fn into_json(self) -> Option<Value> {
        if !self.redacted_content.is_empty() {
            return Some(json!({"redactedContent": self.redacted_content}));
        }
        let is_signed = !self.signature.is_empty();
        is_signed
            .then(|| json!({"reasoningText": {"text": self.text, "signature": self.signature}}))
    }
}

/// `inputTokens` leaves out what the cache read or wrote.
fn usage(tokens: &Value) -> Usage {
    let mut usage = Usage::default();
    usage.cached_input_tokens = count(tokens, "/cacheReadInputTokens");
    usage.cache_write_tokens = count(tokens, "/cacheWriteInputTokens");
    usage.input_tokens = count(tokens, "/inputTokens")
        .saturating_add(usage.cached_input_tokens)
        .saturating_add(usage.cache_write_tokens);
    usage.output_tokens = count(tokens, "/outputTokens");
    usage
}
