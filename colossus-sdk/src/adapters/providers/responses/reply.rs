//! Puts a reply together from its finished items. ChatGPT's last event lists none of them, and
//! other servers send only that event.

use std::collections::HashMap;

use bytes::Bytes;
use colossus_core::contracts::{Result, Usage};
use colossus_core::ports::{ModelRequest, Reply};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::adapters::http::{incomplete, reported};
use crate::adapters::providers::encoding::{Part, place};
use crate::adapters::providers::format::{
    Format, MAX_CALLS, PARAGRAPH_BREAK, Profile, WholeCall, citation, count, cut_at_output_limit,
    items_of, not_a_reply, parse, refusal, too_many_calls,
};

type Item = Map<String, Value>;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type", default)]
    kind: String,
    delta: Option<Value>,
    item: Option<Item>,
    item_id: Option<String>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    response: Option<Response>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Item>>,
    usage: Option<Value>,
    error: Option<Value>,
    incomplete_details: Option<Details>,
    /// False if ChatGPT's model has more to say before anyone answers it.
    end_turn: Option<bool>,
}

#[derive(Deserialize)]
struct Details {
    reason: Option<String>,
}

/// A reply of the Responses API, as far as it has arrived.
#[derive(Default)]
pub(crate) struct Responses {
    finished_items: Vec<Item>,
    /// The items of the responses before this one, if the reply was paused.
    earlier_items: Vec<Item>,
    /// True if the text must be one JSON value, so that commentary is no part of it.
    hides_commentary: bool,
    /// True while the message that is arriving is hidden commentary.
    is_in_commentary: bool,
    /// The item id of each call that has begun.
    calls_begun: Vec<String>,
    /// The place of the summary that was shown last: that of its item, and its own in that.
    shown_summary: Option<[Option<u64>; 2]>,
    /// The streamed arguments by item, for a server whose finished call leaves them out.
    streamed_arguments: HashMap<String, String>,
    /// The bytes of text that have been passed on.
    shown_bytes: usize,
    ending: Option<Response>,
    /// The limit that was sent. llama.cpp calls a reply completed when it was cut at that.
    limit: Option<u64>,
}

impl Format for Responses {
    fn path(_: &Profile) -> String {
        "responses".into()
    }

    fn new(request: &ModelRequest<'_>, profile: &Profile) -> Self {
        Self {
            limit: super::request::output_limit(request, profile).map(u64::from),
            hides_commentary: request.output_schema().is_some(),
            ..Self::default()
        }
    }

    fn encode(&self, request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes {
        let text = self.whole_text(&self.earlier_items);
        let paused = place(self.parts(&self.earlier_items), &text, &[]);
        super::request::encode(request, profile, paused)
    }

    fn event(&mut self, data: &[u8], reply: &mut Reply<'_>) -> Result<bool> {
        if data == b"[DONE]" {
            return Ok(true);
        }
        let event: Event = parse(data)?;
        if let Some(error) = &event.error {
            return Err(reported(error));
        }
        let delta = event
            .delta
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default();
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            "error" => return Err(reported(&parse(data)?)),
            "output_text.delta" if self.is_in_commentary => {}
            "output_text.delta" | "refusal.delta" => {
                self.shown_bytes += delta.len();
                reply.text(delta);
            }
            "reasoning_summary_text.delta" => {
                self.show_summary([event.output_index, event.summary_index], delta, reply);
            }
            "function_call_arguments.delta" => {
                let item_id = event.item_id.unwrap_or_default();
                if let Some(index) = self.calls_begun.iter().rposition(|id| *id == item_id) {
                    reply.call_piece(index, "", "", delta);
                }
                *self.streamed_arguments.entry(item_id).or_default() += delta;
            }
            "output_item.added" => match event.item {
                Some(item) if is_call(&item) => self.begin_call(&item, reply)?,
                Some(item) if is_message(&item) => self.begin_message(&item, reply),
                _ => {}
            },
            "output_item.done" => {
                if self.finished_items.len() == MAX_CALLS {
                    return Err(too_many_calls());
                }
                if let Some(item) = &event.item {
                    report_hosted_call(item, reply);
                }
                self.finished_items.extend(event.item);
            }
            status @ ("completed" | "incomplete" | "failed") => {
                let mut response = event.response.unwrap_or_default();
                response.status.get_or_insert(status.into());
                self.ending = Some(response);
            }
            _ => {}
        }
        Ok(self.has_ended())
    }

