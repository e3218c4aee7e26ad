//! Puts a reply together from its blocks. A whole response is a message that starts with all of
//! them.

use bytes::Bytes;
use colossus_core::contracts::{Result, Usage};
use colossus_core::ports::{ModelRequest, Reply};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::adapters::http::{incomplete, reported};
use crate::adapters::providers::encoding::Part;
use crate::adapters::providers::format::{
    Format, MAX_CALLS, PARAGRAPH_BREAK, Profile, WholeCall, citation, count, cut_at_output_limit,
    discarded_reply, filled_window, items_of, not_a_reply, parse, path_segment, refusal,
    too_many_calls,
};

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type", default)]
    kind: String,
    index: Option<u64>,
    message: Option<Message>,
    content_block: Option<Map<String, Value>>,
    delta: Option<Delta>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Vec<Map<String, Value>>>,
    stop_reason: Option<String>,
    stop_details: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    partial_json: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<Value>,
    citation: Option<Value>,
}

/// A reply of the Messages API, as far as it has arrived.
#[derive(Default)]
pub(crate) struct Messages {
    blocks: Vec<Block>,
    tokens: Tokens,
    stop_reason: Option<String>,
    stop_details: Value,
}

/// The highest counts so far. Each event gives only some of them.
#[derive(Default)]
struct Tokens {
    uncached_input: u64,
    cache_read: u64,
    cache_written: u64,
    output: u64,
    thinking: u64,
}

#[derive(Default)]
struct Block {
    index: Option<u64>,
    /// What the block began with, and any text or reasoning that has been added since.
    fields: Map<String, Value>,
    /// True once it has been reported as a hosted call.
    is_reported: bool,
    /// The arguments of a call, as far as they have been streamed.
    input: String,
}

impl Format for Messages {
    fn path(profile: &Profile) -> String {
        if !profile.quirks.model_in_url {
            return "messages".into();
        }
        let method = if profile.model.capabilities.streaming {
            "streamRawPredict"
        } else {
            "rawPredict"
        };
        format!(
            "models/{}:{method}",
            path_segment(&profile.model.model).replace("%40", "@")
        )
    }

