//! Lets a person say what became of an effect whose outcome is unknown.

use super::handle::Control;
use crate::agent::state::check_prompt;
use crate::contracts::{EffectId, Event, Result, Scope, UnknownEffect};
use crate::domain::clip;
use crate::gateway::unknown_effect;
use crate::journal::Kind;

impl Control {
    /// Records whether an effect really happened, and has the session's model told so.
    pub async fn settle(
        &self,
        id: EffectId,
        happened: bool,
        note: String,
    ) -> Result<UnknownEffect> {
        self.caller().require(Scope::RunsControl)?;
        self.runtime().leases.recover().await?;
        let owner = Self::new(self.runner.for_owner_of(Kind::Effect, id).await?);
        owner.settle_own(id, happened, note).await
    }

    async fn settle_own(
        &self,
        id: EffectId,
        happened: bool,
        note: String,
    ) -> Result<UnknownEffect> {
        let (_, stream) = self.find_unknown_effect(id).await.map_err(|error| {
            error.with_remedy(
                "it may have been settled already; list the effects to see those that have not",
            )
        })?;
        let (_claim, position) = self.runner.take_stream(&stream).await?;
        // Someone else may have settled it before the stream was ours.
        let (effect, _) = self.find_unknown_effect(id).await?;

        let action = effect.action.clone();
        let arguments = clip(&effect.arguments, 400);
        let verb = if happened { "did" } else { "did not" };
        let text =
            format!("[A person checked {action} {arguments}: it {verb} take effect.] {note}");
        check_prompt(&text)?;
        let text = self
            .runtime()
            .gateway
            .redactor
            .redact_owned(text.trim().into());

        let events = [
            Event::EffectSettled {
                id,
                action,
                happened,
            },
            Event::Noted { text },
        ];
        let changes = self.records().wake_workflow(effect.workflow_run_id).await?;
        self.records()
            .append(position, effect.session_id, events, changes)
            .await?;
        Ok(effect)
    }

    /// Returns an effect that has not been settled, and the name of its stream.
    async fn find_unknown_effect(&self, id: EffectId) -> Result<(UnknownEffect, String)> {
        self.records()
            .find(Kind::Effect, id, move |view, located, _| {
                let effect = unknown_effect(view, &located.stream, located.first, id)?;
                Ok((effect, located.stream))
            })
            .await
    }
}