    fn whole(&mut self, json: &[u8], _: &mut Reply<'_>) -> Result<()> {
        let response: Response = parse(json)?;
        if response.output.is_none() && response.error.is_none() {
            return Err(not_a_reply(json));
        }
        self.ending = Some(response);
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    fn resume_if_paused(&mut self, reply: &mut Reply<'_>) -> bool {
        let Some(ending) = &mut self.ending else {
            return false;
        };
        if let Some(tokens) = &ending.usage {
            reply.usage(usage(tokens));
        }
        if let Some(listed) = ending.output.take()
            && listed.len() > self.finished_items.len()
        {
            for item in listed
                .iter()
                .filter(|item| !self.finished_items.contains(item))
            {
                report_hosted_call(item, reply);
            }
            self.finished_items = listed;
        }
        // A reply with a call goes on anyway, once that has its result.
        let is_paused = ending.end_turn == Some(false)
            && ending.status.as_deref() == Some("completed")
            && !self.finished_items.iter().any(is_call);
        if is_paused {
            self.earlier_items.append(&mut self.finished_items);
            self.ending = None;
        }
        is_paused
    }

    fn finish(mut self, reply: &mut Reply<'_>) -> Result<Vec<WholeCall>> {
        let ending = self.ending.take().ok_or_else(incomplete)?;
        let mut items = std::mem::take(&mut self.earlier_items);
        items.append(&mut self.finished_items);
        if self.shown_summary.is_none() {
            let summaries: Vec<_> = items.iter().flat_map(summaries).collect();
            reply.reasoning(&summaries.join(PARAGRAPH_BREAK));
        }
        reply.text(
            self.whole_text(&items)
                .get(self.shown_bytes..)
                .unwrap_or_default(),
        );
        self.check_is_whole(&ending, &items)?;

        for part in items.iter().flat_map(contents) {
            for annotation in items_of(part.get("annotations")) {
                reply.cite(citation(annotation));
            }
        }
        let must_go_back = |item: &Item| is_reasoning(item) || field(item, "phase").is_some();
        if items.iter().any(must_go_back) {
            reply.opaque(serde_json::to_string(&self.parts(&items)).unwrap_or_default());
        }
        let calls = items
            .iter()
            .filter(|item| is_call(item))
            .map(|call| WholeCall {
                id: call_id(call).into(),
                name: field(call, "name").unwrap_or_default().into(),
                arguments: self.take_arguments(call),
            });
        Ok(calls.collect())
    }
}

impl Responses {
    /// Sets a message apart from the one before it.
    fn begin_message(&mut self, message: &Item, reply: &mut Reply<'_>) {
        self.is_in_commentary = self.is_hidden_commentary(message);
        let shown_items = self.earlier_items.iter().chain(&self.finished_items);
        let mut earlier_texts = shown_items.map(|item| self.text_of(item));
        if !self.is_in_commentary && earlier_texts.any(|text| !text.is_empty()) {
            self.shown_bytes += PARAGRAPH_BREAK.len();
            reply.text(PARAGRAPH_BREAK);
        }
    }

    fn is_hidden_commentary(&self, item: &Item) -> bool {
        self.hides_commentary && field(item, "phase") == Some("commentary")
    }

    /// Returns the text that is shown of an item.
    fn text_of(&self, item: &Item) -> String {
        if self.is_hidden_commentary(item) {
            String::new()
        } else {
            texts(item).collect()
        }
    }

    /// Returns the text of all messages, each as a paragraph.
    fn whole_text(&self, items: &[Item]) -> String {
        let texts: Vec<_> = items
            .iter()
            .map(|item| self.text_of(item))
            .filter(|text| !text.is_empty())
            .collect();
        texts.join(PARAGRAPH_BREAK)
    }

    /// Returns what is stored of the items, so that they can be sent back in their order.
    fn parts(&self, items: &[Item]) -> Vec<Part> {
        // An item's id is refused without the reasoning that led to it.
        let kept_names: &[&str] = if items.iter().any(is_reasoning) {
            &["id", "status", "phase"]
        } else {
            &["phase"]
        };
        let kept_fields = |item: &Item| {
            let copy = |&name: &&str| Some((name.into(), field(item, name)?.into()));
            kept_names.iter().filter_map(copy).collect()
        };
        let mut parts = Vec::new();
        for item in items {
            let text = self.text_of(item);
            if is_call(item) {
                parts.push(Part::Call(kept_fields(item)));
            } else if is_reasoning(item)
                || hosted_tool(item).is_some()
                || self.is_hidden_commentary(item)
            {
                parts.push(Part::Hidden(item.clone().into()));
            } else if !text.is_empty() {
                parts.push(Part::Text(
                    text.len() + PARAGRAPH_BREAK.len(),
                    kept_fields(item),
                ));
            }
        }
        parts
    }

    fn show_summary(&mut self, place: [Option<u64>; 2], piece: &str, reply: &mut Reply<'_>) {
        if self.shown_summary.is_some_and(|shown| shown != place) {
            reply.reasoning(PARAGRAPH_BREAK);
        }
        self.shown_summary = Some(place);
        reply.reasoning(piece);
    }

