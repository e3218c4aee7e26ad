//! The way to a model: a provider, the request that it gets and the reply that it writes.

use std::sync::Arc;

use async_trait::async_trait;

use serde_json::Value;

use super::Permit;
use crate::contracts::{
    Citation, HostedCall, HostedTool, Message, ModelSettings, Opaque, Prices, Result, SessionId,
    ToolCall, ToolChoice, ToolSpec, Usage,
};
use crate::domain::BYTES_PER_TOKEN;

/// The name of the model that answers with the prompt.
pub const ECHO_MODEL: &str = "echo";

/// A way to reach a model.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// Makes one model call, and writes what arrives to `reply`.
    ///
    /// Return `Ok` only for a reply that reached its end. After an error the text is kept and no
    /// call runs. A retryable error that comes before any text is retried, unless it is a `Timeout`.
    async fn generate(&self, permit: Permit<ModelRequest<'_>>, reply: &mut Reply<'_>)
    -> Result<()>;

    /// Fails if no call could work, such as for want of a credential. It is called before a run
    /// records anything.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the provider can make a reply fit this JSON Schema, whose root is an object. If not,
    /// the model gets a tool to answer with.
    fn takes_output_schema(&self, _schema: &Value, _with_tools: bool) -> bool {
        false
    }

    /// The most tokens in a request, if the server has turned out to take fewer than was stated.
    fn learned_input_budget(&self) -> Option<u64> {
        None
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
    pub takes_documents: bool,
    /// The provider's own tools that the model is granted.
    pub hosted_tools: Vec<HostedTool>,
    /// The most tokens in a request, where that is stated.
    pub stated_input_budget: Option<u64>,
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

    /// The most tokens in a request, where that is known.
    pub fn input_budget(&self) -> Option<u64> {
        self.provider
            .learned_input_budget()
            .or(self.stated_input_budget)
    }

    /// Returns the bytes in one of so many equal parts of a request, or no limit if the model's
    /// window is not known.
    pub(crate) fn window_part(&self, parts: u64) -> usize {
        match self.input_budget() {
            Some(tokens) => (tokens * BYTES_PER_TOKEN / parts) as usize,
            None => usize::MAX,
        }
    }
}

/// One turn's input.
pub struct ModelRequest<'a> {
    pub(crate) model: &'a str,
    pub(crate) origin: &'a str,
    pub(crate) instructions: &'a str,
    pub(crate) tools: &'a [&'a ToolSpec],
    pub(crate) hosted_tools: Vec<HostedTool>,
    pub(crate) messages: &'a [Message],
    pub(crate) output_schema: Option<&'a Value>,
    pub(crate) settings: ModelSettings,
    pub(crate) session: Option<SessionId>,
    pub(crate) estimated_tokens: u64,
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

    /// The provider's own tools that are on offer.
    pub fn hosted_tools(&self) -> &[HostedTool] {
        &self.hosted_tools
    }

    /// The conversation. Every call has its result, already cut to the budgets for results. A
    /// result's attachments are images and PDFs, since its texts have been added to its content.
    pub fn messages(&self) -> &'a [Message] {
        self.messages
    }

    /// The JSON Schema that the answer must fit, if the provider said that it takes it.
    pub fn output_schema(&self) -> Option<&'a Value> {
        self.output_schema
    }

    /// The settings that the run chose for itself, with the tool choice for this turn.
    pub fn settings(&self) -> &ModelSettings {
        &self.settings
    }

    /// The session, by which a provider can find its prompt cache.
    pub fn session_id(&self) -> Option<SessionId> {
        self.session
    }

    /// About how many tokens it has, going by what the provider reported of earlier turns.
    pub fn estimated_tokens(&self) -> u64 {
        self.estimated_tokens
    }

    /// Returns what was attached to an earlier reply, if this same provider and model made it.
    pub fn reveal(&self, opaque: &'a Opaque) -> Option<&'a str> {
        (opaque.origin == self.origin).then_some(&opaque.data)
    }

    /// Returns the request's wire form, which is kept between the turns of a run so that nothing is
    /// encoded twice or copied.
    ///
    /// `start` writes what precedes the messages, and is called again when the tool choice has
    /// changed. `message` appends the message at an index, and is called only for those that are
    /// new or have changed. `end` closes the request for this turn alone, and may drop the last
    /// byte first.
    pub fn encode(
        &mut self,
        start: impl FnOnce(&Self, &mut Vec<u8>),
        mut message: impl FnMut(&Self, usize, &mut Vec<u8>),
        end: impl FnOnce(&mut Vec<u8>),
    ) -> impl AsRef<[u8]> + Send + 'static {
        if self.encoded.tool_choice != self.settings.tool_choice {
            *self.encoded = EncodedHistory::default();
        }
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
        *self.encoded = EncodedHistory {
            bytes: Arc::new(bytes),
            starts,
            closed_at,
            tool_choice: self.settings.tool_choice.clone(),
        };
        SharedBytes(self.encoded.bytes.clone())
    }
}

