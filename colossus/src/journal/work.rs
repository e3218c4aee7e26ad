//! How every kind of work, such as a task or a plan, is stored, found and listed.
//!
//! Each such record is a stream. Its first event holds it whole, and each later event holds all
//! that differs from the first. So reading it takes two events, however long it has lived.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::batch::RecordChange;
use super::errors::{misplaced, unreadable};
use super::handle::Journal;
use super::layout::{self, LAST_ID};
use super::listing::{
    CLOSED_KEY, Kind, Located, OPEN_KEY, RECORD_KEY, RecordIndex, SCOPE_KEY, feed_id,
};
use super::segment::{Segment, StoredRecord};
use super::view::{Record, View};
use crate::contracts::{Error, ErrorKind, Event, FEED_KEY, Result, Timestamp, Work, sha256_hex};
use crate::ports::Order;

/// The field that is filled in from the time of a record's first event, and not stored.
const CREATED_AT: &str = "created_at";
/// The field that is filled in from the time of its latest event, and not stored.
const UPDATED_AT: &str = "updated_at";

/// A record of work as it was read. A change to it is refused if anyone has changed it since.
#[derive(Clone)]
pub struct Versioned<T: Work> {
    pub info: T,
    /// What was stored once with it, and is never shown.
    pub terms: T::Terms,
    /// The id of the caller who owns it.
    pub actor: String,
    /// The version of its latest event, or 0 before its first.
    version: u64,
    /// The fields in its first event.
    first_fields: Map<String, Value>,
    /// The queue that its latest event left it in.
    queue: Option<String>,
}

impl<T: Work> Versioned<T> {
    /// A record that is not stored yet.
    pub fn new(info: T, terms: T::Terms, actor: &str) -> Self {
        Self {
            info,
            terms,
            actor: actor.into(),
            version: 0,
            first_fields: Map::new(),
            queue: None,
        }
    }

    /// The name of the record's stream.
    pub fn stream(&self) -> String {
        match self.info.unique_name() {
            Some(name) => named_stream::<T>(&self.actor, &name),
            None => format!("{}:{}", T::KIND, self.info.id()),
        }
    }

    /// The context from which the indexes follow, for an event that leaves `old_queue`.
    fn index_context(&self, old_queue: Option<String>) -> BTreeMap<String, String> {
        let mut context = BTreeMap::from([(RECORD_KEY.into(), self.info.id().to_string())]);
        if let Some(scope) = self.info.scope() {
            context.insert(SCOPE_KEY.into(), scope);
        }
        if old_queue != self.queue
            && let Some(old_queue) = old_queue
        {
            context.insert(CLOSED_KEY.into(), old_queue);
        }
        if let Some(queue) = &self.queue {
            context.insert(OPEN_KEY.into(), queue.clone());
        }
        if T::HAS_FEED {
            context.insert(FEED_KEY.into(), T::KIND.into());
        }
        context
    }

    fn change_at(&self, version: u64, event: StoredRecord) -> RecordChange {
        RecordChange(Segment::new(
            self.stream(),
            self.actor.clone(),
            version,
            vec![event],
        ))
    }
}

/// The stream of a record with a unique name. A second record of that name would share it, and so
/// has a conflict.
fn named_stream<T: Work>(actor: &str, name: &str) -> String {
    let hash = sha256_hex(format!("{actor}\n{name}"));
    format!("{}:{}", T::KIND, &hash[..32])
}

