//! How every kind of work is stored, found and listed.
//!
//! A record is a stream. Its first event holds it whole, and each later one all that differs from the first, so reading
//! it takes two events however long it has lived.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::group::Batch;
use super::listing::{CLOSED_KEY, OPEN_KEY, RECORD_KEY, SCOPE_KEY, feed_id};
use super::segment::{Segment, Stored};
use super::{Journal, Kind, Located, Position, Record, Roll, View, keys, misplaced};
use crate::contracts::{CAUSE_KEY, Error, ErrorKind, Event, FEED_KEY, Result, Timestamp, Work, sha256_hex};
use crate::ports::Order;

const CREATED: &str = "created_at";
const UPDATED: &str = "updated_at";

/// A record as it was read. A change to it is refused if anyone has changed it since.
#[derive(Clone)]
pub struct Held<T: Work> {
    pub info: T,
    pub terms: T::Terms,
    pub actor: String,
    version: u64,
    first: Map<String, Value>,
    queue: Option<String>,
}

/// A change to a record, ready to be committed with others, all or none.
pub struct Rider(pub(super) Segment);

impl Rider {
    pub fn stream(&self) -> &str {
        &self.0.stream
    }

    /// Says in the evidence which subscriptions led to the change.
    pub fn caused_by(mut self, cause: Option<&String>) -> Self {
        for record in &mut self.0.records {
            record.context.extend(cause.map(|cause| (CAUSE_KEY.into(), cause.clone())));
        }
        self
    }
}

impl<T: Work> Held<T> {
    pub fn new(info: T, terms: T::Terms, actor: &str) -> Self {
        Self { info, terms, actor: actor.into(), version: 0, first: Map::new(), queue: None }
    }

    pub fn stream(&self) -> String {
        self.info
            .unique_name()
            .map_or_else(|| format!("{}:{}", T::KIND, self.info.id()), |name| named_stream::<T>(&self.actor, &name))
    }
}

fn named_stream<T: Work>(actor: &str, name: &str) -> String {
    format!("{}:{}", T::KIND, &sha256_hex(format!("{actor}\n{name}"))[..32])
}

impl Journal {
    /// Describes how `held` now differs, as the event `KIND.verb`. `clean` takes secrets out.
    pub fn revise<T: Work>(&self, held: &mut Held<T>, verb: &str, clean: impl Fn(&mut Value)) -> Result<Rider> {
        let (mut now, mut terms) =
            (to_value(&held.info)?, if held.version == 0 { to_value(&held.terms)? } else { Value::Null });
        [&mut now, &mut terms].into_iter().for_each(clean);
        let at = Timestamp::now();
        now[UPDATED] = at.to_string().into();
        if held.version == 0 {
            (now[CREATED], held.terms) = (now[UPDATED].clone(), from_value(&terms)?);
        }
        held.info = from_value(&now)?;
        let mut fields: Map<_, _> = from_value(&now)?;
        fields.retain(|name, value| name != CREATED && name != UPDATED && held.first.get(name) != Some(value));
        if held.version == 0 {
            held.first.clone_from(&fields);
        }

        let earlier = std::mem::replace(&mut held.queue, held.info.queue());
        let context = [
            (RECORD_KEY, Some(held.info.id().to_string())),
            (SCOPE_KEY, held.info.scope()),
            (CLOSED_KEY, earlier.filter(|earlier| Some(earlier) != held.queue.as_ref())),
            (OPEN_KEY, held.queue.clone()),
            (FEED_KEY, T::HAS_FEED.then(|| T::KIND.into())),
        ];
        let context = context.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        let event = Event::Revised { event_type: format!("{}.{verb}", T::KIND), fields, terms };
        held.version += 1;
        let record = Stored::draft(&event, context, at, self.shared.keys())?;
        Ok(Rider(Segment::new(held.stream(), held.actor.clone(), held.version, vec![record])))
    }

    /// Removes the record's payloads, and takes it out of every list.
    pub fn erasure<T: Work>(&self, held: &Held<T>) -> Result<Rider> {
        let erased = Stored::draft(&Event::SessionErased, Default::default(), Timestamp::now(), self.shared.keys())?;
        Ok(Rider(Segment::new(held.stream(), held.actor.clone(), held.version + 1, vec![erased])))
    }

    /// Fails with `Conflict`, and changes nothing, if any of the records has changed since it was read.
    pub fn commit(&self, riders: Vec<Rider>) -> impl Future<Output = Result<()>> + use<> {
        self.writer.submit(Batch {
            segment: Segment::new(String::new(), String::new(), 1, Vec::new()),
            expected_lease: None,
            lease: None,
            riders,
        })
    }
}

