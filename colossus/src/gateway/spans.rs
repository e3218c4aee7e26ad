//! `tracing` spans, after OpenTelemetry's GenAI conventions. With no subscriber each costs only a
//! check.

use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Span, info_span};

use super::EffectContext;
use crate::contracts::{EffectRequest, Error, ErrorKind, Message, ToolCall, Usage};
use crate::ports::Route;

const TARGET: &str = "colossus";

/// Opens a span with the fields that all have. `tracing-opentelemetry` turns the `otel.*` fields
/// into a span's name, kind and status.
macro_rules! operation {
    ($name:literal, $context:expr, $($fields:tt)*) => {
        info_span!(
            target: TARGET, $name,
            gen_ai.operation.name = $name,
            gen_ai.conversation.id = $context.session.map(tracing::field::display),
            error.type = Empty,
            otel.status_code = Empty,
            $($fields)*
        )
    };
}

/// Opens the span of a whole run.
pub(crate) fn run(context: &EffectContext, route: &Route) -> Span {
    operation!(
        "invoke_agent",
        context,
        gen_ai.agent.id = context.caller.id(),
        gen_ai.provider.name = route.vendor,
        gen_ai.request.model = route.model,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        colossus.run.id = context.run.map(tracing::field::display),
    )
}

/// Opens the span of a model call.
pub(super) fn model_call(context: &EffectContext, route: &Route, messages: &[Message]) -> Span {
    let span = operation!(
        "chat",
        context,
        otel.name = format!("chat {}", route.model),
        otel.kind = "client",
        gen_ai.provider.name = route.vendor,
        gen_ai.request.model = route.model,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
    );
    // Only what is new, or a conversation would cost the square of its length.
    record_content(context, &span, "gen_ai.input.messages", || {
        let new = Message::since_last_reply(messages);
        new.iter().map(input_message).collect::<Value>().to_string()
    });
    span
}

/// Adds a model's reply to the span of its call.
pub(super) fn reply(context: &EffectContext, span: &Span, text: &str, calls: &[ToolCall]) {
    record_content(context, span, "gen_ai.output.messages", || {
        let mut parts = Vec::new();
        if !text.is_empty() {
            parts.push(json!({"type": "text", "content": text}));
        }
        for call in calls {
            parts.push(json!({
                "type": "tool_call",
                "id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }));
        }
        let reason = finish_reason(Ok(calls));
        json!([{"role": "assistant", "parts": parts, "finish_reason": reason}]).to_string()
    });
}

/// Adds why a model's reply ended to the span of its call. `tracing` has no lists, so it is JSON.
pub(super) fn reply_ended(span: &Span, outcome: Result<&[ToolCall], &Error>) {
    if !span.is_disabled() {
        span.record(
            "gen_ai.response.finish_reasons",
            json!([finish_reason(outcome)]).to_string(),
        );
    }
}

fn finish_reason(outcome: Result<&[ToolCall], &Error>) -> &'static str {
    match outcome.map_err(Error::kind) {
        Ok([]) => "stop",
        Ok(_) => "tool_call",
        Err(ErrorKind::OutputLimit) => "length",
        Err(ErrorKind::Refusal) => "content_filter",
        Err(_) => "error",
    }
}

fn input_message(message: &Message) -> Value {
    let Message::Tool(result) = message else {
        return json!({"role": "user", "parts": [{"type": "text", "content": message.content()}]});
    };
    let part = json!({
        "type": "tool_call_response",
        "id": result.call_id,
        "response": result.content,
    });
    json!({"role": "tool", "parts": [part]})
}

/// Opens the span of a tool call.
pub(super) fn tool_call(context: &EffectContext, request: &EffectRequest) -> Span {
    let name = request.tool.as_ref().unwrap_or(&request.action);
    let span = operation!(
        "execute_tool",
        context,
        otel.name = format!("execute_tool {name}"),
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = request.call_id,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
    );
    record_content(context, &span, "gen_ai.tool.call.arguments", || {
        request.arguments.to_string()
    });
    span
}

/// Adds a tool's output to the span of its call.
pub(super) fn tool_result(context: &EffectContext, span: &Span, text: &str) {
    record_content(context, span, "gen_ai.tool.call.result", || text.into());
}

/// Sets a field to a redacted text, if the host asked for content in its traces.
fn record_content(
    context: &EffectContext,
    span: &Span,
    field: &str,
    text: impl FnOnce() -> String,
) {
    if context.gateway.traces_content && !span.is_disabled() {
        span.record(field, context.gateway.redactor.redact_owned(text()));
    }
}

/// Adds the usage and the error, if there are any, to a span that is about to close.
pub(crate) fn end(span: &Span, usage: Option<Usage>, error: Option<&Error>) {
    if let Some(usage) = usage {
        let count = |tokens| i64::try_from(tokens).unwrap_or(i64::MAX);
        span.record("gen_ai.usage.input_tokens", count(usage.input_tokens))
            .record("gen_ai.usage.output_tokens", count(usage.output_tokens))
            .record(
                "gen_ai.usage.cache_read.input_tokens",
                count(usage.cached_input_tokens),
            )
            .record(
                "gen_ai.usage.cache_creation.input_tokens",
                count(usage.cache_write_tokens),
            );
    }
    if let Some(error) = error {
        span.record("error.type", error.kind().as_str())
            .record("otel.status_code", "error");
    }
}
