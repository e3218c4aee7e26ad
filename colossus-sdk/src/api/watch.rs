//! A stream of a run's events, each with a cursor.

use std::pin::Pin;

use colossus_core::contracts::{Result, RunEvent, RunId};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::base::task_stopped;
use crate::call::{Follower, Target};
use crate::ops;

/// A stream of a run's events, in order, up to [`RunEvent::Finished`]. However slowly it is
/// read, it never holds the run up.
///
/// Each event comes with a cursor. Another watch can go on after that cursor, with no gap and no
/// repeat.
///
/// In the process that drives the run, a reply comes as the model writes it. In any other, it comes
/// as it is committed, about once a second. Progress, notices and retries are not stored, so only a
/// [`Run`](crate::Run) has them.
pub struct Watch(pub(crate) BoxStream<'static, Result<(String, RunEvent)>>);

impl Watch {
    /// Starts the operation `runs.watch`, and returns once it has accepted the run and the cursor.
    pub(crate) async fn open(target: &Target, id: RunId, after: Option<String>) -> Result<Self> {
        let (event_sender, events) = mpsc::channel(1);
        let (beginning_sender, mut beginning) = mpsc::unbounded_channel();
        let target = target.followed_by(Follower {
            stored_events: Some(event_sender),
            beginning: Some(beginning_sender),
            ..Follower::default()
        });
        // A set, because dropping it ends the task.
        let mut call = JoinSet::new();
        call.spawn(async move { ops::runs::watch(&target, id, after).await });
        if beginning.recv().await.is_none() {
            outcome(&mut call).await?;
        }

        let next = async |(mut events, mut call): (mpsc::Receiver<_>, JoinSet<_>)| {
            if let Some(event) = events.recv().await {
                return Ok(Some((event, (events, call))));
            }
            outcome(&mut call).await.map(|()| None)
        };
        let stream = stream::try_unfold((events, call), next);
        Ok(Self(stream.fuse().boxed()))
    }

    /// Waits for the next event, and returns its cursor and the event, or `None` after the last. No
    /// event is lost if the future is dropped.
    #[allow(
        clippy::should_implement_trait,
        reason = "saves apps from importing a stream extension trait"
    )]
    pub async fn next(&mut self) -> Option<Result<(String, RunEvent)>> {
        self.0.next().await
    }
}

impl Stream for Watch {
    type Item = Result<(String, RunEvent)>;

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

/// Waits for the end of a watch's call.
async fn outcome(call: &mut JoinSet<Result<()>>) -> Result<()> {
    match call.join_next().await {
        Some(ended) => ended.map_err(task_stopped)?,
        None => Ok(()),
    }
}
