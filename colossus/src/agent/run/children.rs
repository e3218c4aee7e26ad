//! A run's child agents. They go on beside it, and it does not end before they have stopped.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use tracing::Instrument;

use super::runner::Runner;
use super::scheduler::Scheduler;
use crate::agent::leases::Halt;
use crate::agent::state::interrupted;
use crate::contracts::{Budget, Error, ErrorKind, JobId, JobInfo, JobStatus, Result, Spent};
use crate::domain::lock;
use crate::gateway::{ChildAgents, ChildTerms, Watcher};

/// The child agents of one run.
pub(super) struct Children {
    runner: Runner,
    watcher: Option<Watcher>,
    /// The instructions and the whole budget of the parent, once it is being driven.
    pub parent_terms: OnceLock<ChildTerms>,
    /// `None` until the first child is scheduled, which most runs never do.
    scheduled: Mutex<Option<Scheduled>>,
}

struct Scheduled {
    scheduler: Scheduler,
    children: BTreeMap<JobId, Child>,
}

struct Child {
    /// Its part of the parent's budget.
    budget: Budget,
    /// Completes once it has ended or parked.
    stopped: Shared<BoxFuture<'static, Result<JobInfo>>>,
}

impl Child {
    /// Returns what it has used if it has stopped, and otherwise its whole budget.
    fn spent(&self) -> Spent {
        match self.stopped.clone().now_or_never() {
            Some(Ok(job)) => job.usage.spent(),
            _ => self.budget.all_spent(),
        }
    }
}

impl Children {
    pub fn new(runner: Runner, watcher: Option<Watcher>) -> Self {
        Self {
            runner,
            watcher,
            parent_terms: OnceLock::new(),
            scheduled: Mutex::new(None),
        }
    }

    /// Adds what the children have used, or may still use, to what their parent has spent.
    pub fn total_spent(&self, parent_spent: Spent) -> Spent {
        let mut total = parent_spent;
        if let Some(scheduled) = &*lock(&self.scheduled) {
            for child in scheduled.children.values() {
                total += child.spent();
            }
        }
        total
    }

    /// Stops the children that are left when their parent ends with `cause`. If the parent can be
    /// resumed with its budget intact, so can they. Otherwise they are cancelled.
    pub async fn stop_all(&self, cause: Option<&Error>) {
        let Some(Scheduled {
            scheduler,
            children,
        }) = lock(&self.scheduled).take()
        else {
            return;
        };
        match cause.map(Error::kind) {
            Some(
                ErrorKind::Cancelled
                | ErrorKind::Deadline
                | ErrorKind::TokenBudget
                | ErrorKind::CostBudget,
            ) => scheduler.halt.cancel(),
            _ => scheduler.halt.suspend(),
        }
        let stopped = join_all(children.into_values().map(|child| child.stopped)).await;
        for job in stopped.into_iter().flatten() {
            // A parked child has no task left to notice the cancellation.
            if !job.status.has_ended() && !scheduler.halt.is_suspended() {
                let _ = scheduler.supervise(job.id).await;
            }
        }
    }
}

impl ChildAgents for Children {
    fn next_child_terms(&self, parent_spent: Spent, delegations: u64) -> ChildTerms {
        let Some(parent) = self.parent_terms.get() else {
            // Outside a run there is no parent to share with.
            return ChildTerms {
                instructions_at: None,
                budget: self.runner.runtime.limits.budget,
            };
        };
        let shares = delegations.max(1) + 1; // The parent keeps one.
        ChildTerms {
            budget: parent.budget.share(self.total_spent(parent_spent), shares),
            ..*parent
        }
    }

    fn schedule(&self, id: JobId, budget: Budget) {
        let mut scheduled = lock(&self.scheduled);
        let scheduled = scheduled.get_or_insert_with(|| Scheduled {
            scheduler: Scheduler::new(self.runner.clone(), Halt::default(), self.watcher.clone()),
            children: BTreeMap::new(),
        });
        let task = tokio::spawn(scheduled.scheduler.supervise(id).in_current_span());
        let stopped = task
            .map(|ended| ended.unwrap_or_else(|_| Err(interrupted())))
            .boxed()
            .shared();
        scheduled.children.insert(id, Child { budget, stopped });
    }

    fn stopped(&self, id: JobId) -> Option<BoxFuture<'static, Result<JobInfo>>> {
        let scheduled = lock(&self.scheduled);
        let child = scheduled.as_ref()?.children.get(&id)?;
        Some(child.stopped.clone().boxed())
    }
}

/// Fails with `Waiting` for a child that is parked, which parks its parent too.
pub(super) fn unless_parked(job: JobInfo) -> Result<JobInfo> {
    match &job.error {
        Some(waiting) if job.status == JobStatus::Waiting => {
            let cause = format!("in job {}, {}", job.id, waiting.message());
            let remedy = waiting.remedy().unwrap_or("resume the run");
            Err(Error::new(ErrorKind::Waiting, cause).with_remedy(remedy))
        }
        _ => Ok(job),
    }
}
