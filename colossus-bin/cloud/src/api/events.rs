//! The two streams that a page follows.

use std::time::Duration;

use axum::response::sse::Event;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::db::schema::{events, tasks};
use crate::http::{Call, Stream};
use crate::problem::Result;

/// How often a stream reads, and checks its member's access, without a signal.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// A project's stream says `changed` this often in any case, since a lease expires with no signal.
const MAX_QUIET: Duration = Duration::from_secs(15);
/// It says so no more often than this, since each has its page read its lists.
const MIN_QUIET: Duration = Duration::from_millis(400);
const BATCH_EVENTS: i64 = 32;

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
        let is_full = batch.len() as i64 == BATCH_EVENTS;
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
        if is_full {
            continue;
        }
        if !is_active {
            return stream.send(Event::default().event("end").data("{}")).await;
        }
        let next_poll = Instant::now() + POLL_INTERVAL;
        while let Ok(Some(live)) = timeout_at(next_poll, signals.next()).await {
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
    let batch = events::table
        .filter(events::task_id.eq(stream.id))
        .filter(events::number.gt(after))
        .order(events::number)
        .limit(BATCH_EVENTS)
        .select((events::number, events::event));
    Ok((is_active == Some(true), batch.load(db).await?))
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
