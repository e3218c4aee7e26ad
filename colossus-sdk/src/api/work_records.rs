//! The handle for a caller's records of work. `docs/work.md` describes each kind.

use std::marker::PhantomData;

use colossus_core::contracts::{
    DecisionId, DecisionInfo, JobId, JobInfo, PlanId, PlanInfo, Result, SessionId, TaskId,
    TaskInfo, TaskStatus,
};

use super::list::List;
use super::run::RunBuilder;
use super::underway::Underway;
use crate::call::Target;
use crate::ops;
use crate::ops::records::Record;

/// The handle for one caller's records of one kind, such as tasks, plans or goals.
///
/// A method that takes an id fails with `NotFound` if the record does not exist or is another
/// caller's.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let goal = colossus.goals().create("Make the tests pass").max_iterations(10).await?;
/// println!("{}", colossus.goals().pursue(goal.id).await?.status);
/// let tasks = colossus.tasks().in_session(goal.session_id).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Records<T> {
    pub(crate) target: Target,
    kind: PhantomData<fn() -> T>,
}

impl<T> Records<T> {
    pub(crate) fn new(target: &Target) -> Self {
        Self {
            target: target.clone(),
            kind: PhantomData,
        }
    }
}

#[expect(private_bounds, reason = "only the SDK has kinds of record")]
impl<T: Record> Records<T> {
    /// Lists the caller's records of this kind, newest first.
    pub fn list(&self) -> List<T, T::Id> {
        self.within(None)
    }

    /// Describes the record with this id.
    pub async fn get(&self, id: T::Id) -> Result<T> {
        T::get(&self.target, id).await
    }

    fn within(&self, session: Option<SessionId>) -> List<T, T::Id> {
        let read_page = move |target, limit, before| async move {
            T::list(&target, session, limit, before).await
        };
        List::new(&self.target, T::page_id, read_page)
    }
}

/// The kinds that belong to a session.
trait OfSession: Record {}

impl OfSession for DecisionInfo {}
impl OfSession for colossus_core::contracts::GoalInfo {}
impl OfSession for JobInfo {}
impl OfSession for PlanInfo {}
impl OfSession for TaskInfo {}

#[expect(private_bounds, reason = "only the SDK has kinds of record")]
impl<T: OfSession> Records<T> {
    /// Lists the tasks, decisions, plans, goals or jobs of one session.
    pub fn in_session(&self, id: SessionId) -> List<T, T::Id> {
        self.within(Some(id))
    }
}

impl Records<TaskInfo> {
    /// Adds a pending task to a session. It fails if `text` is over 4 KiB.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<TaskInfo> {
        ops::tasks::create(&self.target, session, text.into()).await
    }

    /// Changes a task's status, its text, or both.
    pub async fn update(
        &self,
        id: TaskId,
        status: Option<TaskStatus>,
        text: Option<&str>,
    ) -> Result<TaskInfo> {
        ops::tasks::update(&self.target, id, status, text.map(Into::into)).await
    }
}

impl Records<DecisionInfo> {
    /// Adds a decision to a session. It fails if `text` is over 4 KiB.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<DecisionInfo> {
        ops::decisions::create(&self.target, session, text.into()).await
    }

    /// Replaces an active decision with a new one, and returns the new one.
    pub async fn supersede(&self, id: DecisionId, text: &str) -> Result<DecisionInfo> {
        ops::decisions::supersede(&self.target, id, text.into()).await
    }

    /// Withdraws an active decision.
    pub async fn archive(&self, id: DecisionId) -> Result<DecisionInfo> {
        ops::decisions::archive(&self.target, id).await
    }
}

/// To have a model draft a plan, use [`RunBuilder::plan`].
impl Records<PlanInfo> {
    /// Adds a draft plan that the host wrote to a session. It fails if `text` is over 256 KiB.
    pub async fn create(&self, session: SessionId, text: &str) -> Result<PlanInfo> {
        ops::plans::create(&self.target, session, text.into()).await
    }

    /// Makes a plan's next revision, which is a draft again.
    pub async fn edit(&self, id: PlanId, text: &str) -> Result<PlanInfo> {
        ops::plans::edit(&self.target, id, text.into()).await
    }

    /// Approves the revision of a plan that the approver has read. It fails with `Conflict` if
    /// there is a later revision.
    pub async fn approve(&self, id: PlanId, revision: u32) -> Result<PlanInfo> {
        ops::plans::approve(&self.target, id, Some(revision)).await
    }

    /// Discards a plan, so that it can never be executed.
    pub async fn discard(&self, id: PlanId) -> Result<PlanInfo> {
        ops::plans::discard(&self.target, id).await
    }

    /// Prepares a run that carries out an approved plan. Starting the run uses the plan up. The
    /// plan's approval grants the run nothing more than any other has.
    pub fn execute(&self, id: PlanId) -> RunBuilder {
        let mut run = RunBuilder::new(self.target.clone(), String::new());
        run.request.execute_plan_id = Some(id);
        run
    }
}

impl Records<JobInfo> {
    /// Records a job with no parent, for [`drain`](Self::drain) to run. `agent` names the agent
    /// that does it, and with `None` a plain one does.
    pub async fn queue(&self, task: &str, agent: Option<&str>) -> Result<JobInfo> {
        ops::agents::queue(&self.target, task.into(), agent.map(Into::into)).await
    }

    /// Runs the jobs that are queued or interrupted and have no live or parked parent, also those
    /// of narrower callers. Its result is the jobs that it took up.
    pub fn drain(&self) -> Underway<Vec<JobInfo>> {
        Underway::call(&self.target, async |target| {
            ops::agents::drain(&target).await
        })
    }

    /// Cancels a job, whichever process runs it.
    pub async fn cancel(&self, id: JobId) -> Result<JobInfo> {
        ops::agents::cancel(&self.target, id).await
    }

    /// Queues a job that stopped without a result, so that it starts afresh at the next drain. It
    /// may do again what it had already done.
    pub async fn requeue(&self, id: JobId) -> Result<JobInfo> {
        ops::agents::requeue(&self.target, id).await
    }
}
