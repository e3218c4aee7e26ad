//! A reply while it arrives: it is redacted, shown, and journaled in batches.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use crate::agent::state::{AnswerForm, Shown};
use crate::contracts::{Event, RunEvent, ToolCall};
use crate::domain::lock;
use crate::gateway::{EffectContext, LiveReply, PartialCall, PartialReply, TextFilter};
use crate::ports::Piece;

/// A kill loses at most about this much of a reply that someone has seen.
const TEXT_BATCH: Duration = Duration::from_secs(1);

/// Shows as much of a reply as cannot be the start of a secret.
pub(crate) struct StreamedReply<'a> {
    context: &'a EffectContext,
    /// Holds what has been released.
    live: &'a LiveReply,
    form: AnswerForm,
    /// The ids of the calls in the model's window.
    earlier_call_ids: &'a HashSet<String>,
    text_filter: TextFilter,
    reasoning_filter: TextFilter,
    calls: Vec<StreamedCall>,
    /// How much the run's own stream has been sent.
    shown: Shown,
    recorded_text_bytes: usize,
    recorded_reasoning_bytes: usize,
    /// The batches that have been recorded, each with its version.
    batches: Vec<(u64, Event)>,
}

/// A call whose arguments are arriving.
struct StreamedCall {
    /// The provider's number for it.
    index: usize,
    /// The provider's id for it, which may be unusable.
    given_id: String,
    filter: TextFilter,
}

/// A reply that has ended.
pub(super) struct EndedReply {
    /// The batches that were recorded, each with its version.
    pub batches: Vec<(u64, Event)>,
    /// The text and the reasoning that no batch has.
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    /// True if the whole reply has any text but white space.
    pub has_text: bool,
    /// True if it broke off after a tool call had begun.
    pub is_cut_in_call: bool,
}

impl<'a> StreamedReply<'a> {
    pub fn new(
        context: &'a EffectContext,
        live: &'a LiveReply,
        form: AnswerForm,
        earlier_call_ids: &'a HashSet<String>,
    ) -> Self {
        live.current().asked_at = context.stream.version();
        Self {
            context,
            live,
            form,
            earlier_call_ids,
            text_filter: TextFilter::default(),
            reasoning_filter: TextFilter::default(),
            calls: Vec::new(),
            shown: Shown::default(),
            recorded_text_bytes: 0,
            recorded_reasoning_bytes: 0,
            batches: Vec::new(),
        }
    }

    pub fn push(&mut self, piece: Piece<'_>) {
        let redactor = &self.context.gateway.redactor;
        let reply = &mut self.live.current().reply;
        match piece {
            Piece::Text(text) => reply.text += &self.text_filter.push(redactor, text),
            Piece::Reasoning(text) => {
                reply.reasoning += &self.reasoning_filter.push(redactor, text);
            }
            Piece::Call {
                index,
                id,
                name,
                arguments,
            } => {
                let known = self.calls.iter().rposition(|call| call.index == index);
                let position = known.unwrap_or_else(|| self.begin_call(reply, index, id, name));
                let released = self.calls[position].filter.push(redactor, arguments);
                reply.calls[position].arguments += &released;
            }
        }
        self.show(reply);
    }

    /// Adds a call that has no arguments yet, and returns its position.
    fn begin_call(
        &mut self,
        reply: &mut PartialReply,
        index: usize,
        id: &str,
        name: &str,
    ) -> usize {
        let redactor = &self.context.gateway.redactor;
        let given_id = redactor.redact(id).into_owned();
        reply.calls.push(PartialCall {
            id: self.usable_id(&given_id, &reply.calls),
            name: self.own_name(&redactor.redact(name)),
            arguments: String::new(),
        });
        self.calls.push(StreamedCall {
            index,
            given_id,
            filter: TextFilter::default(),
        });
        self.calls.len() - 1
    }

    /// Returns the provider's id for a call, or a new one if that is blank or taken.
    fn usable_id(&self, given: &str, others: &[PartialCall]) -> String {
        let is_taken =
            self.earlier_call_ids.contains(given) || others.iter().any(|other| other.id == given);
        if given.trim().is_empty() || is_taken {
            return format!("call_{}", uuid::Uuid::now_v7().simple());
        }
        given.into()
    }