impl Journal {
    /// Returns the change that stores `record` as it now is, with the event type `KIND.verb`.
    ///
    /// `redact` takes secrets out of its JSON. `record` is left as it will be read back once the
    /// change is committed.
    pub fn revise<T: Work>(
        &self,
        record: &mut Versioned<T>,
        verb: &str,
        redact: impl Fn(&mut Value),
    ) -> Result<RecordChange> {
        let is_new = record.version == 0;
        let mut info = to_value(&record.info)?;
        let mut terms = if is_new {
            to_value(&record.terms)?
        } else {
            Value::Null
        };
        redact(&mut info);
        redact(&mut terms);

        let now = Timestamp::now();
        info[UPDATED_AT] = now.to_string().into();
        if is_new {
            info[CREATED_AT] = now.to_string().into();
            record.terms = from_value(&terms)?;
        }
        record.info = from_value(&info)?;

        let mut fields: Map<String, Value> = from_value(&info)?;
        fields.retain(|name, value| {
            name != CREATED_AT && name != UPDATED_AT && record.first_fields.get(name) != Some(value)
        });
        if is_new {
            record.first_fields.clone_from(&fields);
        }

        let old_queue = std::mem::replace(&mut record.queue, record.info.queue());
        let context = record.index_context(old_queue);
        let event = Event::Revised {
            event_type: format!("{}.{verb}", T::KIND),
            fields,
            terms,
        };
        record.version += 1;
        let stored = StoredRecord::draft(&event, context, now, self.shared.keys())?;
        Ok(record.change_at(record.version, stored))
    }

    /// Returns the change that removes a record's payloads, and takes it out of every index.
    pub fn erasure<T: Work>(&self, record: &Versioned<T>) -> Result<RecordChange> {
        let event = Event::SessionErased;
        let keys = self.shared.keys();
        let stored = StoredRecord::draft(&event, BTreeMap::new(), Timestamp::now(), keys)?;
        Ok(record.change_at(record.version + 1, stored))
    }
}

