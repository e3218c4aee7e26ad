//! One model call, as an effect like any other.

use std::borrow::Cow;

use serde_json::{Value, json};
use tracing::Instrument;

use super::effect_context::EarlyDecision;
use super::output::Output;
use super::perform::{Consent, Effect};
use super::tool::Properties;
use super::{Attempts, EffectContext, MODEL_ACTION, Redactor, spans};
use crate::contracts::{
    Citation, EffectId, EffectRequest, Event, HostedCall, HostedTool, Message, ModelSettings,
    Obligations, PolicyDecision, Result, RunEvent, ToolCall, Usage,
};
use crate::domain::{ActionClass, BYTES_PER_TOKEN, Verdict, clip, lock};
use crate::ports::{EncodedHistory, ModelRequest, Piece, Reply, Route};

/// The bytes that the new messages share in a request to a policy.
const NEW_MESSAGES_BYTES: usize = 512 << 10;
/// The least that a policy is shown of each new message.
const MIN_MESSAGE_BYTES: usize = 128;

impl EffectContext {
    /// Calls the model of a role, and returns its reply and what the call used.
    ///
    /// `turn` is the number of the run's turn, unless the runtime asks on its own behalf.
    /// `on_piece` gets what may be shown as it arrives. That is not redacted yet.
    pub(crate) async fn generate(
        &self,
        role: &str,
        route: &Route,
        request: ModelRequest<'_>,
        consent: Consent,
        turn: Option<u32>,
        mut on_piece: impl FnMut(Piece<'_>) + Send,
    ) -> (Result<Generated>, Used) {
        let mut effect = self.model_effect(role, route, request.messages, consent);
        effect.properties.turn = turn;
        let shows_reasoning = request.settings.reasoning_summaries;
        let span = spans::model_call(self, route, request.messages);
        let estimated_input_tokens = request.estimated_tokens;
        let holds_output = self.gateway.holds_output() || self.has_answer_hooks();
        // A guard sees the answer only later, and may refuse it.
        let is_traced = self.gateway.traces_content && !self.has_answer_hooks();
        let mut traced_text = is_traced.then(String::new);
        let mut usage = Usage::default();
        let mut hosted_calls = Vec::new();
        let mut output_bytes = 0;

        let performing = self.perform(effect, request, |permit| async {
            if let Some(turn) = turn {
                self.emit(|| RunEvent::TurnStarted { turn });
            }
            let mut withheld_text = String::new();
            let mut on_piece = |piece: Piece<'_>| {
                if let Piece::Text(piece) = piece {
                    output_bytes += piece.len();
                    if let Some(text) = &mut traced_text {
                        text.push_str(piece);
                    }
                }
                match piece {
                    Piece::Text(piece) if holds_output => withheld_text.push_str(piece),
                    // Nothing reviews the reasoning, and the calls are shown once they are whole.
                    _ if holds_output => {}
                    Piece::Reasoning(_) if !shows_reasoning => {}
                    piece => on_piece(piece),
                }
            };
            let mut reply = Reply {
                on_piece: &mut on_piece,
                calls: Vec::new(),
                opaque: None,
                usage: &mut usage,
                earlier_usage: None,
                citations: Vec::new(),
                hosted_calls: &mut hosted_calls,
            };
            let ended = route.provider.generate(permit, &mut reply).await;
            let Reply {
                calls,
                opaque,
                earlier_usage,
                citations,
                ..
            } = reply;
            output_bytes += calls.iter().map(|call| call.arguments.len()).sum::<usize>();
            ended.map(|()| Generated {
                withheld_text,
                is_one_request: earlier_usage.is_none() && hosted_calls.is_empty(),
                citations,
                calls,
                opaque,
                unredacted: Vec::new(),
            })
        });
        let outcome = performing.instrument(span.clone()).await;

        let has_replied = outcome.is_ok() || output_bytes > 0;
        if has_replied && usage.input_tokens == 0 {
            let estimated_output_tokens = (output_bytes as u64).div_ceil(BYTES_PER_TOKEN);
            usage.input_tokens = estimated_input_tokens;
            usage.output_tokens = usage.output_tokens.max(estimated_output_tokens);
            usage.estimated = true;
        }
        if usage != Usage::default() {
            usage.cost_usd = route.prices.map(|prices| prices.of(usage));
        }
        if let (Some(text), Ok(generated)) = (traced_text, &outcome) {
            spans::reply(self, &span, &text, &generated.calls);
        }
        spans::reply_ended(
            &span,
            outcome.as_ref().map(|generated| &generated.calls[..]),
        );
        spans::end(&span, Some(usage), outcome.as_ref().err());
        let redact = |text| self.gateway.redactor.redact_owned(text);
        let redact_call = |call: HostedCall| HostedCall {
            name: redact(call.name),
            arguments: redact(call.arguments),
        };
        let hosted_calls = hosted_calls.into_iter().map(redact_call).collect();
        (
            outcome,
            Used {
                usage,
                hosted_calls,
            },
        )
    }

