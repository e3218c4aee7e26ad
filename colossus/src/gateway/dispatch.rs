//! Takes a tool call from its name and arguments to its result.
//!
//! The steps are: find the tool, validate the arguments, ask the hooks, prepare the operation,
//! perform it, and ask the hooks again.

use std::collections::HashSet;

use serde_json::Value;
use tracing::Instrument;

use super::catalog::Entry;
use super::markers::marked_lines;
use super::output::ToolOutput;
use super::perform::{Consent, Effect};
use super::supervise::catch_panic;
use super::{Call, Operation, spans};
use crate::contracts::provider_name;
use crate::contracts::{
    EffectId, EffectRequest, Error, ErrorKind, Event, PolicyDecision, Result, UnknownEffect,
};
use crate::domain::clip;

const MAX_LISTED_BYTES: usize = 1500;

/// Who asks for a tool.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    /// A model. The journal has the arguments already, and the run can be parked and repeat the
    /// call later.
    Model,
    /// A model whose call was mended, or changed by an alias, a hook or an approver. The reply then
    /// lacks the arguments as they now are.
    ModelIndirectly,
    /// A workflow's step, which can be parked too.
    #[cfg_attr(not(feature = "workflow"), expect(dead_code))]
    Step,
    /// A goal's check: a step whose author has promised that it is safe to repeat.
    Check,
    /// The host, outside any run.
    Host,
    /// A running tool or hook, which may use tools that no model sees.
    Tool,
}

impl Asker {
    pub(super) fn is_model(self) -> bool {
        matches!(self, Self::Model | Self::ModelIndirectly)
    }
}

impl Call {
    /// Uses a tool for a model, which may know it under an alias, and may have made slips.
    pub(crate) async fn by_model(&self, tool: &str, arguments: &str) -> Result<ToolOutput> {
        let meant = self.context.meant_call(tool, arguments);
        let changed = self.changed_arguments().or(meant.arguments);
        match changed {
            Some(others) => {
                self.use_tool(Asker::ModelIndirectly, &meant.tool, &others)
                    .await
            }
            None => self.use_tool(Asker::Model, tool, arguments).await,
        }
    }

    /// Returns the arguments that an approver has put in place of the model's, if any.
    fn changed_arguments(&self) -> Option<String> {
        let ledger = self.context.ledger();
        let changed = ledger.change_of(self.id.as_ref()?)?.changed.as_ref()?;
        Some(changed.arguments.clone())
    }

    /// Uses a tool that is on offer, outside any run.
    pub async fn by_host(&self, tool: &str, arguments: &str) -> Result<ToolOutput> {
        self.use_tool(Asker::Host, tool, arguments).await
    }

    /// Uses another tool from within this one, as an effect of its own.
    pub async fn nested(&self, tool: &str, arguments: &str) -> Result<String> {
        if self.is_for_program() {
            return self.nested_for_program(tool, arguments).await;
        }
        self.dispatch(Asker::Tool, tool, arguments).await
    }

    /// Uses a tool, and returns the text of its output.
    pub(crate) async fn dispatch(
        &self,
        asker: Asker,
        tool: &str,
        arguments: &str,
    ) -> Result<String> {
        Ok(self.use_tool(asker, tool, arguments).await?.text)
    }

    /// Performs an operation that is no tool's, and returns the text of its output.
    pub(crate) async fn operate(
        &self,
        asker: Asker,
        request: EffectRequest,
        operation: Operation,
    ) -> Result<String> {
        Ok(self.perform(asker, request, operation).await?.text)
    }

    /// Uses a tool. Its output and its error are both redacted.
    async fn use_tool(&self, asker: Asker, tool: &str, arguments: &str) -> Result<ToolOutput> {
        let outcome = self.try_tool(asker, tool, arguments).await;
        outcome.map_err(|error| self.redactor().redact_error(error))
    }

    async fn try_tool(&self, mut asker: Asker, tool: &str, arguments: &str) -> Result<ToolOutput> {
        let Some(entry) = self.context.tools().find(tool) else {
            return Err(self.no_such_tool(tool));
        };
        let mut request = self.admit(asker, entry, arguments)?;

        if let Some(rewritten) = self.run_hooks_before(asker, entry, &request).await? {
            request.arguments = rewritten;
            if asker == Asker::Model {
                asker = Asker::ModelIndirectly;
            }
        }
        let operation =
            match catch_panic(entry.adapter.prepare(&request.caller, &request.arguments)).await {
                Err(refusal) if refusal.kind() == ErrorKind::Denied => {
                    let denial = PolicyDecision::deny(refusal.to_string());
                    return Err(self.context.deny(&request, denial, None));
                }
                prepared => prepared?,
            };

        let hooks_after = self.hooks_after(asker, entry, &request);
        let outcome = self.perform(asker, request, operation).await;
        match hooks_after {
            Some(hooks) => {
                let mut call = self.clone();
                call.is_models = asker.is_model();
                Box::pin(hooks.run(&call, outcome)).await
            }
            None => outcome,
        }
    }

