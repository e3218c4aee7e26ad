//! Gives a state of format 1 the indexes that format 2 added: the records of the callers within
//! each caller, and the usage of each day.
//!
//! The first commit writes them. Until then, whoever needs them derives them in memory, because
//! reading must change nothing.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::group::Group;
use super::head::Head;
use super::layout;
use super::view::View;
use crate::contracts::Result;
use crate::ports::{Entry, Order, Snapshot};

/// Adds the new indexes and the new format's number to a commit, if the store has format 1.
pub(super) fn upgrade(stored: &dyn Snapshot, group: &mut Group<'_>) -> Result<()> {
    if Head::stored_format(stored)? > 1 {
        return Ok(());
    }
    for entry in layout::walk(stored, layout::log_from(0)) {
        let (_, value) = entry?;
        group.derive_since_format_2(&layout::decode(&value)?)?;
    }
    let head = group.head.clone();
    group.put(layout::HEAD.into(), &head)
}

impl View<'_> {
    /// Calls `read` with the indexes that format 2 added.
    pub(super) fn with_newer_indexes<T>(
        &self,
        read: impl FnOnce(&dyn Snapshot) -> Result<T>,
    ) -> Result<T> {
        if Head::stored_format(self.snapshot)? > 1 {
            return read(self.snapshot);
        }
        let mut group = Group::new(self.snapshot, None)?;
        upgrade(self.snapshot, &mut group)?;
        let writes = group.into_writes().into_iter();
        let entries = writes.filter_map(|(key, value)| Some((key, value?)));
        read(&Derived(entries.collect()))
    }
}

/// Index entries that are only in memory.
struct Derived(BTreeMap<Vec<u8>, Vec<u8>>);

impl Snapshot for Derived {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let range = self.0.range(keys.start().to_vec()..=keys.end().to_vec());
        let entries = range.map(|(key, value)| (key.clone(), value.clone()));
        Ok(match order {
            Order::Ascending => entries.take(limit).collect(),
            Order::Descending => entries.rev().take(limit).collect(),
        })
    }
}
