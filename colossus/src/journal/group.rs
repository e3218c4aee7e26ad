//! The writes of one transaction, and the state that they lead to.

use std::collections::{BTreeMap, HashMap};

use super::keys::{self, Head, Lease};
use super::listing::{Listing, Located};
use super::segment::{Body, Segment, Stored};
use super::{Keys, Rider, damaged};
use crate::contracts::{COST_KEY, Error, ErrorKind, Event, Result, Spent, TOKENS_KEY, Timestamp};
use crate::ports::{Snapshot, Write};

const CHECKPOINTS: &str = "audit";

/// One barrier of one stream. It applies only if the stream is still as its writer last saw it, which is the fence.
pub(super) struct Batch {
    pub segment: Segment,
    pub expected_lease: Option<Lease>,
    pub lease: Option<Lease>,
    /// Changes to records, which are committed with it or else fail it.
    pub riders: Vec<Rider>,
}

pub(super) struct Group<'a> {
    stored: &'a dyn Snapshot,
    keys: Keys<'a>,
    pub head: Head,
    streams: HashMap<String, (u64, Option<Lease>)>,
    pub writes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a> Group<'a> {
    pub fn new(stored: &'a dyn Snapshot, keys: Keys<'a>) -> Result<Self> {
        Ok(Self { stored, keys, head: keys::read_head(stored)?, streams: HashMap::new(), writes: BTreeMap::new() })
    }

    /// The outer error fails the whole group; the inner one only this batch.
    pub fn add(&mut self, Batch { segment, expected_lease, lease, riders }: Batch) -> Result<Result<()>> {
        let stream = &segment.stream;
        if self.state(stream)? != (segment.first_version - 1, expected_lease) {
            return Ok(Err(Error::new(ErrorKind::Busy, format!("someone else is writing to {stream}"))
                .with_remedy("wait for that to end")));
        }
        for Rider(rider) in &riders {
            if self.state(&rider.stream)? != (rider.first_version - 1, None) {
                return Ok(Err(Error::new(
                    ErrorKind::Conflict,
                    format!("someone else has just changed {}", rider.stream),
                )
                .with_remedy("look at it again")));
            }
        }
        if lease != expected_lease {
            self.writes.insert(keys::lease(stream), lease.as_ref().map(keys::encode).transpose()?);
        }
        self.extend(segment, lease)?;
        riders.into_iter().try_for_each(|Rider(rider)| self.extend(rider, None)).map(Ok)
    }

    fn state(&self, stream: &str) -> Result<(u64, Option<Lease>)> {
        match self.streams.get(stream) {
            Some(&state) => Ok(state),
            None => Ok((keys::read_version(self.stored, stream)?, keys::read(self.stored, &keys::lease(stream))?)),
        }
    }

    fn extend(&mut self, segment: Segment, lease: Option<Lease>) -> Result<()> {
        if segment.records.iter().any(|record| record.event_type == "session.erased") {
            self.erase(&segment.stream)?;
        }
        self.streams.insert(segment.stream.clone(), (segment.last_version(), lease));
        if segment.records.is_empty() { Ok(()) } else { self.append(segment) }
    }

    /// Puts the head's signature into the evidence, where an export carries it.
    pub fn checkpoint(&mut self) -> Result<()> {
        let Some(signature) = &self.head.signature else { return Ok(()) };
        let context = [("public_key", &signature.public_key[..]), ("signature", &signature.bytes)];
        let record = Stored::draft(
            &Event::Checkpoint,
            context.map(|(key, bytes)| (key.into(), hex::encode(bytes))).into(),
            Timestamp::now(),
            self.keys,
        )?;
        let version = keys::read_version(self.stored, CHECKPOINTS)? + 1;
        self.append(Segment::new(CHECKPOINTS.into(), "colossus".into(), version, vec![record]))
    }

    pub fn into_writes(self) -> Vec<Write> {
        self.writes.into_iter().collect()
    }

    fn append(&mut self, mut segment: Segment) -> Result<()> {
        self.head = segment.seal(&self.head, self.keys);
        self.writes.insert(keys::HEAD.into(), Some(keys::encode(&self.head)?));
        self.put(keys::log(segment.last_sequence()), &segment)?;
        self.derive(&segment)
    }

    fn erase(&mut self, stream: &str) -> Result<()> {
        let stored = self.stored;
        keys::walk(stored, (keys::stream(stream, 0), &keys::stream(stream, u64::MAX)), |_, pointer| {
            let key = keys::log(keys::decode(&pointer)?);
            let segment = keys::read::<Segment>(stored, &key)?.filter(|segment| segment.stream == stream);
            let mut segment = segment.ok_or_else(|| damaged(format!("a record of {stream} is missing")))?;
            segment.records.iter_mut().for_each(|record| record.body = Body::Erased);
            self.put(key, &segment).and_then(|()| self.index(&segment)).map(|()| true)
        })
    }

    /// Writes all that follows from a segment of the log.
    pub fn derive(&mut self, segment: &Segment) -> Result<()> {
        self.put(keys::stream(&segment.stream, segment.last_version()), &segment.last_sequence())?;
        self.index(segment).and_then(|()| self.charge(segment))
    }

    fn index(&mut self, segment: &Segment) -> Result<()> {
        for (index, record) in segment.records.iter().enumerate() {
            for Listing { key, is_listed, .. } in segment.listings(index) {
                if !is_listed || record.is_erased() {
                    self.writes.insert(key, None);
                    continue;
                }
                let last = segment.version(index);
                let first = self.get::<Located>(&key)?.map_or(last, |earlier| earlier.first);
                self.put(key, &Located { stream: segment.stream.clone(), first, last })?;
            }
        }
        Ok(())
    }

    /// Adds the model calls to the totals of their caller and of its parents.
    fn charge(&mut self, segment: &Segment) -> Result<()> {
        let sum = |key: &str| {
            let values = segment.records.iter().filter_map(|record| record.context.get(key)?.parse::<u64>().ok());
            values.fold(0, u64::saturating_add)
        };
        let spent = Spent { tokens: sum(TOKENS_KEY), cost_usd: sum(COST_KEY) as f64 / 1e9 };
        let ends = segment.actor.match_indices('/').map(|(at, _)| at).chain([segment.actor.len()]);
        for key in ends.filter(|_| spent.tokens > 0).map(|end| keys::spent(&segment.actor[..end])) {
            let mut total: Spent = self.get(&key)?.unwrap_or_default();
            total += spent;
            self.put(key, &total)?;
        }
        Ok(())
    }

    pub fn get<T: serde::de::DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        match self.writes.get(key) {
            Some(written) => written.as_deref().map(keys::decode).transpose(),
            None => keys::read(self.stored, key),
        }
    }

    pub fn put(&mut self, key: Vec<u8>, value: &impl serde::Serialize) -> Result<()> {
        self.writes.insert(key, Some(keys::encode(value)?));
        Ok(())
    }
}
