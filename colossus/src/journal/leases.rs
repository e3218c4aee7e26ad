//! Tells which streams are leased, and whether the leases' owners are alive.

use std::collections::BTreeMap;

use super::layout::{self, Lease, Position};
use super::view::View;
use crate::contracts::Result;
use crate::ports::{Entry, Order};

impl View<'_> {
    /// Every stream that someone drives, or drove until they died.
    pub fn leased_streams(&self) -> Result<Vec<Position>> {
        let entries = self.lease_entries()?;
        entries
            .iter()
            .map(|(key, _)| self.position_of_lease(key))
            .collect()
    }

    /// The streams whose driver was in a process that has died.
    ///
    /// The store is asked only once about each other process.
    pub fn streams_of_dead_owners(&self) -> Result<Vec<Position>> {
        let mut liveness = BTreeMap::from([(self.owner, true)]);
        let mut abandoned = Vec::new();
        for (key, value) in self.lease_entries()? {
            let lease: Lease = layout::decode(&value)?;
            let is_live = match liveness.get(&lease.owner) {
                Some(known) => *known,
                None => self.is_live(lease)?,
            };
            liveness.insert(lease.owner, is_live);
            if is_live {
                continue;
            }
            // An owner that has finished since this view was taken is gone too, but it has moved
            // the stream on.
            let position = self.position_of_lease(&key)?;
            if self.is_current(&position)? {
                abandoned.push(position);
            }
        }
        Ok(abandoned)
    }

    /// Whether this open journal took the lease.
    pub fn is_ours(&self, lease: Lease) -> bool {
        lease.owner == self.owner
    }

    /// Whether the lease's owner is alive now, which is later than this view.
    pub fn is_live(&self, lease: Lease) -> Result<bool> {
        self.store.is_present(lease.owner)
    }

    /// Whether the stream is still at this position now, which is later than this view.
    pub fn is_current(&self, position: &Position) -> Result<bool> {
        let now = layout::read_position(&*self.store.snapshot()?, &position.stream)?;
        // A lease can be given up with no event, as when a workflow's driver died between steps.
        Ok(now.version == position.version && now.lease == position.lease)
    }

    fn lease_entries(&self) -> Result<Vec<Entry>> {
        let end = [layout::LEASES, &[0xff]].concat();
        self.snapshot
            .scan(layout::LEASES..=&end[..], Order::Ascending, usize::MAX)
    }

    fn position_of_lease(&self, key: &[u8]) -> Result<Position> {
        self.position(&String::from_utf8_lossy(&key[layout::LEASES.len()..]))
    }
}