    fn headers(profile: &Profile) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if super::request::drops_stale_thinking(profile) {
            headers.insert(
                "anthropic-beta",
                HeaderValue::from_static("thinking-binding-controls-2026-08-01"),
            );
        }
        headers
    }

    fn encode(&self, request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes {
        let has_content = |block: &&Block| {
            block.field("type") != "text" || !block.field("text").trim().is_empty()
        };
        let paused = self
            .blocks
            .iter()
            .filter(has_content)
            .map(Block::whole)
            .collect();
        super::request::encode(request, profile, paused)
    }

    fn event(&mut self, data: &[u8], reply: &mut Reply<'_>) -> Result<bool> {
        if data == b"[DONE]" {
            return if self.has_ended() {
                Ok(true)
            } else {
                Err(incomplete())
            };
        }
        let event: Event = parse(data)?;
        if let Some(error) = event.error {
            return Err(reported(&error));
        }
        if let Some(message) = event.message {
            self.start(message, reply)?;
        }
        if let Some(fields) = event.content_block {
            self.begin_block(event.index, fields, reply)?;
        }
        if let Some(usage) = event.usage {
            reply.usage(self.tokens.add(&usage));
        }
        if let Some(delta) = event.delta {
            self.add_delta(event.index, delta, reply);
        }
        if event.kind == "content_block_stop" {
            self.report_hosted_calls(reply);
        }
        Ok(event.kind == "message_stop")
    }

    fn whole(&mut self, json: &[u8], reply: &mut Reply<'_>) -> Result<()> {
        let message: Message = parse(json)?;
        if let Some(error) = &message.error {
            return Err(reported(error));
        }
        if message.content.is_none() {
            return Err(not_a_reply(json));
        }
        self.start(message, reply)
    }

    fn has_ended(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn resume_if_paused(&mut self, reply: &mut Reply<'_>) -> bool {
        self.report_hosted_calls(reply);
        let is_paused = self
            .stop_reason
            .take_if(|reason| reason == "pause_turn")
            .is_some();
        if is_paused {
            self.tokens = Tokens::default();
        }
        is_paused
    }

    fn finish(self, reply: &mut Reply<'_>) -> Result<Vec<WholeCall>> {
        match self.stop_reason.as_deref() {
            Some("max_tokens") => return Err(cut_at_output_limit()),
            Some("model_context_window_exceeded") => return Err(filled_window()),
            Some("refusal") => return Err(refusal(self.stop_details["explanation"].as_str())),
            Some("schema_enforcement_failed") => return Err(discarded_reply()),
            _ => {}
        }

        let mut calls = Vec::new();
        let mut parts = Vec::new();
        for block in self.blocks {
            match block.field("type") {
                "text" => parts.push(Part::Text(block.field("text").len(), Map::new())),
                "tool_use" => {
                    calls.push(WholeCall {
                        id: block.field("id").into(),
                        name: block.field("name").into(),
                        arguments: block.arguments(),
                    });
                    parts.push(Part::Call(Map::new()));
                }
                "thinking" | "redacted_thinking" | "server_tool_use" => {
                    parts.push(Part::Hidden(block.whole()))
                }
                kind if kind.ends_with("_tool_result") => parts.push(Part::Hidden(block.whole())),
                _ => {}
            }
        }
        if parts.iter().any(|part| matches!(part, Part::Hidden(_))) {
            reply.opaque(serde_json::to_string(&parts).unwrap_or_default());
        }
        Ok(calls)
    }
}

impl Messages {
    /// Reports the provider's calls of its own tools that have not been reported yet.
    fn report_hosted_calls(&mut self, reply: &mut Reply<'_>) {
        for block in &mut self.blocks {
            if block.field("type") == "server_tool_use" && !block.is_reported {
                reply.hosted_call(block.field("name"), block.arguments());
                block.is_reported = true;
            }
        }
    }

    /// Takes the message that a stream starts with, or that is the whole response.
    fn start(&mut self, message: Message, reply: &mut Reply<'_>) -> Result<()> {
        self.stop_reason = message.stop_reason;
        self.stop_details = message.stop_details.unwrap_or_default();
        if let Some(usage) = message.usage {
            reply.usage(self.tokens.add(&usage));
        }
        for fields in message.content.into_iter().flatten() {
            self.begin_block(None, fields, reply)?;
        }
        Ok(())
    }

    fn begin_block(
        &mut self,
        index: Option<u64>,
        fields: Map<String, Value>,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        if self.blocks.len() == MAX_CALLS {
            return Err(too_many_calls());
        }
        let block = Block {
            index,
            fields,
            ..Block::default()
        };
        match block.field("type") {
            "tool_use" => {
                let position = self.blocks.len();
                reply.call_piece(position, block.field("id"), block.field("name"), "");
            }
            "thinking" => {
                let is_thinking = |earlier: &Block| !earlier.field("thinking").is_empty();
                if self.blocks.iter().any(is_thinking) {
                    reply.reasoning(PARAGRAPH_BREAK);
                }
                reply.reasoning(block.field("thinking"));
            }
            _ => {}
        }
        reply.text(block.field("text"));
        for fields in items_of(block.fields.get("citations")) {
            reply.cite(citation(fields));
        }
        self.blocks.push(block);
        Ok(())
    }

    /// Adds to the block with this index, or without one to the last block.
    fn add_delta(&mut self, index: Option<u64>, delta: Delta, reply: &mut Reply<'_>) {
        if delta.stop_reason.is_some() {
            self.stop_reason = delta.stop_reason;
            self.stop_details = delta.stop_details.unwrap_or_default();
        }
        if let Some(fields) = &delta.citation {
            reply.cite(citation(fields));
        }
        if let Some(text) = &delta.text {
            reply.text(text);
        }
        let is_meant = |block: &Block| index.is_none() || block.index == index;
        let Some(position) = self.blocks.iter().rposition(is_meant) else {
            return;
        };
        let block = &mut self.blocks[position];
        match (block.field("type"), &delta.partial_json, &delta.thinking) {
            ("tool_use", Some(arguments), _) => reply.call_piece(position, "", "", arguments),
            ("thinking", _, Some(summary)) => reply.reasoning(summary),
            _ => {}
        }
        block.append_to("text", delta.text);
        block.input.extend(delta.partial_json);
        block.append_to("thinking", delta.thinking);
        block.append_to("signature", delta.signature);
    }
}

impl Block {
    /// Returns a field that is a string, or else the empty string.
    fn field(&self, name: &str) -> &str {
        let value = self.fields.get(name);
        value.and_then(Value::as_str).unwrap_or_default()
    }

    fn append_to(&mut self, field: &str, more: Option<String>) {
        let Some(more) = more else { return };
        if let Some(Value::String(text)) = self.fields.get_mut(field) {
            *text += &more;
        } else {
            self.fields.insert(field.into(), more.into());
        }
    }

    /// Returns the block as a request would hold it.
    fn whole(&self) -> Value {
        let mut fields = self.fields.clone();
        fields.remove("citations");
        if let Ok(input) = serde_json::from_str(&self.input) {
            fields.insert("input".into(), input);
        }
        fields.into()
    }

    /// Returns the arguments of a call: those that were streamed, or else those that it began with.
    fn arguments(&self) -> String {
        match self.fields.get("input") {
            Some(given) if self.input.is_empty() && !given.is_null() => given.to_string(),
            _ => self.input.clone(),
        }
    }
}

impl Tokens {
    /// Takes an event's counts, and returns the usage so far.
    fn add(&mut self, reported: &Value) -> Usage {
        let raise = |total: &mut u64, pointer| *total = count(reported, pointer).max(*total);
        raise(&mut self.uncached_input, "/input_tokens");
        raise(&mut self.cache_read, "/cache_read_input_tokens");
        raise(&mut self.cache_written, "/cache_creation_input_tokens");
        raise(&mut self.output, "/output_tokens");
        raise(&mut self.thinking, "/output_tokens_details/thinking_tokens");

        let cached_input = self.cache_read.saturating_add(self.cache_written);
        let mut usage = Usage::default();
        usage.input_tokens = self.uncached_input.saturating_add(cached_input);
        usage.output_tokens = self.output;
        usage.reasoning_tokens = self.thinking;
        usage.cached_input_tokens = self.cache_read;
        usage.cache_write_tokens = self.cache_written;
        usage
    }
}
