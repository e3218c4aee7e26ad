//! Reads and writes the state file's one table.

use std::ops::RangeInclusive;

use colossus_core::ports::{Entry, Order, Write};
use redb::{ReadableTable, Table, TableDefinition, WriteTransaction};

use super::backend::BLOCK_BYTES;

pub(super) type Bytes = &'static [u8];

/// The file's only table. Its name is what marks the file as ours.
pub(super) const TABLE: TableDefinition<'_, Bytes, Bytes> = TableDefinition::new("colossus");

/// Reads up to `limit` entries of a range.
pub(super) fn scan(
    table: &impl ReadableTable<Bytes, Bytes>,
    keys: RangeInclusive<&[u8]>,
    order: Order,
    limit: usize,
) -> redb::Result<Vec<Entry>> {
    let entries = table.range(keys)?.map(|entry| {
        let (key, value) = entry?;
        Ok((key.value().to_vec(), value.value().to_vec()))
    });
    match order {
        Order::Ascending => entries.take(limit).collect(),
        Order::Descending => entries.rev().take(limit).collect(),
    }
}

/// Applies the writes, and commits them.
pub(super) fn commit(transaction: WriteTransaction, writes: &[Write]) -> Result<(), redb::Error> {
    let mut table = transaction.open_table(TABLE)?;
    blank_shrinking_values(&mut table, writes)?;
    for (key, value) in writes {
        match value {
            Some(value) => table.insert(&key[..], &value[..])?,
            None => table.remove(&key[..])?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}

/// Keeps old values out of the unused end of a page, which a purge cannot reach.
///
/// When a value shrinks in a page that this transaction has written, redb moves its neighbours down
/// and leaves the bytes behind them. So each such value is first replaced by zeros. They are one
/// byte longer, because redb copies a page whole for a value of the same length, and builds it
/// afresh for any other. A value of a page or more shares its page with none.
fn blank_shrinking_values(
    table: &mut Table<'_, Bytes, Bytes>,
    writes: &[Write],
) -> redb::Result<()> {
    for (key, value) in writes {
        let old_length = table.get(&key[..])?.map_or(0, |old| old.value().len());
        let new_length = value.as_ref().map_or(0, Vec::len);
        if new_length < old_length && old_length < BLOCK_BYTES {
            table.insert(&key[..], &[0; BLOCK_BYTES][..=old_length])?;
        }
    }
    Ok(())
}
