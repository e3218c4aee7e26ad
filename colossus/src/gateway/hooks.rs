//! The host's own code around prompts, tools and answers, which allows, refuses or rewrites.
//!
//! Each time that a hook runs, it is recorded as an effect. No policy is asked about that effect,
//! because a hook is a part of the host's rules and not something that a model asks for.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::catalog::Entry;
use super::output::{Output, ToolOutput};
use super::perform::ending_of;
use super::supervise::{catch_panic, until_cancelled, until_just_after_cancelled};
use super::{Asker, Call};
use crate::contracts::{
    EffectId, EffectRequest, Error, ErrorKind, Event, HookPoint, Intent, Intervention, Result,
    ToolResult, ToolStatus,
};
use crate::domain::ActionClass;

/// What a hook says of a prompt, a tool's arguments, its output or an answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum HookDecision<T> {
    /// Leave it as it is.
    Allow,
    /// Stop it, for this reason. A tool is not run or, if it has run, its output is withheld.
    Refuse(String),
    /// Use this in its place.
    Rewrite(T),
}

/// A tool call, as a hook sees it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolUse {
    /// The tool's name.
    pub tool: String,
    /// What the tool can do.
    pub class: ActionClass,
    /// The arguments, which fit the tool's schema.
    pub arguments: Value,
}

type Deciding<T> = BoxFuture<'static, Result<HookDecision<T>>>;
type BeforeTool = dyn Fn(ToolUse, Call) -> Deciding<Value> + Send + Sync;
type AfterTool = dyn Fn(ToolUse, ToolResult, Call) -> Deciding<String> + Send + Sync;
type OnText = dyn Fn(String, Call) -> Deciding<String> + Send + Sync;

/// A named function of the host's that runs around prompts, tools or answers.
#[derive(Clone)]
pub struct Hook {
    name: Arc<str>,
    /// The tools that it runs for. `None` stands for all.
    tools: Option<Arc<[String]>>,
    pub(super) function: HookFunction,
    /// True if it runs a program, which may change files.
    runs_program: bool,
}

#[derive(Clone)]
pub(super) enum HookFunction {
    /// A function of a text, such as a prompt or an answer.
    Text(HookPoint, Arc<OnText>),
    BeforeTool(Arc<BeforeTool>),
    AfterTool(Arc<AfterTool>),
}

impl Hook {
    /// Makes a hook that sees a call's arguments before the call is prepared and decided on.
    pub fn before_tool(
        name: &str,
        function: impl Fn(ToolUse, Call) -> Deciding<Value> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, HookFunction::BeforeTool(Arc::new(function)))
    }

    /// Makes a hook that sees a call's result before the model does.
    pub fn after_tool(
        name: &str,
        function: impl Fn(ToolUse, ToolResult, Call) -> Deciding<String> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, HookFunction::AfterTool(Arc::new(function)))
    }

    /// Makes a hook that sees the text which `point` names, such as a prompt.
    pub fn on_text(
        name: &str,
        point: HookPoint,
        function: impl Fn(String, Call) -> Deciding<String> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, HookFunction::Text(point, Arc::new(function)))
    }

    pub(super) fn point(&self) -> HookPoint {
        match self.function {
            HookFunction::BeforeTool(_) => HookPoint::BeforeTool,
            HookFunction::AfterTool(_) => HookPoint::AfterTool,
            HookFunction::Text(point, _) => point,
        }
    }

    fn new(name: &str, function: HookFunction) -> Self {
        Self {
            name: name.into(),
            tools: None,
            function,
            runs_program: false,
        }
    }

    /// Has the hook run only for these tools.
    pub fn only_for(mut self, tools: Vec<String>) -> Self {
        self.tools = Some(tools.into());
        self
    }

    /// Says that the hook runs a program. Its record is then durable before it runs, and undo covers
    /// what it changes after a tool has changed something.
    pub fn running_program(mut self) -> Self {
        self.runs_program = true;
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn runs_for(&self, tool: &str) -> bool {
        let lists_it = |tools: &[String]| tools.iter().any(|listed| listed == tool);
        self.tools.as_deref().is_none_or(lists_it)
    }
}

impl Call {
    /// Returns the hooks around a tool. The workspace's come after the run's own, so that they have
    /// the last word. What a tool or a hook does itself has no hooks.
    fn hooks_for<'a>(&'a self, asker: Asker, entry: &'a Entry) -> impl Iterator<Item = &'a Hook> {
        let tool = &entry.adapter.spec().name;
        let all = self
            .context
            .terms
            .hooks()
            .iter()
            .chain(&self.context.gateway.hooks);
        all.filter(move |hook| asker != Asker::Tool && hook.runs_for(tool))
    }