    /// Asks a model something on the runtime's own behalf: with one prompt, no tools, and none of
    /// the run's instructions or settings.
    pub(crate) async fn consult(
        &self,
        role: &str,
        mut route: &Route,
        instructions: &str,
        prompt: String,
        consent: Consent,
    ) -> Result<String> {
        let input_bytes = (instructions.len() + prompt.len()) as u64;
        let messages = [Message::user(prompt)];
        let mut attempts = Attempts::default();
        loop {
            let request = ModelRequest {
                model: &route.model,
                origin: &route.origin,
                instructions,
                tools: &[],
                hosted_tools: Vec::new(),
                messages: &messages,
                output_schema: None,
                settings: ModelSettings::default(),
                session: None,
                estimated_tokens: input_bytes.div_ceil(BYTES_PER_TOKEN),
                encoded: &mut EncodedHistory::default(),
            };
            let mut streamed = String::new();
            let on_piece = |piece: Piece<'_>| {
                if let Piece::Text(text) = piece {
                    streamed.push_str(text);
                }
            };
            let generating = self.generate(role, route, request, consent, None, on_piece);
            let (outcome, Used { usage, .. }) = generating.await;

            let streamed = self.gateway.redactor.redact_owned(streamed);
            let output = outcome.map(|generated| streamed + &generated.withheld_text);
            if usage != Usage::default() {
                self.record(&Event::Consulted {
                    role: role.into(),
                    model: route.model.clone(),
                    output: output.clone().unwrap_or_default(),
                    usage,
                });
            }
            match output {
                Ok(output) => return Ok(output),
                Err(error) => route = attempts.after(self, route, error).await?.unwrap_or(route),
            }
        }
    }

    /// Returns the route for a helper such as the summarizer. That is the run's if it was given a
    /// model, else the helper's own if it has one that the caller may use, else that of the run's
    /// role.
    pub(crate) fn helper_route(&self, role: &str) -> Option<&Route> {
        if let Some(own) = &self.terms.route {
            return Some(own);
        }
        let own_role = self.gateway.helper_role(role, &self.caller);
        let runs_role = self.role.get().map(String::as_str);
        self.gateway.routes.get(own_role.or(runs_role)?)
    }

    /// Asks the policy about a run's first model call before any of the run is stored. Returns the
    /// request and the denial, if it is denied.
    pub(crate) async fn screen_first_call(
        &self,
        role: &str,
        route: &Route,
        messages: &[Message],
    ) -> Option<(EffectRequest, PolicyDecision)> {
        self.gateway.policy.as_ref()?;
        let request = self.model_request(role, route, messages);
        let decision = self.gateway.decide(&request).await;
        if decision.is_denial() {
            return Some((request, decision));
        }
        let arguments = request.arguments;
        *lock(&self.first_decision) = Some(EarlyDecision {
            arguments,
            decision,
        });
        None
    }

    /// Makes the request for a model call. If a policy or an approver will read it, it also holds
    /// the messages that the model has not seen yet.
    pub(crate) fn model_request(
        &self,
        role: &str,
        route: &Route,
        messages: &[Message],
    ) -> EffectRequest {
        let mut arguments = self.call_references(role, route, messages);
        let needs_approval = self
            .gateway
            .access
            .actions
            .require_approval
            .contains(MODEL_ACTION);
        if self.gateway.policy.is_some() || needs_approval {
            let new = Message::since_last_reply(messages);
            let limit = (NEW_MESSAGES_BYTES / new.len().max(1)).max(MIN_MESSAGE_BYTES);
            let shown = new.iter().map(|message| show_to_policy(message, limit));
            arguments["new_messages"] = shown.collect();
        }
        self.request(MODEL_ACTION, ActionClass::Provider, arguments)
    }

    fn model_effect(
        &self,
        role: &str,
        route: &Route,
        messages: &[Message],
        consent: Consent,
    ) -> Effect {
        Effect {
            id: EffectId::generate(),
            request: self.model_request(role, route, messages),
            properties: Properties::default(),
            recorded_arguments: Some(self.call_references(role, route, messages).to_string()),
            consent,
            call: None,
            cancel: self.cancel.child_token(),
        }
    }

    /// Returns what the journal keeps of a model call's arguments.
    fn call_references(&self, role: &str, route: &Route, messages: &[Message]) -> Value {
        let mut references = json!({
            "role": role,
            "profile": route.profile,
            "model": route.model,
            "messages": messages.len(),
        });
        let hosted_tools = self.hosted_tools(route);
        if !hosted_tools.is_empty() {
            references["hosted_tools"] = json!(hosted_tools);
        }
        references
    }

    /// Returns the hosted tools that the model is granted, less those that the caller, its agent or
    /// the access rules withhold. Nobody can be asked about a call, so only a plain yes counts.
    pub(crate) fn hosted_tools(&self, route: &Route) -> Vec<HostedTool> {
        let access = &self.gateway.access;
        let is_granted = |tool: &HostedTool| {
            let name = tool.name();
            self.caller.has_tool(name)
                && self.agent_has(name)
                && access.hides(name).is_none()
                && access.decide(name, ActionClass::Provider).verdict == Verdict::Allow
        };
        route
            .hosted_tools
            .iter()
            .copied()
            .filter(is_granted)
            .collect()
    }
}

