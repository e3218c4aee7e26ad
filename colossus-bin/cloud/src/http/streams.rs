//! Server-sent events for a member, for as long as they are one and their browser keeps up.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::sync::mpsc::error::SendTimeoutError;
use tokio::sync::{Semaphore, mpsc};
use uuid::Uuid;

use super::Call;
use super::sessions::{Session, authorize};
use crate::db::Connection;
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, lock};
use crate::work::Permission;

/// The most that one user can have open on one replica.
const MAX_STREAMS: usize = 64;
/// How long a browser may leave an event unread.
const READ_TIME: Duration = Duration::from_secs(10);

/// The sending end of a stream.
pub struct Stream {
    pub replica: Arc<Replica>,
    pub project: Uuid,
    pub id: Uuid,
    /// What the browser has had already, or 0.
    pub last_event_id: i64,
    session: Session,
    events: mpsc::Sender<Event>,
}

/// Starts `produce` in a task. When that ends, so does the response, and the browser asks again.
pub(super) fn open<Work>(
    call: &Call,
    session: Session,
    headers: &HeaderMap,
    produce: fn(Stream) -> Work,
) -> Result<Response>
where
    Work: Future<Output = Result<()>> + Send + 'static,
{
    let replica = call.replica.clone();
    let slots = lock(&replica.stream_slots)
        .entry(call.user.id)
        .or_insert_with(|| Arc::new(Semaphore::new(MAX_STREAMS)))
        .clone();
    let too_many = |_| {
        Problem::new(
            Kind::RateLimited,
            format!("you have {MAX_STREAMS} streams open; close some pages"),
        )
    };
    let slot = slots.try_acquire_owned().map_err(too_many)?;

    let (events, mut receiver) = mpsc::channel(1);
    let producing = produce(Stream {
        replica: replica.clone(),
        project: call.project,
        id: call.id,
        last_event_id: last_event_id(headers)?,
        session,
        events: events.clone(),
    });
    tokio::spawn(async move {
        tokio::select! {
            ended = producing => ended.unwrap_or_else(|problem| problem.log()),
            () = events.closed() => {}
            () = replica.draining.cancelled() => {}
        }
    });
    let body = stream::poll_fn(move |context| {
        let _held = &slot;
        receiver
            .poll_recv(context)
            .map(|event| event.map(Ok::<_, Infallible>))
    });
    // The header keeps nginx from holding events back.
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(body).keep_alive(KeepAlive::default()),
    )
        .into_response())
}

fn last_event_id(headers: &HeaderMap) -> Result<i64> {
    let Some(given) = headers.get("last-event-id") else {
        return Ok(0);
    };
    let number = given.to_str().ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| {
        Problem::invalid("Last-Event-ID is not the id of an event; leave it out to begin again")
    })
}

pub(super) fn count(replica: &Replica) -> usize {
    let all = lock(&replica.stream_slots);
    all.values()
        .map(|slots| MAX_STREAMS - slots.available_permits())
        .sum()
}

impl Stream {
    /// Fails if the session has ended, or its user may no longer read the project.
    pub async fn check_access(&self, db: &mut Connection) -> Result<()> {
        let user = self.session.user(&self.replica, db).await?;
        authorize(db, &user, self.project, Permission::Read)
            .await
            .map(drop)
    }

    pub async fn send(&self, event: Event) -> Result<()> {
        let sent = self.events.send_timeout(event, READ_TIME).await;
        if let Err(SendTimeoutError::Timeout(_)) = sent {
            self.replica.metrics.dropped_streams.add_one();
        }
        sent.map_err(|_| Problem::new(Kind::Unavailable, "the browser does not read"))
    }
}
