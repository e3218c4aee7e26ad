//! Writes a request of Anthropic's Messages API.

use std::borrow::Cow;

use bytes::Bytes;
use colossus_core::contracts::{
    Attachment, HostedTool, Message, ToolCall, ToolResult, ToolSpec, ToolStatus, provider_name,
};
use colossus_core::ports::ModelRequest;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::adapters::providers::encoding::{
    Placed, arguments, attached, call_as_text, close_body, open_body, open_message, patched, place,
    plain_id, push,
};
use crate::adapters::providers::format::Profile;
use crate::adapters::providers::media::{Shown, file_name};
use crate::adapters::providers::strict::strict;
use crate::adapters::providers::tool_choice::{Choice, demands_call, offered_tools, tool_choice};
use crate::adapters::providers::tool_schemas::offered_schema;

const MAX_ID_BYTES: usize = 64;

#[derive(Serialize)]
struct Settings<'a> {
    model: Option<&'a str>,
    anthropic_version: Option<&'a str>,
    stream: bool,
    max_tokens: u32,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop_sequences: Vec<String>,
    system: Option<Value>,

    output_config: Option<Map<String, Value>>,
    tools: Vec<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
        title: String,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: String,
        input: Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: ResultContent<'a>,
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum ResultContent<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

/// The tools, the instructions and the newest block are cache breakpoints. Only the last of them
/// moves, so it is written as a part of the request's ending. So are the blocks of a reply that
/// the provider has `paused`.
pub(super) fn encode(
    request: &mut ModelRequest<'_>,
    profile: &Profile,
    paused: Vec<Value>,
) -> Bytes {
    let start = |request: &ModelRequest<'_>, body: &mut Vec<u8>| {
        let settings = settings(request, profile);
        let turn_fields = ["tool_choice", "thinking"];
        open_body(
            body,
            &settings,
            request.settings(),
            profile,
            "messages",
            &turn_fields,
        );
    };
    let choice = tool_choice(request, profile, choice_json);
    // The API refuses to force a tool while thinking is on.
    let may_think = !choice.as_ref().is_some_and(demands_call);
    let thinking = thinking(request, profile).filter(|thinking| may_think || is_off(thinking));
    let end = |body: &mut Vec<u8>| {
        body.pop_if(|last| *last == b'}');
        body.extend(br#","cache_control":{"type":"ephemeral"}}]}"#);
        if !paused.is_empty() {
            push(body, &json!({"role": "assistant", "content": paused}));
        }
        close_body(body, &[("tool_choice", choice), ("thinking", thinking)]);
    };
    Bytes::from_owner(request.encode(
        start,
        |request, index, body| push_message(request, index, body, profile),
        end,
    ))
}

fn choice_json(choice: Choice) -> Value {
    match choice {
        Choice::Any => json!({"type": "any"}),
        Choice::Named(name) => json!({"type": "tool", "name": name}),
        Choice::None => json!({"type": "none"}),
    }
}

