use std::collections::VecDeque;

use crate::contracts::{
    Error, ErrorKind, Event, Instructions, Message, RunEnd, RunId, RunStart, Timestamp, ToolCall, ToolResult,
    ToolStatus,
};
use crate::gateway::Ledger;
use crate::journal::{Kind, Record};

/// The fold of a session's runs and messages. The loop acts on nothing else, so it can resume from any record.
#[derive(Default)]
pub(super) struct Progress {
    pub instructions: Instructions,
    pub instructions_at: Option<u64>,
    /// The latest run, unless it has ended for good or began before the fold did.
    pub run: Option<OpenRun>,
    /// The latest run is parked for an approval.
    pub parked: bool,
    /// Or for a worker.
    pub queued: bool,
    /// It has ended, though it may be continued.
    pub ended: bool,
    /// The calls of the last reply that have no result yet.
    pub pending: VecDeque<ToolCall>,
    /// Steering that waits for those results.
    held: Vec<String>,
    /// The text of a reply that is still arriving.
    pub partial: String,
    /// The version at which the latest reply begins.
    pub reply_from: u64,
}

pub(super) struct OpenRun {
    pub id: RunId,
    pub start: RunStart,
    pub started_at: Timestamp,
    pub since: u64,
    pub rerouted: Option<(String, String)>,
    /// Since it started, or was continued after its end.
    pub turns: u32,
    /// The model has nothing more to do.
    pub answered: bool,
    /// Its answer fits the type that was asked for.
    pub accepted: bool,
    pub output: String,
    output_from: Option<u64>,
    pub mistakes: Option<Mistakes>,
}

/// The replies in a row that have held an invalid call or answer.
pub(super) struct Mistakes {
    pub count: u32,
    turn: u32,
    pub last: String,
    pub kind: ErrorKind,
}

/// Messages, each with the version at which it begins.
type Completed = Vec<(u64, Message)>;

impl Progress {
    pub fn apply_record(&mut self, record: Record) -> Completed {
        self.apply(record.version, record.id(Kind::Run), record.timestamp, record.event)
    }

    pub fn apply(&mut self, version: u64, run: Option<RunId>, at: Timestamp, event: Event) -> Completed {
        if let Some(open) = &mut self.run {
            open.apply(version, &event);
        }
        match event {
            Event::RunStarted(start) => {
                (self.run, self.ended) = (run.map(|id| OpenRun::new(id, *start, at, version)), false)
            }
            Event::RunResumed => (self.parked, self.queued, self.ended) = (false, false, false),
            Event::RunQueued => (self.parked, self.queued) = (true, true),
            Event::RunStopped(end) => {
                (self.parked, self.queued, self.ended) = (end.is_parked(), false, !end.is_parked());
                self.run.take_if(|_| end.error.is_none_or(|error| error.kind() == ErrorKind::Cancelled));
            }
            Event::Instructions(instructions) => {
                (self.instructions, self.instructions_at) = (instructions, Some(version))
            }
            Event::Prompt { text, attachments } => {
                return vec![(version, Message::User { content: text, attachments })];
            }
            Event::Steered { text } | Event::Noted { text } if !self.pending.is_empty() => self.held.push(text),
            Event::Steered { text }
            | Event::Noted { text }
            | Event::OutputRejected { text }
            | Event::Background { text }
            | Event::Recalled { text, .. }
            | Event::Reported { text: Some(text), .. } => {
                return vec![(version, Message::user(text))];
            }
            Event::ReplyText { text } => self.add_text(version, text),
            Event::Reply { text, calls, opaque, .. } => {
                self.add_text(version, text);
                let content = std::mem::take(&mut self.partial);
                self.pending = calls.iter().cloned().collect();
                if let Some(run) = &mut self.run {
                    (run.output, run.output_from) = (content.clone(), Some(self.reply_from));
                }
                // No provider accepts a blank message.
                if !content.trim().is_empty() || !calls.is_empty() {
                    return vec![(self.reply_from, Message::Assistant { content, tool_calls: calls, opaque })];
                }
            }
            Event::ToolResult(result) => {
                self.pending.pop_front();
                let held = if self.pending.is_empty() { std::mem::take(&mut self.held) } else { Vec::new() };
                let messages = [Message::Tool(result)].into_iter().chain(held.into_iter().map(Message::user));
                return messages.map(|message| (version, message)).collect();
            }
            _ => {}
        }
        Vec::new()
    }

    /// The results of the calls that an ended run never got to. They wait, in case it is continued.
    pub fn unstarted(&self) -> Vec<Event> {
        self.pending.iter().filter(|_| self.ended).map(not_started).collect()
    }

    fn add_text(&mut self, version: u64, text: String) {
        if self.partial.is_empty() {
            self.reply_from = version;
        }
        self.partial += &text;
    }
}

impl OpenRun {
    fn new(id: RunId, start: RunStart, started_at: Timestamp, since: u64) -> Self {
        let (rerouted, turns, answered, accepted, output, output_from, mistakes) = Default::default();
        Self { id, start, started_at, since, rerouted, turns, answered, accepted, output, output_from, mistakes }
    }

    fn apply(&mut self, version: u64, event: &Event) {
        match event {
            Event::RunStopped(end) if !end.is_parked() => (self.turns, self.mistakes) = (0, None),
            Event::Rerouted { profile, model } => self.rerouted = Some((profile.clone(), model.clone())),
            Event::Reply { cut: true, .. } => {}
            Event::Reply { calls, .. } => {
                self.mistakes.take_if(|mistakes| mistakes.turn < self.turns);
                (self.turns, self.answered) = (self.turns + 1, calls.is_empty());
            }
            Event::Steered { .. } | Event::Reported { text: Some(_), .. } => {
                (self.answered, self.accepted) = (false, false)
            }
            Event::OutputAccepted { json } => {
                (self.answered, self.accepted) = (true, true);
                (self.output, self.output_from) = (json.clone(), Some(version));
            }
            Event::OutputRejected { text } => {
                self.answered = false;
                self.count_mistake(text, ErrorKind::InvalidOutput);
            }
            Event::ToolResult(result) if result.status == ToolStatus::Invalid => {
                let is_answer = result.name == super::output::TOOL;
                self.count_mistake(
                    &result.content,
                    if is_answer { ErrorKind::InvalidOutput } else { ErrorKind::InvalidToolCall },
                );
            }
            _ => {}
        }
    }

    fn count_mistake(&mut self, fault: &str, kind: ErrorKind) {
        let count = self.mistakes.as_ref().map_or(1, |earlier| earlier.count + u32::from(earlier.turn < self.turns));
        self.mistakes = Some(Mistakes { count, turn: self.turns, last: fault.into(), kind });
    }

    /// Whether a run that stops with this error is to be queued again.
    pub fn goes_on_after(&self, error: Option<&Error>) -> bool {
        self.start.remit.is_served && error.is_some_and(|error| error.kind() == ErrorKind::Interrupted)
    }

    pub fn end(&self, error: Option<Error>, ledger: &Ledger) -> RunEnd {
        RunEnd {
            error,
            usage: ledger.usage,
            unknown_effects: ledger.unknown_effects.clone(),
            output_from: self.output_from,
            rerouted: self.rerouted.clone(),
        }
    }
}

pub(super) fn not_started(call: &ToolCall) -> Event {
    result_for(call, ToolStatus::NotStarted, "the run ended first, and this call changed nothing")
}

pub(super) fn result_for(call: &ToolCall, status: ToolStatus, content: &str) -> Event {
    Event::ToolResult(ToolResult { call_id: call.id.clone(), name: call.name.clone(), status, content: content.into() })
}
