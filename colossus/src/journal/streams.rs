//! Finds the streams that hold a caller's content, and adds events to streams that nobody drives.

use std::collections::BTreeMap;

use super::batch::RecordChange;
use super::handle::Journal;
use super::layout::{self, Position};
use super::segment::{Segment, StoredRecord};
use super::view::View;
use crate::contracts::{Event, Result, Timestamp};

impl View<'_> {
    /// Reads the log after the sequence `after`, and returns the streams that have content of a
    /// caller whom `is_wanted` accepts, each with that caller's id.
    pub fn streams_written_by(
        &self,
        after: u64,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, String>> {
        let mut streams = BTreeMap::new();
        for entry in layout::walk(self.snapshot, layout::log_from(after + 1)) {
            let (_, value) = entry?;
            let segment: Segment = layout::decode(&value)?;
            if segment.has_event("session.erased") {
                streams.remove(&segment.stream);
            } else if is_wanted(&segment.actor) {
                streams.insert(segment.stream, segment.actor);
            }
        }
        Ok(streams)
    }
}

impl Journal {
    /// Returns the change that adds events at the end of a stream which has no lease. Each event
    /// comes with the ids that it is stored with.
    pub(crate) fn addition(
        &self,
        end: Position,
        actor: &str,
        events: impl IntoIterator<Item = (Event, BTreeMap<String, String>)>,
    ) -> Result<RecordChange> {
        let mut records = Vec::new();
        for (event, context) in events {
            let keys = self.shared.keys();
            records.push(StoredRecord::draft(
                &event,
                context,
                Timestamp::now(),
                keys,
            )?);
        }
        let segment = Segment::new(end.stream, actor.into(), end.version + 1, records);
        Ok(RecordChange(segment))
    }
}
