//! Turns a run's records, and the reply that is still arriving, into events with cursors.

use std::collections::VecDeque;

use super::cursor::{Cursor, Place};
use crate::agent::state::{AnswerForm, Shown};
use crate::contracts::{Event, RunEvent, RunInfo, ToolStatus};
use crate::gateway::{PartialCall, PartialReply};
use crate::journal::Record;

/// The events of a run after a cursor. It is given the records from that cursor's version on.
pub(super) struct EventFeed {
    after: Cursor,
    form: AnswerForm,
    /// The turn whose reply has not been recorded whole.
    turn: Option<Turn>,
    pub ready: VecDeque<(Cursor, RunEvent)>,
}

struct Turn {
    /// The version of the record that began it.
    version: u64,
    /// What the records so far hold of its reply.
    recorded: PartialReply,
    shown: Shown,
}

impl EventFeed {
    pub fn new(after: Cursor, form: AnswerForm) -> Self {
        Self {
            after,
            form,
            turn: None,
            ready: VecDeque::new(),
        }
    }

    /// Goes on after a cursor in another stream. The events that are ready must have been taken.
    pub fn restart(&mut self, after: Cursor) {
        *self = Self::new(after, self.form);
    }

    /// Returns the version at which the open turn began, if there is one.
    pub fn open_turn(&self) -> Option<u64> {
        self.turn.as_ref().map(|turn| turn.version)
    }

    /// Shows what is new in the open turn's reply, as its driver has it.
    pub fn show_live(&mut self, reply: &PartialReply) {
        if let Some(turn) = &mut self.turn {
            show(
                turn.version,
                &mut turn.shown,
                reply,
                self.form,
                &mut self.ready,
            );
        }
    }

    pub fn add(&mut self, record: Record) {
        let version = record.version;
        match record.event {
            Event::EffectStarted(intent) => {
                if let Some(number) = intent.turn {
                    self.start_turn(version, number);
                }
            }
            Event::ReplyText { text, reasoning } => {
                self.extend_reply(version, &text, &reasoning);
                self.show_recorded();
            }
            Event::Reply {
                text,
                reasoning,
                calls,
                usage,
                provenance,
                cut,
                ..
            } => {
                self.extend_reply(version, &text, &reasoning);
                if let Some(turn) = &mut self.turn {
                    turn.recorded.calls = calls.iter().map(PartialCall::of).collect();
                    turn.recorded.is_whole = !cut;
                    if cut && turn.recorded.text.trim().is_empty() {
                        turn.recorded = PartialReply::default();
                    }
                }
                self.end_turn();

                // Format 1 gave the first index to the text.
                let mut first_index = usize::from(!text.is_empty());
                for event in provenance.into_events() {
                    self.push(version, first_index, event);
                    first_index += 1;
                }
                self.push(version, first_index, RunEvent::Usage(usage));
                for (index, call) in (first_index + 1..).zip(calls) {
                    if !self.form.is_given_by(&call.name) {
                        self.push(version, index, RunEvent::ToolCall(call));
                    }
                }
            }
            Event::RunStopped(_) => self.end_turn(),
            Event::ToolResult(result) if self.form.is_given_by(&result.name) => {
                self.end_answer(version, result.status)
            }
            // The watch goes on in the branch, where the call gets its real result.
            Event::ToolResult(result) if result.status == ToolStatus::Waiting => {}
            Event::ToolResult(result) => self.push(version, 0, RunEvent::ToolResult(result)),
            Event::ApprovalAnswered(answered) => {
                let info = answered.info(record.timestamp);
                self.push(version, 0, RunEvent::Answered(Box::new(info)));
            }
            Event::HandedOff { agent } => self.push(version, 0, RunEvent::HandedOff { agent }),
            Event::OutputRejected { .. } => self.push(version, 0, RunEvent::Discarded),
            Event::Steered { text } => self.push(version, 0, RunEvent::Steered(text)),
            Event::ApprovalDeferred(approval) => {
                self.push(version, 0, RunEvent::Approval(approval))
            }
            Event::Compacted(snapshot) => {
                self.push(
                    version,
                    0,
                    RunEvent::Compacted(snapshot.info(record.timestamp)),
                );
            }
            _ => {}
        }
    }

