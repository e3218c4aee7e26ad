//! A step that waits for a person.

use super::place::Place;
use super::stop::{Outcome, Stop, timed_out};
use super::walk::Walk;
use crate::contracts::{StepState, Timestamp, Wait, WaitKind};
use crate::domain::{clip, lock};
use crate::workflow::definitions::{Node, WaitStep};
use crate::workflow::expressions::Variables;
use crate::workflow::values::as_text;

const MAX_PROMPT_BYTES: usize = 64 << 10;

impl Walk {
    /// Leaves a step waiting, or fails it if its time has passed.
    ///
    /// It never completes here: an answer is written to the log as the step's ending.
    pub(super) async fn wait(
        &self,
        node: &Node,
        path: &str,
        place: &Place<'_>,
        step: &WaitStep,
        variables: &Variables,
    ) -> Outcome {
        let prompt = as_text(self.fill(&step.prompt, variables).await?);
        let now = Timestamp::now();
        let new_expiry = node
            .timeout
            .map(|limit| now.millis() + limit.as_millis() as i64);
        let began = self.begin(path, StepState::Waiting, new_expiry.into());
        let expires_at = began.as_i64().map(Timestamp::from_millis);

        if expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(timed_out(node.timeout.unwrap_or_default()).into());
        }
        if place.is_stopping() {
            return Err(Stop::Skipped);
        }
        Err(self.leave_waiting(Wait {
            step: path.into(),
            kind: step.kind,
            prompt,
            schema: step.schema.clone(),
            expires_at,
        }))
    }

    /// Leaves a tool or agent step waiting until an effect is approved.
    pub(super) fn wait_for_approval(&self, path: &str, prompt: &str) -> Stop {
        self.leave_waiting(Wait {
            step: path.into(),
            kind: WaitKind::Effect,
            prompt: prompt.into(),
            schema: None,
            expires_at: None,
        })
    }

    fn leave_waiting(&self, wait: Wait) -> Stop {
        let redacted = self.engine.redactor().redact(&wait.prompt);
        let prompt = clip(&redacted, MAX_PROMPT_BYTES).into_owned();
        lock(&self.waits).push(Wait { prompt, ..wait });
        Stop::Waiting
    }
}
