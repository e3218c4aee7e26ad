//! One model call, as an effect like any other.

use std::borrow::Cow;

use serde_json::{Value, json};

use tracing::Instrument;

use super::{Attempts, Consent, Effect, Frame, MODEL_ACTION, Output, Redactor, spans};
use crate::contracts::{EffectId, Event, Message, Result, ToolCall, Usage};
use crate::domain::{ActionClass, BYTES_PER_TOKEN, clip};
use crate::ports::{EncodedHistory, ModelRequest, Reply, Route};

impl Frame {
    /// Gives `on_text` the text that may be shown as it arrives, unredacted. It is first called, with none, once the
    /// intent is durable. `estimate` stands for the input of a provider that reports no usage.
    pub(crate) async fn generate(
        &self,
        (role, route): (&str, &Route),
        request: ModelRequest<'_>,
        estimate: u64,
        consent: Consent,
        mut on_text: impl FnMut(&str) + Send,
    ) -> (Result<Generated>, Usage) {
        let effect = self.model_effect(role, route, request.messages, consent);
        let span = spans::model_call(self, route, request.messages);
        let mut traced = self.gateway.traces_content.then(String::new);
        let (holds, mut usage, mut said) = (self.gateway.holds_output(), Usage::default(), 0);
        let outcome = self.perform(effect, request, |permit| async {
            on_text("");
            let mut held = String::new();
            let mut on_text = |piece: &str| {
                said += piece.len();
                traced.iter_mut().for_each(|text| text.push_str(piece));
                if holds { held.push_str(piece) } else { on_text(piece) }
            };
            let mut reply = Reply { on_text: &mut on_text, calls: Vec::new(), opaque: None, usage: &mut usage };
            let ended = route.provider.generate(permit, &mut reply).await;
            let Reply { calls, opaque, .. } = reply;
            said += calls.iter().map(|call| call.arguments.len()).sum::<usize>();
            ended.map(|()| Generated { held, calls, opaque, unredacted: Vec::new() })
        });
        let outcome = outcome.instrument(span.clone()).await;
        if usage.input_tokens == 0 && (outcome.is_ok() || said > 0) {
            usage.output_tokens = usage.output_tokens.max((said as u64).div_ceil(BYTES_PER_TOKEN));
            (usage.input_tokens, usage.estimated) = (estimate, true);
        }
        usage.cost_usd = route.prices.filter(|_| usage != Usage::default()).map(|prices| prices.of(usage));
        traced
            .zip(outcome.as_ref().ok())
            .inspect(|(text, generated)| spans::reply(self, &span, text, &generated.calls));
        spans::end(&span, Some(usage), outcome.as_ref().err());
        (outcome, usage)
    }

    /// A call of the runtime's own: one prompt, no tools, and none of the run's instructions.
    pub(crate) async fn consult(
        &self,
        (role, mut route): (&str, &Route),
        instructions: &str,
        prompt: String,
        consent: Consent,
    ) -> Result<String> {
        let estimate = ((instructions.len() + prompt.len()) as u64).div_ceil(BYTES_PER_TOKEN);
        let (messages, mut attempts) = ([Message::user(prompt)], Attempts::default());
        loop {
            let request = ModelRequest {
                model: &route.model,
                origin: &route.origin,
                instructions,
                tools: &[],
                messages: &messages,
                output_schema: None,
                session: None,
                encoded: &mut EncodedHistory::default(),
            };
            let mut text = String::new();
            let (outcome, usage) =
                self.generate((role, route), request, estimate, consent, |piece| text += piece).await;
            let output = outcome.map(|generated| self.gateway.redactor.redact_owned(text) + &generated.held);
            if usage != Usage::default() {
                self.record(&Event::Consulted { role: role.into(), output: output.clone().unwrap_or_default(), usage });
            }
            match output {
                Ok(output) => return Ok(output),
                Err(error) => route = attempts.after(self, route, error).await?.unwrap_or(route),
            }
        }
    }

    /// The journal gets references. A policy or an approver also gets the messages that the model has not seen yet.
    fn model_effect(&self, role: &str, route: &Route, messages: &[Message], consent: Consent) -> Effect {
        let mut arguments =
            json!({"role": role, "profile": route.profile, "model": route.model, "messages": messages.len()});
        let recorded_arguments = Some(arguments.to_string());
        if self.gateway.policy.is_some() || self.gateway.access.actions.require_approval.contains(MODEL_ACTION) {
            let seen = messages.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
            let new = &messages[seen.map_or(0, |last| last + 1)..];
            let share = (512 * 1024 / new.len().max(1)).max(128);
            let show = |message: &Message| match message {
                Message::User { content, attachments } => {
                    let texts = attachments.iter().map(|each| if each.is_image() { each.name() } else { each.data() });
                    let all: Vec<_> = [&**content].into_iter().chain(texts).collect();
                    json!({"role": "user", "content": clip(&all.join("\n\n"), share)})
                }
                result => json!({"role": "tool", "content": clip(result.content(), share)}),
            };
            arguments["new_messages"] = new.iter().map(show).collect::<Value>();
        }
        let request = self.request(MODEL_ACTION, ActionClass::Provider, arguments);
        Effect {
            id: EffectId::generate(),
            key: None,
            changes: None,
            warm_up: None,
            expendable: false,
            atomic: false,
            request,
            recorded_arguments,
            preview: None,
            consent,
            cancel: self.cancel.child_token(),
        }
    }
}

/// The part of a reply that is not released as it arrives.
#[derive(Default)]
pub(crate) struct Generated {
    pub held: String,
    pub calls: Vec<ToolCall>,
    pub opaque: Option<String>,
    /// By place, the arguments that only look secret, such as a test key that the model made up.
    pub unredacted: Vec<(usize, String)>,
}

impl Output for Generated {
    fn redacted(mut self, redactor: &Redactor) -> Self {
        for (at, call) in self.calls.iter_mut().enumerate() {
            if let Ok(mut value) = serde_json::from_str::<Value>(&call.arguments)
                && redactor.redact_json(&mut value)
            {
                let meant = std::mem::replace(&mut call.arguments, value.to_string());
                let spelt_plainly = serde_json::from_str::<Value>(&meant).unwrap_or_default().to_string();
                self.unredacted.extend((!redactor.holds_credential(&spelt_plainly)).then_some((at, meant)));
                call.redacted = true;
            }
            for part in [&mut call.id, &mut call.name, &mut call.arguments] {
                if let Cow::Owned(clean) = redactor.redact(part) {
                    (*part, call.redacted) = (clean, true);
                }
            }
        }
        // Reasoning that quotes a credential is dropped whole: an edit would break its signature.
        self.opaque.take_if(|data| redactor.holds_credential(data));
        Self { held: redactor.redact_owned(self.held), ..self }
    }

    fn rewritten(self, _: &crate::contracts::Obligations) -> Option<Self> {
        None
    }

    fn text(&self) -> Cow<'_, str> {
        let calls = self.calls.iter().map(|call| format!("\n{} {}", call.name, call.arguments));
        (self.held.clone() + &calls.collect::<String>()).into()
    }
}