/// Returns how the profile has the model think. Asking for summaries does not turn thinking on,
/// since models differ in the kinds of it that they take.
fn thinking(request: &ModelRequest<'_>, profile: &Profile) -> Option<Value> {
    let effort = profile.model.reasoning_effort.as_ref();
    let adaptive =
        (effort.is_some() || drops_stale_thinking(profile)).then(|| json!({"type": "adaptive"}));
    let mut thinking = patched("thinking", adaptive, profile)?;
    let has_display = matches!(thinking["type"].as_str(), Some("adaptive" | "enabled"));
    if has_display && request.settings().reasoning_summaries {
        thinking["display"] = "summarized".into();
    }
    if has_display && drops_stale_thinking(profile) {
        thinking["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
    }
    Some(thinking)
}

/// Whether the provider is asked to drop the thinking that new instructions, tools or a compaction
/// have made void. It would otherwise refuse the request.
pub(super) fn drops_stale_thinking(profile: &Profile) -> bool {
    profile.quirks.takes_betas && profile.known.is_some_and(|known| known.binds_reasoning)
}

fn is_off(thinking: &Value) -> bool {
    thinking["type"] == "disabled"
}

/// The API has no seed.
fn settings<'a>(request: &ModelRequest<'a>, profile: &'a Profile) -> Settings<'a> {
    let chosen = request.settings();
    let breakpoint = || json!({"type": "ephemeral"});
    let instructions = request.instructions();
    let has_instructions = !instructions.trim().is_empty();
    let system = || json!([{"type": "text", "text": instructions, "cache_control": breakpoint()}]);

    let effort = profile.model.reasoning_effort.as_deref();
    let mut output_config = Map::new();
    if let Some(effort) = effort {
        output_config.insert("effort".into(), effort.into());
    }
    if let Some(schema) = request.output_schema().and_then(strict) {
        output_config.insert(
            "format".into(),
            json!({"type": "json_schema", "schema": schema}),
        );
    }

    let offer = |tool: &&ToolSpec| json!({"name": provider_name(&tool.name), "description": tool.description, "input_schema": offered_schema(tool, profile)});
    let mut tools: Vec<_> = request
        .hosted_tools()
        .iter()
        .filter_map(hosted_offer)
        .collect();
    tools.extend(offered_tools(request, profile).iter().map(offer));
    if let Some(last) = tools.last_mut() {
        last["cache_control"] = breakpoint();
    }

    let is_model_in_url = profile.quirks.model_in_url;
    Settings {
        model: (!is_model_in_url).then_some(request.model()),
        anthropic_version: is_model_in_url.then_some("vertex-2023-10-16"),
        stream: profile.model.capabilities.streaming,
        max_tokens: profile.output_limit(chosen),
        temperature: profile.sampling(chosen.temperature),
        top_p: profile.sampling(chosen.top_p),
        stop_sequences: chosen.stop.clone(),
        system: has_instructions.then(system),

        output_config: (!output_config.is_empty()).then_some(output_config),
        tools,
    }
}

/// Returns the version of a hosted tool that the most models and clouds have.
fn hosted_offer(tool: &HostedTool) -> Option<Value> {
    match tool {
        HostedTool::WebSearch => Some(json!({"type": "web_search_20250305", "name": "web_search"})),
        HostedTool::CodeExecution => {
            Some(json!({"type": "code_execution_20250825", "name": "code_execution"}))
        }
        _ => None,
    }
}

/// Writes a message's blocks. Results and prompts that follow each other are blocks of one message
/// on the wire, so each is left open for the next.
fn push_message(request: &ModelRequest<'_>, index: usize, body: &mut Vec<u8>, profile: &Profile) {
    open_message(request.messages(), index, body);
    let message = &request.messages()[index];

    // Tool blocks are refused in a request that offers no tool, so they are then sent as text.
    let has_tools = !request.tools().is_empty();
    let mut shown = Shown::new(message.content(), message.attachments(), profile);
    match message {
        Message::Assistant {
            content,
            tool_calls,
            opaque,
            ..
        } => {
            for part in place(attached(request, opaque), content, tool_calls) {
                match part {
                    // The use of a hosted tool is refused once that is no longer offered.
                    Placed::Hidden(block)
                        if is_hosted_use(&block) && request.hosted_tools().is_empty() => {}
                    Placed::Hidden(block) => push(body, &block),
                    Placed::Text(text, _) => push(body, &Block::Text { text: text.into() }),
                    Placed::Call(call, _) if has_tools => push(body, &tool_use(call, profile)),
                    Placed::Call(call, _) => {
                        let text = call_as_text(call).into();
                        push(body, &Block::Text { text });
                    }
                }
            }
        }
        Message::Tool(result) if has_tools => push(body, &tool_result(result, shown)),
        _ => {
            shown.name_tool_of(message);
            for block in blocks(shown) {
                push(body, &block);
            }
        }
    }
}

fn is_hosted_use(block: &Value) -> bool {
    !matches!(
        block["type"].as_str(),
        Some("thinking" | "redacted_thinking")
    )
}

fn tool_use<'a>(call: &'a ToolCall, profile: &Profile) -> Block<'a> {
    let input = serde_json::from_str(&arguments(call, profile))
        .unwrap_or_else(|_| json!({"invalid_arguments": call.arguments}));
    Block::ToolUse {
        id: plain_id(&call.id, MAX_ID_BYTES),
        name: provider_name(&call.name),
        input,
    }
}

fn tool_result<'a>(result: &'a ToolResult, shown: Shown<'a>) -> Block<'a> {
    let content = if shown.media.is_empty() {
        ResultContent::Text(shown.text)
    } else {
        ResultContent::Blocks(blocks(shown))
    };
    Block::ToolResult {
        tool_use_id: plain_id(&result.call_id, MAX_ID_BYTES),
        content,
        is_error: result.status != ToolStatus::Completed,
    }
}

/// Returns a block for each image and PDF, and then one for the text.
fn blocks(shown: Shown<'_>) -> Vec<Block<'_>> {
    let media = shown.media.into_iter().map(media_block);
    media.chain([Block::Text { text: shown.text }]).collect()
}

fn media_block(media: &Attachment) -> Block<'_> {
    let source = Source {
        media_type: media.media_type(),
        data: media.data(),
    };
    if media.is_document() {
        let title = file_name(media);
        Block::Document { source, title }
    } else {
        Block::Image { source }
    }
}
