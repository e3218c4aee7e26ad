//! The store's snapshots and transactions, on redb's.

use std::ops::RangeInclusive;

use colossus_core::contracts::Result;
use colossus_core::ports::{Entry, Order, Snapshot, Transaction, Write};
use redb::{ReadOnlyTable, TableError, WriteTransaction};

use super::handle::Handle;
use super::table::{self, Bytes, TABLE};
use super::users::Reading;

/// A snapshot of a state file.
pub(super) enum Reader<'a> {
    /// There is no file yet, or nothing was ever committed to it.
    Empty,
    Table {
        handle: &'a Handle,
        table: Box<ReadOnlyTable<Bytes, Bytes>>,
        _reading: Reading<'a>,
    },
}

impl<'a> Reader<'a> {
    pub fn begin(handle: &'a Handle) -> Result<Self, redb::Error> {
        let (reading, transaction) = handle.begin_read()?;
        let table = match transaction.open_table(TABLE) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(Self::Empty),
            opened => Box::new(opened?),
        };
        Ok(Self::Table {
            handle,
            table,
            _reading: reading,
        })
    }
}

impl Snapshot for Reader<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let Self::Table { handle, table, .. } = self else {
            return Ok(Vec::new());
        };
        table::scan(&**table, keys, order, limit).map_err(|cause| handle.failure(cause))
    }
}

/// A state file's write lock, with a view of its newest commit.
pub(super) struct Writer<'a> {
    handle: &'a Handle,
    transaction: WriteTransaction,
}

impl<'a> Writer<'a> {
    pub fn begin(handle: &'a Handle) -> Result<Box<Self>> {
        let transaction = handle.begin_write()?;
        Ok(Box::new(Self {
            handle,
            transaction,
        }))
    }
}

impl Snapshot for Writer<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let handle = self.handle;
        let table = self
            .transaction
            .open_table(TABLE)
            .map_err(|cause| handle.failure(cause))?;
        table::scan(&table, keys, order, limit).map_err(|cause| handle.failure(cause))
    }
}

impl Transaction for Writer<'_> {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let Self {
            handle,
            transaction,
        } = *self;
        let committed = table::commit(transaction, &writes);
        // A commit to a file that is gone is no commit, and the loss explains any other failure.
        handle.check_in_place()?;
        committed.map_err(|cause| handle.failure(cause))
    }
}
