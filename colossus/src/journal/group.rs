//! Turns the batches of one commit into the store's writes: the log, the head and the indexes.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batch::{Batch, RecordChange};
use super::errors::damaged;
use super::head::{Head, Keys};
use super::layout::{self, Lease, Position};
use super::listing::{Listing, Located, ancestors};
use super::segment::{Body, Segment, StoredRecord};
use crate::contracts::{COST_KEY, Error, ErrorKind, Event, Result, Spent, TOKENS_KEY, Timestamp};
use crate::ports::Order;
use crate::ports::{Snapshot, Write};

pub(super) const CHECKPOINT_STREAM: &str = "audit";
/// The actor of the records that no caller has caused.
pub(super) const OWN_ACTOR: &str = "colossus";

/// The writes of one transaction, and the state that they lead to.
pub(super) struct Group<'a> {
    stored: &'a dyn Snapshot,
    keys: Keys<'a>,
    /// The chain's head after the writes so far.
    pub head: Head,
    /// Where the writes so far leave each stream that they touch.
    positions: HashMap<String, Position>,
    writes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a> Group<'a> {
    /// Starts a group with no writes, on top of what is stored.
    pub fn new(stored: &'a dyn Snapshot, keys: Keys<'a>) -> Result<Self> {
        Ok(Self {
            stored,
            keys,
            head: Head::read(stored)?,
            positions: HashMap::new(),
            writes: BTreeMap::new(),
        })
    }

    /// Adds a batch, unless someone else has changed its stream or one of its records.
    ///
    /// The inner error refuses only this batch. The outer one fails the whole group.
    pub fn add(&mut self, batch: Batch) -> Result<Result<()>> {
        if let Some(refusal) = self.refusal(&batch)? {
            return Ok(Err(refusal));
        }
        if let Some(request) = batch.reservation {
            self.reserve(request)?;
        }
        if batch.lease != batch.expected_lease {
            let key = layout::lease(&batch.segment.stream);
            match &batch.lease {
                Some(lease) => self.put(key, lease)?,
                None => self.remove(key),
            }
        }
        self.extend_stream(batch.segment, batch.lease)?;
        for RecordChange(segment) in batch.changes {
            self.extend_stream(segment, None)?;
        }
        Ok(Ok(()))
    }

    /// Adds a record whose evidence holds the head's signature, so that an export carries it.
    /// A journal without keys has no checkpoints.
    pub fn add_checkpoint(&mut self) -> Result<()> {
        let Some(signature) = &self.head.signature else {
            return Ok(());
        };
        let context = BTreeMap::from([
            ("public_key".into(), hex::encode(signature.public_key)),
            ("signature".into(), hex::encode(&signature.bytes)),
        ]);
        let record = StoredRecord::draft(&Event::Checkpoint, context, Timestamp::now(), self.keys)?;
        let version = layout::read_version(self.stored, CHECKPOINT_STREAM)? + 1;
        self.append_to_log(Segment::new(
            CHECKPOINT_STREAM.into(),
            OWN_ACTOR.into(),
            version,
            vec![record],
        ))
    }

    /// Writes all that follows from a segment of the log: its stream's pointer to it, its index
    /// entries, and what its callers have spent.
    pub fn derive(&mut self, segment: &Segment) -> Result<()> {
        let pointer_key = layout::stream(&segment.stream, segment.last_version());
        self.put(pointer_key, &segment.last_sequence())?;
        self.update_indexes(segment, |_| true)?;
        self.charge_callers(segment)?;
        self.add_daily_usage(segment)
    }

    /// Writes what follows from a segment of format 1, and what that format did not derive.
    pub fn derive_since_format_2(&mut self, segment: &Segment) -> Result<()> {
        self.update_indexes(segment, |listing| listing.is_since_format_2)?;
        self.add_daily_usage(segment)
    }

    /// Reads a value as it will be after the writes so far.
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.bytes(key)?.as_deref().map(layout::decode).transpose()
    }

    /// Does what [`get`](Self::get) does, and leaves the value encoded.
    pub fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.writes.get(key) {
            Some(written) => Ok(written.clone()),
            None => self.stored.get(key),
        }
    }

    /// Returns the keys that a range will have after the writes so far.
    pub fn keys_in(&self, keys: RangeInclusive<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let stored = layout::scan(self.stored, keys.clone(), Order::Ascending, usize::MAX)?;
        let untouched = stored
            .into_iter()
            .map(|(key, _)| key)
            .filter(|key| !self.writes.contains_key(key));
        let written = self.writes.range(keys).filter(|(_, value)| value.is_some());
        Ok(untouched
            .chain(written.map(|(key, _)| key.clone()))
            .collect())
    }

    pub fn put(&mut self, key: Vec<u8>, value: &impl Serialize) -> Result<()> {
        self.writes.insert(key, Some(layout::encode(value)?));
        Ok(())
    }

    pub fn remove(&mut self, key: Vec<u8>) {
        self.writes.insert(key, None);
    }

    pub fn into_writes(self) -> Vec<Write> {
        self.writes.into_iter().collect()
    }

    /// Why the batch cannot be applied, if it cannot.
    fn refusal(&self, batch: &Batch) -> Result<Option<Error>> {
        if !self.comes_next(&batch.segment, batch.expected_lease)? {
            let cause = format!("someone else is writing to {}", batch.segment.stream);
            return Ok(Some(
                Error::new(ErrorKind::Busy, cause).with_remedy("wait for that to end"),
            ));
        }
        for RecordChange(segment) in &batch.changes {
            if !self.comes_next(segment, None)? {
                let cause = format!("someone else has just changed {}", segment.stream);
                return Ok(Some(
                    Error::new(ErrorKind::Conflict, cause).with_remedy("look at it again"),
                ));
            }
        }
        self.fork_refusal(batch)
    }

    /// Whether the segment starts where its stream ends, and the stream has the expected lease.
    fn comes_next(&self, segment: &Segment, expected_lease: Option<Lease>) -> Result<bool> {
        let position = match self.positions.get(&segment.stream) {
            Some(position) => position,
            None => &layout::read_position(self.stored, &segment.stream)?,
        };
        Ok(position.version == segment.first_version - 1 && position.lease == expected_lease)
    }

    fn extend_stream(&mut self, segment: Segment, lease: Option<Lease>) -> Result<()> {
        if segment.has_event("session.erased") {
            self.erase_payloads(&segment.stream)?;
            // The value tells this erasure from a later one.
            let sequence = self.head.sequence;
            self.put(layout::UNPURGED.into(), &sequence)?;
        }
        let position = Position {
            stream: segment.stream.clone(),
            version: segment.last_version(),
            lease,
        };
        self.positions.insert(segment.stream.clone(), position);
        segment
            .into_parts()
            .try_for_each(|part| self.append_to_log(part))
    }

    fn append_to_log(&mut self, mut segment: Segment) -> Result<()> {
        let head = segment.seal(&self.head, self.keys);
        self.put(layout::HEAD.into(), &head)?;
        self.head = head;
        self.put(layout::log(segment.last_sequence()), &segment)?;
        self.derive(&segment)
    }

    /// Removes the payloads of a stream's stored records, and takes those out of the indexes.
    fn erase_payloads(&mut self, stream: &str) -> Result<()> {
        let stored = self.stored;
        for entry in layout::walk(stored, layout::stream_from(stream, 0)) {
            let (_, pointer) = entry?;
            let key = layout::log(layout::decode(&pointer)?);
            let mut segment = layout::read::<Segment>(stored, &key)?
                .filter(|segment| segment.stream == stream)
                .ok_or_else(|| damaged(format!("a record of {stream} is missing")))?;
            for record in &mut segment.records {
                record.body = Body::Erased;
            }
            self.put(key, &segment)?;
            self.update_indexes(&segment, |_| true)?;
        }
        Ok(())
    }

    fn update_indexes(&mut self, segment: &Segment, is_wanted: fn(&Listing) -> bool) -> Result<()> {
        for (index, record) in segment.records.iter().enumerate() {
            for listing in segment.listings(index).into_iter().filter(is_wanted) {
                if !listing.is_listed || record.is_erased() {
                    self.remove(listing.key);
                    continue;
                }
                let version = segment.version(index);
                let earlier: Option<Located> = self.get(&listing.key)?;
                let located = Located {
                    stream: segment.stream.clone(),
                    first: earlier.map_or(version, |earlier| earlier.first),
                    last: version,
                };
                self.put(listing.key, &located)?;
            }
        }
        Ok(())
    }

    /// Adds the segment's model calls to the totals of its caller, and of each caller above it.
    fn charge_callers(&mut self, segment: &Segment) -> Result<()> {
        let spent = Spent {
            tokens: sum_of_context(segment, TOKENS_KEY),
            cost_usd: sum_of_context(segment, COST_KEY) as f64 / 1e9,
        };
        if spent.tokens == 0 {
            return Ok(());
        }
        let actor = segment.actor.as_str();
        for caller in ancestors(actor).chain([actor]) {
            let key = layout::spent(caller);
            let mut total: Spent = self.get(&key)?.unwrap_or_default();
            total += spent;
            self.put(key, &total)?;
        }
        Ok(())
    }
}

/// Adds up the numbers that a segment's records have under one key of their context.
fn sum_of_context(segment: &Segment, key: &str) -> u64 {
    let texts = segment
        .records
        .iter()
        .filter_map(|record| record.context.get(key));
    texts
        .filter_map(|text| text.parse().ok())
        .fold(0, u64::saturating_add)
}