/// A request's bytes, which the history keeps too.
struct SharedBytes(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The wire form of a run's last request, to which the next one appends.
#[derive(Default)]
pub(crate) struct EncodedHistory {
    bytes: Arc<Vec<u8>>,
    /// The place and the value of the last byte before the ending.
    closed_at: Option<(usize, u8)>,
    /// Where each message begins in `bytes`.
    starts: Vec<usize>,
    /// The tool choice that the start was written for.
    tool_choice: Option<ToolChoice>,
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

/// A part of a reply that can be shown as it arrives.
#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Call {
        /// Tells the calls of one reply apart.
        index: usize,
        id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
}

/// Where a provider writes one turn's output.
pub struct Reply<'a> {
    pub(crate) on_piece: &'a mut (dyn FnMut(Piece<'_>) + Send),
    pub(crate) calls: Vec<ToolCall>,
    pub(crate) opaque: Option<String>,
    /// It is borrowed, so that it outlasts a call that is cancelled.
    pub(crate) usage: &'a mut Usage,
    /// What this turn's earlier requests used, if it took several.
    pub(crate) earlier_usage: Option<Usage>,
    pub(crate) citations: Vec<Citation>,
    /// They are borrowed too, since they have run whatever becomes of the reply.
    pub(crate) hosted_calls: &'a mut Vec<HostedCall>,
}

impl Reply<'_> {
    /// Adds visible text, in pieces of any size.
    pub fn text(&mut self, piece: &str) {
        (self.on_piece)(Piece::Text(piece));
    }

    /// Adds a piece of a readable summary of the model's reasoning. It is dropped unless the
    /// request's settings ask for summaries.
    pub fn reasoning(&mut self, piece: &str) {
        (self.on_piece)(Piece::Reasoning(piece));
    }

    /// Shows the next piece of a call's arguments. `index` tells the calls of this reply apart.
    /// Only a call's first piece needs its `id` and `name`.
    ///
    /// The whole calls must still be added with [`call`](Self::call), in the order in which they
    /// began.
    pub fn call_piece(&mut self, index: usize, id: &str, name: &str, arguments: &str) {
        (self.on_piece)(Piece::Call {
            index,
            id,
            name,
            arguments,
        });
    }

    /// Adds a whole tool call. `name` is the tool's own or its provider name. An empty or repeated
    /// `id` is replaced.
    pub fn call(
        &mut self,
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) {
        self.calls.push(ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
            redacted: false,
        });
    }

    /// Attaches what the provider needs back in later turns. Nobody else is shown it.
    pub fn opaque(&mut self, data: String) {
        self.opaque = Some(data);
    }

    /// Adds a source of the reply.
    pub fn cite(&mut self, citation: Citation) {
        citation.add_to(&mut self.citations);
    }

    /// Records a call that the provider made of one of its own tools. `arguments` is JSON text.
    pub fn hosted_call(&mut self, name: impl Into<String>, arguments: impl Into<String>) {
        self.hosted_calls.push(HostedCall {
            name: name.into(),
            arguments: arguments.into(),
        });
    }

    /// Sets the token counts of the turn's request.
    pub fn usage(&mut self, usage: Usage) {
        *self.usage = usage;
        if let Some(earlier) = self.earlier_usage {
            *self.usage += earlier;
        }
    }

    /// Says that the turn goes on in another request, whose counts are added to those so far.
    pub fn next_request(&mut self) {
        self.earlier_usage = Some(*self.usage);
    }

    /// The turn's counts so far.
    pub fn reported_usage(&self) -> Usage {
        *self.usage
    }
}
