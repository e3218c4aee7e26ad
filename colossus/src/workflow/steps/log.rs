//! Reads from a run's events what has become of each of its steps.

use std::collections::HashMap;

use serde::Deserialize;

use crate::contracts::{
    EffectId, Ending, Error, Event, Intent, Result, RunId, SessionId, StepState,
};
use crate::gateway::Ledger;
use crate::journal::View;
use crate::workflow::values::Stored;

/// What a run's events say of its steps and their calls.
#[derive(Default)]
pub(crate) struct Log {
    /// Each step that has begun or ended, by its path.
    pub steps: HashMap<String, StepRecord>,
    /// The calls whose outcome was unknown, by their id.
    pub(super) unknown_calls: HashMap<String, UnknownCall>,
    /// The effects that have started and not ended.
    open_effects: HashMap<EffectId, OpenEffect>,
    /// The id of the call that each unsettled effect belongs to.
    unsettled_effects: HashMap<EffectId, String>,
}

/// What is recorded of one step.
pub(crate) struct StepRecord {
    pub state: StepState,
    /// What the step fixed at its start, such as a foreach's items.
    pub began: Option<Stored>,
    pub output: Stored,
    pub error: Option<Error>,
}

/// A call whose outcome was unknown.
pub(super) struct UnknownCall {
    pub action: String,
    /// What a person has settled it as, if anyone has.
    pub has_happened: Option<bool>,
    /// What is unknown is an effect within the call, and not the call itself.
    pub is_nested: bool,
}

struct OpenEffect {
    call_id: String,
    action: String,
    is_nested: bool,
}

impl StepRecord {
    pub fn has_ended(&self) -> bool {
        matches!(self.state, StepState::Completed | StepState::Failed)
    }

    /// Returns the agent's run, if this is an agent step that has begun.
    pub fn agent_run(&self) -> Option<RunId> {
        let ids = self.began.as_ref()?.json.get("run")?;
        let (run, _) = <(RunId, SessionId)>::deserialize(ids).ok()?;
        Some(run)
    }
}

impl Log {
    /// Reads a run's stream. Returns its log, and the ledger of its effects and approvals.
    pub fn read(view: &View<'_>, stream: &str) -> Result<(Self, Ledger)> {
        let mut log = Self::default();
        let mut ledger = Ledger::default();
        view.each(stream, 1..=view.position(stream)?.version, |record| {
            ledger.apply(&record.event);
            log.apply(record.event);
        })?;
        Ok((log, ledger))
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Step {
                path,
                state,
                value,
                notes,
                error,
            } => {
                self.apply_step(path, state, Stored { json: value, notes }, error);
            }
            Event::EffectStarted(intent) => self.start_effect(intent),
            Event::EffectEnded { id, ending, .. } => {
                if let Some(effect) = self.open_effects.remove(&id)
                    && ending == Ending::OutcomeUnknown
                {
                    self.note_unknown(id, effect);
                }
            }
            Event::EffectSettled { id, happened, .. } => {
                if let Some(call_id) = self.unsettled_effects.remove(&id)
                    && let Some(call) = self.unknown_calls.get_mut(&call_id)
                {
                    call.has_happened = Some(happened);
                }
            }
            _ => {}
        }
    }

    fn apply_step(&mut self, path: String, state: StepState, value: Stored, error: Option<Error>) {
        let record = self.steps.entry(path).or_insert(StepRecord {
            state,
            began: None,
            output: Stored::default(),
            error: None,
        });
        record.state = state;
        record.error = error;
        if record.has_ended() {
            record.output = value;
        } else {
            record.began = Some(value);
        }
    }

    fn start_effect(&mut self, Intent { id, attempt, .. }: Intent) {
        let Some(call_id) = attempt.call_id else {
            return;
        };
        let effect = OpenEffect {
            call_id,
            action: attempt.action,
            is_nested: attempt.nested,
        };
        self.open_effects.insert(id, effect);
    }

    /// Notes an unknown outcome. That of a call itself counts before one of an effect within it.
    fn note_unknown(&mut self, id: EffectId, effect: OpenEffect) {
        let known = self.unknown_calls.get(&effect.call_id);
        if known.is_some_and(|call| !call.is_nested) {
            return;
        }
        self.unsettled_effects
            .retain(|_, call_id| *call_id != effect.call_id);
        self.unsettled_effects.insert(id, effect.call_id.clone());
        let call = UnknownCall {
            action: effect.action,
            has_happened: None,
            is_nested: effect.is_nested,
        };
        self.unknown_calls.insert(effect.call_id, call);
    }
}
