//! The one thread that commits. It merges the barriers that arrive while it is busy into one transaction.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use super::group::{Batch, Group};
use super::keying::Keying;
use super::keys::{self, Head};
use super::{Shared, anchor, damaged};
use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::lock;
use crate::ports::{Presence, Snapshot};

type Job = (Batch, oneshot::Sender<Result<()>>);

pub(super) struct Writer {
    shared: Arc<Shared>,
    /// Started by the first barrier, so that inspection starts no thread.
    thread: Mutex<Option<(mpsc::Sender<Job>, JoinHandle<()>)>>,
}

impl Writer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, thread: Mutex::new(None) }
    }

    /// Queues a batch behind all earlier ones. Dropping the future does not take it back.
    pub fn submit(&self, batch: Batch) -> impl Future<Output = Result<()>> + use<> {
        let (reply, outcome) = oneshot::channel();
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            let (jobs, queue) = mpsc::channel();
            let committer = Committer { shared: self.shared.clone(), presence: None, last: None };
            let spawned = std::thread::Builder::new().name("colossus-journal".into()).spawn(|| committer.serve(queue));
            *thread = spawned.ok().map(|handle| (jobs, handle));
        }
        if let Some((jobs, _)) = &*thread {
            let _ = jobs.send((batch, reply));
        }
        async { outcome.await.unwrap_or_else(|_| Err(unusable("the journal's thread is not running"))) }
    }
}

impl Drop for Writer {
    /// Waits, so that the store is free for the next opener.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = lock(&self.thread).take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

struct Committer {
    shared: Arc<Shared>,
    presence: Option<Presence>,
    /// The head after this journal's latest commit.
    last: Option<Head>,
}

impl Committer {
    fn serve(mut self, queue: mpsc::Receiver<Job>) {
        while let Ok(first) = queue.recv() {
            let (batches, replies): (Vec<_>, Vec<_>) = std::iter::once(first).chain(queue.try_iter()).unzip();
            let streams: Vec<_> = batches.iter().map(|batch: &Batch| batch.segment.stream.clone()).collect();
            let outcomes = self.commit(batches).unwrap_or_else(|error| vec![Err(error); replies.len()]);
            self.shared.changes.tell(streams.iter().map(String::as_str));
            for (reply, outcome) in replies.into_iter().zip(outcomes) {
                let _ = reply.send(outcome);
            }
        }
    }

    fn commit(&mut self, batches: Vec<Batch>) -> Result<Vec<Result<()>>> {
        let Shared { store, owner, damage, .. } = &*self.shared;
        lock(&self.shared.failure).clone().or_else(|| lock(damage).clone()).map_or(Ok(()), Err)?;
        let (transaction, keys) = (store.begin()?, self.shared.keys());
        let mut group = Group::new(&*transaction, keys)?;
        let reanchors = batches
            .iter()
            .any(|batch| batch.segment.records.iter().any(|record| record.event_type == "audit.reanchored"));
        self.check_head(&*transaction, &mut group, reanchors)?;
        if self.presence.is_none() {
            self.presence = Some(store.announce(*owner)?);
        }
        let (before, ends): (_, Vec<_>) =
            (group.head.sequence, batches.iter().map(|batch| batch.lease.is_none()).collect());
        let mut outcomes: Vec<_> = batches.into_iter().map(|batch| group.add(batch)).collect::<Result<_>>()?;
        let is_checkpoint = ends.contains(&true) && group.head.sequence > before;
        if is_checkpoint {
            group.checkpoint()?;
        }
        let (head, writes) = (group.head.clone(), group.into_writes());
        if !writes.is_empty()
            && let Err(cause) = transaction.commit(writes)
        {
            let failure = unusable("a commit failed, so whether it was stored is unknown").with_source(cause);
            // This journal can close nothing any more. Others may, once they see that its owner is gone.
            self.presence = None;
            return Err(lock(&self.shared.failure).insert(failure).clone());
        }
        if is_checkpoint
            && let Err(cause) =
                keys.filter(|_| reanchors).map_or_else(|| anchor::advance(keys, &head), |keys| anchor::set(keys, &head))
        {
            let failure = unusable("the end is recorded, but the anchor could not be advanced").with_source(cause);
            let ended = outcomes.iter_mut().zip(ends).filter(|(outcome, ends)| *ends && outcome.is_ok());
            ended.for_each(|(outcome, _)| *outcome = Err(failure.clone()));
        }
        self.last = Some(head);
        Ok(outcomes)
    }

    /// Building on a head vouches for it, so one that this journal did not write is checked first.
    fn check_head(&self, stored: &dyn Snapshot, group: &mut Group<'_>, reanchors: bool) -> Result<()> {
        let (head, keys) = (group.head.clone(), self.shared.keys());
        match &self.last {
            Some(last) if *last == head => return Ok(()),
            Some(last) if last.sequence >= head.sequence => {
                return Err(damaged("the journal was cut back while it was open"));
            }
            _ => {}
        }
        let keying = Keying::check(stored, keys)?;
        if let Some(fault) = self.shared.view(stored).anchor_fault()?.filter(|_| !reanchors) {
            return Err(damaged(format!("the journal cannot be extended: {fault}")));
        }
        if head.sequence == 0 {
            // So that a journal with records never lacks its anchor.
            anchor::advance(keys, &head)?;
        } else if !head.is_signed(keys) {
            return Err(damaged("no trusted key signed the journal's head"));
        }
        keying.filter(|_| self.last.is_none()).map_or(Ok(()), |keying| group.put(keys::KEYING.into(), &keying))
    }
}

fn unusable(cause: &str) -> Error {
    Error::new(ErrorKind::Storage, cause).with_remedy("check the disk, then open the workspace again")
}
