//! Reads events from one snapshot of the store, and checks each against its hashes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::errors::{damaged, unreadable};
use super::head::{Head, Keys};
use super::key_usage::KeyUsage;
use super::layout::{self, PAGE, Position};
use super::listing::Kind;
use super::segment::Segment;
use super::shared::Shared;
use crate::contracts::{AuditRecord, Error, Event, Result, Spent, Timestamp, WorkflowRunId};
use crate::ports::{Entry, Scan};
use crate::ports::{Order, Snapshot, Store};

/// The key of the evidence's context that names the workflow run of which an event is a part.
pub const WORKFLOW_KEY: &str = "workflow_run_id";

/// The journal at one instant. Its methods block, so [`Journal::read`](super::Journal::read) lends
/// one off the executor.
pub struct View<'a> {
    pub(super) snapshot: &'a dyn Snapshot,
    pub(super) store: &'a dyn Store,
    pub(super) keys: Keys<'a>,
    /// The number by which this journal's leases name it.
    pub(super) owner: u64,
    pub(super) chain: usize,
    /// The state's first journal, unless this is it.
    pub(super) first: Option<&'a Shared>,
}

/// An event that matched its hashes when it was read.
pub struct Record {
    /// Its place in the whole journal.
    pub sequence: u64,
    /// Its place in its stream.
    pub version: u64,
    pub timestamp: Timestamp,
    /// The id of the caller who caused it.
    pub actor: String,
    /// The ids and the action that it concerns.
    pub context: BTreeMap<String, String>,
    pub event: Event,
}

impl Record {
    /// The id of the session, run or approval that the event concerns.
    pub fn id<T: FromStr>(&self, kind: Kind) -> Option<T> {
        self.context.get(kind.id_key())?.parse().ok()
    }

    /// The workflow run of which the event is a part.
    pub fn workflow_run(&self) -> Option<WorkflowRunId> {
        self.context.get(WORKFLOW_KEY)?.parse().ok()
    }
}

