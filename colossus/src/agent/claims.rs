//! Takes a session or another stream, to be its one driver.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Agent;
use super::activity::{Claim, busy};
use super::children::Post;
use super::session::Session;
use crate::contracts::{CAUSE_KEY, Result, RunId, SessionId};
use crate::gateway::{Frame, Ledger, Watcher};
use crate::journal::{Kind, Position, StreamWriter, WORKFLOW_KEY};

impl Agent {
    /// Claims one of the caller's sessions, closes what a dead driver left in it, and folds it.
    pub(super) async fn take_session(
        &self,
        id: SessionId,
        run: Option<RunId>,
        since: Option<u64>,
    ) -> Result<(Claim, Position, Ledger, Session)> {
        let stream = self.find(Kind::Session, id, |_, located, _| Ok(located.stream)).await?;
        let (claim, position) = self.take_stream(&stream, run).await?;
        let load = self
            .runtime
            .journal
            .read(move |view| Ok((Session::load(view, &stream, position.version, since)?, position)));
        let ((session, ledger), position) = load.await?;
        // A lease is not covered by the chain, and without this one the effect would look as if it had not started.
        if !ledger.abandon_effects().is_empty() {
            return Err(crate::journal::damaged(format!(
                "an effect of session {id} has neither an ending nor a lease"
            ))
            .with_remedy("rebuild the indexes"));
        }
        Ok((claim, position, ledger, session))
    }

    /// Returns the stream at a position where nobody holds its lease.
    pub(crate) async fn take_stream(&self, stream: &str, run: Option<RunId>) -> Result<(Claim, Position)> {
        self.runtime.journal.damage().map_or(Ok(()), Err)?;
        let claim = self.runtime.activity.claim(stream, run, &self.caller.remit).await?;
        loop {
            let name = stream.to_owned();
            let position = self.runtime.journal.read(move |view| {
                let position = view.position(&name)?;
                match position.lease {
                    Some(lease) if !view.is_ours(lease) && view.is_live(lease)? => Err(busy(&name)),
                    _ => Ok(position),
                }
            });
            match position.await? {
                free @ Position { lease: None, .. } => return Ok((claim, free)),
                abandoned => self.runtime.close_abandoned(abandoned).await?,
            }
        }
    }

    /// What the evidence says of every event of such a stream.
    pub(super) fn context(&self, run: Option<RunId>, session: Option<SessionId>) -> BTreeMap<String, String> {
        let ids = [
            (Kind::Run.id_key(), run.map(|id| id.to_string())),
            (Kind::Session.id_key(), session.map(|id| id.to_string())),
            (WORKFLOW_KEY, self.caller.remit.workflow.map(|id| id.to_string())),
            (CAUSE_KEY, self.caller.remit.cause()),
        ];
        ids.into_iter().filter_map(|(key, id)| Some((key.into(), id?))).collect()
    }

    pub(crate) fn frame(
        &self,
        (run, session): (Option<RunId>, Option<SessionId>),
        position: Position,
        since: u64,
        ledger: Ledger,
        claim: &Claim,
        watcher: Option<Watcher>,
    ) -> Arc<Frame> {
        let context = self.context(run, session);
        Arc::new(Frame {
            gateway: self.runtime.gateway.clone(),
            caller: self.caller.clone(),
            run,
            session,
            stream: StreamWriter::new(self.runtime.journal.clone(), position, self.caller.id(), context, since),
            ledger: Mutex::new(ledger),
            cancel: claim.halt.token.clone(),
            watcher,
            asking: self.asking.clone().unwrap_or_default(),
            attendant: self.attendant.clone(),
            post: Arc::new(Post::new(self.runtime.clone())),
            unsettled: Mutex::default(),
        })
    }
}