impl View<'_> {
    /// One of `actor`'s records. Another's looks exactly like one that does not exist.
    pub fn held<T: Work>(&self, actor: &str, id: &T::Id) -> Result<Held<T>> {
        let (located, first) = self.find(Kind::Work(T::KIND), actor, &id.to_string())?;
        self.fold(&located, first)
    }

    /// The record with this id, whoever owns it, if it is in the list.
    pub fn listed<T: Work>(&self, roll: Roll<'_>, id: &T::Id) -> Result<Option<Held<T>>> {
        keys::read(self.snapshot, &roll.key(T::KIND, &id.to_string()))?
            .map(|located| self.located(&located, roll))
            .transpose()
    }

    /// The one of `actor`'s records that has this unique name.
    pub fn named<T: Work>(&self, actor: &str, name: &str) -> Result<Option<Held<T>>> {
        let Position { stream, version: last, .. } = self.position(&named_stream::<T>(actor, name))?;
        (last > 0).then(|| self.located(&Located { stream, first: 1, last }, Roll::Of(actor))).transpose()
    }

    /// Up to `limit` records of a list, whoever owns them, in its order. `bounds` are ids, and exclusive.
    pub fn roll<T: Work>(
        &self,
        roll: Roll<'_>,
        (after, before): (Option<&str>, Option<&str>),
        order: Order,
        limit: usize,
    ) -> Result<Vec<Held<T>>> {
        let (from, to) =
            ([roll.key(T::KIND, after.unwrap_or("")), vec![0]].concat(), roll.key(T::KIND, before.unwrap_or("~")));
        if from > to {
            return Ok(Vec::new());
        }
        let entries = self.snapshot.scan(&from[..]..=&to[..], order, limit.saturating_add(1))?;
        entries
            .iter()
            .filter(|(key, _)| *key != to)
            .take(limit)
            .map(|(_, value)| self.located(&keys::decode(value)?, roll))
            .collect()
    }

    /// All the records of a session or another record, oldest first.
    pub fn within<T: Work>(&self, scope: &str) -> Result<Vec<Held<T>>> {
        self.roll(Roll::Within(scope), (None, None), Order::Ascending, usize::MAX)
    }

    /// All the open records of a queue, oldest first.
    pub fn open<T: Work>(&self, queue: &str) -> Result<Vec<Held<T>>> {
        self.roll(Roll::Open(queue), (None, None), Order::Ascending, usize::MAX)
    }

    /// The sequence of the latest change in a kind's feed, or 0.
    pub fn feed_end<T: Work>(&self) -> Result<u64> {
        let (from, to) = (Roll::Feed.key(T::KIND, ""), Roll::Feed.key(T::KIND, "~"));
        let last = self.snapshot.scan(&from[..]..=&to[..], Order::Descending, 1)?.pop();
        Ok(last.and_then(|(key, _)| str::from_utf8(key.get(from.len()..)?).ok()?.parse().ok()).unwrap_or(0))
    }

    /// Visits the record as each change after the sequence `after` left it, in order.
    pub fn follow<T: Work>(&self, after: u64, mut visit: impl FnMut(Held<T>) -> Result<()>) -> Result<()> {
        let range = (Roll::Feed.key(T::KIND, &feed_id(after.saturating_add(1))), &Roll::Feed.key(T::KIND, "~")[..]);
        keys::walk(self.snapshot, range, |_, value| {
            visit(self.located(&keys::decode(&value)?, Roll::Feed)?).map(|()| true)
        })
    }

    /// An index is not covered by the chain, so the record itself must say that it belongs in the list.
    fn located<T: Work>(&self, located: &Located, roll: Roll<'_>) -> Result<Held<T>> {
        let held: Held<T> = self.fold(located, self.record(&located.stream, 1)?)?;
        let belongs = match roll {
            Roll::Of(actor) => held.actor == actor,
            Roll::Within(scope) => held.info.scope().as_deref() == Some(scope),
            Roll::Open(queue) => held.queue.as_ref().is_some_and(|own| own.split('/').next() == Some(queue)),
            Roll::Feed => true,
        };
        if belongs { Ok(held) } else { Err(misplaced()) }
    }

    fn fold<T: Work>(&self, located: &Located, record: Record) -> Result<Held<T>> {
        let Event::Revised { fields: first, terms, .. } = record.event else { return Err(misplaced()) };
        let (mut now, mut updated_at) = (first.clone(), record.timestamp);
        if located.last > 1 {
            let Record { event: Event::Revised { fields, .. }, timestamp, .. } =
                self.record(&located.stream, located.last)?
            else {
                return Err(misplaced());
            };
            now.extend(fields);
            updated_at = timestamp;
        }
        now.extend(
            [(CREATED, record.timestamp), (UPDATED, updated_at)].map(|(name, at)| (name.into(), at.to_string().into())),
        );
        let info: T = from_value(&now.into())?;
        let held = Held {
            queue: info.queue(),
            info,
            terms: from_value(&terms)?,
            actor: record.actor,
            version: located.last,
            first,
        };
        if held.stream() == located.stream { Ok(held) } else { Err(misplaced()) }
    }
}

fn to_value(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value)
        .map_err(|cause| Error::new(ErrorKind::InvalidInput, "a record is not JSON").with_source(cause))
}

fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|cause| {
        Error::new(ErrorKind::Storage, "cannot read a record")
            .with_source(cause)
            .with_remedy("open the state with the release of Colossus that wrote it")
    })
}
