use std::collections::HashMap;

use super::Agent;
use crate::contracts::{Attempt, Ending, Event, Result, RunId, Scope, TimelineEntry};
use crate::gateway::MODEL_ACTION;
use crate::journal::Kind;

impl Agent {
    pub async fn timeline(&self, id: RunId) -> Result<Vec<TimelineEntry>> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Run, id, |view, at, _| {
            let has_stopped = matches!(view.record(&at.stream, at.last)?.event, Event::RunStopped(_));
            let last = if has_stopped { at.last } else { view.position(&at.stream)?.version };
            let (mut steps, mut open) = (Vec::new(), HashMap::new());
            view.each(&at.stream, at.first..=last, |record| {
                let step = |Attempt { action, resources, .. }, outcome| TimelineEntry {
                    started_at: record.timestamp,
                    duration_ms: None,
                    action,
                    resources,
                    outcome,
                    usage: None,
                };
                match record.event {
                    Event::EffectDenied { attempt, .. } => steps.push(step(attempt, "denied")),
                    Event::EffectStarted(intent) => {
                        open.insert(intent.id, steps.len());
                        steps.push(step(intent.attempt, "running"));
                    }
                    Event::EffectEnded { id, ending, .. } => {
                        let Some(step) = open.remove(&id).and_then(|place| steps.get_mut(place)) else { return };
                        step.duration_ms =
                            Some(record.timestamp.millis().saturating_sub(step.started_at.millis()).max(0) as u64);
                        step.outcome = match ending {
                            Ending::Completed => "completed",
                            Ending::Failed => "failed",
                            Ending::Interrupted => "interrupted",
                            Ending::OutcomeUnknown => "outcome_unknown",
                        };
                    }
                    Event::Reply { usage, .. } | Event::Consulted { usage, .. } => {
                        if let Some(call) = steps.iter_mut().rfind(|step| step.action == MODEL_ACTION) {
                            call.usage.get_or_insert(usage);
                        }
                    }
                    _ => {}
                }
            })?;
            Ok(steps)
        })
        .await
    }
}