    /// Asks the hooks before a tool. Returns the arguments if they rewrote them, and fails if they
    /// refused the call.
    pub(super) async fn run_hooks_before(
        &self,
        asker: Asker,
        entry: &Entry,
        request: &EffectRequest,
    ) -> Result<Option<Value>> {
        // A call that was parked keeps its rewritten arguments, which its approval is for.
        let models_call = self.id.as_deref().filter(|_| asker.is_model());
        let mut intervention = models_call.and_then(|id| self.context.ledger().intervention(id));
        if intervention.is_none() && self.hooks_for(asker, entry).next().is_some() {
            intervention = Box::pin(self.ask_hooks_before(asker, entry, request)).await?;
            if let Some((id, intervention)) = models_call.zip(intervention.as_ref()) {
                self.record_intervention(id, intervention);
            }
        }

        match intervention {
            None => Ok(None),
            Some(Intervention::Rewritten { arguments }) => entry.validate(&arguments).map(Some),
            Some(Intervention::Refused { reason }) => {
                Err(self.context.record_denial(request, None, reason, None))
            }
        }
    }

    /// Runs the hooks before a tool in order, each on the arguments that the one before left.
    async fn ask_hooks_before(
        &self,
        asker: Asker,
        entry: &Entry,
        request: &EffectRequest,
    ) -> Result<Option<Intervention>> {
        let mut tool_use = tool_use(entry, request);
        let mut rewritten = None;
        for hook in self.hooks_for(asker, entry) {
            let HookFunction::BeforeTool(function) = &hook.function else {
                continue;
            };
            let ask = |call| function(tool_use.clone(), call);
            let reason = match self.run_hook(hook, Some(&tool_use), ask).await {
                Ok(HookDecision::Allow) => continue,
                Ok(HookDecision::Rewrite(arguments)) => {
                    let json = arguments.to_string();
                    match entry.validate(&json) {
                        Ok(valid) => {
                            tool_use.arguments = valid;
                            rewritten = Some(json);
                            continue;
                        }
                        Err(misfit) => format!("as it rewrote them, {}", misfit.message()),
                    }
                }
                Ok(HookDecision::Refuse(reason)) => reason,
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) => format!("it failed: {error}"),
            };
            let reason = format!("the hook {} refused {}: {reason}", hook.name, tool_use.tool);
            let reason = self.redactor().redact_owned(reason);
            return Ok(Some(Intervention::Refused { reason }));
        }
        Ok(rewritten.map(|arguments| Intervention::Rewritten { arguments }))
    }

    /// Records what hooks did to a model's call. Arguments that hold a secret are not recorded, so
    /// the hooks are asked for those again.
    fn record_intervention(&self, call_id: &str, intervention: &Intervention) {
        if let Intervention::Rewritten { arguments } = intervention {
            let mut arguments = serde_json::from_str(arguments).unwrap_or_default();
            if self.redactor().redact_json(&mut arguments) {
                return;
            }
        }
        self.context.record(&Event::HookIntervened {
            call_id: call_id.into(),
            intervention: intervention.clone(),
        });
    }

    /// Returns the hooks that are to see the result of a request, unless there are none.
    pub(super) fn hooks_after<'a>(
        &'a self,
        asker: Asker,
        entry: &'a Entry,
        request: &EffectRequest,
    ) -> Option<HooksAfter<'a>> {
        let is_after = |hook: &&Hook| matches!(hook.function, HookFunction::AfterTool(_));
        let hooks: Vec<_> = self.hooks_for(asker, entry).filter(is_after).collect();
        if hooks.is_empty() {
            return None;
        }
        let tool_use = tool_use(entry, request);
        Some(HooksAfter { hooks, tool_use })
    }

    /// Runs one hook as a recorded effect.
    pub(super) async fn run_hook<T>(
        &self,
        hook: &Hook,
        tool_use: Option<&ToolUse>,
        ask: impl FnOnce(Call) -> Deciding<T>,
    ) -> Result<HookDecision<T>> {
        let context = &self.context;
        let action = hook.point().action();
        let follows_change = hook.point() == HookPoint::AfterTool
            && tool_use.is_some_and(|tool_use| !tool_use.class.is_repeatable());
        if hook.runs_program && follows_change {
            context.checkpoint_before_command().await?;
        }

        let mut arguments = json!({"hook": hook.name()});
        if let Some(tool_use) = tool_use {
            arguments["tool"] = json!(tool_use.tool);
        }
        let mut request = context.request(action, ActionClass::None, arguments);
        request.call_id = self.id.clone();
        request.resources = vec![hook.name().into()];

        // The hook's own effects get an id of their own, or they would count as the tool's.
        let mut own_call = self.clone();
        own_call.id = self.id.as_ref().map(|id| format!("{id}/{}", hook.name));
        own_call.program_result = None;
        let id = EffectId::generate();
        let running = own_call.running_as(id, own_call.key_for(&request));
        let cancel = running.cancel.clone();
        let _ends_the_call = cancel.clone().drop_guard();

        context.record(&Event::EffectStarted(Intent {
            id,
            attempt: request.attempt(Some(request.arguments.to_string())),
            approval: None,
            expendable: false,
            atomic: false,
            key: None,
            identity: None,
            turn: None,
        }));
        let deciding = catch_panic(async {
            if hook.runs_program {
                context.barrier().await?;
            }
            ask(running).await
        });

        let decided = if follows_change {
            // Without a decision, the result of a change that was made is withheld for good.
            until_just_after_cancelled(deciding, &cancel).await
        } else {
            until_cancelled(deciding, &request, &cancel, &context.cancel).await
        };
        let decided = decided.map_err(|error| self.redactor().redact_error(error));
        context.record(&Event::EffectEnded {
            id,
            action: action.into(),
            ending: ending_of(&decided),
            error: decided.as_ref().err().cloned(),
            shown: None,
        });
        decided
    }
}

