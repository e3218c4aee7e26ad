//! The hooks that see a text: a prompt before it is stored, an answer before it is shown, and the
//! news that a run waits or has ended.

use std::sync::Arc;

use serde_json::json;

use super::effect_context::{Watcher, notify};
use super::hooks::HookFunction;
use super::{Call, EffectContext, Gateway, Hook, HookDecision, LocalTerms};
use crate::contracts::{Caller, ErrorKind, HookPoint, Result};
use crate::domain::ActionClass;

impl Gateway {
    /// Returns the hooks for a run's prompts or answers. The workspace's come after the run's own,
    /// so that they have the last word. A child agent has none, as no person talks to it.
    pub(crate) fn text_hooks<'a>(
        &'a self,
        point: HookPoint,
        terms: &'a LocalTerms,
        caller: &Caller,
    ) -> impl Iterator<Item = &'a Hook> + use<'a> {
        let is_child = caller.origin.parent.is_some();
        let all = terms.hooks().iter().chain(&self.hooks);
        all.filter(move |hook| !is_child && hook.point() == point)
    }
}

impl EffectContext {
    /// Whether a hook must see what the model says before anyone else does.
    pub(crate) fn has_answer_hooks(&self) -> bool {
        let point = HookPoint::OnAnswer;
        let mut hooks = self.gateway.text_hooks(point, &self.terms, &self.caller);
        hooks.next().is_some()
    }

    /// Runs the hooks for a prompt or an answer in order, each on the text that the one before
    /// left. Returns the last text, redacted. Fails with `Denied` if one refuses or fails.
    pub(crate) async fn run_text_hooks(
        self: &Arc<Self>,
        point: HookPoint,
        mut text: String,
    ) -> Result<String> {
        for hook in self.gateway.text_hooks(point, &self.terms, &self.caller) {
            let HookFunction::Text(_, function) = &hook.function else {
                continue;
            };
            let ask = |call| function(text.clone(), call);
            let reason = match Call::new(self, None).run_hook(hook, None, ask).await {
                Ok(HookDecision::Allow) => continue,
                Ok(HookDecision::Rewrite(rewritten)) => {
                    text = self.gateway.redactor.redact_owned(rewritten);
                    continue;
                }
                Ok(HookDecision::Refuse(reason)) => reason,
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) => format!("it failed: {error}"),
            };

            let name = hook.name();
            let what = match point {
                HookPoint::OnAnswer => "answer",
                _ => "prompt",
            };
            let reason = format!("the hook {name} refused the {what}: {reason}");
            let request = self.request(point.action(), ActionClass::None, json!({"hook": name}));
            return Err(self.record_denial(&request, None, reason, None));
        }
        Ok(text)
    }
}

impl Call {
    /// Tells the hooks that the run is about to wait for a person. A child agent's wait counts too.
    pub(super) async fn announce_waiting(&self, reason: &str) {
        self.announce(HookPoint::OnWaiting, reason, self.context.watcher.as_ref())
            .await;
    }

    /// Runs the hooks of a point at which they decide nothing. What one objects is only shown.
    pub(crate) async fn announce(&self, point: HookPoint, text: &str, watcher: Option<&Watcher>) {
        let context = &self.context;
        for hook in context.terms.hooks().iter().chain(&context.gateway.hooks) {
            let HookFunction::Text(own_point, function) = &hook.function else {
                continue;
            };
            if *own_point != point {
                continue;
            }
            let ask = |call| function(self.redactor().redact(text).into_owned(), call);
            let objection = match self.run_hook(hook, None, ask).await {
                Ok(HookDecision::Allow | HookDecision::Rewrite(_)) => continue,
                Ok(HookDecision::Refuse(reason)) => self.redactor().redact_owned(reason),
                Err(error) => error.to_string(),
            };
            notify(
                watcher,
                format!("The hook {} failed: {objection}", hook.name()),
            );
        }
    }
}
