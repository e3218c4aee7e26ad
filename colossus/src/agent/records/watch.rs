//! Follows a run's events from any cursor, in any process.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};

use super::cursor::{Cursor, Place};
use super::event_feed::EventFeed;
use super::reader::Reader;
use super::run_info::{branch_of, has_stopped};
use super::store::RecordStore;
use crate::agent::state::AnswerForm;
use crate::contracts::{
    Error, ErrorKind, Event, Probe, Result, RunEvent, RunId, RunInfo, RunStatus, Scope,
};
use crate::gateway::Following;
use crate::journal::{Kind, Record, misplaced};

/// About how many records are read at once.
const BATCH_RECORDS: u64 = 256;

/// The start of a cursor that is in the run's branch.
const IN_BRANCH: &str = "b";

/// A reader of one run's events, which waits for those that are still to come.
///
/// It reads the journal. If this runtime drives the run, it also reads the reply that is arriving.
pub struct Watch {
    records: RecordStore,
    id: RunId,
    /// The part of the run that is being read.
    part: Part,
    /// The branch to go on in, once the events that are ready have been taken.
    next_part: Option<(Part, Cursor)>,
    feed: EventFeed,
    /// The version of the first record that has not been read.
    next_version: u64,
    /// Completes once the journal may have more. It is `None` while the journal is to be read.
    journal_change: Option<BoxFuture<'static, ()>>,
    following: Option<Following>,
    is_finished: bool,
    /// True if this runtime is closing and does not drive the run, so that a server can stop.
    must_reconnect: bool,
}

/// The records of a run that are in one stream: its session's, or its branch's.
struct Part {
    /// The id that the run has there.
    id: RunId,
    stream: String,
}

/// Some consecutive records of a run.
struct Batch {
    records: Vec<Record>,
    last_version: u64,
    /// True if the run has no later record yet.
    is_latest: bool,
    /// The run, if it has stopped after these records.
    finished: Option<RunInfo>,
    /// The branch in which the run goes on after these records, and where its new records begin.
    next_part: Option<(Part, Cursor)>,
    /// True if some process holds the stream's lease.
    is_leased: bool,
}

impl RecordStore {
    /// Follows a run from its start, or from after a cursor that came with one of its events.
    pub async fn watch(&self, id: RunId, after: Option<&str>) -> Result<Watch> {
        self.caller.require(Scope::RunsRead)?;
        let in_branch = after.and_then(|text| text.strip_prefix(IN_BRANCH));
        let part_id = match in_branch {
            Some(_) => self.current_id(id).await?,
            None => id,
        };
        if in_branch.is_some() && part_id == id {
            return Err(unknown_cursor());
        }
        let after = in_branch
            .or(after)
            .map(|text| Cursor::parse(text).ok_or_else(unknown_cursor));
        let after = after.transpose()?;
        let locate = self.find(Kind::Run, part_id, move |view, located, first| {
            let after = after.unwrap_or(Cursor {
                version: located.first,
                place: Place::Event(0),
            });
            let last_version = view.position(&located.stream)?.version;
            if !(located.first..=last_version).contains(&after.version) {
                return Err(unknown_cursor());
            }
            Ok((located.stream, after, answer_form(first)?))
        });
        let (stream, after, form) = locate.await?;
        Ok(Watch {
            records: self.clone(),
            id,
            part: Part {
                id: part_id,
                stream,
            },
            next_part: None,
            feed: EventFeed::new(after, form),
            next_version: after.version,
            journal_change: None,
            following: None,
            is_finished: false,
            must_reconnect: false,
        })
    }
}

impl Watch {
    /// Returns the next event with its cursor, or `None` after `Finished`. No event is lost if the
    /// future is dropped.
    pub async fn next(&mut self) -> Result<Option<(String, RunEvent)>> {
        while self.feed.ready.is_empty() && !self.is_finished {
            if let Some((part, after)) = self.next_part.take() {
                self.part = part;
                self.feed.restart(after);
                self.next_version = after.version;
                self.journal_change = None;
            }
            if self.must_reconnect {
                let cause = "this process is shutting down, and the run goes on elsewhere";
                return Err(Error::new(ErrorKind::Interrupted, cause)
                    .with_remedy("watch it again from the last cursor, in another process"));
            }
            // Made before the reply is looked at, so that no growth between the two is missed.
            let growth = self.following.as_ref().map(Following::growth);
            self.show_live_reply();
            let Some(journal_change) = &mut self.journal_change else {
                self.read_journal().await?;
                continue;
            };
            if self.feed.ready.is_empty() {
                tokio::select! {
                    () = journal_change => self.journal_change = None,
                    Some(()) = OptionFuture::from(growth) => {}
                }
            }
        }
        let next = self.feed.ready.pop_front();
        let prefix = if self.part.id == self.id {
            ""
        } else {
            IN_BRANCH
        };
        Ok(next.map(|(cursor, event)| (format!("{prefix}{cursor}"), event)))
    }

