//! The store in memory, for tests and for workspaces that keep no state.

use std::collections::{BTreeMap, HashSet};
use std::ops::{Bound, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard};

use colossus_core::contracts::Result;
use colossus_core::domain::lock;
use colossus_core::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};

/// A store in memory. Clones share it, so a test can close a workspace and open it again.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Shared>);

#[derive(Default)]
struct Shared {
    data: Mutex<Data>,
    write_lock: Mutex<()>,
    owners: Mutex<HashSet<u64>>,
}

#[derive(Default)]
struct Data {
    commit_count: u64,
    /// Each key's values with the commit that wrote them, oldest first. Old ones are kept for open
    /// snapshots.
    keys: BTreeMap<Vec<u8>, Vec<Version>>,
    /// How many snapshots and transactions are open.
    reader_count: usize,
}

/// What one commit made of a key.
struct Version {
    commit: u64,
    /// The value, or `None` if the commit removed the key.
    value: Option<Vec<u8>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn reader<'a>(&'a self, write_lock: Option<MutexGuard<'a, ()>>) -> Box<Reader<'a>> {
        let mut data = lock(&self.0.data);
        data.reader_count += 1;
        Box::new(Reader {
            data: &self.0.data,
            last_commit: data.commit_count,
            _write_lock: write_lock,
        })
    }
}

impl Store for MemoryStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(self.reader(None))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(self.reader(Some(lock(&self.0.write_lock))))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        lock(&self.0.owners).insert(owner);
        Ok(Box::new(PresentOwner {
            store: self.0.clone(),
            owner,
        }))
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        Ok(lock(&self.0.owners).contains(&owner))
    }
}

/// A snapshot or, with the write lock, a transaction.
struct Reader<'a> {
    data: &'a Mutex<Data>,
    /// The newest commit that it sees.
    last_commit: u64,
    _write_lock: Option<MutexGuard<'a, ()>>,
}

impl Snapshot for Reader<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let data = lock(self.data);
        let bounds = (Bound::Included(*keys.start()), Bound::Included(*keys.end()));
        let entries = data
            .keys
            .range::<[u8], _>(bounds)
            .filter_map(|(key, versions)| {
                let visible = versions
                    .iter()
                    .rfind(|version| version.commit <= self.last_commit)?;
                Some((key.clone(), visible.value.clone()?))
            });
        Ok(match order {
            Order::Ascending => entries.take(limit).collect(),
            Order::Descending => entries.rev().take(limit).collect(),
        })
    }
}

impl Transaction for Reader<'_> {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let data = &mut *lock(self.data);
        data.commit_count += 1;
        for (key, value) in writes {
            // With no reader but this transaction, nobody needs the old values.
            if data.reader_count == 1 {
                data.keys.remove(&key);
            }
            if value.is_some() || data.keys.contains_key(&key) {
                let version = Version {
                    commit: data.commit_count,
                    value,
                };
                data.keys.entry(key).or_default().push(version);
            }
        }
        Ok(())
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        lock(self.data).reader_count -= 1;
    }
}

/// Keeps an owner present while it lives.
struct PresentOwner {
    store: Arc<Shared>,
    owner: u64,
}

impl Drop for PresentOwner {
    fn drop(&mut self) {
        lock(&self.store.owners).remove(&self.owner);
    }
}

#[test]
fn conforms() {
    let store = MemoryStore::new();
    crate::testing::check_store(&store, &store.clone());
}
