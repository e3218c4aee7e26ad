use std::pin::Pin;

use colossus_core::agent::{Agent, Halt};
use colossus_core::gateway::Watcher;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::{Colossus, Error, ErrorKind, Result, RunEvent};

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
    pub(crate) fn spawn<F>(colossus: &Colossus, work: impl FnOnce(Agent, Halt, Option<Watcher>) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let ((watcher, events), halt, setup) = (mpsc::unbounded_channel(), Halt::default(), colossus.setup.clone());
        let work = work(colossus.agent.clone(), halt.clone(), Some(watcher));
        let task = tokio::spawn(async move {
            setup.connector.credentials.read_vault().await;
            work.await
        });
        Self { task, outcome: None, events, halt }
    }

    /// The next event, or `None` once it has ended. No event is lost if the future is dropped.
    #[allow(clippy::should_implement_trait, reason = "saves apps from importing a stream extension trait")]
    pub async fn next(&mut self) -> Option<RunEvent> {
        if self.outcome.is_none() {
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => return Some(event),
                ended = &mut self.task => self.outcome = Some(ended.unwrap_or_else(|cause| Err(lost(cause)))),
            }
        }
        self.events.try_recv().ok()
    }

    /// Asks it to stop where it is, as `Interrupted`. What can be resumed after a crash can be after this.
    pub fn stop(&self) {
        self.halt.suspend();
    }
}

pub(crate) fn lost(cause: tokio::task::JoinError) -> Error {
    Error::new(ErrorKind::Interrupted, "the task that drove it stopped").with_source(cause)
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
                None => (&mut underway.task).await.map_err(lost)?,
            }
        })
    }
}
