use std::pin::Pin;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use crate::{Result, RunEvent};

/// A run's durable events, in order, up to [`RunEvent::Finished`]. Each comes with a cursor, after which another watch
/// goes on with no gap and no repeat. However slowly it is read, it never holds the run up.
///
/// Text comes as it is committed, about once a second. Progress, notices and retries are not stored, so only a [`Run`](crate::Run) has them.
pub struct Watch(pub(crate) BoxStream<'static, Result<(String, RunEvent)>>);

impl Watch {
    pub(crate) fn local(watch: colossus_core::agent::Watch) -> Self {
        Self(
            stream::try_unfold(watch, async |mut watch| Ok(watch.next().await?.map(|event| (event, watch))))
                .fuse()
                .boxed(),
        )
    }

    /// The next event after its cursor, or `None` after the last. No event is lost if the future is dropped.
    #[allow(clippy::should_implement_trait, reason = "saves apps from importing a stream extension trait")]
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
