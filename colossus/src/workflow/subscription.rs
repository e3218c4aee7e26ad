use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Engine, Rule, TriggerInfo, invalid};
use crate::contracts::event_types::{EVENT_TYPES, is_event_type};
use crate::contracts::{CAUSE_KEY, QUEUE, Result, Scope, TriggerId, WorkflowRunInfo};
use crate::journal::View;

const PAGE: usize = 1000;
/// How many subscriptions may follow one from another. With more, a few that overlap start thousands of runs.
const MAX_CAUSES: usize = 2;
/// The runtime's own bookkeeping.
const UNWATCHED: [&str; 5] = ["subscription", "credential", "receipt", "signal", "audit"];

/// Fires on the journal's events, of its caller and of those within it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Subscription {
    /// Such as `run.failed`, or `run.*` for all of a group.
    pub event_type: String,
    /// No event up to this sequence will fire it again.
    pub cursor: u64,
}

impl Subscription {
    /// To events of this type from now on.
    pub fn to(event_type: impl Into<String>) -> Self {
        Self { event_type: event_type.into(), cursor: 0 }
    }

    fn matches(&self, event_type: &str) -> bool {
        self.event_type.strip_suffix('*').map_or(self.event_type == event_type, |group| event_type.starts_with(group))
    }
}

impl Rule for Subscription {
    const KIND: &'static str = "subscription";

    fn arm(&mut self, view: &View<'_>) -> Result<()> {
        let groups = || EVENT_TYPES.iter().filter(|(group, _)| !UNWATCHED.contains(group));
        let (group, name) = self.event_type.split_once('.').unwrap_or((&self.event_type, ""));
        let remedy = match groups().find(|(known, _)| *known == group) {
            Some(_) if name == "*" || is_event_type(&self.event_type) => None,
            Some((_, names)) => Some(format!("after `{group}.`, write * or one of: {names}")),
            None => {
                let groups: Vec<_> = groups().map(|(group, _)| *group).collect();
                Some(format!("write GROUP.NAME or GROUP.*, with one of: {}", groups.join(" ")))
            }
        };
        if let Some(remedy) = remedy {
            return Err(invalid(format!("{:?} is no event type that can be subscribed to", self.event_type), &remedy));
        }
        view.event_count().map(|count| self.cursor = count)
    }

    fn queue(&self) -> Option<String> {
        Some(QUEUE.into())
    }
}

impl Engine {
    /// Queues a run for each new event that a subscription matches. `seen` spares a later call from reading them again.
    pub async fn tick_subscriptions(&self, seen: &mut HashMap<TriggerId, u64>) -> Result<Vec<WorkflowRunInfo>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let (mut runs, subscriptions) = (Vec::new(), self.pending::<TriggerInfo<Subscription>>(QUEUE).await?);
        let end =
            if subscriptions.is_empty() { 0 } else { self.agent.probing(|probe| probe.view.event_count()).await? };
        for mut trigger in subscriptions {
            let (id, owner) = (trigger.info.id, self.acting_for(&trigger.terms).agent);
            let mut read = trigger.info.rule.cursor.max(seen.get(&id).copied().unwrap_or(0));
            while read < end && trigger.info.enabled {
                let (page, mut firings) =
                    (self.agent.probing(move |probe| probe.view.evidence(read + 1, PAGE)).await?, Vec::new());
                let last = page.last().map_or(end, |record| record.sequence);
                for record in page.into_iter().filter(|record| {
                    owner.caller.covers(&record.actor) && trigger.info.rule.matches(&record.event_type)
                }) {
                    let mut causes: Vec<TriggerId> = record
                        .context
                        .get(CAUSE_KEY)
                        .iter()
                        .flat_map(|all| all.split(','))
                        .filter_map(|id| id.parse().ok())
                        .collect();
                    if !causes.contains(&id) && causes.len() < MAX_CAUSES {
                        causes.push(id);
                        firings.push(
                            self.firing(&trigger, &record.sequence.to_string(), (json!(record), None), causes).await,
                        );
                    }
                }
                // Storing the cursor is an event too, so an idle one is stored only now and then.
                if firings.is_empty() && last - trigger.info.rule.cursor < PAGE as u64 {
                    read = last;
                    continue;
                }
                trigger.info.rule.cursor = last;
                runs.extend(self.fire(trigger, firings).await?);
                trigger = owner.hold(&id).await?;
                read = read.max(trigger.info.rule.cursor);
            }
            seen.insert(id, read);
        }
        Ok(runs)
    }
}