    /// Returns a tool's own name for the one that its provider knows.
    fn own_name(&self, name: &str) -> String {
        let spec = self.context.tools().spec(name);
        spec.map_or(name, |spec| &spec.name).into()
    }

    fn show(&mut self, reply: &PartialReply) {
        if self.context.watcher.is_some() {
            while let Some(event) = self.shown.next(reply, self.form) {
                self.context.emit(|| event);
            }
        }
        self.live.announce();
    }

    fn record_batch(&mut self) {
        let reply = &self.live.current().reply;
        let text = &reply.text[self.recorded_text_bytes..];
        let reasoning = &reply.reasoning[self.recorded_reasoning_bytes..];
        if text.is_empty() && reasoning.is_empty() {
            return;
        }
        let batch = Event::ReplyText {
            text: text.into(),
            reasoning: reasoning.into(),
        };
        self.recorded_text_bytes = reply.text.len();
        self.recorded_reasoning_bytes = reply.reasoning.len();
        self.batches.push((self.context.record(&batch), batch));
        self.context.stream.flush();
    }

    /// Shows the rest of a reply that reached its end. `withheld_text` was not pushed, and `calls`
    /// are whole.
    pub(super) fn finish(mut self, withheld_text: &str, mut calls: Vec<ToolCall>) -> EndedReply {
        let redactor = &self.context.gateway.redactor;
        let mut reply = std::mem::take(&mut self.live.current().reply);
        reply.text += &self.text_filter.push(redactor, withheld_text);
        reply.text += &std::mem::take(&mut self.text_filter).finish(redactor);
        reply.reasoning += &std::mem::take(&mut self.reasoning_filter).finish(redactor);
        reply.is_whole = true;

        let mut streamed = self.calls.iter().zip(std::mem::take(&mut reply.calls));
        for call in &mut calls {
            let is_same =
                |begun: &StreamedCall| begun.given_id == call.id || begun.given_id.is_empty();
            call.id = match streamed.next() {
                Some((begun, partial)) if is_same(begun) => partial.id,
                _ => self.usable_id(&call.id, &reply.calls),
            };
            call.name = self.own_name(&call.name);
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
            reply.calls.push(PartialCall::of(call));
        }
        self.end(reply, calls)
    }

    /// Ends a reply that broke off. Its text stays, and its calls are withdrawn.
    pub(super) fn cut_short(mut self) -> EndedReply {
        let mut reply = std::mem::take(&mut self.live.current().reply);
        reply.text += &std::mem::take(&mut self.text_filter).cut_short();
        reply.calls.clear();
        if reply.text.trim().is_empty() && self.shown != Shown::default() {
            // Another call takes this one's place.
            self.context.emit(|| RunEvent::Discarded);
            return self.into_ended(reply, Vec::new());
        }
        self.end(reply, Vec::new())
    }

    fn end(mut self, reply: PartialReply, calls: Vec<ToolCall>) -> EndedReply {
        if self.shown.exceeds(&reply) {
            self.context.emit(|| RunEvent::Discarded);
            self.shown = Shown::default();
        }
        self.show(&reply);
        self.into_ended(reply, calls)
    }

    fn into_ended(self, mut reply: PartialReply, calls: Vec<ToolCall>) -> EndedReply {
        EndedReply {
            has_text: !reply.text.trim().is_empty(),
            text: reply.text.split_off(self.recorded_text_bytes),
            reasoning: reply.reasoning.split_off(self.recorded_reasoning_bytes),
            is_cut_in_call: !reply.is_whole && !self.calls.is_empty(),
            batches: self.batches,
            calls,
        }
    }
}

/// Records what has been shown, once a second. It is polled beside the model call.
pub(crate) async fn record_in_batches(reply: &Mutex<StreamedReply<'_>>) -> Infallible {
    loop {
        tokio::time::sleep(TEXT_BATCH).await;
        lock(reply).record_batch();
    }
}