impl View<'_> {
    pub(super) fn head(&self) -> Result<Head> {
        Head::read(self.snapshot)
    }

    /// The journal's number among the state's chains.
    pub fn chain(&self) -> usize {
        self.chain
    }

    /// Runs `read` on the chain that holds the records of `owner`. That must be a caller of this
    /// chain, or one that such a caller is within.
    pub fn read_records_of<T>(
        &self,
        owner: &str,
        read: impl FnOnce(&View<'_>) -> Result<T>,
    ) -> Result<T> {
        match self.first {
            Some(first) if !owner.contains('/') => read(&first.view(&*first.store.snapshot()?)),
            _ => read(self),
        }
    }

    /// How many records the whole journal has.
    pub fn event_count(&self) -> Result<u64> {
        Ok(self.head()?.sequence)
    }

    /// A stream's latest version and its lease. A stream that does not exist has version 0.
    pub fn position(&self, stream: &str) -> Result<Position> {
        layout::read_position(self.snapshot, stream)
    }

    /// What a caller and those within it have ever spent on model calls.
    pub fn spent(&self, actor: &str) -> Result<Spent> {
        Ok(layout::read(self.snapshot, &layout::spent(actor))?.unwrap_or_default())
    }

    /// Visits these versions of a stream in order. Fails if one is missing, erased or damaged.
    pub fn each(
        &self,
        stream: &str,
        versions: RangeInclusive<u64>,
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        let (mut next, last) = versions.into_inner();
        let mut segments = Vec::new().into_iter();
        while next <= last {
            if segments.len() == 0 {
                segments = self.page_of_segments(stream, next, last)?.into_iter();
            }
            let mut segment = self.segment_with_version(segments.next().flatten(), stream, next)?;
            for version in next..=last.min(segment.last_version()) {
                let index = (version - segment.first_version) as usize;
                visit(take_record(&mut segment, index)?.ok_or_else(|| missing(stream, version))?);
            }
            next = segment.last_version() + 1;
        }
        Ok(())
    }

    /// Reads one version of a stream. Fails if it is missing, erased or damaged.
    pub fn record(&self, stream: &str, version: u64) -> Result<Record> {
        let mut only = None;
        self.each(stream, version..=version, |record| only = Some(record))?;
        only.ok_or_else(|| missing(stream, version))
    }

    /// Searches a stream backwards from `version`, and returns the first value that `find` gives.
    pub fn rfind<T>(
        &self,
        stream: &str,
        version: u64,
        mut find: impl FnMut(Record) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut last = version;
        // Each segment is read once.
        while last > 0 {
            let found = self
                .page_of_segments(stream, last, last)?
                .into_iter()
                .next()
                .flatten();
            let mut segment = self.segment_with_version(found, stream, last)?;
            for version in (segment.first_version..=last).rev() {
                let index = (version - segment.first_version) as usize;
                let record =
                    take_record(&mut segment, index)?.ok_or_else(|| missing(stream, version))?;
                if let Some(answer) = find(record) {
                    return Ok(Some(answer));
                }
            }
            last = segment.first_version.saturating_sub(1);
        }
        Ok(None)
    }

    /// Reads a stream's latest record. Fails if it has none.
    pub fn last_record(&self, stream: &str) -> Result<Record> {
        self.record(stream, self.position(stream)?.version)
    }

    /// Whether a stream ends with its erasure.
    pub fn is_erased(&self, stream: &str) -> Result<bool> {
        let last = self.last_record(stream)?;
        Ok(matches!(last.event, Event::SessionErased))
    }

    /// Reads up to `limit` records without their payloads, starting at the sequence `from`.
    pub fn evidence(&self, from: u64, limit: usize) -> Result<Vec<AuditRecord>> {
        self.read_in_sequence(from, limit, |segment, index| Ok(segment.evidence(index)))
    }

    /// Reads up to `limit` events with their streams' names, starting at the sequence `from`.
    /// An erased one is `None`.
    pub fn events(&self, from: u64, limit: usize) -> Result<Vec<Option<(String, Record)>>> {
        self.read_in_sequence(from, limit, |segment, index| {
            Ok(take_record(segment, index)?.map(|record| (segment.stream.clone(), record)))
        })
    }

    fn read_in_sequence<T>(
        &self,
        from: u64,
        limit: usize,
        read: impl Fn(&mut Segment, usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        let last = self.event_count()?;
        let mut next = from.max(1);
        let mut items = Vec::new();
        while items.len() < limit && next <= last {
            let mut segment = self.segment_with_sequence(next)?;
            let first_index = (next - segment.first_sequence) as usize;
            for index in (first_index..segment.records.len()).take(limit - items.len()) {
                items.push(read(&mut segment, index)?);
            }
            next = segment.last_sequence() + 1;
        }
        Ok(items)
    }

    /// Reads the next stored segments of a stream that hold versions from `next` to `last`.
    fn page_of_segments(&self, stream: &str, next: u64, last: u64) -> Result<Vec<Option<Entry>>> {
        // A segment has at least one record, so no more pointers than that are needed.
        let limit = (last - next).saturating_add(1).min(PAGE as u64) as usize;
        let mut pointers = layout::scan(
            self.snapshot,
            layout::stream_from(stream, next),
            Order::Ascending,
            limit,
        )?;
        pointers.truncate(pointers.partition_point(|(key, _)| layout::number_in(key) < last) + 1);
        self.segments_at(pointers.into_iter().map(Some))
    }

    /// Reads the log's entries that pointers name. One that is absent or damaged leads to none.
    fn segments_at(
        &self,
        pointers: impl Iterator<Item = Option<Entry>>,
    ) -> Result<Vec<Option<Entry>>> {
        let sequence_in = |pointer: Option<Entry>| layout::decode(&pointer?.1).ok();
        // No segment ends at sequence 0.
        let scans: Vec<_> = pointers
            .map(|pointer| Scan::of_key(layout::log(sequence_in(pointer).unwrap_or(0))))
            .collect();
        Ok(layout::first_entries(self.snapshot, &scans)?.collect())
    }

    /// Opens a stored segment that should hold this version of a stream.
    fn segment_with_version(
        &self,
        stored: Option<Entry>,
        stream: &str,
        version: u64,
    ) -> Result<Segment> {
        if let Some(segment) = stored
            .map(|(_, value)| layout::decode::<Segment>(&value))
            .transpose()?
            && segment.stream == stream
            && (segment.first_version..=segment.last_version()).contains(&version)
        {
            return self.open_segment(segment);
        }
        Err(missing(stream, version))
    }

    /// Finds the segment that holds this sequence, and opens it.
    fn segment_with_sequence(&self, sequence: u64) -> Result<Segment> {
        if let Some((_, value)) = layout::first_entry(self.snapshot, layout::log_from(sequence))? {
            let segment: Segment = layout::decode(&value)?;
            if (segment.first_sequence..=segment.last_sequence()).contains(&sequence) {
                return self.open_segment(segment);
            }
        }
        Err(damaged(format!("record {sequence} is missing")))
    }

    fn open_segment(&self, mut segment: Segment) -> Result<Segment> {
        let Err(fault) = segment.open(self.keys) else {
            return Ok(segment);
        };
        // Another process may have moved on to a key that this one lacks.
        KeyUsage::check(self.snapshot, self.keys)?;
        let sequence = segment.sequence(fault.index);
        Err(damaged(format!(
            "record {sequence} is damaged: {}",
            fault.cause
        )))
    }
}

fn missing(stream: &str, version: u64) -> Error {
    damaged(format!("record {version} of {stream} is missing"))
}

/// Parses a record of an opened segment, and takes its context. Returns `None` if it was erased.
fn take_record(segment: &mut Segment, index: usize) -> Result<Option<Record>> {
    let stored = &mut segment.records[index];
    let Some(payload) = stored.payload() else {
        return Ok(None);
    };
    let event = serde_json::from_slice(payload)
        .map_err(|cause| unreadable(&format!("a {} event", stored.event_type), cause))?;
    let timestamp = Timestamp::from_millis(stored.millis);
    let context = std::mem::take(&mut stored.context);
    Ok(Some(Record {
        sequence: segment.sequence(index),
        version: segment.version(index),
        timestamp,
        actor: segment.actor.clone(),
        context,
        event,
    }))
}
