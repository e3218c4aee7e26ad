use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::keys::{self, Head, Lease, PAGE};
use super::segment::Segment;
use super::{Keys, Kind, Located, Position, Roll, damaged};
use crate::contracts::{AuditRecord, Error, ErrorKind, Event, QUEUE, Result, Spent, Timestamp, WorkflowRunId};
use crate::ports::{Order, Snapshot, Store};

/// The key of the evidence's context that names the workflow run of which an event is a part.
pub const WORKFLOW_KEY: &str = "workflow_run_id";

/// An event that matched its hashes when it was read.
pub struct Record {
    pub sequence: u64,
    pub version: u64,
    pub timestamp: Timestamp,
    pub actor: String,
    pub context: BTreeMap<String, String>,
    pub event: Event,
}

impl Record {
    /// The id of the session, run or approval that the event concerns.
    pub fn id<T: FromStr>(&self, kind: Kind) -> Option<T> {
        self.context.get(kind.id_key())?.parse().ok()
    }

    pub fn workflow_run(&self) -> Option<WorkflowRunId> {
        self.context.get(WORKFLOW_KEY)?.parse().ok()
    }
}

/// The journal at one instant.
pub struct View<'a> {
    pub(super) snapshot: &'a dyn Snapshot,
    pub(super) store: &'a dyn Store,
    pub(super) keys: Keys<'a>,
    pub(super) owner: u64,
}

