//! Runs that any process may take up.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::{Agent, Halt, NewRun, Shift, session_stream};
use crate::contracts::{
    Error, ErrorKind, Event, Grant, Remit, Result, RunId, RunInfo, RunStatus, Scope, Work, sha256_hex,
};
use crate::gateway::{Ledger, Watcher};
use crate::journal::{Held, Kind};

const MAX_KEY_BYTES: usize = 256;

/// Says which run an idempotency key has made.
#[derive(Clone, Serialize, Deserialize)]
struct Receipt {
    id: RunId,
    key: String,
    request: String,
}

impl Work for Receipt {
    const KIND: &'static str = "receipt";
    type Id = RunId;
    type Terms = ();

    fn id(&self) -> RunId {
        self.id
    }

    fn unique_name(&self) -> Option<String> {
        Some(self.key.clone())
    }
}

impl Agent {
    /// Records a run for a worker. The same request under the same key gives the same run.
    pub async fn queue(&self, mut new: NewRun, key: Option<String>) -> Result<RunInfo> {
        self.caller.require(Scope::RunsExecute)?;
        if key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
            return Err(Error::new(ErrorKind::InvalidInput, "an idempotency key must have 1 to 256 bytes")
                .with_remedy("use a UUID"));
        }
        // Both are stored, and never erased, so each is hashed with the key.
        let asked = format!("{key:?}{:?}", (&new.prompt, new.session, &new.role));
        let (key, request) = (key.map(sha256_hex), sha256_hex(asked));
        if let Some(earlier) = self.receipt(&key, &request).await? {
            return Ok(earlier);
        }
        let agent = self.within(Remit { is_served: true, ..std::mem::take(&mut new.remit) });
        let recording = async {
            let (driver, (id, _), opening, _claim) = agent.prepare(new, None).await?;
            opening.iter().chain([&Event::RunQueued]).for_each(|event| {
                driver.frame.record(event);
            });
            if let Some(key) = key.clone() {
                let mut receipt = Held::new(Receipt { id, key, request: request.clone() }, (), self.caller.id());
                driver.frame.stream.carry(vec![self.runtime.revise(&mut receipt, "created")?]);
            }
            driver.frame.stream.finish().await.map(|()| id)
        };
        match recording.await {
            Ok(id) => self.describe_run(id).await,
            Err(error) => self.receipt(&key, &request).await?.ok_or(error),
        }
    }

    async fn receipt(&self, key: &Option<String>, request: &str) -> Result<Option<RunInfo>> {
        let Some(key) = key.clone() else { return Ok(None) };
        match self.probing(move |probe| probe.view.named::<Receipt>(probe.actor, &key)).await? {
            None => Ok(None),
            Some(held) if held.info.request == request => self.describe_run(held.info.id).await.map(Some),
            Some(held) => Err(Error::new(
                ErrorKind::Conflict,
                format!("that idempotency key made run {}, of another request", held.info.id),
            )
            .with_remedy("use a new key")),
        }
    }

    /// Queues a worker's run that is parked for its child.
    pub(super) async fn queue_if_parked(&self, id: RunId) -> Result<()> {
        let ((session, _, start), is_parked) = (self.start_of(id).await?, async || {
            Ok::<_, Error>(self.describe_run(id).await?.status == RunStatus::Waiting)
        });
        if start.remit.is_served && is_parked().await? {
            let (claim, position) = self.take_stream(&session_stream(session), None).await?;
            let frame = self.frame((Some(id), Some(session)), position, 1, Ledger::default(), &claim, None);
            if is_parked().await? {
                frame.record(&Event::RunQueued);
                frame.stream.finish().await?;
            }
        }
        Ok(())
    }

    /// Drives the queued runs of this caller and of those within it, `most` at a time.
    pub async fn drain_runs(&self, most: usize, shift: &Shift) -> Result<Vec<RunInfo>> {
        self.caller.require(Scope::RunsExecute)?;
        shift.work(&self.runtime.journal, Queue { agent: self.clone(), most }, most).await
    }
}

struct Queue {
    agent: Agent,
    most: usize,
}

#[async_trait]
impl Backlog for Queue {
    const NOUN: &'static str = "run";
    type Id = RunId;
    type Done = RunInfo;

    async fn look(&self, known: HashSet<RunId>) -> Result<Vec<(RunId, Grant)>> {
        let (caller, most) = (self.agent.caller.clone(), self.most);
        let oldest = self.agent.probing(move |probe| {
            probe.view.queued_runs(
                most,
                |id| id.parse().is_ok_and(|id| !known.contains(&id)),
                |actor| caller.covers(actor),
            )
        });
        let ours = oldest.await?.into_iter().filter_map(|first| match (first.id(Kind::Run), first.event) {
            (Some(id), Event::RunStarted(start)) => Some((id, start.grant?)),
            _ => None,
        });
        // In an order of its own, so that workers do not all reach for the same one.
        Ok(ours.collect::<HashMap<_, _>>().into_iter().collect())
    }

    async fn take(&self, id: RunId, grant: Grant, halt: Halt, _: Option<Watcher>) -> Result<RunInfo> {
        halt.see_through(self.agent.acting_for(&grant).resume_if(id, true, None).await?).await
    }
}
