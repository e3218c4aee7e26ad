//! A session, folded from its latest snapshot on, so that loading it costs as much as its window
//! and not as its whole history.

use std::collections::HashMap;

use super::lineage::Lineage;
use super::progress::Progress;
use crate::context::{Meter, Window};
use crate::contracts::{Compaction, Event, MemoryId, Message, Result, RunId, Timestamp};
use crate::gateway::Ledger;
use crate::journal::{Kind, View, damaged};

/// All that the loop knows of a session.
#[derive(Default)]
pub(crate) struct Session {
    pub progress: Progress,
    /// The messages that a model is sent. It names records by their place in the [`Lineage`], while
    /// `progress` names them by their version.
    pub window: Window,
    /// How many records come before those of the session's own stream.
    pub inherited: u64,
    /// The arguments of pending calls that hold what looks like a secret, and so are not in the
    /// journal.
    pub unredacted: HashMap<String, String>,
    /// What the model was last told of tasks and decisions, with its place.
    pub background: Option<(u64, String)>,
    /// The place at which the model was told each memory.
    pub recalled: HashMap<MemoryId, u64>,
}

impl Session {
    /// Folds a session and its effects up to version `last`. To continue a run, pass the version at
    /// which it began as `since`, so that all of the run is folded.
    pub fn load(
        view: &View<'_>,
        stream: &str,
        last: u64,
        since: Option<u64>,
    ) -> Result<(Self, Ledger)> {
        Self::fold(view, &Lineage::of(view, stream, last)?, stream, since)
    }

    /// Folds a history whose own part is `stream`.
    pub fn fold(
        view: &View<'_>,
        lineage: &Lineage,
        stream: &str,
        since: Option<u64>,
    ) -> Result<(Self, Ledger)> {
        let mut session = Self::default();
        let mut ledger = Ledger::default();
        let mut first_place = 1;
        let mut snapshot_place = 0;
        let mut own_snapshot = None;
        if let Some((snapshot, place)) = lineage.snapshot(view)? {
            let run_place = since.map_or(u64::MAX, |since| lineage.inherited() + since);
            first_place = snapshot.keep_from.min(run_place);
            snapshot_place = place;
            if place > lineage.inherited() {
                own_snapshot = Some(snapshot.clone());
            }
            ledger.agent = snapshot.agent.clone();
            ledger.seen_files.0 = snapshot.seen_files.clone();
            ledger.branches = snapshot.branches.iter().copied().collect();
            let task = task_of(view, lineage, &snapshot)?;
            session.window.compact(snapshot, task);
        }

        let mut has_later_snapshot = false;
        for part in &lineage.parts {
            // A fork inherits no run, instructions or approval.
            session.progress = Progress::default();
            session.inherited = part.inherited;
            let agent = ledger.agent.take();
            let branches = std::mem::take(&mut ledger.branches);
            let seen_files = std::mem::take(&mut ledger.seen_files);
            ledger = Ledger::default();
            ledger.seen_files = seen_files;
            ledger.agent = agent;
            ledger.branches = branches;

            let is_own = part.stream == stream;
            if is_own && let Some(snapshot) = own_snapshot.take() {
                ledger.for_session = snapshot.approved.into_iter().collect();

                if let Some(version) = snapshot.instructions {
                    session.progress.apply_record(view.record(stream, version)?);
                }
            }
            part.each(view, first_place, |record| {
                ledger.apply(&record.event);
                if matches!(record.event, Event::Compacted(_)) {
                    has_later_snapshot |= part.inherited + record.version > snapshot_place;
                } else {
                    let run = record.id(Kind::Run);
                    session.apply(record.version, run, record.timestamp, record.event);
                }
            })?;
            if !is_own {
                // An ancestor's run is never continued here, so its open calls get their results.
                for result in session.progress.unstarted() {
                    session.apply(part.last, None, Timestamp::now(), result);
                }
            }
        }
        if has_later_snapshot {
            return Err(damaged("a snapshot is missing from its index"));
        }
        // An unknown outcome stops only the run, or the part of it, in which it came about.
        ledger.unknown = None;
        Ok((session, ledger))
    }

    /// Returns whether the message at this place is still sent, and not only summarised.
    pub fn holds(&self, place: u64) -> bool {
        self.window
            .snapshot
            .as_ref()
            .is_none_or(|snapshot| place >= snapshot.keep_from)
    }

    /// Returns whether the model is sent this note of the runtime's, or is about to be.
    pub fn has_note(&self, text: &str) -> bool {
        let mut messages = self.window.messages.iter().chain(&self.progress.delayed);
        messages.any(|message| matches!(message, Message::User { content, from_runtime: true, .. } if content == text))
    }

    /// Folds in the event at `version` of the session's own stream.
    pub fn apply(&mut self, version: u64, run: Option<RunId>, at: Timestamp, event: Event) {
        let window = &mut self.window;
        match event {
            Event::ObservationsShrunk { before, share } => return window.shrink(before, share),
            Event::Compacted(snapshot) => return window.compact(*snapshot, None),
            Event::ReasoningDropped => return window.drop_reasoning(),
            Event::ImagesDropped => return window.drop_images(),
            Event::Rerouted { .. } => {
                window.encoded = Default::default();
                window.meter = Meter::default();
            }
            Event::Background { ref text } => {
                self.background = Some((self.inherited + version, text.clone()))
            }
            Event::Recalled { ref memories, .. } => self
                .recalled
                .extend(memories.iter().map(|id| (*id, self.inherited + version))),
            Event::Prompt { .. } => window.task = Some(self.inherited + version),
            Event::Reply { usage, sent, .. }
                if sent > 0 && usage.input_tokens > 0 && !usage.estimated =>
            {
                window.meter = Meter::new(sent, usage.input_tokens);
            }
            _ => {}
        }
        for (first_version, message) in self.progress.apply(version, run, at, event) {
            window.push(self.inherited + first_version, message);
        }
    }
}

/// Returns the prompt that a snapshot keeps word for word, if it keeps one.
fn task_of(view: &View<'_>, lineage: &Lineage, snapshot: &Compaction) -> Result<Option<Message>> {
    let Some(place) = snapshot.task else {
        return Ok(None);
    };
    let Some(record) = lineage.record(view, place)? else {
        return Ok(None);
    };
    let mut messages = Progress::default().apply_record(record);
    Ok(messages.pop().map(|(_, prompt)| prompt))
}