    fn no_such_tool(&self, tool: &str) -> Error {
        let offered = self.context.tools().offered(self.caller());
        let names: Vec<_> = offered
            .filter(|spec| self.context.agent_has(&spec.name))
            .map(|spec| provider_name(&spec.name))
            .collect();
        let names = names.join(", ");
        let cause = format!("there is no tool named {tool:?}");
        Error::new(ErrorKind::InvalidToolCall, cause).with_remedy(format!(
            "use one of the tools on offer: {}",
            clip(&names, MAX_LISTED_BYTES)
        ))
    }

    /// Returns the request for a call, unless the tool is not on offer, its arguments do not fit,
    /// or the access rules deny it whatever it would touch.
    fn admit(&self, asker: Asker, entry: &Entry, arguments: &str) -> Result<EffectRequest> {
        let context = &self.context;
        let access = &context.gateway.access;
        let spec = entry.adapter.spec();
        let arguments = entry.validate(arguments);

        let mut request = context.request(&spec.action, spec.class, Value::Null);
        request.tool = Some(spec.name.clone());
        request.call_id = self.id.clone();
        request.nested = asker == Asker::Tool;

        let is_agents = !asker.is_model() || context.agent_has(&spec.name);
        let lacked_by_agent = (!is_agents).then_some("it is another agent's");
        if !request.nested
            && let Some(reason) = entry
                .why_hidden(access, &context.caller)
                .or(lacked_by_agent)
        {
            request.arguments = arguments.unwrap_or_default();
            let denial = PolicyDecision::deny(format!("{} is not on offer: {reason}", spec.name));
            return Err(context.deny(&request, denial, None));
        }
        request.arguments = arguments?;

        // Preparing may look at the disk, which a denied action must not get to do.
        let decision = match context.caller.origin.forbids(spec.class) {
            Some(reason) => PolicyDecision::deny(reason),
            None => access.decide_call(Some(&spec.name), &spec.action, spec.class),
        };
        if decision.is_denial() {
            return Err(context.deny(&request, decision, None));
        }
        Ok(request)
    }

    /// Performs a prepared operation as an effect.
    async fn perform(
        &self,
        asker: Asker,
        mut request: EffectRequest,
        operation: Operation,
    ) -> Result<ToolOutput> {
        let context = &self.context;
        let mut properties = operation.properties;
        properties.is_idempotent |= asker == Asker::Check;
        self.redactor().redact_json(&mut request.arguments);
        let redact = |resource| self.redactor().redact_owned(resource);
        request.resources = operation.resources.into_iter().map(redact).collect();
        request.commands = operation.commands;

        let repeated = context.check_repeat(&request, &properties).await?;
        let repeated_key = repeated
            .as_ref()
            .and_then(|earlier| earlier.idempotency_key.clone());
        let key = repeated_key.unwrap_or_else(|| self.key_for(&request));
        let id = EffectId::generate();
        let mut running = self.running_as(id, key);
        running.is_models = asker.is_model();
        let _ends_the_call = running.cancel.clone().drop_guard();

        let span = spans::tool_call(context, &request);
        let effect = Effect {
            id,
            recorded_arguments: (asker != Asker::Model).then(|| request.arguments.to_string()),
            consent: self.consent_for(asker, properties.is_reviewable),
            request,
            properties,
            cancel: running.cancel.clone(),
            call: Some(running.clone()),
        };
        let mut literal_markers = HashSet::new();
        let body = operation.body;
        let adapter = async |permit| {
            let text = body(permit, running.clone()).await?;
            self.keep_original(&text);
            literal_markers = marked_lines(&text);
            let attachments = running.take_attachments();
            Ok(ToolOutput { text, attachments })
        };
        let performing = context.perform(effect, (), adapter);
        let outcome = performing.instrument(span.clone()).await;

        if let Ok(output) = &outcome {
            context.redacted_lines.add(&output.text, &literal_markers);
            spans::tool_result(context, &span, &output.text);
            if let Some(earlier) = repeated {
                self.settle_by_repeat(earlier);
            }
        }
        spans::end(&span, None, outcome.as_ref().err());
        outcome
    }

    fn consent_for(&self, asker: Asker, is_reviewable: bool) -> Consent {
        match asker {
            Asker::Host | Asker::Tool => Consent::AtOnce,
            Asker::Step | Asker::Check => Consent::Any { reviewable: false },
            Asker::Model | Asker::ModelIndirectly => Consent::Any {
                reviewable: is_reviewable && self.caller().origin.workflow.is_none(),
            },
        }
    }

    /// Records that an effect whose outcome was unknown has now happened, once.
    fn settle_by_repeat(&self, earlier: UnknownEffect) {
        // A workflow that is parked for it goes on only when a person says so.
        if earlier.workflow_run_id.is_none() {
            self.context.record(&Event::EffectSettled {
                id: earlier.id,
                action: earlier.action,
                happened: true,
            });
        }
    }
}
