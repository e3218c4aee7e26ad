//! A store in memory for this crate's unit tests, which can be paused, broken and tampered with.

use std::collections::{BTreeMap, HashSet};
use std::ops::{Bound, RangeInclusive};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use super::Journal;
use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::lock;
use crate::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// A store in memory. Clones share it, so two journals on it behave like two processes.
#[derive(Clone, Default)]
pub(crate) struct TestStore(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    state_changed: Condvar,
    write_lock: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Copied by a commit while a snapshot still has it.
    entries: Arc<Entries>,
    owners: HashSet<u64>,
    commit_count: usize,
    purge_count: usize,
    next_fault: Option<CommitFault>,
    is_paused: bool,
    has_paused_commit: bool,
}

/// A way for a commit to go wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CommitFault {
    /// It fails, and stores nothing.
    NotStored,
    /// It is stored, but reports a failure.
    ReplyLost,
    /// It panics, and stores nothing.
    Panic,
}

impl TestStore {
    /// Opens a journal without keys on this store, and verifies all of it.
    pub async fn open_journal(&self) -> Arc<Journal> {
        Journal::open(Arc::new(self.clone()), None, true)
            .await
            .unwrap()
    }

    /// How many commits have been stored.
    pub fn commit_count(&self) -> usize {
        self.state().commit_count
    }

    /// How often the store was asked to purge.
    pub fn purge_count(&self) -> usize {
        self.state().purge_count
    }

    /// Makes the next commit go wrong.
    pub fn fail_next_commit(&self, fault: CommitFault) {
        self.state().next_fault = Some(fault);
    }

    /// Makes commits wait, with the write lock held, until [`resume`](Self::resume).
    pub fn pause(&self) {
        self.state().is_paused = true;
    }

    /// Blocks until a commit is waiting for [`resume`](Self::resume).
    pub fn wait_for_paused_commit(&self) {
        self.wait_until(|state| state.has_paused_commit);
    }

    /// Lets commits go on.
    pub fn resume(&self) {
        self.state().is_paused = false;
        self.0.state_changed.notify_all();
    }

    /// Makes every owner absent, as the death of their processes would.
    pub fn forget_owners(&self) {
        self.state().owners.clear();
    }

    /// A copy of all that is stored.
    pub fn entries(&self) -> Entries {
        (*self.state().entries).clone()
    }

    /// Changes what is stored without a commit.
    pub fn tamper(&self, change: impl FnOnce(&mut Entries)) {
        change(Arc::make_mut(&mut self.state().entries));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    fn wait_until(&self, is_ready: impl Fn(&State) -> bool) {
        let waited = self
            .0
            .state_changed
            .wait_while(self.state(), |state| !is_ready(state));
        drop(waited.unwrap());
    }

    fn wait_while_paused(&self) {
        let is_paused = self.state().is_paused;
        if is_paused {
            self.state().has_paused_commit = true;
            self.0.state_changed.notify_all();
            self.wait_until(|state| !state.is_paused);
            self.state().has_paused_commit = false;
        }
    }

    fn reader<'a>(&'a self, write_lock: Option<MutexGuard<'a, ()>>) -> Box<Reader<'a>> {
        Box::new(Reader {
            store: self,
            entries: self.state().entries.clone(),
            _write_lock: write_lock,
        })
    }
}

impl Store for TestStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(self.reader(None))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(self.reader(Some(lock(&self.0.write_lock))))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        self.state().owners.insert(owner);
        Ok(Box::new(PresentOwner {
            store: self.clone(),
            owner,
        }))
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        Ok(self.state().owners.contains(&owner))
    }

    fn purge(&self) -> Result<()> {
        self.state().purge_count += 1;
        Ok(())
    }
}

/// A snapshot or, with the write lock, a transaction.
struct Reader<'a> {
    store: &'a TestStore,
    entries: Arc<Entries>,
    _write_lock: Option<MutexGuard<'a, ()>>,
}

impl Snapshot for Reader<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let bounds = (Bound::Included(*keys.start()), Bound::Included(*keys.end()));
        let entries = self.entries.range::<[u8], _>(bounds);
        let entries = entries.map(|(key, value)| (key.clone(), value.clone()));
        Ok(match order {
            Order::Ascending => entries.take(limit).collect(),
            Order::Descending => entries.rev().take(limit).collect(),
        })
    }
}

impl Transaction for Reader<'_> {
    fn commit(mut self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        self.store.wait_while_paused();
        // Its own snapshot would force a copy.
        self.entries = Arc::default();

        let failure = Error::new(ErrorKind::Storage, "the test's disk has failed");
        let fault = self.store.state().next_fault.take();
        match fault {
            Some(CommitFault::NotStored) => return Err(failure),
            Some(CommitFault::Panic) => panic!("the test's store panics"),
            Some(CommitFault::ReplyLost) | None => {}
        }

        let mut state = self.store.state();
        state.commit_count += 1;
        let entries = Arc::make_mut(&mut state.entries);
        for (key, value) in writes {
            match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key),
            };
        }
        if fault.is_some() {
            Err(failure)
        } else {
            Ok(())
        }
    }
}

struct PresentOwner {
    store: TestStore,
    owner: u64,
}

impl Drop for PresentOwner {
    fn drop(&mut self) {
        self.store.state().owners.remove(&self.owner);
    }
}