/// Returns a prompt or a tool's result as a policy sees it, cut to `limit` bytes.
fn show_to_policy(message: &Message, limit: usize) -> Value {
    let role = match message {
        Message::User { .. } => "user",
        _ => "tool",
    };
    let mut content = Cow::from(message.content());
    for attachment in message.attachments() {
        content.to_mut().extend(["\n\n", attachment.text_or_name()]);
    }
    json!({"role": role, "content": clip(&content, limit)})
}

/// What a model call used, whether or not it gave a reply.
pub(crate) struct Used {
    pub usage: Usage,
    pub hosted_calls: Vec<HostedCall>,
}

/// The part of a reply that is not released as it arrives.
#[derive(Default)]
pub(crate) struct Generated {
    /// The text, if it was kept back until the reply was whole.
    pub withheld_text: String,
    pub calls: Vec<ToolCall>,
    pub opaque: Option<String>,
    pub citations: Vec<Citation>,
    /// True unless the usage also counts further requests, such as the provider's own around a search.
    pub is_one_request: bool,
    /// The arguments that only look secret, such as a test key that the model made up, each with
    /// the index of its call.
    pub unredacted: Vec<(usize, String)>,
}

impl Output for Generated {
    fn redacted(mut self, redactor: &Redactor) -> Self {
        for (index, call) in self.calls.iter_mut().enumerate() {
            if let Some(original) = redact_call(call, redactor) {
                self.unredacted.push((index, original));
            }
        }
        // Reasoning that quotes a credential is dropped whole: an edit would break its signature.
        self.opaque.take_if(|data| redactor.holds_credential(data));
        self.withheld_text = redactor.redact_owned(self.withheld_text);
        for text in self.citations.iter_mut().flat_map(Citation::texts_mut) {
            *text = redactor.redact_owned(std::mem::take(text));
        }
        self
    }

    fn rewritten(self, _: &Obligations) -> Option<Self> {
        None
    }

    fn text(&self) -> Cow<'_, str> {
        let mut text = self.withheld_text.clone();
        for call in &self.calls {
            text.extend(["\n", &call.name, " ", &call.arguments]);
        }
        for part in self
            .citations
            .clone()
            .iter_mut()
            .flat_map(Citation::texts_mut)
        {
            text.extend(["\n", part]);
        }
        text.into()
    }
}

/// Redacts a call. Returns its original arguments if they were changed, but hold no credential.
fn redact_call(call: &mut ToolCall, redactor: &Redactor) -> Option<String> {
    let mut usable_original = None;
    if let Ok(mut arguments) = serde_json::from_str::<Value>(&call.arguments)
        && redactor.redact_json(&mut arguments)
    {
        let original = std::mem::replace(&mut call.arguments, arguments.to_string());
        call.redacted = true;
        // Parsing and writing it again undoes any escapes that would hide a credential.
        let parsed = serde_json::from_str::<Value>(&original).unwrap_or_default();
        if !redactor.holds_credential(&parsed.to_string()) {
            usable_original = Some(original);
        }
    }
    for part in [&mut call.id, &mut call.name, &mut call.arguments] {
        if let Cow::Owned(clean) = redactor.redact(part) {
            *part = clean;
            call.redacted = true;
        }
    }
    usable_original
}