impl View<'_> {
    pub(super) fn head(&self) -> Result<Head> {
        keys::read_head(self.snapshot)
    }

    pub fn event_count(&self) -> Result<u64> {
        Ok(self.head()?.sequence)
    }

    pub fn position(&self, stream: &str) -> Result<Position> {
        let lease = keys::read(self.snapshot, &keys::lease(stream))?;
        Ok(Position { stream: stream.into(), version: keys::read_version(self.snapshot, stream)?, lease })
    }

    pub fn spent(&self, actor: &str) -> Result<Spent> {
        Ok(keys::read(self.snapshot, &keys::spent(actor))?.unwrap_or_default())
    }

    /// Every stream that someone drives, or drove until they died.
    pub fn leased_streams(&self) -> Result<Vec<Position>> {
        let end = [keys::LEASES, &[0xff]].concat();
        let leases = self.snapshot.scan(keys::LEASES..=&end[..], Order::Ascending, usize::MAX)?;
        leases.iter().map(|(key, _)| self.position(&String::from_utf8_lossy(&key[keys::LEASES.len()..]))).collect()
    }

    pub fn is_ours(&self, lease: Lease) -> bool {
        lease.owner == self.owner
    }

    pub fn is_live(&self, lease: Lease) -> Result<bool> {
        self.store.is_present(lease.owner)
    }

    /// Whether the stream is still there now, later than this view.
    pub fn is_current(&self, position: &Position) -> Result<bool> {
        Ok(keys::read_version(&*self.store.snapshot()?, &position.stream)? == position.version)
    }

    /// Visits those versions of a stream in order. All must exist.
    pub fn each(&self, stream: &str, versions: RangeInclusive<u64>, mut visit: impl FnMut(Record)) -> Result<()> {
        let (mut next, last) = versions.into_inner();
        let missing = |version| damaged(format!("record {version} of {stream} is missing"));
        while next <= last {
            let (from, to) = (keys::stream(stream, next), keys::stream(stream, u64::MAX));
            let wanted = usize::try_from(last - next + 1).map_or(PAGE, |wanted| wanted.min(PAGE));
            let pointers = self.snapshot.scan(&from[..]..=&to[..], Order::Ascending, wanted)?;
            if pointers.is_empty() {
                return Err(missing(next));
            }
            for (_, pointer) in pointers {
                let segment = keys::read::<Segment>(self.snapshot, &keys::log(keys::decode(&pointer)?))?;
                let segment = segment
                    .filter(|found| {
                        found.stream == stream && (found.first_version..=found.last_version()).contains(&next)
                    })
                    .ok_or_else(|| missing(next))?;
                let mut segment = self.checked(segment)?;
                for index in (next - segment.first_version) as usize..segment.records.len() {
                    if next <= last {
                        visit(take_record(&mut segment, index)?.ok_or_else(|| missing(next))?);
                        next += 1;
                    }
                }
                if next > last {
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn record(&self, stream: &str, version: u64) -> Result<Record> {
        let mut found = None;
        self.each(stream, version..=version, |record| found = Some(record))?;
        found.ok_or_else(|| damaged(format!("record {version} of {stream} is missing")))
    }

    /// The newest answer of `find` among the records up to `version`.
    pub fn rfind<T>(&self, stream: &str, version: u64, mut find: impl FnMut(Record) -> Option<T>) -> Result<Option<T>> {
        let (mut last, mut count) = (version, 1);
        while last > 0 {
            let mut records = Vec::new();
            self.each(stream, last.saturating_sub(count) + 1..=last, |record| records.push(record))?;
            if let Some(found) = records.into_iter().rev().find_map(&mut find) {
                return Ok(Some(found));
            }
            (last, count) = (last.saturating_sub(count), (2 * count).min(PAGE as u64));
        }
        Ok(None)
    }

    pub fn is_erased(&self, stream: &str) -> Result<bool> {
        Ok(matches!(self.record(stream, self.position(stream)?.version)?.event, Event::SessionErased))
    }

    /// One of the records of `owner`, a caller or a stream, with its first event. Another's looks exactly like one that
    /// does not exist.
    pub fn find(&self, kind: Kind, owner: &str, id: &str) -> Result<(Located, Record)> {
        let Some(located) = keys::read(self.snapshot, &keys::index(kind.name(), owner, id))? else {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no {} {id}", kind.name()))
                .with_remedy("list them to see their ids"));
        };
        self.with_first_event(kind, located, owner)
    }

    /// Up to `limit` of `owner`'s records, newest first, that are older than the id `before`.
    pub fn list(
        &self,
        kind: Kind,
        owner: &str,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Result<(Located, Record)>>> {
        let (from, to) = (keys::index(kind.name(), owner, ""), keys::index(kind.name(), owner, before.unwrap_or("~")));
        let entries = self.snapshot.scan(&from[..]..=&to[..], Order::Descending, limit.saturating_add(1))?;
        let older = entries.iter().filter(|(key, _)| *key != to).take(limit);
        Ok(older.map(|(_, value)| self.with_first_event(kind, keys::decode(value)?, owner)).collect())
    }

    /// The first events of the oldest queued runs whose id is `wanted`, of the callers that `covers` accepts.
    pub fn queued_runs(
        &self,
        most: usize,
        wanted: impl Fn(&str) -> bool,
        covers: impl Fn(&str) -> bool,
    ) -> Result<Vec<Record>> {
        let ([from, to], mut found) = (["", "~"].map(|id| Roll::Open(QUEUE).key(Kind::Run.name(), id)), Vec::new());
        keys::walk(self.snapshot, (from.clone(), &to), |key, value| {
            if wanted(&String::from_utf8_lossy(&key[from.len()..])) {
                let Located { stream, first, .. } = keys::decode(&value)?;
                let queued = self.record(&stream, first)?;
                if covers(&queued.actor) {
                    found.push(
                        self.find(Kind::Run, &queued.actor, &queued.id::<String>(Kind::Run).unwrap_or_default())?.1,
                    );
                }
            }
            Ok(found.len() < most)
        })?;
        Ok(found)
    }

    /// An index is not covered by the chain, so the record itself must name the owner.
    fn with_first_event(&self, kind: Kind, located: Located, owner: &str) -> Result<(Located, Record)> {
        let first = self.record(&located.stream, located.first)?;
        let is_owned = kind.owner(&first.actor, &located.stream) == owner;
        if is_owned { Ok((located, first)) } else { Err(damaged("an index points at another caller's record")) }
    }

    /// Up to `limit` records of evidence, starting at sequence `from`.
    pub fn evidence(&self, from: u64, limit: usize) -> Result<Vec<AuditRecord>> {
        self.in_order(from, limit, |segment, index| Ok(segment.evidence(index)))
    }

    /// The same records' streams and events, or `None` for one that was erased.
    pub fn events(&self, from: u64, limit: usize) -> Result<Vec<Option<(String, Record)>>> {
        self.in_order(from, limit, |segment, index| {
            Ok(take_record(segment, index)?.map(|record| (segment.stream.clone(), record)))
        })
    }

    fn in_order<T>(&self, from: u64, limit: usize, read: impl Fn(&mut Segment, usize) -> Result<T>) -> Result<Vec<T>> {
        let (mut found, mut next, last) = (Vec::new(), from.max(1), self.event_count()?);
        while found.len() < limit && next <= last {
            let entry = self.snapshot.scan(&keys::log(next)[..]..=&keys::log(u64::MAX)[..], Order::Ascending, 1)?.pop();
            let segment = entry.map(|(_, value)| keys::decode::<Segment>(&value)).transpose()?;
            let segment = segment.filter(|found| (found.first_sequence..=found.last_sequence()).contains(&next));
            let mut segment = self.checked(segment.ok_or_else(|| damaged(format!("record {next} is missing")))?)?;
            for index in ((next - segment.first_sequence) as usize..segment.records.len()).take(limit - found.len()) {
                found.push(read(&mut segment, index)?);
            }
            next = segment.last_sequence() + 1;
        }
        Ok(found)
    }

    fn checked(&self, mut segment: Segment) -> Result<Segment> {
        let Err((index, fault)) = segment.open(self.keys) else { return Ok(segment) };
        // Another process may have moved on to a key that this one lacks.
        super::keying::Keying::check(self.snapshot, self.keys)?;
        Err(damaged(format!("record {} is damaged: {fault}", segment.sequence(index))))
    }
}

fn take_record(segment: &mut Segment, index: usize) -> Result<Option<Record>> {
    let (sequence, version, stored) = (segment.sequence(index), segment.version(index), &mut segment.records[index]);
    let Some(payload) = stored.payload() else { return Ok(None) };
    let event = serde_json::from_slice(payload).map_err(|cause| {
        Error::new(ErrorKind::Storage, format!("cannot read a {} event", stored.event_type))
            .with_source(cause)
            .with_remedy("open the state with the release of Colossus that wrote it")
    })?;
    let (timestamp, context) = (Timestamp::from_millis(stored.millis), std::mem::take(&mut stored.context));
    Ok(Some(Record { sequence, version, timestamp, actor: segment.actor.clone(), context, event }))
}
