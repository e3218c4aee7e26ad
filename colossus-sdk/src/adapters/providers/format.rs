//! What each API implements, and what the APIs share in reading a reply.

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use colossus_core::contracts::{Citation, Error, ErrorKind, ModelSettings, Result};
use colossus_core::ports::{ModelRequest, Reply};
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::adapters::http::{incomplete, unexpected};
use crate::config::catalogue::KnownModel;
use crate::config::quirks::Quirks;
use crate::config::{ModelLimits, ModelProfile, ProviderProfile};

/// The most calls, or other parts, in one reply.
pub(super) const MAX_CALLS: usize = 1024;
/// What is shown between two summaries of reasoning.
pub(super) const PARAGRAPH_BREAK: &str = "\n\n";

/// What a request is made from, besides the conversation.
pub(super) struct Profile {
    pub provider: ProviderProfile,
    pub model: ModelProfile,
    pub quirks: Quirks,
    pub takes_documents: bool,
    pub known: Option<KnownModel>,
    pub limits: ModelLimits,
    /// The window that the server has named in an error, or else 0.
    pub learned_window: AtomicU32,
}

impl Profile {
    /// Returns the most tokens in a reply. A run can only lower the model's limit, because the room
    /// for the request was worked out from that.
    pub fn output_limit(&self, chosen: &ModelSettings) -> u32 {
        let chosen = chosen.max_output_tokens.unwrap_or(u32::MAX);
        self.learned_limits()
            .unwrap_or(self.limits)
            .max_output
            .min(chosen)
    }

    /// Returns the limits within the window that the server has named, if that is smaller than the
    /// one that was assumed.
    pub fn learned_limits(&self) -> Option<ModelLimits> {
        let window = self.learned_window.load(Ordering::Relaxed);
        let max_output = self.limits.max_output.min(window / 4);
        (1..self.limits.window)
            .contains(&window)
            .then_some(ModelLimits { window, max_output })
    }

    /// Returns a run's temperature or `top_p`, unless the model is known to refuse those.
    pub fn sampling(&self, chosen: Option<f64>) -> Option<f64> {
        chosen.filter(|_| !self.known.is_some_and(|known| known.refuses_sampling))
    }

    /// Returns a field of the model's `body`, or else of the provider's.
    pub fn body_field(&self, name: &str) -> Option<&Value> {
        self.model.body.get(name).or(self.provider.body.get(name))
    }
}

/// One API. It writes requests, and a value of it puts one reply together.
pub(super) trait Format: Default + Send + 'static {
    /// Returns the path of its endpoint, under the provider's base URL.
    fn path(profile: &Profile) -> String;

    /// Returns the headers that a request needs for this model.
    fn headers(_: &Profile) -> HeaderMap {
        HeaderMap::new()
    }

    /// Begins the reply to a request.
    fn new(_: &ModelRequest<'_>, _: &Profile) -> Self {
        Self::default()
    }

    /// Returns the body of a request. After a pause, it ends with the reply so far.
    fn encode(&self, request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes;

    /// Takes the data of one event. Returns whether it is the stream's last.
    fn event(&mut self, data: &[u8], reply: &mut Reply<'_>) -> Result<bool>;

    /// Takes a response that was not streamed.
    fn whole(&mut self, json: &[u8], reply: &mut Reply<'_>) -> Result<()>;

    /// Whether the provider has said why the reply ends, so that at most its usage is to come.
    fn has_ended(&self) -> bool;

    /// Returns whether the provider has only paused the reply, and if so gets ready for its rest.
    fn resume_if_paused(&mut self, _: &mut Reply<'_>) -> bool {
        false
    }

    /// Passes on the reasoning, and returns the calls. Fails if the reply was cut or refused.
    fn finish(self, reply: &mut Reply<'_>) -> Result<Vec<WholeCall>>;
}

/// A tool call as the provider gave it.
#[derive(Debug, PartialEq)]
pub(super) struct WholeCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

/// Makes a citation from the fields by which any API gives one.
pub(super) fn citation(fields: &Value) -> Citation {
    let first_of = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| fields[name].as_str())
            .map(Into::into)
    };
    let mut citation = Citation::default();
    citation.url = first_of(&["url"]);
    citation.title = first_of(&["title", "document_title", "filename"]);
    citation.quote = first_of(&["cited_text"]);
    citation
}

/// Returns the items of a list, or none if it is no list.
pub(super) fn items_of(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Percent-encodes a model's name as one segment of a path.
#[cfg(feature = "anthropic")]
pub(super) fn path_segment(model: &str) -> String {
    let encoded: String = url::form_urlencoded::byte_serialize(model.as_bytes()).collect();
    encoded.replace('+', "%20")
}

/// Parses a response or an event. JSON that breaks off counts as an incomplete reply.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|cause| {
        if cause.is_eof() {
            incomplete()
        } else {
            not_a_reply(json)
        }
    })
}

/// The error for a response that is not the API's.
pub(super) fn not_a_reply(response: &[u8]) -> Error {
    unexpected("the provider answered", &String::from_utf8_lossy(response))
}

/// Returns a count in a usage object. Anything odd there counts as 0, so as not to cost the reply.
pub(super) fn count(usage: &Value, pointer: &str) -> u64 {
    let count = usage.pointer(pointer).and_then(Value::as_f64);
    count.map_or(0, |count| count as u64)
}

pub(super) fn cut_at_output_limit() -> Error {
    Error::new(
        ErrorKind::OutputLimit,
        "the reply was cut at the model's output limit",
    )
    .with_remedy("raise maxOutputTokens, or ask for less")
}

/// The error for a reply that was cut because it and its request filled the window.
#[cfg(feature = "anthropic")]
pub(super) fn filled_window() -> Error {
    Error::new(
        ErrorKind::ContextOverflow,
        "the request and its reply filled the model's window",
    )
    .with_remedy("compact the session, or state the model's real context window")
}

/// The error for a refusal, with the provider's `explanation` if it gave one.
pub(super) fn refusal(explanation: Option<&str>) -> Error {
    let mut cause = String::from("the model or its provider declined to answer");
    if let Some(explanation) = explanation {
        cause.extend([": ", explanation]);
    }
    Error::new(ErrorKind::Refusal, cause).with_remedy("rephrase the prompt")
}

/// The error for a reply that the provider has thrown away, since it did not fit its schema.
pub(super) fn discarded_reply() -> Error {
    Error::new(
        ErrorKind::Provider,
        "the provider discarded a reply that was malformed",
    )
    .with_remedy("try again, or use a stronger model")
    .with_retryable(true)
}

pub(super) fn too_many_calls() -> Error {
    let cause = format!("the reply has more than {MAX_CALLS} calls or parts");
    Error::new(ErrorKind::Provider, cause).with_remedy("try again")
}
