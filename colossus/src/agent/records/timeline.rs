//! Lists a run's effects in order, each with its duration and its outcome.

use std::collections::HashMap;

use super::run_info::{branch_of, last_version};
use super::store::RecordStore;
use crate::contracts::{
    AnswerInfo, ApprovalId, Attempt, EffectId, Event, Result, RunId, Scope, TimelineEntry,
    Timestamp,
};
use crate::gateway::MODEL_ACTION;
use crate::journal::{Kind, Located, Record, View};

impl RecordStore {
    /// Returns the effects that a run has attempted so far, oldest first.
    pub async fn timeline(&self, id: RunId) -> Result<Vec<TimelineEntry>> {
        self.caller.require(Scope::RunsRead)?;
        self.find(Kind::Run, id, |view, located, first| {
            let mut timeline = Timeline::default();
            timeline.add_run(view, &located)?;
            if let Some(branch) = branch_of(view, &located)? {
                let (rest, _) = view.find(Kind::Run, &first.actor, &branch.run.to_string())?;
                timeline.add_run(view, &rest)?;
            }
            Ok(timeline.entries)
        })
        .await
    }
}

#[derive(Default)]
struct Timeline {
    entries: Vec<TimelineEntry>,
    /// The index in `entries` of each effect that has not ended.
    open: HashMap<EffectId, usize>,
    answers: HashMap<ApprovalId, AnswerInfo>,
}

impl Timeline {
    fn add_run(&mut self, view: &View<'_>, run: &Located) -> Result<()> {
        let versions = run.first..=last_version(view, run)?;
        view.each(&run.stream, versions, |record| self.apply(record))
    }

    fn apply(&mut self, record: Record) {
        match record.event {
            Event::ApprovalAnswered(answered) => {
                let info = answered.info(record.timestamp);
                self.answers.entry(answered.id).or_insert(info);
            }
            Event::EffectDenied {
                attempt, approval, ..
            } => self.push(attempt, approval, record.timestamp, "denied"),
            Event::EffectStarted(intent) => {
                self.open.insert(intent.id, self.entries.len());
                self.push(intent.attempt, intent.approval, record.timestamp, "running");
            }
            Event::EffectEnded { id, ending, .. } => {
                if let Some(index) = self.open.remove(&id) {
                    let entry = &mut self.entries[index];
                    let millis = record
                        .timestamp
                        .millis()
                        .saturating_sub(entry.started_at.millis());
                    entry.duration_ms = Some(millis.max(0) as u64);
                    entry.outcome = ending.to_string();
                }
            }
            Event::Reply { usage, .. } | Event::Consulted { usage, .. } => {
                let latest_model_call = self
                    .entries
                    .iter_mut()
                    .rfind(|entry| entry.action == MODEL_ACTION);
                if let Some(entry) = latest_model_call {
                    entry.usage.get_or_insert(usage);
                }
            }
            _ => {}
        }
    }

    fn push(
        &mut self,
        attempt: Attempt,
        approval: Option<ApprovalId>,
        started_at: Timestamp,
        outcome: &str,
    ) {
        self.entries.push(TimelineEntry {
            started_at,
            duration_ms: None,
            action: attempt.action,
            resources: attempt.resources,
            outcome: outcome.into(),
            usage: None,
            answer: approval.and_then(|id| self.answers.get(&id).cloned()),
        });
    }
}