fn tool_use(entry: &Entry, request: &EffectRequest) -> ToolUse {
    ToolUse {
        tool: entry.adapter.spec().name.clone(),
        class: request.class,
        arguments: request.arguments.clone(),
    }
}

/// The hooks that are to see the result of one call.
pub(super) struct HooksAfter<'a> {
    hooks: Vec<&'a Hook>,
    tool_use: ToolUse,
}

impl HooksAfter<'_> {
    /// Runs the hooks in order, if the tool completed or failed, and returns what they leave.
    pub async fn run(self, call: &Call, mut outcome: Result<ToolOutput>) -> Result<ToolOutput> {
        for hook in &self.hooks {
            let HookFunction::AfterTool(function) = &hook.function else {
                continue;
            };
            let Some(result) = self.result_of(call, &outcome) else {
                break;
            };
            let ask = |running| function(self.tool_use.clone(), result, running);
            let reason = match call.run_hook(hook, Some(&self.tool_use), ask).await {
                Ok(HookDecision::Allow) => continue,
                Ok(HookDecision::Rewrite(text)) => {
                    outcome = with_text(call, outcome, text);
                    continue;
                }
                Ok(HookDecision::Refuse(reason)) => reason,
                // A read can be made again. A change has happened, and its result must say so.
                Err(error) if error.kind() == ErrorKind::Cancelled => {
                    if self.tool_use.class.is_repeatable() {
                        return Err(error);
                    }
                    "the run was stopped before the hook ended".into()
                }
                Err(error) => format!("it failed: {error}"),
            };
            let tool = &self.tool_use.tool;
            let name = hook.name();
            let cause = format!("{tool} ran, but the hook {name} withheld its output: {reason}");
            return Err(Error::new(ErrorKind::Tool, cause));
        }
        outcome
    }

    /// Returns an outcome as a hook sees it, or `None` unless the tool completed or failed.
    fn result_of(&self, call: &Call, outcome: &Result<ToolOutput>) -> Option<ToolResult> {
        let mut result = ToolResult {
            call_id: call.id.clone().unwrap_or_default(),
            name: self.tool_use.tool.clone(),
            status: ToolStatus::Completed,
            content: String::new(),
            attachments: Vec::new(),
        };
        match outcome {
            Ok(output) => {
                result.content = output.text.clone();
                result.attachments = output.attachments.clone();
            }
            Err(error) if ToolStatus::after(error.kind()) == Some(ToolStatus::Failed) => {
                result.status = ToolStatus::Failed;
                result.content = error.to_string();
            }
            Err(_) => return None,
        }
        Some(result)
    }
}

/// Puts a hook's text in place of an output's or an error's, and redacts it.
fn with_text(call: &Call, outcome: Result<ToolOutput>, text: String) -> Result<ToolOutput> {
    match outcome {
        Ok(output) => {
            call.keep_original(&text);
            Ok(ToolOutput { text, ..output }.redacted(call.redactor()))
        }
        Err(error) => Err(Error::new(error.kind(), call.redactor().redact_owned(text))),
    }
}