    fn show_live_reply(&mut self) {
        let Some((following, turn)) = self.following.as_ref().zip(self.feed.open_turn()) else {
            return;
        };
        let current = following.current();
        // A reply that was asked for after the turn began is a later turn's.
        if current.asked_at < turn {
            self.feed.show_live(&current.reply);
        }
    }

    /// Gives the feed the next records.
    async fn read_journal(&mut self) -> Result<()> {
        let storage = &self.records.storage;
        match (
            storage.local_drivers.live_reply(&self.part.stream),
            &self.following,
        ) {
            (Some(live), Some(following)) if following.is_of(&live) => {}
            (live, _) => self.following = live.map(|live| live.follow()),
        }
        // Made before the read, so that no change between the two is missed.
        let is_elsewhere = self.following.is_none();
        let changed = storage.journal.changed(&self.part.stream, is_elsewhere);

        let id = self.id;
        let part_id = self.part.id;
        let first = self.next_version;
        let reading = self
            .records
            .read(move |reader| read_batch(reader, id, part_id, first));
        let batch = reading.await?;

        self.next_version = first.max(batch.last_version + 1);
        for record in batch.records {
            self.feed.add(record);
        }
        if let Some(run) = batch.finished {
            self.feed.finish(batch.last_version, run);
            self.is_finished = true;
            self.following = None;
        }
        if batch.is_latest {
            let is_driven_here = self.following.is_some() && batch.is_leased;
            let is_closing = self.records.storage.local_drivers.is_closing();
            self.must_reconnect = is_closing && !is_driven_here && batch.next_part.is_none();
            self.journal_change = Some(changed.boxed());
        }
        self.next_part = batch.next_part;
        Ok(())
    }
}

fn unknown_cursor() -> Error {
    Error::new(ErrorKind::InvalidInput, "that is no cursor of this run")
        .with_remedy("pass one that came with its events, or none")
}

/// Returns the form of the answer of the run that begins with this record.
fn answer_form(first: Record) -> Result<AnswerForm> {
    let Event::RunStarted(start) = first.event else {
        return Err(misplaced());
    };
    let schema = start.output_schema.as_deref();
    let schema = schema.and_then(|schema| serde_json::from_str(schema).ok());
    Ok(schema.map_or(AnswerForm::Words, |schema| AnswerForm::of(&schema)))
}

/// Reads the records of one part of a run, from version `first` on.
fn read_batch(reader: Reader<'_>, id: RunId, part_id: RunId, first: u64) -> Result<Batch> {
    let view = reader.view;
    let (located, _) = view.find(Kind::Run, reader.actor, &part_id.to_string())?;
    let has_stopped = has_stopped(view, &located)?;
    let position = view.position(&located.stream)?;
    let latest_version = if has_stopped {
        located.last
    } else {
        position.version
    };
    let last_version = latest_version.min(first + BATCH_RECORDS);

    let mut records = Vec::new();
    view.each(&located.stream, first..=last_version, |record| {
        records.push(record)
    })?;

    let is_latest = last_version == latest_version;
    let may_be_finished = is_latest
        && (has_stopped || (position.lease.is_some() && !reader.is_driven(&located.stream)?));
    let mut finished = None;
    let mut next_part = None;
    if may_be_finished && let Some(branch) = branch_of(view, &located)? {
        let (rest, _) = view.find(Kind::Run, reader.actor, &branch.run.to_string())?;
        let part = Part {
            id: branch.run,
            stream: rest.stream,
        };
        let after = Cursor {
            version: branch.copied_until,
            place: Place::Event(0),
        };
        next_part = Some((part, after));
    } else if may_be_finished {
        let run = reader.run(id)?;
        finished = run.filter(|run| !matches!(run.status, RunStatus::Running | RunStatus::Queued));
    }
    Ok(Batch {
        records,
        last_version,
        is_latest,
        finished,
        next_part,
        is_leased: position.lease.is_some(),
    })
}
