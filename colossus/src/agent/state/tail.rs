//! The end of a stream, and how a run that stops there is closed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::progress::{Progress, not_started, result_for};
use crate::contracts::{CAUSE_KEY, Error, ErrorKind, Event, Result, Timestamp, ToolStatus, Usage};
use crate::gateway::{CallOutcome, Ledger};
use crate::journal::{Journal, Kind, Position, StreamWriter, View, WORKFLOW_KEY};
use crate::ports::FileHash;

/// The end of a stream, folded from the start of its latest run or lease.
#[derive(Default)]
pub(crate) struct Tail {
    pub progress: Progress,
    pub ledger: Ledger,
    /// The caller that wrote the last record.
    pub actor: String,
    /// The ids that the last record was stored with, which a record that continues it takes over.
    pub context: BTreeMap<String, String>,
    pub updated_at: Option<Timestamp>,
    /// Steering messages that the model has not been given.
    pub undelivered: VecDeque<String>,
}

impl Tail {
    /// Folds the records from version `since` up to `position`.
    pub fn read(view: &View<'_>, position: &Position, since: u64) -> Result<Self> {
        let mut tail = Self::default();
        view.each(&position.stream, since..=position.version, |record| {
            tail.actor.clone_from(&record.actor);
            tail.context.clone_from(&record.context);
            tail.updated_at = Some(record.timestamp);
            match &record.event {
                Event::SteeringReceived { text } => tail.undelivered.push_back(text.clone()),
                Event::Steered { .. } => drop(tail.undelivered.pop_front()),
                _ => {}
            }
            tail.ledger.apply(&record.event);
            tail.progress.apply_record(record);
        })?;
        let kept = [
            Kind::Session.id_key(),
            Kind::Run.id_key(),
            WORKFLOW_KEY,
            CAUSE_KEY,
        ];
        tail.context.retain(|key, _| kept.contains(&key.as_str()));
        Ok(tail)
    }

    /// Folds the end of a stream that nobody is driving, and looks at the files that its open
    /// effects were changing, to tell whether those took place.
    pub fn left_behind(
        view: &View<'_>,
        position: &Position,
        since: u64,
        file_hash: FileHash,
    ) -> Result<Self> {
        let mut tail = Self::read(view, position, since)?;
        tail.ledger.examine_files(file_hash);
        Ok(tail)
    }

    /// Returns a writer that goes on from `position` in the name of the last record's caller.
    pub fn writer(&self, journal: &Arc<Journal>, position: Position) -> StreamWriter {
        let since = position.version + 1;
        StreamWriter::new(
            journal.clone(),
            position,
            &self.actor,
            self.context.clone(),
            since,
        )
    }
}

/// Gives every open effect its ending and every call its result. Live runs and dead ones are both
/// closed here. `record` stores an event and returns its version.
///
/// Unless the run is cancelled, the calls that it never got to are left for its continuation.
/// Returns the error that the run ends with: an unknown outcome outranks `cause`.
pub(crate) fn close(
    progress: &mut Progress,
    ledger: &mut Ledger,
    cause: Option<Error>,
    record: impl FnMut(&Event) -> u64,
) -> Option<Error> {
    let mut closer = Closer {
        progress,
        ledger,
        record,
    };
    for ending in closer.ledger.abandon_effects() {
        closer.apply(ending);
    }
    let unknown_effect = closer.ledger.unknown.clone();
    let kind = cause.as_ref().map(Error::kind);
    if unknown_effect.is_none() && kind == Some(ErrorKind::Waiting) {
        return cause;
    }

    // A workflow's approvals stay open, because it goes on from where it was.
    if closer.progress.run.is_some() {
        for withdrawal in closer.ledger.withdrawals() {
            closer.apply(withdrawal);
        }
    }
    closer.end_partial_reply();
    let is_final = matches!(kind, None | Some(ErrorKind::Cancelled));
    let unknown_call = closer.answer_calls(is_final);

    match unknown_effect.or(unknown_call) {
        Some(action) => Some(outcome_unknown(&action)),
        None => cause,
    }
}

/// Records the events that close a run, and keeps the folds up to date with them.
struct Closer<'a, F> {
    progress: &'a mut Progress,
    ledger: &'a mut Ledger,
    record: F,
}

impl<F: FnMut(&Event) -> u64> Closer<'_, F> {
    fn apply(&mut self, event: Event) {
        self.ledger.apply(&event);
        let version = (self.record)(&event);
        self.progress.apply(version, None, Timestamp::now(), event);
    }

    fn end_partial_reply(&mut self) {
        if !self.progress.partial.is_empty() {
            self.apply(Event::Reply {
                text: String::new(),
                reasoning: String::new(),
                model: String::new(),
                calls: Vec::new(),
                opaque: None,
                usage: Usage::default(),
                provenance: Default::default(),
                sent: 0,
                cut: true,
            });
        }
    }

    /// Gives a result to each call up to the last that was started or, with `is_final`, to all.
    /// Returns the name of the first whose outcome is unknown.
    fn answer_calls(&mut self, is_final: bool) -> Option<String> {
        let pending = self.progress.pending.clone();
        let last = pending.iter().rposition(|call| {
            is_final || self.ledger.call_outcome(&call.id) != CallOutcome::NotStarted
        })?;
        let mut unknown = None;
        for call in pending.range(..=last) {
            let result = match self.ledger.call_outcome(&call.id) {
                CallOutcome::NotStarted => not_started(call),
                CallOutcome::Done(proof) => {
                    let content = format!(
                        "the run ended during this call, and {proof} that it was carried out"
                    );
                    result_for(call, ToolStatus::Completed, &content)
                }
                CallOutcome::Unknown => {
                    unknown.get_or_insert(call.name.clone());
                    let content = "the run ended during this call, so it may or may not have \
                        taken effect; check before repeating it";
                    result_for(call, ToolStatus::OutcomeUnknown, content)
                }
            };
            let note = self.ledger.note_of_change(&call.id, &call.name);
            self.apply(result);
            if let Some(note) = note {
                self.apply(note);
            }
        }
        unknown
    }
}

/// Returns the error of a run that stops because an action may or may not have happened.
pub(crate) fn outcome_unknown(action: &str) -> Error {
    Error::new(
        ErrorKind::OutcomeUnknown,
        format!("{action} may or may not have taken effect"),
    )
    .with_remedy("check what it did and settle the effect, then resume the run")
}

/// Returns the error of a run whose driver stopped first.
pub(crate) fn interrupted() -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "the run's driver stopped before the run ended",
    )
    .with_remedy("resume the run")
}
