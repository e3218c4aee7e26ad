//! The handle for a caller's recorded runs.

use colossus_core::contracts::{Replay, Result, RunId, RunInfo, RunStatus, TimelineEntry};

use super::list::{Filter, List};
use super::run::RunBuilder;
use super::take_up::TakeUp;
use super::terms::Resume;
use super::watch::Watch;
use crate::base::run_reply::RunReply;
use crate::call::Target;
use crate::ops;

/// Lists, follows, cancels and resumes one caller's runs. [`Colossus::run`](crate::Colossus::run)
/// starts a new run.
///
/// A method that takes an id fails with `NotFound` unless the run is the caller's. Most also reach
/// the runs of the callers within this one; `regenerate`, `steer`, `undo` and `replay` do not.
#[derive(Clone, Debug)]
pub struct Runs(pub(crate) Target);

impl Runs {
    /// Lists the caller's runs, newest first.
    pub fn list(&self) -> List<RunInfo, RunId> {
        List::filtered(
            &self.0,
            |run| run.id,
            |target, limit, before, Filter { within, status, .. }| async move {
                let runs = ops::runs::list(&target, limit, before, within, status).await?;
                Ok(runs.into_iter().map(RunReply::into_run).collect())
            },
        )
    }

    /// Returns the prompts of the latest `limit` runs, newest first. It leaves out the runs of
    /// goals, child agents and workflows.
    pub async fn prompts(&self, limit: usize) -> Result<Vec<String>> {
        ops::runs::prompts(&self.0, limit).await
    }

    /// Describes the run with this id. A run that failed is no error here: [`RunInfo::error`] says
    /// why it did.
    pub async fn get(&self, id: RunId) -> Result<RunInfo> {
        Ok(ops::runs::get(&self.0, id).await?.into_run())
    }

    /// Follows a run's events, whichever process drives it. The stream begins at the run's
    /// start, or after the event whose cursor is `after`.
    pub async fn watch(&self, id: RunId, after: Option<&str>) -> Result<Watch> {
        Watch::open(&self.0, id, after.map(Into::into)).await
    }

    /// Lists a run's effects and denials in order, with how long each took and what each model call
    /// used.
    pub async fn timeline(&self, id: RunId) -> Result<Vec<TimelineEntry>> {
        ops::runs::timeline(&self.0, id).await
    }

    /// Cancels a run and its child agents, whichever process drives them. Returns the run once it
    /// has stopped.
    pub async fn cancel(&self, id: RunId) -> Result<RunInfo> {
        Ok(ops::runs::cancel(&self.0, id).await?.into_run())
    }

    /// Sends a message into a run, whichever process drives it, as
    /// [`Run::steer`](crate::Run::steer) does. Returns once the message is durable, and fails if
    /// the run has ended.
    pub async fn steer(&self, id: RunId, message: impl Into<String>) -> Result<()> {
        ops::runs::steer(&self.0, id, message.into()).await
    }

    /// Prepares to continue a session's latest run. That may be a parked run whose approvals have
    /// been answered. It may also be a run that failed or was interrupted, which gets its turns and
    /// its budget afresh.
    ///
    /// Awaiting it fails if this process lacks the run's tools, or a model for its role.
    pub fn resume(&self, id: RunId) -> Resume {
        Resume::new(self.0.clone(), id)
    }

    /// Prepares a run that answers an earlier run's prompt again. See [`RunBuilder::replacing`].
    pub fn regenerate(&self, id: RunId) -> RunBuilder {
        RunBuilder::new(self.0.clone(), String::new()).replacing(id)
    }

    /// Takes up the queued runs of this caller and of those within it, now and later, and drives up
    /// to 64 at once. Those are the runs that a [drain](crate::Colossus::drain) has left, that were
    /// [queued](RunBuilder::queue), or whose approval has expired or was
    /// [answered with `queue`](crate::Answering::queue).
    ///
    /// A run that this process starts from then on is queued too if the process dies.
    ///
    /// Await it, and keep the result for as long as the process serves. It ends with a drain or a
    /// shutdown. Its events are notices of the runs that this process cannot take.
    pub fn take_up(&self) -> TakeUp {
        TakeUp::new(self.0.clone())
    }

    /// Puts back the files that a run's file tools and commands changed, as the action
    /// `filesystem.write`.
    ///
    /// If any of those files has changed since, it fails with `Conflict` and touches none.
    #[cfg(feature = "files")]
    pub async fn undo(&self, id: RunId) -> Result<colossus_core::contracts::Undone> {
        ops::undo::undo(&self.0, id).await
    }

    /// Runs the loop again with this handle's instructions, tools and rules, against the replies
    /// and results that a run recorded. It calls no model and no tool, and stores nothing.
    pub async fn replay(&self, id: RunId) -> Result<Replay> {
        ops::runs::replay(&self.0, id).await
    }
}

impl List<RunInfo, RunId> {
    /// Adds the runs of all the callers within this one.
    pub fn within(mut self) -> Self {
        self.filter.within = true;
        self
    }

    /// Keeps only the runs with this status. That reads runs until it has a page of them.
    pub fn status(mut self, status: RunStatus) -> Self {
        self.filter.status = Some(status);
        self
    }
}
