//! A handle on work that goes on in the background.

use std::pin::Pin;

use colossus_core::agent::Halt;
use colossus_core::contracts::{Error, ErrorKind, Result, RunEvent};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::base::task_stopped;
use crate::call::{Follower, Target};

/// Work in progress that is more than one run, such as a goal. Await it to skip to its end.
///
/// Its events are those of its runs, and notices of its own. Dropping it [stops](Self::stop) it.
#[must_use = "dropping it stops it"]
pub struct Underway<T> {
    task: JoinHandle<Result<T>>,
    outcome: Option<Result<T>>,
    events: mpsc::UnboundedReceiver<RunEvent>,
    halt: Halt,
}

impl<T: Send + 'static> Underway<T> {
    /// Starts `work` in a task. It gets the follower to report to, and to be stopped by.
    pub(crate) fn spawn<F>(work: impl FnOnce(Follower) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (event_sender, events) = mpsc::unbounded_channel();
        let follower = Follower {
            events: Some(event_sender),
            ..Follower::default()
        };
        let halt = follower.halt.clone();
        Self {
            task: tokio::spawn(work(follower)),
            outcome: None,
            events,
            halt,
        }
    }

    /// Starts the operation that `call` makes on the target which it is given.
    pub(crate) fn call<F>(target: &Target, call: impl FnOnce(Target) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self::spawn(|follower| call(target.followed_by(follower)))
    }

    /// Starts an operation as `call` does, and returns once it has been accepted.
    pub(crate) async fn accepted<F>(
        target: &Target,
        own: Follower,
        call: impl FnOnce(Target) -> F,
    ) -> Result<Self>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (beginning, mut begun) = mpsc::unbounded_channel();
        let underway = Self::spawn(|follower| {
            call(target.followed_by(Follower {
                events: follower.events,
                halt: follower.halt,
                beginning: Some(beginning),
                ..own
            }))
        });
        if begun.recv().await.is_some() {
            return Ok(underway);
        }
        underway.await?;
        Err(Error::new(
            ErrorKind::Interrupted,
            "the work ended before it began",
        ))
    }

    /// Waits for the next event, and returns `None` once the work has ended. No event is lost if
    /// the future is dropped.
    #[allow(
        clippy::should_implement_trait,
        reason = "saves apps from importing a stream extension trait"
    )]
    pub async fn next(&mut self) -> Option<RunEvent> {
        if self.outcome.is_none() {
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => return Some(event),
                ended = &mut self.task => {
                    self.outcome = Some(ended.unwrap_or_else(|cause| Err(task_stopped(cause))));
                }
            }
        }
        self.events.try_recv().ok()
    }

    /// Asks the work to stop where it is, as `Interrupted`. Whatever can be resumed after a crash
    /// can also be resumed after this.
    pub fn stop(&self) {
        self.halt.suspend();
    }
}

impl<T> Drop for Underway<T> {
    fn drop(&mut self) {
        self.halt.suspend();
    }
}

impl<T: Send + 'static> IntoFuture for Underway<T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        self.events.close();
        Box::pin(async move {
            let underway = &mut self;
            match underway.outcome.take() {
                Some(outcome) => outcome,
                None => (&mut underway.task).await.map_err(task_stopped)?,
            }
        })
    }
}
