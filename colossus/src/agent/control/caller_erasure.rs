//! Erases all that a caller, and those within it, have stored.

use std::collections::BTreeMap;

use super::handle::Control;
use crate::agent::leases::Halt;
use crate::agent::records::Page;
use crate::agent::state::invalid_input;
use crate::agent::state::session_of;
use crate::contracts::{Error, ErrorKind, Event, Result, Scope};
use crate::journal::{Journal, Kind, RecordChange, View};

/// How many streams one commit erases.
const STREAMS_AT_ONCE: usize = 256;

impl Control {
    /// Cancels this caller's work, and erases its sessions, its direct calls and its records of
    /// every kind. The same goes for the callers within it. A failure can be mended by a repeat.
    ///
    /// Fails with `Conflict` while one of their effects has an unknown outcome, and with `Busy`
    /// while another process drives one of their runs.
    pub async fn erase_caller(&self) -> Result<()> {
        let caller = self.caller();
        caller.require(Scope::RunsControl)?;
        if caller.is_outermost() {
            let cause = "the caller that opened the workspace cannot be erased";
            return Err(invalid_input(
                cause,
                "use a narrower caller's handle, or delete the state",
            ));
        }
        let leases = &self.runtime().leases;

        // A further pass finds what was stored during the one before.
        let mut scanned_until = 0;
        loop {
            leases.activity.stop(caller, Halt::cancel).await;
            leases.recover().await?;
            self.check_nothing_unknown().await?;

            let covering = caller.clone();
            let scanning = self.runtime().journal.read(move |view| {
                let streams =
                    view.streams_written_by(scanned_until, |actor| covering.covers(actor))?;
                check_undriven(view, &streams)?;
                Ok((streams, view.event_count()?))
            });
            let (streams, end) = scanning.await?;
            if streams.is_empty() {
                return Ok(());
            }
            scanned_until = end;

            let streams: Vec<_> = streams.into_iter().collect();
            for some in streams.chunks(STREAMS_AT_ONCE) {
                self.erase_streams(some.to_vec()).await?;
            }
        }
    }

    async fn check_nothing_unknown(&self) -> Result<()> {
        let page = Page {
            within: true,
            ..Page::newest(1)
        };
        // Erasing needs no scope to read.
        let records = self.records().for_caller(self.caller().unscoped());
        let Some(effect) = records.unknown_effects(page).await?.pop() else {
            return Ok(());
        };
        let cause = format!("the caller's effect {} has an unknown outcome", effect.id);
        Err(Error::new(ErrorKind::Conflict, cause).with_remedy("settle it first"))
    }

    /// Erases streams, each of which comes with the id of its caller, in one commit.
    async fn erase_streams(&self, streams: Vec<(String, String)>) -> Result<()> {
        if let Some(undo_store) = &self.runtime().gateway.undo_store {
            for (stream, actor) in &streams {
                if let Some(session) = session_of(stream) {
                    undo_store.forget(actor, session).await?;
                }
            }
        }
        let journal = self.runtime().journal.clone();
        let reading = self.runtime().journal.read(move |view| {
            let erase = |(stream, actor): &(String, String)| erasure(&journal, view, stream, actor);
            streams.iter().map(erase).collect()
        });
        let committed = self.runtime().journal.commit(reading.await?).await;
        committed.map_err(|error| match error.kind() {
            ErrorKind::Conflict => error.with_remedy("stop using the caller, and erase it again"),
            _ => error,
        })
    }
}

fn check_undriven(view: &View<'_>, streams: &BTreeMap<String, String>) -> Result<()> {
    let leased = view.leased_streams()?;
    if leased
        .iter()
        .any(|position| streams.contains_key(&position.stream))
    {
        let cause = "a run of the caller is going on, in another process or since just now";
        return Err(Error::new(ErrorKind::Busy, cause).with_remedy("cancel it, and erase again"));
    }
    Ok(())
}

fn erasure(journal: &Journal, view: &View<'_>, stream: &str, actor: &str) -> Result<RecordChange> {
    let mut ids = BTreeMap::new();
    if let Some(session) = session_of(stream) {
        ids.insert(Kind::Session.id_key().into(), session.to_string());
    }
    journal.addition(view.position(stream)?, actor, [(Event::SessionErased, ids)])
}
