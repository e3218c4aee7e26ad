use std::sync::Arc;

use async_trait::async_trait;

use serde_json::Value;

use super::Permit;
use crate::contracts::{Message, Opaque, Prices, Result, SessionId, ToolCall, ToolSpec, Usage};

/// A way to reach a model.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// Makes one model call, and writes what arrives to `reply`.
    ///
    /// Return `Ok` only for a reply that reached its end. After an error the text is kept and no call runs.
    /// A retryable error that comes before any text is retried, unless it is a `Timeout` or an `IncompleteReply`.
    async fn generate(&self, permit: Permit<ModelRequest<'_>>, reply: &mut Reply<'_>) -> Result<()>;

    /// Says, before a run records anything, that no call could work, such as for want of a credential.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it can hold a reply to this JSON Schema, whose root is an object. If not, the model gets a tool to answer with.
    fn takes_output_schema(&self, _schema: &Value, _with_tools: bool) -> bool {
        false
    }
}

/// Where a model role leads.
#[derive(Clone)]
pub struct Route {
    pub profile: String,
    pub model: String,
    pub provider: Arc<dyn Provider>,
    /// Tells providers apart, so that each gets back only its own opaque data.
    pub origin: String,
    /// Whose API it is, for telemetry.
    pub vendor: String,
    pub takes_tools: bool,
    pub takes_images: bool,
    /// The most tokens in a request, where that is known.
    pub input_budget: Option<u64>,
    pub max_output_tokens: u32,
    pub prices: Option<Prices>,
    pub max_retries: u32,
    pub fallback: Option<Box<Route>>,
}

impl Route {
    /// This route, and then its fallbacks.
    pub fn chain(&self) -> impl Iterator<Item = &Route> {
        std::iter::successors(Some(self), |route| route.fallback.as_deref())
    }

    /// The bytes in one of so many equal parts of a request. No limit where the window is not known.
    pub(crate) fn window_part(&self, parts: u64) -> usize {
        self.input_budget.map_or(usize::MAX, |tokens| (tokens * crate::domain::BYTES_PER_TOKEN / parts) as usize)
    }
}

/// One turn's input.
pub struct ModelRequest<'a> {
    pub(crate) model: &'a str,
    pub(crate) origin: &'a str,
    pub(crate) instructions: &'a str,
    pub(crate) tools: &'a [&'a ToolSpec],
    pub(crate) messages: &'a [Message],
    pub(crate) output_schema: Option<&'a Value>,
    pub(crate) session: Option<SessionId>,
    pub(crate) encoded: &'a mut EncodedHistory,
}

impl<'a> ModelRequest<'a> {
    /// The provider's name for the model.
    pub fn model(&self) -> &'a str {
        self.model
    }

    /// The system text, which may be empty.
    pub fn instructions(&self) -> &'a str {
        self.instructions
    }

    /// The tools on offer.
    pub fn tools(&self) -> &'a [&'a ToolSpec] {
        self.tools
    }

    /// The conversation. Every call has its result, already cut to the observation budgets.
    pub fn messages(&self) -> &'a [Message] {
        self.messages
    }

    /// The JSON Schema that the answer must fit, if the provider said that it takes it.
    pub fn output_schema(&self) -> Option<&'a Value> {
        self.output_schema
    }

    /// The session, by which a provider can find its prompt cache.
    pub fn session_id(&self) -> Option<SessionId> {
        self.session
    }

    /// What this same provider and model attached to an earlier reply, and nothing of any other's.
    pub fn reveal(&self, opaque: &'a Opaque) -> Option<&'a str> {
        (opaque.origin == self.origin).then_some(&opaque.data)
    }

    /// The request's wire form, kept between the turns of a run so that nothing is encoded twice or copied.
    ///
    /// `start` writes what precedes the messages. `message` appends the message at an index, and is called only for
    /// those that are new or have changed. `end` closes the request for this turn alone, and may drop the last byte first.
    pub fn encode(
        &mut self,
        start: impl FnOnce(&Self, &mut Vec<u8>),
        mut message: impl FnMut(&Self, usize, &mut Vec<u8>),
        end: impl FnOnce(&mut Vec<u8>),
    ) -> impl AsRef<[u8]> + Send + 'static {
        let mut bytes = std::mem::take(self.encoded.reopen());
        let mut starts = std::mem::take(&mut self.encoded.starts);
        if bytes.is_empty() {
            starts.clear();
            start(self, &mut bytes);
        }
        for index in starts.len()..self.messages.len() {
            starts.push(bytes.len());
            message(self, index, &mut bytes);
        }
        let closed_at = bytes.last().map(|&last| (bytes.len() - 1, last));
        end(&mut bytes);
        *self.encoded = EncodedHistory { bytes: Arc::new(bytes), starts, closed_at };
        Shared(self.encoded.bytes.clone())
    }
}

struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Default)]
pub(crate) struct EncodedHistory {
    bytes: Arc<Vec<u8>>,
    /// The place and the value of the last byte before the ending.
    closed_at: Option<(usize, u8)>,
    /// Where each message begins in `bytes`.
    starts: Vec<usize>,
}

impl EncodedHistory {
    /// Forgets the message at `index` and all after it.
    pub(crate) fn forget_from(&mut self, index: usize) {
        if let Some(&start) = self.starts.get(index) {
            self.reopen().truncate(start);
            self.starts.truncate(index);
        }
    }

    /// Takes the ending off. That copies only if the last request is still being sent.
    fn reopen(&mut self) -> &mut Vec<u8> {
        let bytes = Arc::make_mut(&mut self.bytes);
        if let Some((at, last)) = self.closed_at.take() {
            bytes.truncate(at);
            bytes.push(last);
        }
        bytes
    }
}

/// Where a provider writes one turn's output.
pub struct Reply<'a> {
    pub(crate) on_text: &'a mut (dyn FnMut(&str) + Send),
    pub(crate) calls: Vec<ToolCall>,
    pub(crate) opaque: Option<String>,
    /// Outside, so that it outlasts a call that is cancelled.
    pub(crate) usage: &'a mut Usage,
}

impl Reply<'_> {
    /// Adds visible text, in pieces of any size.
    pub fn text(&mut self, piece: &str) {
        (self.on_text)(piece);
    }

    /// Adds a whole tool call. `name` is the tool's own or its provider name; an empty or repeated `id` is replaced.
    pub fn call(&mut self, id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) {
        self.calls.push(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into(), redacted: false });
    }

    /// Attaches what the provider needs back in later turns. Nobody else is shown it.
    pub fn opaque(&mut self, data: String) {
        self.opaque = Some(data);
    }

    /// Sets the turn's token counts.
    pub fn usage(&mut self, usage: Usage) {
        *self.usage = usage;
    }
}
