//! A session's history, which for a fork begins in its ancestors' streams.
//!
//! A record's place in that history is its version plus the number of records that its session inherited.

use super::session::session_stream;
use crate::contracts::{Compaction, Event, Result, Usage};
use crate::journal::{Kind, Record, View, misplaced};

/// Oldest first. It begins after any ancestor that was erased.
pub(super) struct Lineage(pub Vec<Part>);

pub(super) struct Part {
    pub stream: String,
    pub inherited: u64,
    pub last: u64,
    visible_only: bool,
}

impl Lineage {
    pub fn of(view: &View<'_>, stream: &str, last: u64) -> Result<Self> {
        let (mut parts, mut next) = (Vec::<Part>::new(), Some((stream.to_owned(), last, false)));
        while let Some((stream, last, visible_only)) = next.take() {
            let Event::SessionCreated { fork, .. } = view.record(&stream, 1)?.event else { return Err(misplaced()) };
            let inherited = fork.map_or(0, |fork| fork.inherited);
            if parts.last().is_some_and(|child| child.inherited <= inherited) {
                return Err(misplaced());
            }
            parts.push(Part { stream, inherited, last, visible_only });
            if let Some(fork) = fork
                && !view.is_erased(&session_stream(fork.session))?
            {
                next = Some((session_stream(fork.session), fork.version, visible_only || fork.visible_only));
            }
        }
        parts.reverse();
        Ok(Self(parts))
    }

    /// How many records the session itself inherited.
    pub fn inherited(&self) -> u64 {
        self.0.last().map_or(0, |own| own.inherited)
    }

    /// The snapshot in force, and its place.
    pub fn snapshot(&self, view: &View<'_>) -> Result<Option<(Compaction, u64)>> {
        for part in self.0.iter().rev().take_while(|part| !part.visible_only) {
            let mut before = None;
            while let Some((_, record)) =
                view.list(Kind::Snapshot, &part.stream, before.as_deref(), 1)?.pop().transpose()?
            {
                let Event::Compacted(snapshot) = record.event else { return Err(misplaced()) };
                if record.version <= part.last {
                    return Ok(Some((*snapshot, part.inherited + record.version)));
                }
                before = Some(snapshot.id.to_string());
            }
        }
        Ok(None)
    }

    pub fn record(&self, view: &View<'_>, place: u64) -> Result<Option<Record>> {
        let part = self.0.iter().rfind(|part| part.inherited < place);
        part.map(|part| view.record(&part.stream, place - part.inherited)).transpose()
    }
}

impl Part {
    /// Visits its records from a place in the whole history.
    pub fn each(&self, view: &View<'_>, from: u64, mut visit: impl FnMut(Record)) -> Result<()> {
        view.each(&self.stream, from.saturating_sub(self.inherited).max(1)..=self.last, |mut record| {
            match &mut record.event {
                _ if !self.visible_only => {}
                Event::Reply { calls, opaque, usage, .. } => {
                    (*calls, *opaque, *usage) = (Vec::new(), None, Usage::default())
                }
                Event::Prompt { .. } | Event::Steered { .. } | Event::ReplyText { .. } => {}
                _ => return,
            }
            visit(record);
        })
    }
}
