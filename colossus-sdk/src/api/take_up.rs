//! Takes up the runs that wait in the queue.

use std::pin::Pin;
use std::sync::Arc;

use colossus_core::contracts::{Result, RunInfo};

use super::terms::Resume;
use super::underway::Underway;
use crate::call::{Follower, Target};
use crate::ops;

/// The taking up of queued runs, before it begins. Awaiting it begins it.
#[must_use = "await it"]
pub struct TakeUp {
    target: Target,
    follower: Follower,
}

impl TakeUp {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            follower: Follower::default(),
        }
    }

    /// Gives each run those of its own terms again that could not be stored, such as its tenant's
    /// model. The closure adds them to the [`Resume`], and returns it without awaiting it.
    ///
    /// If it fails, the run stays in the queue and is tried again after 30 seconds.
    pub fn with_terms<F, Fut>(mut self, give: F) -> Self
    where
        F: Fn(RunInfo, Resume) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Resume>> + Send + 'static,
    {
        let target = self.target.clone();
        self.follower.terms_of = Some(Arc::new(move |run| {
            let resume = Resume::new(target.clone(), run.id);
            let giving = give(run, resume);
            Box::pin(async { Ok(giving.await?.follower) })
        }));
        self
    }
}

impl IntoFuture for TakeUp {
    type Output = Result<Underway<()>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if self.follower.terms_of.is_some() {
                self.target
                    .local("give terms to the runs that it takes up")?;
            }
            let take_up = async |target| ops::runs::take_up(&target).await;
            Underway::accepted(&self.target, self.follower, take_up).await
        })
    }
}
