//! Folds a session's events into its messages, and into how far its latest run has come.

use std::collections::VecDeque;

use super::mistakes::Mistakes;
use crate::contracts::{
    Citation, Error, ErrorKind, Event, Instructions, Message, Opaque, RunEnd, RunId, RunStart,
    Timestamp, ToolCall, ToolResult, ToolStatus,
};
use crate::gateway::Ledger;
use crate::journal::{Kind, Record};

/// The tool through which a model gives a typed answer, if its provider has no better way.
pub(crate) const ANSWER_TOOL: &str = "final_answer";

/// What a model is told after a reply that did not reach its end.
pub(crate) const CONTINUE_NOTE: &str = "[Your reply was cut off. Go on from where it stopped.]";

/// What a model is told after a reply that reached the output limit within a tool call.
pub(crate) const CUT_CALL_NOTE: &str = "[Your reply reached the output limit within a tool call, \
    so none of its calls was made. Do that work in several smaller calls.]";

/// The fold of a session's runs and messages. The loop acts on nothing else, so it can resume from
/// any record.
#[derive(Default)]
pub(crate) struct Progress {
    pub instructions: Instructions,
    /// The version at which the instructions were recorded.
    pub instructions_at: Option<u64>,
    /// The latest run, unless it has ended for good or began before the fold did.
    pub run: Option<OpenRun>,
    /// True if the latest run waits for an approval or for a worker.
    pub parked: bool,
    /// True if the latest run waits for a worker.
    pub queued: bool,
    /// True if the latest run has ended, though it may be continued.
    pub ended: bool,
    /// The calls of the last reply that have no result yet.
    pub pending: VecDeque<ToolCall>,
    /// Messages that wait for those results, since nothing may come between a call and its result.
    pub(super) delayed: Vec<Message>,
    /// The text of a reply that is still arriving.
    pub partial: String,
    /// The version at which the latest reply begins.
    pub reply_from: u64,
}

/// A run that is going on, or that can be continued.
pub(crate) struct OpenRun {
    pub id: RunId,
    pub start: RunStart,
    pub started_at: Timestamp,
    /// The version at which it began.
    pub since: u64,
    /// The profile and the model that it has moved to, if any.
    pub rerouted: Option<(String, String)>,
    /// Its turns since it started, or since it was continued after its end.
    pub turns: u32,
    /// True once its model has called a tool.
    pub has_called: bool,
    /// True if the model has nothing more to do.
    pub answered: bool,
    /// True if its answer fits the type that was asked for.
    pub accepted: bool,
    pub output: String,
    /// The version at which `output` begins.
    output_from: Option<u64>,
    pub output_state: OutputState,
    pub mistakes: Mistakes,
}

/// How the next reply relates to the run's output so far.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputState {
    /// The next reply replaces the output.
    Whole,
    /// The output was cut off, and the model has not been told so yet.
    CutOff,
    /// The model has been told to go on from where it stopped, so its reply is added.
    Continuing,
}

/// Messages, each with the version at which it begins.
type Completed = Vec<(u64, Message)>;

impl Progress {
    pub fn apply_record(&mut self, record: Record) -> Completed {
        self.apply(
            record.version,
            record.id(Kind::Run),
            record.timestamp,
            record.event,
        )
    }

    /// Folds in one event, and returns the messages that it completes. `run` is the run that the
    /// event belongs to.
    pub fn apply(
        &mut self,
        version: u64,
        run: Option<RunId>,
        at: Timestamp,
        event: Event,
    ) -> Completed {
        let event = match event {
            // Format 1 stored this note as steering.
            Event::Steered { text } if text == CONTINUE_NOTE => Event::Noted { text },
            event => event,
        };
        if let Some(open) = &mut self.run {
            open.apply(version, &event);
        }
        match event {
            Event::RunStarted(start) => {
                self.run = run.map(|id| OpenRun::new(id, *start, at, version));
                self.ended = false;
            }
            Event::RunResumed => {
                self.parked = false;
                self.queued = false;
                self.ended = false;
            }
            Event::RunQueued => {
                self.parked = true;
                self.queued = true;
            }
            Event::RunStopped(end) => self.stop_run(&end),
            Event::Instructions(instructions) => {
                self.instructions = instructions;
                self.instructions_at = Some(version);
            }
            Event::Prompt { text, attachments } => {
                let prompt = Message::User {
                    content: text,
                    attachments,
                    from_runtime: false,
                    run_id: None,
                };
                return vec![(version, prompt)];
            }
            Event::Steered { text } if !self.pending.is_empty() => {
                self.delayed.push(Message::user(text))
            }
            Event::Noted { text } if !self.pending.is_empty() => {
                self.delayed.push(Message::note(text))
            }
            Event::Steered { text } => return vec![(version, Message::user(text))],
            Event::Noted { text }
            | Event::OutputRejected { text }
            | Event::Background { text }
            | Event::Recalled { text, .. }
            | Event::Reported {
                text: Some(text), ..
            } => {
                return vec![(version, Message::note(text))];
            }
            Event::BranchReported { note, answer, .. } => {
                let mut messages = vec![(version, Message::note(note))];
                if !answer.trim().is_empty() {
                    let reply = Message::Assistant {
                        content: answer,
                        tool_calls: Vec::new(),
                        citations: Vec::new(),
                        opaque: None,
                    };
                    messages.push((version, reply));
                }
                return messages;
            }
            Event::ReplyText { text, .. } => self.add_text(version, text),
            Event::Reply {
                text,
                calls,
                opaque,
                provenance,
                cut,
                ..
            } => {
                self.add_text(version, text);
                return self.end_reply(calls, provenance.citations, opaque, cut);
            }
            Event::ToolResult(result) => return self.add_result(version, result),
            _ => {}
        }
        Vec::new()
    }

