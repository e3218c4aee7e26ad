//! A store that counts its commits, and whose user can be made to die at one.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use colossus_sdk::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::{Error, ErrorKind, Result};

/// A store that fails at a chosen commit and at every later one, as if its process had died.
#[derive(Clone)]
pub struct Mortal {
    pub store: MemoryStore,
    commits: Arc<AtomicUsize>,
    /// Commit `n` is lost at `2n`, and at `2n + 1` is stored but not acknowledged.
    dies_at: usize,
}

impl Mortal {
    /// Wraps `store`. Commit `n`, counted from 0, is lost if `dies_at` is `2n`, and is stored but
    /// not acknowledged if it is `2n + 1`.
    pub fn new(store: MemoryStore, dies_at: usize) -> Self {
        Self {
            store,
            commits: Arc::default(),
            dies_at,
        }
    }

    /// Returns how many commits were attempted.
    pub fn commits(&self) -> usize {
        self.commits.load(SeqCst)
    }

    /// Whether the chosen commit has been reached.
    pub fn has_died(&self) -> bool {
        self.commits() > self.dies_at / 2
    }
}

impl Store for Mortal {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        self.store.snapshot()
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(Dying(self, self.store.begin()?)))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        self.store.announce(owner)
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        self.store.is_present(owner)
    }
}

/// A transaction that counts its commit, and fails it if the store has died.
struct Dying<'a>(&'a Mortal, Box<dyn Transaction + 'a>);

impl Snapshot for Dying<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        self.1.scan(keys, order, limit)
    }
}

impl Transaction for Dying<'_> {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        if 2 * self.0.commits.fetch_add(1, SeqCst) < self.0.dies_at {
            self.1.commit(writes)?;
        }
        if self.0.has_died() {
            Err(Error::new(ErrorKind::Storage, "died"))
        } else {
            Ok(())
        }
    }
}
