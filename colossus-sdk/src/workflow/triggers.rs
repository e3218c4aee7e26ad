//! The handles for the triggers that start workflows.

use colossus_core::contracts::{Result, TriggerId, WorkflowRunInfo};
use colossus_core::workflow::{Schedule, Subscription, TriggerInfo};
use serde_json::Value;

use crate::api::work_records::Records;
use crate::ops::workflow::replies::to_runs;
use crate::ops::workflow::triggers::{self, Trigger};

#[expect(private_bounds, reason = "only the SDK has kinds of trigger")]
impl<R: Trigger> Records<TriggerInfo<R>> {
    /// Creates a trigger, whose `rule` starts a registered workflow as this caller. It fails if
    /// that name and version are not registered.
    ///
    /// `inputs` may hold expressions of `event`, which is a schedule's `{time}`, a webhook's body,
    /// or a subscription's record of evidence. Without `inputs`, a schedule's runs get `{}`, and
    /// the others get the event.
    pub async fn create(
        &self,
        name: &str,
        version: &str,
        rule: R,
        inputs: Option<Value>,
    ) -> Result<TriggerInfo<R>> {
        R::create(&self.target, name.into(), version.into(), rule, inputs).await
    }

    /// Lets a trigger fire again. It does not fire for what happened while it was disabled.
    pub async fn enable(&self, id: TriggerId) -> Result<TriggerInfo<R>> {
        R::enable(&self.target, id).await
    }

    /// Keeps a trigger from firing until it is enabled again.
    pub async fn disable(&self, id: TriggerId) -> Result<TriggerInfo<R>> {
        R::disable(&self.target, id).await
    }
}

impl Records<TriggerInfo<Schedule>> {
    /// Queues a run for each schedule that is due, also those of narrower callers, and returns
    /// those runs. It skips a schedule that another process has just fired.
    pub async fn tick(&self) -> Result<Vec<WorkflowRunInfo>> {
        triggers::tick_schedules(&self.target).await.map(to_runs)
    }
}

impl Records<TriggerInfo<Subscription>> {
    /// Queues a run for each new event that a subscription matches, also for narrower callers, and
    /// returns those runs. It skips an event that another process has just taken.
    pub async fn tick(&self) -> Result<Vec<WorkflowRunInfo>> {
        triggers::tick_subscriptions(&self.target)
            .await
            .map(to_runs)
    }
}
