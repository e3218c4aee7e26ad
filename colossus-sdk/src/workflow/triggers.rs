use std::collections::HashMap;

use colossus_core::workflow::Rule;
use serde_json::Value;

use super::{Schedule, Subscription, TriggerId, TriggerInfo, WorkflowRunInfo, engine};
use crate::{Records, Result};

impl<R: Rule> Records<TriggerInfo<R>> {
    /// Has `rule` start a registered workflow, as this caller.
    ///
    /// `inputs` may hold expressions of `event`: a schedule's `{time}`, a webhook's body, or a subscription's record of
    /// evidence. Without it, a schedule's runs get `{}`, and the others get the event.
    pub async fn create(&self, name: &str, version: &str, rule: R, inputs: Option<Value>) -> Result<TriggerInfo<R>> {
        engine(&self.colossus).create_trigger(name, version, rule, inputs).await
    }

    /// Has one fire again, for what happens from now on.
    pub async fn enable(&self, id: TriggerId) -> Result<TriggerInfo<R>> {
        engine(&self.colossus).switch_trigger(id, true).await
    }

    /// Keeps one from firing.
    pub async fn disable(&self, id: TriggerId) -> Result<TriggerInfo<R>> {
        engine(&self.colossus).switch_trigger(id, false).await
    }
}

impl Records<TriggerInfo<Schedule>> {
    /// Queues a run for each that is due, also of narrower callers, unless another process is first.
    pub async fn tick(&self) -> Result<Vec<WorkflowRunInfo>> {
        engine(&self.colossus).tick_schedules().await
    }
}

impl Records<TriggerInfo<Subscription>> {
    /// Queues a run for each new event that one matches, also of narrower callers, unless another process is first.
    pub async fn tick(&self) -> Result<Vec<WorkflowRunInfo>> {
        engine(&self.colossus).tick_subscriptions(&mut HashMap::new()).await
    }
}
