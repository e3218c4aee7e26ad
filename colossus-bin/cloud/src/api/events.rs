//! The two streams that a page follows.

use std::time::Duration;

use axum::response::sse::Event;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::db::schema::{events, tasks};
use crate::db::signals::Heard;
use crate::http::{Call, Stream};
use crate::problem::Result;

/// How often a stream reads, and checks its member's access, without a signal.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// A project's stream says `changed` this often in any case, since a lease expires with no signal.
const MAX_QUIET: Duration = Duration::from_secs(15);
/// It says so no more often than this, since each has its page read its lists.
const MIN_QUIET: Duration = Duration::from_secs(1);
const BATCH_EVENTS: i64 = 256;
/// A batch ends with the event that takes it past this.
const BATCH_BYTES: i32 = 256 << 10;

diesel::define_sql_function!(fn octet_length(text: diesel::sql_types::Text) -> diesel::sql_types::Integer);

pub(super) async fn find_task(call: &mut Call, (): ()) -> Result<()> {
    super::threads::find_task(call, call.id).await.map(drop)
}

pub(super) async fn find_nothing(_: &mut Call, (): ()) -> Result<()> {
    Ok(())
}

pub(super) async fn of_task(stream: Stream) -> Result<()> {
    let mut signals = stream.replica.signals.subscribe(stream.id);
    let mut last_number = stream.last_event_id;
    loop {
        let (is_active, batch) = read_events(&stream, last_number).await?;
        let has_events = !batch.is_empty();
        for (number, event) in batch {
            stream
                .send(
                    Event::default()
                        .event("stored")
                        .id(number.to_string())
                        .data(event),
                )
                .await?;
            last_number = number;
        }
        if has_events {
            continue;
        }
        if !is_active {
            return stream.send(Event::default().event("end").data("{}")).await;
        }
        let next_poll = Instant::now() + POLL_INTERVAL;
        while let Ok(Heard::Text(live)) = timeout_at(next_poll, signals.next()).await {
            if live.after == last_number.unsigned_abs() {
                stream
                    .send(
                        Event::default()
                            .event("live")
                            .data(serde_json::to_string(&*live)?),
                    )
                    .await?;
            }
        }
    }
}

/// Returns whether the task may get more events, and those after a number.
async fn read_events(stream: &Stream, after: i64) -> Result<(bool, Vec<(i64, String)>)> {
    let db = &mut *stream.replica.database.connection().await?;
    stream.check_access(db).await?;
    // This is read first, so a task that has ended has all its events in the next read.
    let is_active = tasks::table
        .find(stream.id)
        .select(tasks::is_active)
        .first(db)
        .await
        .optional()?;
    let later = events::table
        .filter(events::task_id.eq(stream.id))
        .filter(events::number.gt(after))
        .order(events::number);
    let sizes: Vec<i32> = later
        .limit(BATCH_EVENTS)
        .select(octet_length(events::event))
        .load(db)
        .await?;
    let mut bytes = 0;
    let count = sizes.iter().take_while(|size| {
        let has_room = bytes < BATCH_BYTES;
        bytes += **size;
        has_room
    });
    let batch = match count.count() {
        0 => Vec::new(),
        count => {
            later
                .limit(count as i64)
                .select((events::number, events::event))
                .load(db)
                .await?
        }
    };
    Ok((is_active == Some(true), batch))
}

pub(super) async fn of_project(stream: Stream) -> Result<()> {
    let mut signals = stream.replica.signals.subscribe(stream.project);
    loop {
        signals.skip_all();
        stream
            .check_access(&mut *stream.replica.database.connection().await?)
            .await?;
        stream
            .send(Event::default().event("changed").data("{}"))
            .await?;
        sleep(MIN_QUIET).await;
        let _ = timeout(MAX_QUIET, signals.next()).await;
    }
}