    fn begin_call(&mut self, call: &Item, reply: &mut Reply<'_>) -> Result<()> {
        let index = self.calls_begun.len();
        if index == MAX_CALLS {
            return Err(too_many_calls());
        }
        let name = field(call, "name").unwrap_or_default();
        reply.call_piece(index, call_id(call), name, "");
        let item_id = field(call, "id").unwrap_or(call_id(call));
        self.calls_begun.push(item_id.into());
        Ok(())
    }

    /// Fails if the reply was cut, was refused, or lacks a call that it began.
    fn check_is_whole(&self, ending: &Response, items: &[Item]) -> Result<()> {
        if let Some(error) = &ending.error {
            return Err(reported(error));
        }
        let details = ending.incomplete_details.as_ref();
        let reason = details.and_then(|details| details.reason.as_deref());
        let output_tokens = ending
            .usage
            .as_ref()
            .map(|tokens| usage(tokens).output_tokens);
        let is_at_limit = self.limit.is_some() && output_tokens == self.limit;
        if is_at_limit || matches!(reason, Some("max_output_tokens" | "max_tokens")) {
            return Err(cut_at_output_limit());
        }
        if reason == Some("content_filter") {
            return Err(refusal(None));
        }

        let is_completed = matches!(ending.status.as_deref(), Some("completed") | None);
        let calls = items.iter().filter(|item| is_call(item)).count();
        if !is_completed || calls < self.calls_begun.len() {
            return Err(incomplete());
        }
        let is_refusal = |part: &Value| part.get("refusal").is_some_and(Value::is_string);
        if items.iter().flat_map(contents).any(is_refusal) {
            return Err(refusal(None));
        }
        Ok(())
    }

    /// Returns a call's arguments: those in its finished item, or else those that were streamed.
    fn take_arguments(&mut self, call: &Item) -> String {
        match call.get("arguments") {
            Some(Value::String(text)) if !text.is_empty() => return text.clone(),
            Some(Value::String(_) | Value::Null) | None => {}
            Some(object) => return object.to_string(),
        }
        let mut ids = ["id", "call_id"]
            .into_iter()
            .filter_map(|name| field(call, name));
        let streamed = ids.find_map(|id| self.streamed_arguments.remove(id));
        streamed.unwrap_or_default()
    }
}

/// Returns the name of the tool, if an item is the provider's call of one of its own.
fn hosted_tool(item: &Item) -> Option<&str> {
    field(item, "type")?
        .strip_suffix("_call")
        .filter(|_| !is_call(item))
}

fn report_hosted_call(item: &Item, reply: &mut Reply<'_>) {
    if let Some(name) = hosted_tool(item) {
        let input = ["action", "code", "queries", "arguments"]
            .iter()
            .find_map(|name| item.get(*name));
        reply.hosted_call(name, input.unwrap_or(&Value::Null).to_string());
    }
}

fn is_message(item: &Item) -> bool {
    field(item, "type") == Some("message")
}

/// Returns a field of an item, if it is a string that is not empty.
fn field<'a>(item: &'a Item, name: &str) -> Option<&'a str> {
    item.get(name)?.as_str().filter(|text| !text.is_empty())
}

fn call_id(call: &Item) -> &str {
    let id = field(call, "call_id").or(field(call, "id"));
    id.unwrap_or_default()
}

/// Returns the summaries of an item that is reasoning. The reasoning itself is never shown.
fn summaries(item: &Item) -> impl Iterator<Item = &str> {
    let parts = item.get("summary").and_then(Value::as_array);
    parts
        .into_iter()
        .flatten()
        .filter_map(|part| part["text"].as_str())
}

fn is_call(item: &Item) -> bool {
    field(item, "type") == Some("function_call")
}

/// Whether an item is reasoning that can be sent back. One that is only an id would be looked for
/// on the server, which kept nothing.
fn is_reasoning(item: &Item) -> bool {
    field(item, "type") == Some("reasoning")
        && (field(item, "encrypted_content").is_some() || contents(item).next().is_some())
}

fn contents(item: &Item) -> impl Iterator<Item = &Value> {
    let parts = item.get("content").and_then(Value::as_array);
    parts.into_iter().flatten()
}

/// Returns the texts and refusals of an item that is a message.
fn texts(item: &Item) -> impl Iterator<Item = &str> {
    let parts = is_message(item)
        .then(|| contents(item))
        .into_iter()
        .flatten();
    parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
}

fn usage(tokens: &Value) -> Usage {
    let mut usage = Usage::default();
    usage.input_tokens = count(tokens, "/input_tokens");
    usage.output_tokens = count(tokens, "/output_tokens");
    usage.cached_input_tokens = count(tokens, "/input_tokens_details/cached_tokens");
    usage.cache_write_tokens = count(tokens, "/input_tokens_details/cache_write_tokens");
    usage.reasoning_tokens = count(tokens, "/output_tokens_details/reasoning_tokens");
    usage
}
