//! The fold of a run's steps.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::contracts::{Attempt, EffectId, Ending, Error, Event, Intent, Result, RunId, SessionId, StepState};
use crate::gateway::Ledger;
use crate::journal::View;

#[derive(Default)]
pub(super) struct Log {
    /// By path.
    pub steps: HashMap<String, Noted>,
    /// The calls whose outcome was unknown, each with what a person has found of it.
    pub doubts: HashMap<String, Doubt>,
    open: HashMap<EffectId, (String, Doubt)>,
    unsettled: HashMap<EffectId, String>,
}

pub(super) struct Noted {
    pub state: StepState,
    /// What it fixed at its start.
    pub began: Option<Value>,
    pub output: Value,
    pub error: Option<Error>,
}

#[derive(Clone)]
pub(super) struct Doubt {
    pub action: String,
    pub happened: Option<bool>,
    /// It is of an effect within the call, not of the call itself.
    pub is_nested: bool,
}

impl Noted {
    pub fn has_ended(&self) -> bool {
        matches!(self.state, StepState::Completed | StepState::Failed)
    }

    /// An agent step's run, and its session.
    pub fn run(&self) -> Option<(RunId, SessionId)> {
        Deserialize::deserialize(self.began.as_ref()?.get("run")?).ok()
    }
}

impl Log {
    pub fn read(view: &View<'_>, stream: &str) -> Result<(Self, Ledger)> {
        let (mut log, mut ledger) = (Self::default(), Ledger::default());
        view.each(stream, 1..=view.position(stream)?.version, |record| {
            ledger.apply(&record.event);
            log.apply(record.event);
        })?;
        Ok((log, ledger))
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Step { path, state, value, error } => {
                let noted =
                    self.steps.entry(path).or_insert(Noted { state, began: None, output: Value::Null, error: None });
                (noted.state, noted.error) = (state, error);
                if noted.has_ended() { noted.output = value } else { noted.began = Some(value) }
            }
            Event::EffectStarted(Intent {
                id, attempt: Attempt { call_id: Some(call), action, nested, .. }, ..
            }) => {
                self.open.insert(id, (call, Doubt { action, happened: None, is_nested: nested }));
            }
            Event::EffectEnded { id, ending, .. } => {
                let Some((call, doubt)) = self.open.remove(&id).filter(|_| ending == Ending::OutcomeUnknown) else {
                    return;
                };
                if self.doubts.get(&call).is_none_or(|known| known.is_nested) {
                    self.unsettled.retain(|_, other| *other != call);
                    self.unsettled.insert(id, call.clone());
                    self.doubts.insert(call, doubt);
                }
            }
            Event::EffectSettled { id, happened, .. } => {
                self.unsettled
                    .remove(&id)
                    .and_then(|call| self.doubts.get_mut(&call))
                    .into_iter()
                    .for_each(|doubt| doubt.happened = Some(happened));
            }
            _ => {}
        }
    }
}
