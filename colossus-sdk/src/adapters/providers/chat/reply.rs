//! Puts a reply together from its chunks. A whole response is one chunk.

use std::collections::BTreeMap;

use bytes::Bytes;
use colossus_core::contracts::{Result, Usage};
use colossus_core::ports::{ModelRequest, Reply};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::markup::{Markup, Piece};
use crate::adapters::http::{incomplete, reported};
use crate::adapters::providers::format::{
    Format, MAX_CALLS, Profile, WholeCall, citation, count, cut_at_output_limit, discarded_reply,
    items_of, not_a_reply, parse, refusal, too_many_calls,
};

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    /// Groq puts its usage and its errors here.
    x_groq: Option<Value>,
    error: Option<Value>,
    /// Mistral and vLLM mark an error with this.
    object: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Content>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
    reasoning_content: Option<Value>,
    reasoning: Option<Value>,
    reasoning_details: Option<Value>,
    annotations: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    /// Mistral sends parts, of which some are reasoning.
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

/// What goes back to the provider with its reply in later turns.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Attached {
    /// The reasoning, under the names that it came with.
    pub reasoning: BTreeMap<String, Value>,
    /// The `extra_content` of each call that had any, by the call's index.
    pub calls: BTreeMap<usize, Value>,
    /// The parts of the content that are not text.
    pub parts: Vec<Value>,
    /// The reasoning that the text began with, in `<think>` tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thought: Option<String>,
}

/// A reply of the Chat Completions API, as far as it has arrived.
#[derive(Default)]
pub(crate) struct Chat {
    calls: Vec<Call>,
    /// For each call that has been shown, how many bytes of its arguments have.
    shown_bytes: Vec<usize>,
    markup: Markup,
    /// True while a search that the request allowed has not been reported.
    may_search: bool,
    attached: Attached,
    finish_reason: Option<String>,
    is_refused: bool,
    has_choice: bool,
}

/// A tool call, or the piece of one that a chunk holds. What is missing is empty.
#[derive(Default, PartialEq)]
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
}

impl Format for Chat {
    fn path(_: &Profile) -> String {
        "chat/completions".into()
    }

    fn new(request: &ModelRequest<'_>, _: &Profile) -> Self {
        Self {
            markup: Markup::new(request.tools()),
            may_search: !request.hosted_tools().is_empty(),
            ..Self::default()
        }
    }

