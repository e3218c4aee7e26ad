use std::collections::HashMap;

use super::Agent;
use crate::contracts::{EffectRequest, Event, PolicyDifference, Result, Simulation};
use crate::domain::Verdict;
use crate::gateway::Gateway;
use crate::journal::Kind;

const PAGE: usize = 256;
const MAX_DIFFERENCES: usize = 10_000;

impl Agent {
    /// Decides every recorded effect again by another gateway's rules.
    pub async fn simulate(&self, other: &Gateway) -> Result<Simulation> {
        let (journal, mut found) = (self.whole_journal()?, Simulation::default());
        // The arguments of the calls that have no result yet.
        let mut calls = HashMap::new();
        for from in (1..=journal.read(|view| view.event_count()).await?).step_by(PAGE) {
            for (stream, record) in journal.read(move |view| view.events(from, PAGE)).await?.into_iter().flatten() {
                let workflow_run_id = record.workflow_run();
                let (session_id, run_id) = (record.id(Kind::Session), record.id(Kind::Run));
                let (attempt, recorded) = match record.event {
                    Event::EffectStarted(intent) => {
                        (intent.attempt, intent.approval.map_or(Verdict::Allow, |_| Verdict::RequireApproval))
                    }
                    Event::EffectDenied { attempt, verdict: Some(verdict), .. } => (attempt, verdict),
                    Event::Reply { calls: made, .. } => {
                        calls.extend(made.into_iter().map(|call| ((stream.clone(), call.id), call.arguments)));
                        continue;
                    }
                    Event::ToolResult(result) => {
                        calls.remove(&(stream, result.call_id));
                        continue;
                    }
                    _ => continue,
                };
                let of_call = attempt.call_id.clone().and_then(|id| calls.get(&(stream, id)));
                let request = EffectRequest {
                    arguments: attempt
                        .arguments
                        .as_ref()
                        .or(of_call)
                        .and_then(|json| serde_json::from_str(json).ok())
                        .unwrap_or_default(),
                    action: attempt.action.clone(),
                    class: attempt.class,
                    tool: attempt.tool,
                    caller: record.actor,
                    session_id,
                    run_id,
                    workflow_run_id,
                    call_id: attempt.call_id,
                    resources: attempt.resources.clone(),
                    nested: attempt.nested,
                };
                let decision = other.foresee(request).await;
                found.examined += 1;
                found.different += u64::from(decision.verdict != recorded);
                if decision.verdict != recorded && found.differences.len() < MAX_DIFFERENCES {
                    let (sequence, action, resources) = (record.sequence, attempt.action, attempt.resources);
                    let (simulated, reason) = (decision.verdict, decision.reason);
                    found.differences.push(PolicyDifference {
                        sequence,
                        run_id,
                        action,
                        resources,
                        recorded,
                        simulated,
                        reason,
                    });
                }
            }
        }
        Ok(found)
    }
}
