//! Ends a run whose driver is gone or is stopping. Live runs and dead ones are closed by the same code.

use std::collections::BTreeMap;

use super::Runtime;
use super::progress::{Progress, not_started, result_for};
use crate::contracts::{CAUSE_KEY, Error, ErrorKind, Event, Result, Timestamp, ToolStatus, Usage};
use crate::gateway::{Fate, Ledger};
use crate::journal::{Kind, Position, StreamWriter, View, WORKFLOW_KEY};
use crate::ports::FileHash;

/// The end of a stream, folded.
#[derive(Default)]
pub(super) struct Tail {
    pub progress: Progress,
    pub ledger: Ledger,
    pub actor: String,
    context: BTreeMap<String, String>,
    pub updated_at: Option<Timestamp>,
}

impl Tail {
    pub fn read(view: &View<'_>, position: &Position, since: u64) -> Result<Self> {
        let mut tail = Self::default();
        view.each(&position.stream, since..=position.version, |record| {
            tail.actor.clone_from(&record.actor);
            tail.context.clone_from(&record.context);
            tail.updated_at = Some(record.timestamp);
            tail.ledger.apply(&record.event);
            tail.progress.apply_record(record);
        })?;
        tail.context.retain(|key, _| {
            [Kind::Session.id_key(), Kind::Run.id_key(), WORKFLOW_KEY, CAUSE_KEY].contains(&key.as_str())
        });
        Ok(tail)
    }

    /// As [`read`](Self::read), where nobody is driving.
    pub fn left_behind(view: &View<'_>, position: &Position, since: u64, file_hash: FileHash) -> Result<Self> {
        let mut tail = Self::read(view, position, since)?;
        tail.ledger.examine_files(file_hash);
        Ok(tail)
    }

    pub fn writer(&self, runtime: &Runtime, position: Position) -> StreamWriter {
        let since = position.version + 1;
        StreamWriter::new(runtime.journal.clone(), position, &self.actor, self.context.clone(), since)
    }
}

/// Gives every open effect its ending and every call its result, through `record`, which returns each version. Unless
/// the run is cancelled, the calls that it never got to are left for its continuation.
///
/// Returns the error that the run ends with: an unknown outcome outranks `cause`.
pub(super) fn close(
    progress: &mut Progress,
    ledger: &mut Ledger,
    cause: Option<Error>,
    mut record: impl FnMut(&Event) -> u64,
) -> Option<Error> {
    let mut apply = |progress: &mut Progress, ledger: &mut Ledger, event: Event| {
        ledger.apply(&event);
        progress.apply(record(&event), None, Timestamp::now(), event);
    };
    for ending in ledger.abandon_effects() {
        apply(progress, ledger, ending);
    }
    let mut unknown = ledger.unknown.clone();
    if unknown.is_none() && cause.as_ref().is_some_and(|cause| cause.kind() == ErrorKind::Waiting) {
        return cause;
    }
    // A workflow's stay open: it goes on from where it was.
    let withdrawn = if progress.run.is_some() { ledger.withdrawals() } else { Vec::new() };
    for withdrawal in withdrawn {
        apply(progress, ledger, withdrawal);
    }
    if !progress.partial.is_empty() {
        apply(
            progress,
            ledger,
            Event::Reply {
                text: String::new(),
                calls: Vec::new(),
                opaque: None,
                usage: Usage::default(),
                sent: 0,
                cut: true,
            },
        );
    }
    let is_final = cause.as_ref().is_none_or(|cause| cause.kind() == ErrorKind::Cancelled);
    let reached = progress.pending.iter().rposition(|call| is_final || ledger.fate(&call.id) != Fate::NotStarted);
    for call in progress.pending.clone().iter().take(reached.map_or(0, |last| last + 1)) {
        let result = match ledger.fate(&call.id) {
            Fate::NotStarted => not_started(call),
            Fate::Done(proof) => result_for(
                call,
                ToolStatus::Completed,
                &format!("the run ended during this call, and {proof} that it was carried out"),
            ),
            Fate::Unknown => {
                unknown.get_or_insert(call.name.clone());
                let doubt =
                    "the run ended during this call, so it may or may not have taken effect; check before repeating it";
                result_for(call, ToolStatus::OutcomeUnknown, doubt)
            }
        };
        apply(progress, ledger, result);
    }
    unknown.map(|action| outcome_unknown(&action)).or(cause)
}

pub(crate) fn outcome_unknown(action: &str) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, format!("{action} may or may not have taken effect"))
        .with_remedy("check what it did and settle the effect, then resume the run")
}

pub(super) fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "the run's driver stopped before the run ended").with_remedy("resume the run")
}

impl Runtime {
    /// Closes what dead owners left, and leaves live runs alone. Costs nothing when there is none.
    pub async fn recover(&self) -> Result<()> {
        let activity = self.activity.clone();
        let abandoned = self.journal.read(move |view| {
            let mut found = Vec::new();
            for position in view.leased_streams()? {
                if activity.is_abandoned(view, &position)? {
                    found.push(position);
                }
            }
            Ok(found)
        });
        for position in abandoned.await? {
            match self.close_abandoned(position).await {
                // One damaged session must not keep the others from being used.
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                closed => closed?,
            }
        }
        Ok(())
    }

    pub(super) async fn close_abandoned(&self, position: Position) -> Result<()> {
        let since = position.lease.map_or(1, |lease| lease.since);
        match self.end_run(position.clone(), since, interrupted()).await {
            Err(busy) if busy.kind() == ErrorKind::Busy => {
                // Either another process closed it first, or the store itself is held.
                let moved = self.journal.read(move |view| Ok(!view.is_current(&position)?)).await?;
                if moved { Ok(()) } else { Err(busy) }
            }
            ended => ended,
        }
    }

    /// Ends the run that began at `since` and that nobody is driving.
    pub(super) async fn end_run(&self, position: Position, since: u64, cause: Error) -> Result<()> {
        let hash = self.file_hash;
        let (mut tail, position) =
            self.journal.read(move |view| Ok((Tail::left_behind(view, &position, since, hash)?, position))).await?;
        tail.context.extend(tail.progress.run.as_ref().map(|run| (Kind::Run.id_key().into(), run.id.to_string())));
        let stream = tail.writer(self, position);
        let error = close(&mut tail.progress, &mut tail.ledger, Some(cause), |event| stream.record(event));
        if let Some(run) = &tail.progress.run {
            let goes_on = run.goes_on_after(error.as_ref());
            stream.record(&Event::RunStopped(run.end(error, &tail.ledger)));
            goes_on.then(|| stream.record(&Event::RunQueued));
        }
        stream.finish().await
    }
}
