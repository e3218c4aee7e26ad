//! A session, folded from its latest snapshot on, so that its cost is that of its window and not of its history.

use std::collections::HashMap;

use super::lineage::Lineage;
use super::progress::Progress;
use crate::context::{Meter, Window};
use crate::contracts::{Event, MemoryId, Result, RunId, SessionId, Timestamp};
use crate::gateway::Ledger;
use crate::journal::{Kind, View, damaged};

#[derive(Default)]
pub(super) struct Session {
    pub progress: Progress,
    /// It names records by their place in the [`Lineage`], and all else here by their version.
    pub window: Window,
    pub inherited: u64,
    /// The arguments of pending calls that hold what looks like a secret, and so are not in the journal.
    pub unredacted: HashMap<String, String>,
    /// What the model was last told of tasks and decisions, with its place.
    pub background: Option<(u64, String)>,
    /// The place at which it was told each memory.
    pub recalled: HashMap<MemoryId, u64>,
}

pub(crate) fn session_stream(id: SessionId) -> String {
    format!("session:{id}")
}

impl Session {
    /// Folds up to version `last`. To continue a run, pass the version at which it began as `since`.
    pub fn load(view: &View<'_>, stream: &str, last: u64, since: Option<u64>) -> Result<(Self, Ledger)> {
        let lineage = Lineage::of(view, stream, last)?;
        let (mut session, mut ledger, mut own, mut from, mut made_at) =
            (Self::default(), Ledger::default(), None, 1, 0);
        if let Some((snapshot, place)) = lineage.snapshot(view)? {
            (from, made_at) =
                (snapshot.keep_from.min(since.map_or(u64::MAX, |since| lineage.inherited() + since)), place);
            own = (place > lineage.inherited()).then(|| (snapshot.instructions, snapshot.approved.clone()));
            let task = snapshot.task.map(|place| lineage.record(view, place)).transpose()?.flatten();
            let task = task.and_then(|record| Progress::default().apply_record(record).pop());
            session.window.compact(snapshot, task.map(|(_, prompt)| prompt));
        }
        let mut unindexed = false;
        for part in &lineage.0 {
            // Only messages are inherited: no run, no instructions and no approval.
            (session.progress, session.inherited, ledger) = (Progress::default(), part.inherited, Ledger::default());
            if let Some((instructions, approved)) = own.take_if(|_| part.stream == stream) {
                ledger.for_session = approved.into_iter().collect();
                if let Some(version) = instructions {
                    session.progress.apply_record(view.record(stream, version)?);
                }
            }
            part.each(view, from, |record| {
                ledger.apply(&record.event);
                match record.event {
                    Event::Compacted(_) => unindexed |= part.inherited + record.version > made_at,
                    _ => session.apply(record.version, record.id(Kind::Run), record.timestamp, record.event),
                }
            })?;
            for result in session.progress.unstarted().into_iter().filter(|_| part.stream != stream) {
                session.apply(part.last, None, Timestamp::now(), result);
            }
        }
        ledger.unknown = None;
        if unindexed { Err(damaged("a snapshot is missing from its index")) } else { Ok((session, ledger)) }
    }

    /// Whether the message at this place is still sent, and not only summarised.
    pub fn holds(&self, place: u64) -> bool {
        self.window.snapshot.as_ref().is_none_or(|snapshot| place >= snapshot.keep_from)
    }

    pub fn apply(&mut self, version: u64, run: Option<RunId>, at: Timestamp, event: Event) {
        let window = &mut self.window;
        match event {
            Event::ObservationsShrunk { before, share } => return window.shrink(before, share),
            Event::Compacted(snapshot) => return window.compact(*snapshot, None),
            Event::ReasoningDropped => return window.drop_reasoning(),
            Event::ImagesDropped => return window.drop_images(),
            Event::Rerouted { .. } => (window.encoded, window.meter) = Default::default(),
            Event::Background { ref text } => self.background = Some((self.inherited + version, text.clone())),
            Event::Recalled { ref memories, .. } => {
                self.recalled.extend(memories.iter().map(|id| (*id, self.inherited + version)))
            }
            Event::Prompt { .. } => window.task = Some(self.inherited + version),
            Event::Reply { usage, sent, .. } if usage.input_tokens > 0 && !usage.estimated => {
                window.meter = Meter::new(sent, usage.input_tokens);
            }
            _ => {}
        }
        for (begins, message) in self.progress.apply(version, run, at, event) {
            window.push(self.inherited + begins, message);
        }
    }
}