impl View<'_> {
    /// Reads one of `actor`'s records.
    ///
    /// Another caller's record fails with `NotFound`, exactly like one that does not exist.
    pub fn versioned<T: Work>(&self, actor: &str, id: &T::Id) -> Result<Versioned<T>> {
        let (located, first) = self.find(Kind::Work(T::KIND), actor, &id.to_string())?;
        self.assemble(&located, first)
    }

    /// Reads the record with this id, whoever owns it, if it is in the index.
    pub fn listed<T: Work>(
        &self,
        index: RecordIndex<'_>,
        id: &T::Id,
    ) -> Result<Option<Versioned<T>>> {
        let key = index.key(T::KIND, &id.to_string());
        match layout::read(self.snapshot, &key)? {
            Some(located) => self.read_indexed(&located, index).map(Some),
            None => Ok(None),
        }
    }

    /// Reads the one of `actor`'s records that has this unique name, if there is one.
    pub fn named<T: Work>(&self, actor: &str, name: &str) -> Result<Option<Versioned<T>>> {
        let position = self.position(&named_stream::<T>(actor, name))?;
        if position.version == 0 {
            return Ok(None);
        }
        if self.is_erased(&position.stream)? {
            let cause = format!("the {} of that name was erased", T::KIND);
            return Err(Error::new(ErrorKind::Conflict, cause).with_remedy("use another name"));
        }
        let located = Located {
            stream: position.stream,
            first: 1,
            last: position.version,
        };
        self.read_indexed(&located, RecordIndex::Of(actor))
            .map(Some)
    }

    /// Reads up to `limit` records of an index, whoever owns them.
    ///
    /// Only ids strictly between `after` and `before` count.
    pub fn read_index<T: Work>(
        &self,
        index: RecordIndex<'_>,
        (after, before): (Option<&str>, Option<&str>),
        order: Order,
        limit: usize,
    ) -> Result<Vec<Versioned<T>>> {
        let start = layout::key_after(&index.key(T::KIND, after.unwrap_or("")));
        let end = index.key(T::KIND, before.unwrap_or(LAST_ID));
        let entries = layout::scan_below(self.snapshot, &start, &end, order, limit)?;
        entries
            .iter()
            .map(|(_, value)| self.read_indexed(&layout::decode(value)?, index))
            .collect()
    }

    /// Reads all the records that belong to a session or to another record, oldest first.
    pub fn within<T: Work>(&self, scope: &str) -> Result<Vec<Versioned<T>>> {
        self.read_whole_index(RecordIndex::Within(scope))
    }

    /// Reads all the open records of a queue, oldest first.
    pub fn open<T: Work>(&self, queue: &str) -> Result<Vec<Versioned<T>>> {
        self.read_whole_index(RecordIndex::Open(queue))
    }

    /// The sequence of the latest change in a kind's feed, or 0.
    pub fn feed_end<T: Work>(&self) -> Result<u64> {
        let start = RecordIndex::Feed.key(T::KIND, "");
        let end = RecordIndex::Feed.key(T::KIND, LAST_ID);
        let id_offset = start.len();
        let Some((key, _)) = layout::last_entry(self.snapshot, start..=end)? else {
            return Ok(0);
        };
        let id = String::from_utf8_lossy(key.get(id_offset..).unwrap_or_default());
        Ok(id.parse().unwrap_or(0))
    }

    /// Goes through a kind's changes after the sequence `after`, in order, and visits the record
    /// as each of them left it.
    pub fn follow<T: Work>(
        &self,
        after: u64,
        mut visit: impl FnMut(Versioned<T>) -> Result<()>,
    ) -> Result<()> {
        let start = RecordIndex::Feed.key(T::KIND, &feed_id(after.saturating_add(1)));
        let end = RecordIndex::Feed.key(T::KIND, LAST_ID);
        for entry in layout::walk(self.snapshot, start..=end) {
            let (_, value) = entry?;
            visit(self.read_indexed(&layout::decode(&value)?, RecordIndex::Feed)?)?;
        }
        Ok(())
    }

    fn read_whole_index<T: Work>(&self, index: RecordIndex<'_>) -> Result<Vec<Versioned<T>>> {
        self.read_index(index, (None, None), Order::Ascending, usize::MAX)
    }

    /// Reads the record that an index entry points at. The chain does not cover the indexes, so the
    /// record itself must say that it belongs in this one.
    fn read_indexed<T: Work>(
        &self,
        located: &Located,
        index: RecordIndex<'_>,
    ) -> Result<Versioned<T>> {
        let first = self.record(&located.stream, 1)?;
        let record: Versioned<T> = self.assemble(located, first)?;
        let belongs = match index {
            RecordIndex::Of(actor) => record.actor == actor,
            RecordIndex::Within(scope) => record.info.scope().as_deref() == Some(scope),
            RecordIndex::Open(queue) => record
                .queue
                .as_ref()
                .is_some_and(|own| own.split('/').next() == Some(queue)),
            RecordIndex::Feed => true,
            RecordIndex::Below(_) => false,
        };
        if !belongs {
            return Err(misplaced());
        }
        Ok(record)
    }

    /// Puts a record together from its first event and its latest.
    fn assemble<T: Work>(&self, located: &Located, first: Record) -> Result<Versioned<T>> {
        let Event::Revised {
            fields: first_fields,
            terms,
            ..
        } = first.event
        else {
            return Err(misplaced());
        };
        let mut fields = first_fields.clone();
        let mut updated_at = first.timestamp;
        if located.last > 1 {
            let latest = self.record(&located.stream, located.last)?;
            let Event::Revised {
                fields: changed_fields,
                ..
            } = latest.event
            else {
                return Err(misplaced());
            };
            fields.extend(changed_fields);
            updated_at = latest.timestamp;
        }
        fields.insert(CREATED_AT.into(), first.timestamp.to_string().into());
        fields.insert(UPDATED_AT.into(), updated_at.to_string().into());

        let info: T = from_value(&fields.into())?;
        let record = Versioned {
            queue: info.queue(),
            info,
            terms: from_value(&terms)?,
            actor: first.actor,
            version: located.last,
            first_fields,
        };
        if record.stream() != located.stream {
            return Err(misplaced());
        }
        Ok(record)
    }
}

fn to_value(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, "a record is not JSON").with_source(cause)
    })
}

fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|cause| unreadable("a record", cause))
}