    fn encode(&self, request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes {
        super::request::encode(request, profile)
    }

    fn event(&mut self, data: &[u8], reply: &mut Reply<'_>) -> Result<bool> {
        if data == b"[DONE]" {
            return Ok(true);
        }
        self.add_chunk(data, reply)?;
        Ok(false)
    }

    fn whole(&mut self, json: &[u8], reply: &mut Reply<'_>) -> Result<()> {
        self.add_chunk(json, reply)?;
        if !self.has_choice {
            return Err(not_a_reply(json));
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn finish(mut self, reply: &mut Reply<'_>) -> Result<Vec<WholeCall>> {
        let may_have_written_calls = self.calls.is_empty();
        let mut whole_calls = self
            .markup
            .finish(may_have_written_calls, &mut |piece| show(piece, reply));
        self.attached.thought = self.markup.thought.take();
        match self.finish_reason.as_deref().unwrap_or_default() {
            "length" | "model_length" => return Err(cut_at_output_limit()),
            "error" | "abort" | "insufficient_system_resource" => return Err(incomplete()),
            reason if reason.contains("MALFORMED_FUNCTION_CALL") => return Err(discarded_reply()),
            reason if self.is_refused || reason.starts_with("content_filter") => {
                return Err(refusal(None));
            }
            _ => {}
        }

        // Some servers send a whole call twice.
        self.calls
            .dedup_by(|call, before| !call.id.is_empty() && call == before);
        for call in self.calls {
            if !call.name.is_empty() || !call.arguments.is_empty() {
                whole_calls.push(WholeCall {
                    id: call.id,
                    name: call.name,
                    arguments: call.arguments,
                });
            }
        }

        let Attached {
            reasoning,
            calls,
            parts,
            thought,
        } = &mut self.attached;
        reasoning.retain(|_, value| !value.as_array().is_some_and(Vec::is_empty));
        if !reasoning.is_empty() || !calls.is_empty() || !parts.is_empty() || thought.is_some() {
            reply.opaque(serde_json::to_string(&self.attached).unwrap_or_default());
        }
        Ok(whole_calls)
    }
}

impl Chunk {
    fn groq_field(&self, name: &str) -> Option<&Value> {
        let value = self.x_groq.as_ref()?.get(name)?;
        (!value.is_null()).then_some(value)
    }

    /// Returns the error that the chunk reports. Some servers send an empty object for none.
    fn error(&self) -> Option<&Value> {
        let error = self.error.as_ref().or(self.groq_field("error"))?;
        let is_empty = error.as_object().is_some_and(Map::is_empty);
        (!is_empty).then_some(error)
    }

    fn usage(&self) -> Usage {
        let tokens = self.usage.as_ref().or(self.groq_field("usage"));
        tokens.map(usage).unwrap_or_default()
    }
}

impl Chat {
    fn add_chunk(&mut self, json: &[u8], reply: &mut Reply<'_>) -> Result<()> {
        let chunk: Chunk = parse(json)?;
        if let Some(error) = chunk.error() {
            return Err(reported(error));
        }
        if chunk
            .object
            .as_ref()
            .is_some_and(|object| object == "error")
        {
            return Err(reported(&parse(json)?));
        }
        let usage = chunk.usage();
        if usage != Usage::default() {
            reply.usage(usage);
        }
        for choice in chunk.choices.into_iter().flatten() {
            self.add_choice(choice, reply)?;
        }
        Ok(())
    }

    fn add_choice(&mut self, choice: Choice, reply: &mut Reply<'_>) -> Result<()> {
        if let Some(error) = choice.error {
            return Err(reported(&error));
        }
        // A last chunk may repeat, as its message, all that the deltas said.
        let delta = if self.has_choice {
            choice.delta.or(choice.message)
        } else {
            choice.message.or(choice.delta)
        };
        self.has_choice = true;
        if let Some(delta) = delta {
            self.add_delta(delta, reply)?;
        }
        if let Some(reason) = choice.finish_reason
            && !reason.is_empty()
        {
            self.finish_reason = Some(reason);
        }
        Ok(())
    }

    fn add_delta(&mut self, delta: Delta, reply: &mut Reply<'_>) -> Result<()> {
        // Some servers send the same text under both names.
        let reasoning = [&delta.reasoning_content, &delta.reasoning]
            .into_iter()
            .flatten();
        if let Some(piece) = reasoning
            .filter_map(Value::as_str)
            .find(|piece| !piece.is_empty())
        {
            reply.reasoning(piece);
        }
        match delta.content {
            Some(Content::Text(text)) => self.markup.push(&text, &mut |piece| show(piece, reply)),
            Some(Content::Parts(parts)) => {
                for part in parts {
                    match part.get("text").and_then(Value::as_str) {
                        Some(text) => reply.text(text),
                        None => {
                            show_thinking(&part, reply);
                            join_fragment(&mut self.attached.parts, part);
                        }
                    }
                }
            }
            None => {}
        }
        for annotation in items_of(delta.annotations.as_ref()) {
            // This API tells of a search only by citing what it found.
            if std::mem::take(&mut self.may_search) {
                reply.hosted_call("web_search", "null");
            }
            reply.cite(citation(&annotation["url_citation"]));
        }
        if let Some(refusal) = delta.refusal.filter(|text| !text.is_empty()) {
            self.is_refused = true;
            reply.text(&refusal);
        }
        self.add_reasoning("reasoning_content", delta.reasoning_content);
        self.add_reasoning("reasoning", delta.reasoning);
        self.add_reasoning("reasoning_details", delta.reasoning_details);
        for call in delta.tool_calls.into_iter().flatten() {
            let position = self.add_call(call)?;
            self.show_call(position, reply);
        }
        Ok(())
    }

    fn add_reasoning(&mut self, name: &str, more: Option<Value>) {
        let Some(more) = more else { return };
        match (self.attached.reasoning.get_mut(name), more) {
            (Some(Value::String(text)), Value::String(more)) => *text += &more,
            (Some(Value::Array(blocks)), Value::Array(fragments)) => {
                for fragment in fragments {
                    join_fragment(blocks, fragment);
                }
            }
            (_, first) => {
                self.attached.reasoning.insert(name.into(), first);
            }
        }
    }

    /// Adds a piece of a call to the call that it belongs to, or begins a new one with it. Returns
    /// the position of that call.
    fn add_call(&mut self, delta: CallDelta) -> Result<usize> {
        let function = delta.function.unwrap_or_default();
        let piece = Call {
            index: delta.index,
            id: delta.id.unwrap_or_default(),
            name: function.name.unwrap_or_default(),
            arguments: match function.arguments {
                Some(Value::String(text)) => text,
                Some(object) => object.to_string(),
                None => String::new(),
            },
        };
        let latest_match = self
            .calls
            .iter()
            .rposition(|call| piece.may_belong_to(call));
        let position = match latest_match {
            Some(position) if !piece.starts_call_after(&self.calls[position]) => position,
            _ if self.calls.len() == MAX_CALLS => return Err(too_many_calls()),
            _ => {
                self.calls.push(Call {
                    index: piece.index,
                    ..Call::default()
                });
                self.calls.len() - 1
            }
        };
        self.calls[position].append(piece);
        if let Some(extra) = delta.extra_content {
            self.attached.calls.insert(position, extra);
        }
        Ok(position)
    }

    /// Shows what is new of a call, once nothing that follows can take it back. Calls are begun in
    /// their order, so one that is held back also holds back those after it.
    fn show_call(&mut self, position: usize, reply: &mut Reply<'_>) {
        let call = &self.calls[position];
        if position == self.shown_bytes.len() && !self.may_change(position) {
            self.shown_bytes.push(0);
        }
        if let Some(shown) = self.shown_bytes.get_mut(position) {
            let piece = call.arguments.get(*shown..).unwrap_or_default();
            reply.call_piece(position, &call.id, &call.name, piece);
            *shown += piece.len();
        }
    }

    /// Whether a call's name may still grow, its arguments may be a placeholder, or it may turn out
    /// to repeat the call before it.
    fn may_change(&self, position: usize) -> bool {
        let call = &self.calls[position];
        let is_repeated = |before: &Call| {
            !call.id.is_empty()
                && before.id == call.id
                && before.arguments.starts_with(&call.arguments)
        };
        let may_repeat = self.calls[..position].last().is_some_and(is_repeated);
        call.name.is_empty() || "{}".starts_with(&call.arguments) || may_repeat
    }
}

/// Servers leave out the index, repeat it, leave out the id, repeat it, or repeat the name on every
/// chunk. In the questions here, `self` is a piece that has just arrived.
impl Call {
    /// Whether neither the index nor the id rules out that this is a piece of `call`.
    fn may_belong_to(&self, call: &Call) -> bool {
        let index_agrees = self.index.is_none() || call.index.is_none() || call.index == self.index;
        let id_agrees = self.id.is_empty() || call.id.is_empty() || call.id == self.id;
        // Some servers give each further piece a new id.
        let only_continues = self.name.is_empty() && self.index.is_some();
        index_agrees && (id_agrees || only_continues)
    }

    /// Whether this begins another call, although it could belong to `call`.
    fn starts_call_after(&self, call: &Call) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        if self.continues_name_of(call) || self.replaces_placeholder_of(call) {
            return false;
        }
        if self.name != call.name {
            return true;
        }
        let has_same_id = !self.id.is_empty() && call.id == self.id;
        let has_same_index = self.index.is_some() && call.index == self.index;
        let opens_arguments = self.arguments.trim_start().starts_with('{');
        let may_be_new = opens_arguments || !(has_same_id || has_same_index);
        may_be_new && call.has_whole_arguments()
    }

    /// Whether this holds more of a name that arrives in pieces.
    fn continues_name_of(&self, call: &Call) -> bool {
        self.id.is_empty()
            && self.index.is_some()
            && call.arguments.is_empty()
            && call.name != self.name
    }

    /// Whether this begins the real arguments of a call that was announced with `{}`.
    fn replaces_placeholder_of(&self, call: &Call) -> bool {
        let names_the_call = !self.id.is_empty() && call.id == self.id && call.name == self.name;
        call.arguments == "{}"
            && self.arguments.starts_with('{')
            && (self.name.is_empty() || names_the_call)
    }

    fn has_whole_arguments(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    fn append(&mut self, piece: Call) {
        if piece.replaces_placeholder_of(self) {
            self.arguments.clear();
        } else if piece.continues_name_of(self) {
            self.name += &piece.name;
        }
        if self.id.is_empty() {
            self.id = piece.id;
        }
        if self.name.is_empty() {
            self.name = piece.name;
        }
        self.arguments += &piece.arguments;
    }
}

fn show(piece: Piece<'_>, reply: &mut Reply<'_>) {
    match piece {
        Piece::Text(text) => reply.text(text),
        Piece::Thought(text) => reply.reasoning(text),
    }
}

/// Shows the text of a part that holds reasoning, as Mistral sends it.
fn show_thinking(part: &Value, reply: &mut Reply<'_>) {
    let pieces = part["thinking"].as_array().into_iter().flatten();
    for piece in pieces.filter_map(|piece| piece["text"].as_str()) {
        reply.reasoning(piece);
    }
}

/// Adds a fragment of reasoning to the last block, or as a new one. A block arrives in fragments,
/// with its signature in the last, and is taken back only whole.
fn join_fragment(blocks: &mut Vec<Value>, fragment: Value) {
    let open_block = blocks
        .last_mut()
        .filter(|block| is_continued_by(block, &fragment));
    let (Some(Value::Object(block)), Value::Object(fields)) = (open_block, &fragment) else {
        blocks.push(fragment);
        return;
    };
    for (name, more) in fields {
        let is_text = name == "text" || name == "summary";
        match (block.get_mut(name), more) {
            (Some(Value::String(text)), Value::String(more)) if is_text => *text += more,
            (Some(Value::Array(inner_blocks)), Value::Array(fragments)) => {
                for fragment in fragments {
                    join_fragment(inner_blocks, fragment.clone());
                }
            }
            (_, Value::Null) => {}
            _ => {
                block.insert(name.clone(), more.clone());
            }
        }
    }
}

fn is_continued_by(block: &Value, fragment: &Value) -> bool {
    let signature = block.get("signature").and_then(Value::as_str);
    let is_signed = signature.is_some_and(|signature| !signature.is_empty());
    let is_encrypted = block.get("data").is_some();
    let is_same_block =
        block.get("type") == fragment.get("type") && block.get("index") == fragment.get("index");
    is_same_block && !is_signed && !is_encrypted
}

fn usage(tokens: &Value) -> Usage {
    let mut usage = Usage::default();
    usage.input_tokens = count(tokens, "/prompt_tokens");
    // Gemini counts its reasoning only in the total.
    let beyond_input = count(tokens, "/total_tokens").saturating_sub(usage.input_tokens);
    usage.output_tokens = count(tokens, "/completion_tokens").max(beyond_input);
    usage.cached_input_tokens = count(tokens, "/prompt_tokens_details/cached_tokens")
        .max(count(tokens, "/prompt_cache_hit_tokens"));
    usage.cache_write_tokens = count(tokens, "/prompt_tokens_details/cache_write_tokens");
    usage.reasoning_tokens = count(tokens, "/completion_tokens_details/reasoning_tokens");
    usage
}