    /// Adds the last event. `version` is that of the run's last record.
    pub fn finish(&mut self, version: u64, run: RunInfo) {
        self.end_turn();
        let end = Cursor {
            version,
            place: Place::End,
        };
        if self.after != end {
            self.ready
                .push_back((end, RunEvent::Finished(Box::new(run))));
        }
    }

    /// Adds one of a record's own events, unless the cursor is past it.
    fn push(&mut self, version: u64, index: usize, event: RunEvent) {
        let is_seen = version == self.after.version
            && match self.after.place {
                Place::Event(seen) => index <= seen,
                Place::InReply(_) => false,
                Place::End => true,
            };
        if !is_seen {
            let place = Place::Event(index);
            self.ready.push_back((Cursor { version, place }, event));
        }
    }

    /// Withdraws a typed answer that was given by a call, if it did not fit.
    fn end_answer(&mut self, version: u64, status: ToolStatus) {
        if status == ToolStatus::Invalid {
            self.push(version, 0, RunEvent::Discarded);
        }
    }

    fn start_turn(&mut self, version: u64, number: u32) {
        // The turn before has no reply, so its call failed and is made again.
        let failed = self.turn.take();
        if failed.is_some_and(|turn| turn.shown != Shown::default()) {
            self.push(version, 0, RunEvent::Discarded);
        }

        let seen = self.seen_of_turn(version);
        if seen.is_none() {
            let place = Place::InReply(Shown::default());
            let started = RunEvent::TurnStarted { turn: number };
            self.ready.push_back((Cursor { version, place }, started));
        }
        self.open(version, seen.unwrap_or_default());
    }

    /// Returns how much the cursor says was shown of the turn that began at this version.
    fn seen_of_turn(&self, version: u64) -> Option<Shown> {
        match self.after.place {
            Place::InReply(shown) if self.after.version == version => Some(shown),
            _ => None,
        }
    }

    fn open(&mut self, version: u64, shown: Shown) {
        self.turn = Some(Turn {
            version,
            recorded: PartialReply::default(),
            shown,
        });
    }

    fn extend_reply(&mut self, version: u64, text: &str, reasoning: &str) {
        // Without an open turn, the cursor is at this very record, or format 1 stored it.
        if self.turn.is_none() {
            match self.seen_of_turn(version) {
                Some(shown) => self.open(version, shown),
                None if version == self.after.version => {}
                None => self.open(version, Shown::default()),
            }
        }
        if let Some(turn) = &mut self.turn {
            turn.recorded.text += text;
            turn.recorded.reasoning += reasoning;
        }
    }

    fn show_recorded(&mut self) {
        if let Some(turn) = &mut self.turn {
            show(
                turn.version,
                &mut turn.shown,
                &turn.recorded,
                self.form,
                &mut self.ready,
            );
        }
    }

    /// Brings what has been shown of the open turn in line with what was recorded of it.
    fn end_turn(&mut self) {
        if let Some(turn) = &mut self.turn
            && turn.shown.exceeds(&turn.recorded)
        {
            turn.shown = Shown::default();
            let cursor = Cursor {
                version: turn.version,
                place: Place::InReply(turn.shown),
            };
            self.ready.push_back((cursor, RunEvent::Discarded));
        }
        self.show_recorded();
        self.turn = None;
    }
}

/// Adds what has not been shown of the reply of the turn that began at `version`.
fn show(
    version: u64,
    shown: &mut Shown,
    reply: &PartialReply,
    form: AnswerForm,
    ready: &mut VecDeque<(Cursor, RunEvent)>,
) {
    while let Some(event) = shown.next(reply, form) {
        let place = Place::InReply(*shown);
        ready.push_back((Cursor { version, place }, event));
    }
}
