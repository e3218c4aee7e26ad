use std::pin::Pin;
use std::sync::Arc;

use colossus_core::work::{HostCheck, NewGoal};

use crate::{Colossus, GoalCheck, GoalId, GoalInfo, PlanId, Records, Result, SessionId, ToolError, Underway};

impl Records<GoalInfo> {
    /// Prepares a goal. Awaiting it records the goal, which [`pursue`](Self::pursue) then works toward.
    pub fn create(&self, objective: impl Into<String>) -> GoalBuilder {
        GoalBuilder {
            colossus: self.colossus.clone(),
            new: NewGoal { objective: objective.into(), ..NewGoal::default() },
        }
    }

    /// The same, to carry an approved plan out in its session. Recording the goal uses the plan up.
    pub fn create_from(&self, plan: PlanId) -> GoalBuilder {
        GoalBuilder { colossus: self.colossus.clone(), new: NewGoal { plan: Some(plan), ..NewGoal::default() } }
    }

    /// Iterates, from wherever the goal stands, until it is complete, blocked or out of budget. One that was blocked
    /// gets another iteration. After an error or a crash the goal is still active: pursue it again.
    pub fn pursue(&self, id: GoalId) -> Underway<GoalInfo> {
        Underway::spawn(&self.colossus, async move |agent, halt, watcher| agent.pursue(id, None, halt, watcher).await)
    }

    /// The same, with `check` to decide after each iteration: `Ok` completes the goal, and an error's text goes to the
    /// model. It may be called again after a crash. Record the goal with [`GoalCheck::Host`], so that no process pursues
    /// it without.
    pub fn pursue_with<F, Fut>(&self, id: GoalId, check: F) -> Underway<GoalInfo>
    where
        F: FnOnce(GoalInfo) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        let check: HostCheck = Arc::new(move |goal| {
            let checking = check.clone()(goal);
            Box::pin(async { checking.await.map_err(|why| why.to_string()) })
        });
        Underway::spawn(&self.colossus, async move |agent, halt, watcher| {
            agent.pursue(id, Some(check), halt, watcher).await
        })
    }

    /// Gives one up for good, and cancels its run.
    pub async fn cancel(&self, id: GoalId) -> Result<GoalInfo> {
        self.agent().cancel_goal(id).await
    }
}

/// A goal that is not recorded yet. Await it.
#[must_use = "await it"]
pub struct GoalBuilder {
    colossus: Colossus,
    new: NewGoal,
}

impl GoalBuilder {
    /// Works in this session instead of a new one.
    pub fn session(mut self, id: SessionId) -> Self {
        self.new.session = Some(id);
        self
    }

    /// Uses the model of this role instead of `primary`.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.new.role = Some(role.into());
        self
    }

    /// How many runs it may take, from 1 to 50. The default is 5.
    pub fn max_iterations(mut self, most: u32) -> Self {
        self.new.max_iterations = Some(most);
        self
    }

    /// Has this decide that it is complete. A command runs as `shell.run`, and must be safe to repeat.
    pub fn check(mut self, check: GoalCheck) -> Self {
        self.new.check = Some(check);
        self
    }
}

impl IntoFuture for GoalBuilder {
    type Output = Result<GoalInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { colossus, new } = self;
        Box::pin(async move {
            colossus.setup.connector.credentials.read_vault().await;
            let instructions = crate::instructions::snapshot(&colossus.setup, None).await?;
            colossus.agent.create_goal(NewGoal { instructions, ..new }).await
        })
    }
}
