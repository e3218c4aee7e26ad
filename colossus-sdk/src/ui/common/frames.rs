//! A run as a stream of server-sent events.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use colossus_core::contracts::RunId;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use super::connection::{Connection, Protocol};
use super::error::PageError;
use super::position::Seen;
use crate::api::colossus::Colossus;
use crate::api::watch::Watch;

/// After this much silence a comment is sent, so that no proxy closes the connection.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The body of a response that follows a run. Each item is one whole server-sent event, as text.
///
/// It ends when the run stops. Dropping it does not affect the run. A page that sends a frame's
/// `id` back as `Last-Event-ID` gets what came after that frame.
pub struct Frames {
    headers: &'static [(&'static str, &'static str)],
    frames: BoxStream<'static, String>,
}

impl Frames {
    /// Follows a run. Fails if the caller has no such run, or the run has no such position.
    pub(crate) async fn open<P: Protocol>(
        colossus: &Colossus,
        run: RunId,
        seen: Seen,
        protocol: P,
    ) -> Result<Self, PageError> {
        let runs = colossus.runs();
        if let Some(cursor) = seen.cursor() {
            drop(runs.watch(run, Some(cursor)).await?);
        }
        let watch = runs.watch(run, None).await?;
        let mut connection = Connection::new(run, seen, protocol);
        let first = stream::iter(std::mem::take(&mut connection.frames));
        let rest = stream::unfold((watch, connection), async |(mut watch, mut connection)| {
            let frames = next_frames(&mut watch, &mut connection).await?;
            Some((stream::iter(frames), (watch, connection)))
        });
        Ok(Self {
            headers: P::HEADERS,
            frames: first.chain(rest.flatten()).fuse().boxed(),
        })
    }

    /// Waits for the next frame, and returns `None` after the last.
    #[allow(
        clippy::should_implement_trait,
        reason = "saves apps from importing a stream extension trait"
    )]
    pub async fn next(&mut self) -> Option<String> {
        self.frames.next().await
    }

    /// Returns the names and values of the headers that the response needs.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let of_every_stream = [
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache, no-transform"),
            // Otherwise nginx holds the frames back.
            ("x-accel-buffering", "no"),
        ];
        let of_protocol = self.headers.iter().copied();
        of_every_stream.into_iter().chain(of_protocol)
    }
}

impl Stream for Frames {
    type Item = String;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<String>> {
        self.frames.poll_next_unpin(context)
    }
}

impl fmt::Debug for Frames {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Frames").finish_non_exhaustive()
    }
}

/// Waits for a run's next event and returns its frames, or returns `None` after the last.
async fn next_frames(
    watch: &mut Watch,
    connection: &mut Connection<impl Protocol>,
) -> Option<Vec<String>> {
    if connection.has_ended() {
        return None;
    }
    match tokio::time::timeout(KEEP_ALIVE, watch.next()).await {
        Ok(Some(Ok((cursor, event)))) => connection.add(&cursor, event),
        // The run itself may be well.
        Ok(Some(Err(_)) | None) => connection.interrupt(),
        Err(_) => return Some(vec![":\n\n".into()]),
    }
    Some(std::mem::take(&mut connection.frames))
}
