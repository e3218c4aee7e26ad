//! Knows which sessions share another's history, so that erasing many reads each only once.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use crate::agent::state::{session_of, session_stream};
use crate::contracts::{Caller, Event, Result, SessionId};
use crate::domain::lock;
use crate::journal::{Kind, Record, View, misplaced};

/// The forks of a caller's sessions. Clones share what they have read.
#[derive(Clone)]
pub(super) struct ForkIndex {
    caller: Caller,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    /// The sequence up to which the journal has been read.
    sequence: u64,
    sessions: HashSet<SessionId>,
    /// By the session that they branch off.
    forks: HashMap<SessionId, Vec<SessionId>>,
}

impl ForkIndex {
    /// Makes an index for a caller and those within it. Its first use reads the whole journal.
    pub fn of_all_within(caller: Caller) -> Self {
        Self {
            caller,
            known: Arc::default(),
        }
    }

    /// Makes an index from the list of the caller's own sessions.
    pub fn of_own(view: &View<'_>, caller: Caller) -> Result<Self> {
        const PAGE_SIZE: usize = 256;
        let mut known = Known {
            sequence: view.event_count()?,
            ..Known::default()
        };
        let mut before = None;
        loop {
            for listed in view.list(
                Kind::Session,
                caller.id(),
                before.take().as_deref(),
                PAGE_SIZE,
            )? {
                let (_, created) = listed?;
                let id: SessionId = created.id(Kind::Session).ok_or_else(misplaced)?;
                known.add(id, &created);
                before = Some(id.to_string());
            }
            if before.is_none() {
                return Ok(Self {
                    caller,
                    known: Arc::new(known.into()),
                });
            }
        }
    }

    /// Returns the sessions that branch off this one and are not erased, newest first.
    pub fn forks_of(&self, view: &View<'_>, parent: SessionId) -> Result<Vec<SessionId>> {
        let mut known = lock(&self.known);
        let written = view.streams_written_by(known.sequence, |actor| self.caller.covers(actor))?;
        for stream in written.keys() {
            if let Some(id) = session_of(stream).filter(|id| !known.sessions.contains(id)) {
                known.add(id, &view.record(stream, 1)?);
            }
        }
        known.sequence = view.event_count()?;

        let mut forks = Vec::new();
        for &fork in known.forks.get(&parent).into_iter().flatten() {
            if !view.is_erased(&session_stream(fork))? {
                forks.push(fork);
            }
        }
        forks.sort_by(|one, other| other.cmp(one));
        Ok(forks)
    }
}

impl Known {
    fn add(&mut self, id: SessionId, created: &Record) {
        self.sessions.insert(id);
        if let Event::SessionCreated {
            fork: Some(fork), ..
        } = &created.event
        {
            self.forks.entry(fork.session).or_default().push(id);
        }
    }
}
