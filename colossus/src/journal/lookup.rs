//! Finds and lists sessions, runs and other records through the indexes.

use super::errors::damaged;
use super::layout::{self, LAST_ID};
use super::listing::{Kind, Located, RecordIndex, ancestors};
use super::view::{Record, View};
use crate::contracts::{Error, ErrorKind, QUEUE, Result};
use crate::ports::Order;
use crate::ports::{Entry, Scan};

impl View<'_> {
    /// Finds a record of `owner`, who is a caller or a stream, and reads its first event.
    ///
    /// Another owner's record fails with `NotFound`, exactly like one that does not exist.
    pub fn find(&self, kind: Kind, owner: &str, id: &str) -> Result<(Located, Record)> {
        let key = layout::index(kind.name(), owner, id);
        let Some(located) = layout::read(self.snapshot, &key)? else {
            let cause = format!("there is no {} {id}", kind.name());
            return Err(
                Error::new(ErrorKind::NotFound, cause).with_remedy("list them to see their ids")
            );
        };
        self.with_first_event(kind, located, owner)
    }

    /// Lists up to `limit` of `owner`'s records that are older than the id `before`, newest first.
    ///
    /// Each comes with its first event, or with the error of reading that.
    pub fn list(
        &self,
        kind: Kind,
        owner: &str,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Result<(Located, Record)>>> {
        let start = layout::index(kind.name(), owner, "");
        let end = layout::index(kind.name(), owner, before.unwrap_or(LAST_ID));
        let entries = layout::scan_below(self.snapshot, &start, &end, Order::Descending, limit)?;
        let read = |value: &[u8]| self.with_first_event(kind, layout::decode(value)?, owner);
        Ok(entries.iter().map(|(_, value)| read(value)).collect())
    }

    /// Lists as [`list`](Self::list) does, the records of all the callers within `actor`.
    pub fn list_below(
        &self,
        kind: Kind,
        actor: &str,
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Result<(Located, Record)>>> {
        let start = RecordIndex::Below(actor).key(kind.name(), "");
        let end = RecordIndex::Below(actor).key(kind.name(), before.unwrap_or(LAST_ID));
        let entries = self.with_newer_indexes(|indexes| {
            layout::scan_below(indexes, &start, &end, Order::Descending, limit)
        })?;
        let read = |value: &[u8]| self.with_first_event_below(layout::decode(value)?, actor);
        Ok(entries.iter().map(|(_, value)| read(value)).collect())
    }

    /// Returns the id of the caller within `actor` that has this record, if one does.
    pub fn owner_below(&self, kind: Kind, actor: &str, id: &str) -> Result<Option<String>> {
        let key = RecordIndex::Below(actor).key(kind.name(), id);
        let Some(located) = self.with_newer_indexes(|indexes| layout::read(indexes, &key))? else {
            return Ok(None);
        };
        let (_, first) = self.with_first_event_below(located, actor)?;
        Ok(Some(first.actor))
    }

    fn with_first_event_below(&self, located: Located, actor: &str) -> Result<(Located, Record)> {
        let first = self.record(&located.stream, located.first)?;
        if !ancestors(&first.actor).any(|ancestor| ancestor == actor) {
            return Err(damaged("an index points at another caller's record"));
        }
        Ok((located, first))
    }

    /// Reads the first events of up to `limit` queued runs, oldest first.
    ///
    /// A run counts only if `wants_run` accepts its id, and `wants_caller` accepts its caller's.
    pub fn queued_runs(
        &self,
        limit: usize,
        wants_run: impl Fn(&str) -> bool,
        wants_caller: impl Fn(&str) -> bool,
    ) -> Result<Vec<Record>> {
        let key_of = |id: &str| RecordIndex::Open(QUEUE).key(Kind::Run.name(), id);
        let id_offset = key_of("").len();
        let mut first_events = Vec::new();
        let is_wanted = |entry: &Result<Entry>| {
            entry.as_ref().map_or(true, |(key, _)| {
                wants_run(&String::from_utf8_lossy(&key[id_offset..]))
            })
        };
        let mut entries =
            layout::walk(self.snapshot, key_of("")..=key_of(LAST_ID)).filter(is_wanted);
        while first_events.len() < limit {
            let page = entries
                .by_ref()
                .take(layout::PAGE.min(limit - first_events.len()));
            let places: Vec<Located> = page
                .map(|entry| layout::decode(&entry?.1))
                .collect::<Result<_>>()?;
            if places.is_empty() {
                break;
            }
            let mut queued: Vec<_> = self
                .first_records(&places)?
                .into_iter()
                .collect::<Result<_>>()?;
            queued.retain(|record| wants_caller(&record.actor));
            first_events.extend(self.run_starts(&queued)?);
        }
        Ok(first_events)
    }

    /// Reads the first event of the run to which each of these events belongs.
    fn run_starts(&self, events: &[Record]) -> Result<Vec<Record>> {
        let index_entry = |event: &Record| {
            let id: String = event.id(Kind::Run).unwrap_or_default();
            Scan::of_key(layout::index(Kind::Run.name(), &event.actor, &id))
        };
        let scans: Vec<_> = events.iter().map(index_entry).collect();
        let locate = |entry: Option<Entry>| {
            layout::decode(
                &entry
                    .ok_or_else(|| damaged("a queued run is not listed"))?
                    .1,
            )
        };
        let places: Vec<Located> = layout::first_entries(self.snapshot, &scans)?
            .map(locate)
            .collect::<Result<_>>()?;
        let check = |(event, first): (&Record, Result<Record>)| match first? {
            first if first.actor == event.actor => Ok(first),
            _ => Err(damaged("an index points at another caller's record")),
        };
        events
            .iter()
            .zip(self.first_records(&places)?)
            .map(check)
            .collect()
    }

    /// Reads a listed record's first event. The chain does not cover the indexes, so that event
    /// itself must name the owner.
    fn with_first_event(
        &self,
        kind: Kind,
        located: Located,
        owner: &str,
    ) -> Result<(Located, Record)> {
        let first = self.record(&located.stream, located.first)?;
        if kind.owner(&first.actor, &located.stream) != owner {
            return Err(damaged("an index points at another caller's record"));
        }
        Ok((located, first))
    }
}