    /// Returns results for the calls that an ended run never got to. They are recorded only when
    /// the session moves on, because until then the run may be continued.
    pub fn unstarted(&self) -> Vec<Event> {
        if !self.ended {
            return Vec::new();
        }
        self.pending.iter().map(not_started).collect()
    }

    fn stop_run(&mut self, end: &RunEnd) {
        self.parked = end.is_parked();
        self.queued = false;
        self.ended = !end.is_parked();
        let is_final = end
            .error
            .as_ref()
            .is_none_or(|error| error.kind() == ErrorKind::Cancelled);
        if is_final || end.branch.is_some() {
            self.run = None;
        }
    }

    fn end_reply(
        &mut self,
        calls: Vec<ToolCall>,
        citations: Vec<Citation>,
        opaque: Option<Opaque>,
        is_cut_off: bool,
    ) -> Completed {
        let content = std::mem::take(&mut self.partial);
        self.pending = calls.iter().cloned().collect();
        if let Some(run) = &mut self.run {
            run.add_reply(&content, self.reply_from, is_cut_off);
        }
        // No provider accepts a blank message.
        if content.trim().is_empty() && calls.is_empty() {
            return Vec::new();
        }
        let reply = Message::Assistant {
            content,
            tool_calls: calls,
            citations,
            opaque,
        };
        vec![(self.reply_from, reply)]
    }

    fn add_result(&mut self, version: u64, result: ToolResult) -> Completed {
        if let Some((call, run)) = self.pending.pop_front().zip(self.run.as_mut()) {
            let is_answer = call.name == ANSWER_TOOL;
            run.mistakes
                .add_result(run.turns, &call, &result, is_answer);
        }
        let mut messages = vec![(version, Message::Tool(result))];
        if self.pending.is_empty() {
            messages.extend(self.delayed.drain(..).map(|message| (version, message)));
        }
        messages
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
        Self {
            id,
            start,
            started_at,
            since,
            rerouted: None,
            turns: 0,
            has_called: false,
            answered: false,
            accepted: false,
            output: String::new(),
            output_from: None,
            output_state: OutputState::Whole,
            mistakes: Mistakes::default(),
        }
    }

    /// Makes a reply the run's output or, if the one before was cut off, adds it to that.
    fn add_reply(&mut self, text: &str, version: u64, is_cut_off: bool) {
        let is_continuing = self.output_state == OutputState::Continuing;
        if !is_continuing {
            self.output.clear();
            self.output_from = Some(version);
        }
        self.output += text;
        // A reply without text, such as one that only calls tools, leaves the rest of the answer
        // still to come.
        self.output_state = match (text.trim().is_empty(), is_cut_off) {
            (true, _) if is_continuing => OutputState::Continuing,
            (false, true) => OutputState::CutOff,
            _ => OutputState::Whole,
        };
    }

    fn apply(&mut self, version: u64, event: &Event) {
        match event {
            Event::RunStopped(end) if !end.is_parked() => {
                self.turns = 0;
                self.mistakes = Mistakes::default();
            }
            Event::Rerouted { profile, model } => {
                self.rerouted = Some((profile.clone(), model.clone()))
            }
            Event::RulesAsked(rules) => self.start.origin.rules = Some(rules.clone()),
            Event::Reply { cut: true, .. } => {}
            Event::Reply { calls, .. } => {
                self.mistakes.add_whole_reply(self.turns);
                self.turns += 1;
                self.answered = calls.is_empty();
                self.has_called |= !calls.is_empty();
            }
            Event::Steered { .. } | Event::Reported { text: Some(_), .. } => {
                self.answered = false;
                self.accepted = false;
                self.output_state = OutputState::Whole;
            }
            Event::Noted { text } if text == CONTINUE_NOTE => {
                self.output_state = OutputState::Continuing
            }
            Event::OutputAccepted { json } => {
                self.answered = true;
                self.accepted = true;
                self.output = json.clone();
                self.output_from = Some(version);
            }
            Event::OutputRejected { text } => {
                self.answered = false;
                self.output_state = OutputState::Whole;
                self.mistakes.add_invalid_answer(self.turns, text);
            }
            Event::Noted { text } if text == CUT_CALL_NOTE => {
                self.output_state = OutputState::Whole;
                self.mistakes.add_cut_call();
            }
            _ => {}
        }
    }

    /// Returns whether a run that stops with this error is to be queued again.
    pub fn goes_on_after(&self, error: Option<&Error>) -> bool {
        (self.start.origin.is_served || self.start.origin.outlives_process)
            && error.is_some_and(|error| error.kind() == ErrorKind::Interrupted)
    }

    /// Returns the record of this run's end.
    pub fn end(&self, error: Option<Error>, ledger: &Ledger) -> RunEnd {
        RunEnd {
            error,
            usage: ledger.usage,
            citations: ledger.citations.clone(),
            denied_calls: ledger.denied_calls,
            unknown_effects: ledger.unknown_effects.clone(),
            output_from: self.output_from,
            rerouted: self.rerouted.clone(),
            agent: ledger.agent.clone(),
            branch: None,
        }
    }
}

/// Returns the result of a call that its run never got to.
pub(crate) fn not_started(call: &ToolCall) -> Event {
    result_for(
        call,
        ToolStatus::NotStarted,
        "the run ended first, and this call changed nothing",
    )
}

pub(crate) fn result_for(call: &ToolCall, status: ToolStatus, content: &str) -> Event {
    Event::ToolResult(ToolResult::new(call, status, content.into()))
}
