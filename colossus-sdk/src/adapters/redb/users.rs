//! Who is using a state file: the owners that are alive, and whether anyone is reading.
//!
//! Each is noted in memory and, if the file is shared, by a lock on a byte of it that redb has no
//! use for. The kernel drops the lock when its process dies, and nobody can take it away by
//! deleting another file.

use std::collections::HashSet;
use std::io;
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use colossus_core::domain::lock;

use redb::{BackendError, StorageBackend};

use super::backend::StateFile;

/// Owners' numbers are below 2^61, and redb's own locks begin at 2^62.
const FIRST_OWNER_BYTE: u64 = 1 << 61;
/// Each process that is reading has a shared lock on this byte.
const READERS_BYTE: Bound<u64> = Bound::Included(FIRST_OWNER_BYTE - 1);

/// The owners and the readers of one state file.
pub(super) struct Users {
    file: StateFile,

    /// The owners in this process, whose locks it cannot see by asking the kernel.
    own_owners: Mutex<HashSet<u64>>,
    /// How many snapshots this process has open.
    own_readers: Mutex<usize>,
}

/// Keeps an owner present while it lives.
pub(super) struct Owner {
    users: Arc<Users>,
    number: u64,
}

/// Counts as a reader while it lives.
pub(super) struct Reading<'a>(&'a Users);

impl Users {
    pub fn new(file: StateFile) -> Arc<Self> {
        Arc::new(Self {
            file,
            own_owners: Mutex::default(),
            own_readers: Mutex::new(0),
        })
    }

    /// Makes an owner present until the returned value is dropped.
    pub fn announce(self: &Arc<Self>, number: u64) -> Result<Owner, BackendError> {
        if self.file.is_shared() {
            lock_byte(&self.file, owner_byte(number))?;
        }
        lock(&self.own_owners).insert(number);
        Ok(Owner {
            users: self.clone(),
            number,
        })
    }

    pub fn is_present(&self, number: u64) -> Result<bool, BackendError> {
        let is_own = lock(&self.own_owners).contains(&number);
        Ok(is_own || self.is_locked_elsewhere(owner_byte(number))?)
    }

    /// Counts as a reader until the returned value is dropped.
    pub fn start_reading(&self) -> Result<Reading<'_>, BackendError> {
        let mut readers = lock(&self.own_readers);
        if *readers == 0 && self.file.is_shared() {
            self.file.lock_shared_range(READERS_BYTE, READERS_BYTE)?;
        }
        *readers += 1;
        Ok(Reading(self))
    }

    /// Whether any process is reading.
    pub fn has_readers(&self) -> Result<bool, BackendError> {
        let readers = lock(&self.own_readers);
        Ok(*readers > 0 || self.is_locked_elsewhere(READERS_BYTE)?)
    }

    fn is_locked_elsewhere(&self, byte: Bound<u64>) -> Result<bool, BackendError> {
        Ok(self.file.is_shared() && self.file.query_lock_range(byte, byte)?)
    }

    fn unlock(&self, byte: Bound<u64>) {
        if self.file.is_shared() {
            // A lock that stays is dropped with the file.
            let _ = self.file.unlock_range(byte, byte);
        }
    }
}

fn owner_byte(number: u64) -> Bound<u64> {
    Bound::Included(FIRST_OWNER_BYTE + number % FIRST_OWNER_BYTE)
}

fn lock_byte(file: &impl StorageBackend, byte: Bound<u64>) -> Result<(), BackendError> {
    let is_locked = file.try_lock_range(byte, byte)?;
    if !is_locked {
        return Err(io::Error::other("another process has the same owner's number").into());
    }
    Ok(())
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.users.unlock(owner_byte(self.number));
        lock(&self.users.own_owners).remove(&self.number);
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let mut readers = lock(&self.0.own_readers);
        *readers -= 1;
        if *readers == 0 {
            self.0.unlock(READERS_BYTE);
        }
    }
}
