//! A disk that can lose power or fail, with real redb on it.

use std::io;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use colossus_sdk::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};
use colossus_sdk::testing::MemoryStore;
use colossus_sdk::{Error, ErrorKind, Result};
use redb::{ReadableDatabase, ReadableTable};

const TABLE: redb::TableDefinition<&[u8], &[u8]> = redb::TableDefinition::new("colossus");
const SECTOR: usize = 512;

/// A way in which a disk fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Nothing more is written, and each unsynced sector is kept or lost.
    PowerCut,
    /// One write or sync fails, and the disk then works again.
    Hiccup,
    /// A power cut, on a disk that only pretended to sync.
    Liar,
}

/// A disk in memory that can be made to fail. Its clones share the same bytes.
#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    operations: usize,
    fault: Option<(usize, Fault)>,
}

impl State {
    /// Counts one write or sync, and fails if the fault applies to it.
    fn operate(&mut self) -> io::Result<()> {
        self.operations += 1;
        match self.fault {
            Some((at, fault))
                if self.operations == at || (self.operations > at && fault != Fault::Hiccup) =>
            {
                Err(io::Error::other("the disk failed"))
            }
            _ => Ok(()),
        }
    }

    /// Makes durable each unsynced sector for which `keep` returns true, and forgets the others.
    fn flush(&mut self, mut keep: impl FnMut() -> bool) {
        self.durable.resize(self.cached.len(), 0);
        for (at, bytes) in std::mem::take(&mut self.unsynced) {
            if let Some(place) = self
                .durable
                .get_mut(at..at + bytes.len())
                .filter(|_| keep())
            {
                place.copy_from_slice(&bytes);
            }
        }
    }
}

impl Disk {
    /// Counts writes and syncs afresh, and fails at number `at`.
    pub fn arm(&self, at: usize, fault: Fault) {
        let mut state = self.0.lock().unwrap();
        state.operations = 0;
        state.fault = Some((at, fault));
    }

    /// Whether the operation that [`Self::arm`] chose has been reached.
    pub fn has_failed(&self) -> bool {
        let state = self.0.lock().unwrap();
        state.fault.is_some_and(|(at, _)| state.operations >= at)
    }

    /// Returns the disk as the next process finds it. `seed` decides which unsynced sectors outlast
    /// a power cut.
    pub fn survivor(&self, seed: u64) -> Self {
        let mut state = self.0.lock().unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        match state.fault {
            Some((_, Fault::PowerCut)) => state.flush(|| seed.is_multiple_of(2) && random.bool()),
            Some((_, Fault::Liar)) => state.flush(|| false),
            _ => state.flush(|| true),
        }
        Self(Arc::new(Mutex::new(State {
            cached: state.durable.clone(),
            durable: state.durable.clone(),
            ..State::default()
        })))
    }

    /// Opens a redb store on this disk.
    pub fn store(&self) -> impl Store + use<> {
        let database = redb::Builder::new()
            .create_with_backend(self.clone())
            .unwrap();
        let transaction = database.begin_write().unwrap();
        transaction.open_table(TABLE).unwrap();
        transaction.commit().unwrap();
        OnDisk {
            database,
            owners: MemoryStore::new(),
        }
    }
}

impl redb::StorageBackend for Disk {
    fn len(&self) -> Result<u64, redb::BackendError> {
        Ok(self.0.lock().unwrap().cached.len() as u64)
    }

    fn read(&self, at: u64, out: &mut [u8]) -> Result<(), redb::BackendError> {
        out.copy_from_slice(
            self.0
                .lock()
                .unwrap()
                .cached
                .get(at as usize..at as usize + out.len())
                .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?,
        );
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), redb::BackendError> {
        let mut state = self.0.lock().unwrap();
        state.operate()?;
        state.cached.resize(length as usize, 0);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), redb::BackendError> {
        let mut state = self.0.lock().unwrap();
        state.operate()?;
        if !matches!(state.fault, Some((_, Fault::Liar))) {
            state.flush(|| true);
        }
        Ok(())
    }

    fn write(&self, at: u64, bytes: &[u8]) -> Result<(), redb::BackendError> {
        let mut state = self.0.lock().unwrap();
        let at = at as usize;
        state.operate()?;
        state.cached[at..at + bytes.len()].copy_from_slice(bytes);
        state.unsynced.extend(
            bytes
                .chunks(SECTOR)
                .enumerate()
                .map(|(index, sector)| (at + index * SECTOR, sector.to_vec())),
        );
        Ok(())
    }
}

/// A redb store on a [`Disk`]. Which owners are present is kept in memory.
struct OnDisk {
    database: redb::Database,
    owners: MemoryStore,
}

fn failed(cause: impl Into<redb::Error>) -> Error {
    Error::new(ErrorKind::Storage, cause.into().to_string())
}

fn scan(
    table: &impl ReadableTable<&'static [u8], &'static [u8]>,
    keys: RangeInclusive<&[u8]>,
    order: Order,
    limit: usize,
) -> Result<Vec<Entry>> {
    let mut range = table.range(keys).map_err(failed)?;
    let entries = std::iter::from_fn(|| {
        if order == Order::Ascending {
            range.next()
        } else {
            range.next_back()
        }
    });
    entries
        .take(limit)
        .map(|entry| {
            entry
                .map(|(key, value)| (key.value().into(), value.value().into()))
                .map_err(failed)
        })
        .collect()
}

struct Reading(redb::ReadTransaction);
struct Writing(redb::WriteTransaction);

impl Store for OnDisk {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(Reading(
            self.database.begin_read().map_err(failed)?,
        )))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        let mut transaction = self.database.begin_write().map_err(failed)?;
        transaction.set_quick_repair(true);
        Ok(Box::new(Writing(transaction)))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        self.owners.announce(owner)
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        self.owners.is_present(owner)
    }
}

impl Snapshot for Reading {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        scan(
            &self.0.open_table(TABLE).map_err(failed)?,
            keys,
            order,
            limit,
        )
    }
}

impl Snapshot for Writing {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        scan(
            &self.0.open_table(TABLE).map_err(failed)?,
            keys,
            order,
            limit,
        )
    }
}

impl Transaction for Writing {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let mut table = self.0.open_table(TABLE).map_err(failed)?;
        for (key, value) in writes {
            match value {
                Some(value) => table.insert(&*key, &*value),
                None => table.remove(&*key),
            }
            .map_err(failed)?;
        }
        drop(table);
        self.0.commit().map_err(failed)
    }
}
