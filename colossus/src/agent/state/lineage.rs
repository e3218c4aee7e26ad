//! A session's history, which for a fork begins in its ancestors' streams.
//!
//! A record's *place* in that history is its version plus the number of records that its session
//! inherited.

use super::names::session_stream;
use crate::contracts::{Compaction, Event, Fork, Result, SessionId, Usage};
use crate::journal::{Kind, Record, View, misplaced};

/// The streams that make up a session's history.
pub(crate) struct Lineage {
    /// The parts, oldest first. They begin after any ancestor that was erased.
    pub parts: Vec<Part>,
}

/// The records that one session's stream adds to a history.
pub(crate) struct Part {
    pub stream: String,
    /// How many records come before this part.
    pub inherited: u64,
    /// The version of the last record that belongs to the history.
    pub last: u64,
    /// True if only what a person saw is inherited: no tool calls, and no reasoning.
    visible_only: bool,
}

impl Lineage {
    /// Follows the forks back from version `last` of a session's stream.
    pub fn of(view: &View<'_>, stream: &str, last: u64) -> Result<Self> {
        let mut parts = Vec::<Part>::new();
        let mut next = Some(Part {
            stream: stream.to_owned(),
            inherited: 0,
            last,
            visible_only: false,
        });
        while let Some(mut part) = next.take() {
            let Event::SessionCreated { fork, .. } = view.record(&part.stream, 1)?.event else {
                return Err(misplaced());
            };
            part.inherited = fork.map_or(0, |fork| fork.inherited);
            // An ancestor has inherited less than its fork, so damaged records cannot form a
            // circle.
            if parts
                .last()
                .is_some_and(|child| child.inherited <= part.inherited)
            {
                return Err(misplaced());
            }
            if let Some(fork) = fork
                && !view.is_erased(&session_stream(fork.session))?
            {
                next = Some(Part {
                    stream: session_stream(fork.session),
                    inherited: 0,
                    last: fork.version,
                    visible_only: part.visible_only || fork.visible_only,
                });
            }
            parts.push(part);
        }
        parts.reverse();
        Ok(Self { parts })
    }

    /// Follows the forks back from the present end of a session's stream.
    pub fn to_end(view: &View<'_>, stream: &str) -> Result<Self> {
        Self::of(view, stream, view.position(stream)?.version)
    }

    /// Returns the history of a fork whose own stream has no records yet.
    pub fn of_new_fork(view: &View<'_>, fork: Fork, stream: &str) -> Result<Self> {
        let mut lineage = Self::of(view, &session_stream(fork.session), fork.version)?;
        lineage.parts.push(Part {
            stream: stream.into(),
            inherited: fork.inherited,
            last: 0,
            visible_only: false,
        });
        Ok(lineage)
    }

    /// Returns the fork of a session that inherits its records up to `version`.
    pub fn fork_at(view: &View<'_>, session: SessionId, version: u64) -> Result<Fork> {
        let lineage = Self::of(view, &session_stream(session), version)?;
        Ok(Fork {
            session,
            version,
            inherited: lineage.inherited() + version,
            visible_only: false,
        })
    }

    /// Drops the records from a place on.
    pub fn end_before(&mut self, place: u64) {
        let last_place = place.saturating_sub(1);
        for part in &mut self.parts {
            part.last = part.last.min(last_place.saturating_sub(part.inherited));
        }
    }

    /// Returns how many records the session itself inherited.
    pub fn inherited(&self) -> u64 {
        self.parts.last().map_or(0, |own| own.inherited)
    }

    /// Returns the snapshot that is in force, and its place.
    pub fn snapshot(&self, view: &View<'_>) -> Result<Option<(Compaction, u64)>> {
        for part in self
            .parts
            .iter()
            .rev()
            .take_while(|part| !part.visible_only)
        {
            let mut before = None;
            while let Some((_, record)) = view
                .list(Kind::Snapshot, &part.stream, before.as_deref(), 1)?
                .pop()
                .transpose()?
            {
                let Event::Compacted(snapshot) = record.event else {
                    return Err(misplaced());
                };
                if record.version <= part.last {
                    return Ok(Some((*snapshot, part.inherited + record.version)));
                }
                before = Some(snapshot.id.to_string());
            }
        }
        Ok(None)
    }

    /// Returns the record at a place, unless that is in an ancestor that was erased.
    pub fn record(&self, view: &View<'_>, place: u64) -> Result<Option<Record>> {
        let part = self.parts.iter().rfind(|part| part.inherited < place);
        part.map(|part| view.record(&part.stream, place - part.inherited))
            .transpose()
    }
}

impl Part {
    /// Visits this part's records from a place in the whole history on.
    pub fn each(&self, view: &View<'_>, from: u64, mut visit: impl FnMut(Record)) -> Result<()> {
        let first = from.saturating_sub(self.inherited).max(1);
        view.each(&self.stream, first..=self.last, |mut record| {
            if !self.visible_only || keep_visible(&mut record.event) {
                visit(record);
            }
        })
    }
}

/// Strips what a person did not see from an event. Returns false if that is all of it.
fn keep_visible(event: &mut Event) -> bool {
    match event {
        Event::Reply {
            calls,
            opaque,
            usage,
            ..
        } => {
            calls.clear();
            *opaque = None;
            *usage = Usage::default();
            true
        }
        Event::Prompt { .. }
        | Event::Steered { .. }
        | Event::ReplyText { .. }
        | Event::BranchReported { .. } => true,
        _ => false,
    }
}
