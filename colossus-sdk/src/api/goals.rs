//! The handle for goals.

use std::pin::Pin;
use std::sync::Arc;

use colossus_core::contracts::{GoalCheck, GoalId, GoalInfo, PlanId, Result, SessionId};
use colossus_core::work::HostCheck;

use super::underway::Underway;
use super::work_records::Records;
use crate::base::ToolError;
use crate::call::{Follower, Target};
use crate::ops;
use crate::ops::goals::GoalRequest;

impl Records<GoalInfo> {
    /// Prepares a goal. Awaiting it records the goal, which [`pursue`](Self::pursue) then works
    /// toward.
    pub fn create(&self, objective: impl Into<String>) -> GoalBuilder {
        let request = GoalRequest {
            objective: objective.into(),
            ..GoalRequest::default()
        };
        GoalBuilder {
            target: self.target.clone(),
            request,
        }
    }

    /// Prepares a goal that carries out an approved plan, in that plan's session. Awaiting it
    /// records the goal, and uses the plan up.
    pub fn create_from(&self, plan: PlanId) -> GoalBuilder {
        let request = GoalRequest {
            plan_id: Some(plan),
            ..GoalRequest::default()
        };
        GoalBuilder {
            target: self.target.clone(),
            request,
        }
    }

    /// Works toward a goal, from wherever it stands, until it is complete, blocked or out of
    /// budget. A goal that was blocked gets another iteration.
    ///
    /// After an error or a crash the goal is still active, so pursue it again.
    pub fn pursue(&self, id: GoalId) -> Underway<GoalInfo> {
        Underway::call(&self.target, async move |target| {
            ops::goals::resume(&target, id).await
        })
    }

    /// Works toward a goal as [`pursue`](Self::pursue) does, and calls `check` after each
    /// iteration. `Ok` completes the goal, and an error's text goes to the model.
    ///
    /// `check` may be called again after a crash. Record the goal with [`GoalCheck::Host`], so that
    /// no process pursues it without a check.
    pub fn pursue_with<F, Fut>(&self, id: GoalId, check: F) -> Underway<GoalInfo>
    where
        F: FnOnce(GoalInfo) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        let check: HostCheck = Arc::new(move |goal| {
            let checking = check.clone()(goal);
            Box::pin(async { checking.await.map_err(|why| why.to_string()) })
        });
        Underway::spawn(|follower| {
            let target = self.target.followed_by(Follower {
                goal_check: Some(check),
                ..follower
            });
            async move { ops::goals::resume(&target, id).await }
        })
    }

    /// Gives a goal up for good, and cancels its run.
    pub async fn cancel(&self, id: GoalId) -> Result<GoalInfo> {
        ops::goals::cancel(&self.target, id).await
    }
}

/// A goal that is not recorded yet. Await it.
#[must_use = "await it"]
pub struct GoalBuilder {
    target: Target,
    request: GoalRequest,
}

impl GoalBuilder {
    /// Works in this session instead of a new one.
    pub fn session(mut self, id: SessionId) -> Self {
        self.request.session_id = Some(id);
        self
    }

    /// Uses the model of this role instead of `primary`.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.request.role = Some(role.into());
        self
    }

    /// Sets how many runs the goal may take, from 1 to 50. The default is 5.
    pub fn max_iterations(mut self, most: u32) -> Self {
        self.request.max_iterations = Some(most);
        self
    }

    /// Sets the check that decides whether the goal is complete. A command runs as `shell.run`, and
    /// must be safe to repeat.
    pub fn check(mut self, check: GoalCheck) -> Self {
        self.request.check = Some(check);
        self
    }
}

impl IntoFuture for GoalBuilder {
    type Output = Result<GoalInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { ops::goals::create(&self.target, self.request).await })
    }
}
