//! Runs the tool calls of a model's reply.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

use super::driver::Driver;
use super::handoff::handed_to;
use crate::agent::state::ANSWER_TOOL;
use crate::contracts::{
    Error, ErrorKind, Event, Result, RunEvent, ToolCall, ToolResult, ToolStatus,
};
use crate::gateway::{Call, EffectContext};

const MAX_CONCURRENT_READS: usize = 32;

impl Driver {
    /// Runs the next call or, if that only reads, all the reads that come next, together.
    pub(super) async fn run_pending_calls(&mut self) -> Result<()> {
        let pending = &self.session.progress.pending;
        if let Some(call) = pending.front().filter(|call| self.is_final_answer(call)) {
            self.take_answer(call.clone());
            return Ok(());
        }
        let reads = pending
            .iter()
            .take(MAX_CONCURRENT_READS)
            .take_while(|call| self.only_reads(call));
        let count = reads.count().max(1);
        let reply_version = self.session.progress.reply_from;
        let mut running = FuturesOrdered::new();
        for call in pending.iter().take(count) {
            let unredacted = self.session.unredacted.remove(&call.id);
            running.push_back(run_call(
                self.context.clone(),
                call.clone(),
                reply_version,
                unredacted,
            ));
        }

        let mut stop = Ok(());
        while let Some(outcome) = running.next().await {
            match outcome {
                // Results go in call order, so those after a parked call are dropped. Those reads
                // run again when the run is resumed.
                _ if stop.is_err() => {}
                Ok((result, notes)) => self.take_result(result, notes),
                Err(error) => stop = Err(error),
            }
        }
        stop
    }

    /// Records a call's result, and what follows from it.
    fn take_result(&mut self, result: ToolResult, notes: Vec<String>) {
        let note = self
            .context
            .ledger()
            .note_of_change(&result.call_id, &result.name);
        let next_agent = handed_to(&result);

        self.context.emit(|| RunEvent::ToolResult(result.clone()));
        self.record(Event::ToolResult(result));
        if let Some(note) = note {
            self.record(note);
        }
        for text in notes {
            if !self.session.has_note(&text) {
                self.record(Event::Noted { text });
            }
        }
        if let Some(text) = self.run().mistakes.warning() {
            self.record(Event::Noted { text });
        }
        if let Some(agent) = next_agent {
            self.context.emit(|| RunEvent::HandedOff {
                agent: agent.clone(),
            });
            self.record(Event::HandedOff { agent });
        }
    }

    fn is_final_answer(&self, call: &ToolCall) -> bool {
        self.output.is_some() && call.name == ANSWER_TOOL
    }

    /// Returns whether a call changes nothing. So does a call of an unknown tool, which is refused.
    fn only_reads(&self, call: &ToolCall) -> bool {
        let meant = self.context.meant_call(&call.name, &call.arguments);
        let spec = self.context.tools().spec(&meant.tool);
        !self.is_final_answer(call) && spec.is_none_or(|spec| spec.class.is_repeatable())
    }

    /// Takes a call of the pseudo-tool by which a model gives a typed final answer. It only checks
    /// the arguments, so it does not go through the gateway.
    fn take_answer(&mut self, call: ToolCall) {
        let Some(output) = &self.output else { return };
        let (status, content) = match output.accept(&call.arguments) {
            Ok(json) => {
                self.record(Event::OutputAccepted { json });
                (ToolStatus::Completed, "accepted".into())
            }
            Err(fault) => (
                ToolStatus::Invalid,
                format!("the answer does not fit: {fault}; correct it and answer again"),
            ),
        };
        if status == ToolStatus::Invalid {
            self.context.emit(|| RunEvent::Discarded);
        }
        self.record(Event::ToolResult(ToolResult::new(&call, status, content)));
    }
}

/// Makes one call through the gateway. Whatever the model can adapt to, a denial too, is a result.
/// With it come the tool's notes for the model. It fails only for what stops the run,
/// such as `Waiting` for an approval.
///
/// `reply_version` is the version of the reply that made the call. `unredacted` is its arguments as
/// the model wrote them, if the journal has them only redacted.
async fn run_call(
    context: Arc<EffectContext>,
    call: ToolCall,
    reply_version: u64,
    unredacted: Option<String>,
) -> Result<(ToolResult, Vec<String>)> {
    context.emit(|| RunEvent::ToolCall(call.clone()));
    let made = Call::new(&context, Some((call.id.clone(), reply_version)));
    let outcome = if call.redacted && unredacted.is_none() {
        Err(Error::new(
            ErrorKind::InvalidToolCall,
            "the arguments held a credential or a private key",
        )
        .with_remedy("leave it out, or use an obvious placeholder such as <token>"))
    } else {
        made.by_model(&call.name, unredacted.as_ref().unwrap_or(&call.arguments))
            .await
    };
    let result = match outcome {
        Ok(output) => ToolResult {
            attachments: output.attachments,
            ..ToolResult::new(&call, ToolStatus::Completed, output.text)
        },
        Err(error) => match ToolStatus::after(error.kind()) {
            Some(status) => ToolResult::new(&call, status, error.to_string()),
            None => return Err(error),
        },
    };
    Ok((result, made.take_notes()))
}
