//! Records the values that steps begin and end with, and brings them back in a later walk.

use serde_json::Value;

use super::log::StepRecord;
use super::stop::{Outcome, Stop};
use super::tool_step::lost_output;
use super::walk::Walk;
use crate::contracts::{Error, Event, Result, RunEvent, StepState};
use crate::workflow::definitions::{Action, Node};
use crate::workflow::engine::ValueKey;
use crate::workflow::expressions::Variables;
use crate::workflow::templates::Template;
use crate::workflow::values::{Data, Stored};

impl Walk {
    /// Records that a step begins with this value, unless it has begun before.
    ///
    /// Returns the value that was recorded first, which the step must keep to.
    pub(super) fn begin(&self, path: &str, state: StepState, value: Value) -> Value {
        if let Some(began) = self.began(path) {
            return began.json.clone();
        }
        let stored = Stored {
            json: value.clone(),
            ..Stored::default()
        };
        self.record_step(path, state, stored, None);
        value
    }

    /// Records that a step begins with a template's value, which `check` may refuse or complete.
    ///
    /// If the step has begun before, returns the value that it began with then.
    pub(super) async fn begin_with(
        &self,
        path: &str,
        template: &Template,
        variables: &Variables,
        check: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Data> {
        let key = ValueKey::Start(path.into());
        let Some(began) = self.began(path) else {
            let data = Data::from(check(self.fill(template, variables).await?)?);
            self.reserve(&data.json)?;
            let stored = self.engine.store(self.run, key, &data);
            self.record_step(path, StepState::Started, stored, None);
            return Ok(data);
        };

        self.count_stored(&began.json);
        if let Some(data) = self.engine.recall(self.run, &key, began) {
            return Ok(data);
        }
        let filled_again = self.fill(template, variables).await.and_then(check);
        Ok(self.restore(began, filled_again.ok()))
    }

    /// Records a step's new state, and tells whoever is watching.
    pub(super) fn record_step(
        &self,
        path: &str,
        state: StepState,
        value: Stored,
        error: Option<Error>,
    ) {
        self.context.record(&Event::Step {
            path: path.into(),
            state,
            value: value.json,
            notes: value.notes,
            error,
        });
        self.context.emit(|| RunEvent::Step {
            path: path.into(),
            state,
        });
    }

    /// Returns the outcome of a step that has ended in an earlier walk.
    pub(super) async fn recorded_outcome(
        &self,
        node: &Node,
        path: &str,
        record: &StepRecord,
        variables: &Variables,
    ) -> Outcome {
        let stored = &record.output;
        // Release 0.1.0 stored a lost output as a plain null.
        let is_plain_null = stored.json.is_null() && stored.notes.is_empty();
        if is_plain_null && record.error.is_none() && matches!(node.action, Action::Tool(_)) {
            return Ok(lost_output());
        }
        let output = self.recorded_output(node, path, stored, variables).await;
        match &record.error {
            Some(error) => Err(Stop::Failed(error.clone(), output)),
            None => Ok(output),
        }
    }

    /// Returns a stored output. If it held a secret, it is worked out or read again if possible.
    async fn recorded_output(
        &self,
        node: &Node,
        path: &str,
        stored: &Stored,
        variables: &Variables,
    ) -> Data {
        let key = ValueKey::Output(path.into());
        if let Some(output) = self.engine.recall(self.run, &key, stored) {
            return output;
        }
        let made_again = match &node.action {
            Action::Emit { value } => self.fill(value, variables).await.ok(),
            Action::Tool(step) if step.only_reads => {
                Box::pin(self.read_again(node, path, step, variables)).await
            }
            _ => None,
        };
        self.restore(stored, made_again)
    }

    fn began(&self, path: &str) -> Option<&Stored> {
        self.log.steps.get(path)?.began.as_ref()
    }

    /// Returns `made_again` if that is what was stored, and else the stored value with its gaps.
    fn restore(&self, stored: &Stored, made_again: Option<Value>) -> Data {
        made_again
            .and_then(|value| stored.restore_from(value, self.engine.redactor()))
            .unwrap_or_else(|| stored.restore())
    }
}
