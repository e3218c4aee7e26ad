//! Writes a request of OpenAI's Responses API.

use std::borrow::Cow;

use bytes::Bytes;
use colossus_core::contracts::{
    Attachment, HostedTool, Message, SessionId, ToolSpec, provider_name,
};
use colossus_core::ports::ModelRequest;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::adapters::providers::encoding::{
    Placed, arguments, attached, close_body, open_body, place, plain_id, push,
};
use crate::adapters::providers::format::Profile;
use crate::adapters::providers::media::{Shown, data_url, file_name};
use crate::adapters::providers::strict::strict;
use crate::adapters::providers::tool_choice::{Choice, offered_tools, tool_choice};
use crate::adapters::providers::tool_schemas::offered_schema;
use crate::config::ProviderKind;

const MAX_ID_BYTES: usize = 64;
/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

#[derive(Serialize)]
struct Settings<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    include: Vec<&'a str>,
    instructions: Option<&'a str>,
    max_output_tokens: Option<u32>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    prompt_cache_key: Option<SessionId>,
    reasoning: Option<Map<String, Value>>,
    text: Option<Value>,
    tools: Vec<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'a str,
        content: Vec<Content<'a>>,
        #[serde(flatten)]
        fields: Map<String, Value>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: String,
        arguments: Cow<'a, str>,
        #[serde(flatten)]
        fields: Map<String, Value>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: CallOutput<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum CallOutput<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Content<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText { text: Cow<'a, str> },
    InputImage { image_url: String, detail: &'a str },
    InputFile { filename: String, file_data: String },
    OutputText { text: &'a str, annotations: [(); 0] },
}

/// The request ends with the items of a reply that the provider has `paused`.
pub(super) fn encode(
    request: &mut ModelRequest<'_>,
    profile: &Profile,
    paused: Vec<Placed<'_>>,
) -> Bytes {
    let start = |request: &ModelRequest<'_>, body: &mut Vec<u8>| {
        let settings = settings(request, profile);
        open_body(
            body,
            &settings,
            request.settings(),
            profile,
            "input",
            &["tool_choice"],
        );
    };
    let choice = tool_choice(request, profile, choice_json);
    Bytes::from_owner(request.encode(
        start,
        |request, index, body| push_message(request, index, body, profile),
        |body| {
            push_reply(body, paused, profile);
            close_body(body, &[("tool_choice", choice)]);
        },
    ))
}

fn choice_json(choice: Choice) -> Value {
    match choice {
        Choice::Any => "required".into(),
        Choice::Named(name) => json!({"type": "function", "name": name}),
        Choice::None => "none".into(),
    }
}

/// Returns the limit on the reply that is sent. ChatGPT's endpoint refuses one.
pub(super) fn output_limit(request: &ModelRequest<'_>, profile: &Profile) -> Option<u32> {
    if profile.provider.kind == ProviderKind::OpenAiCodex {
        return None;
    }
    Some(
        profile
            .output_limit(request.settings())
            .max(MIN_OUTPUT_TOKENS),
    )
}

/// The API has no stop sequences and no seed.
fn settings<'a>(request: &ModelRequest<'a>, profile: &'a Profile) -> Settings<'a> {
    let mut reasoning = Map::new();
    if let Some(effort) = profile.model.reasoning_effort.as_deref() {
        reasoning.insert("effort".into(), effort.into());
    }
    if request.settings().reasoning_summaries {
        reasoning.insert("summary".into(), "auto".into());
    }
    let text_format = |schema| {
        json!({
            "format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema},
        })
    };
    // Without `strict: false`, every optional argument would be required.
    let offer = |tool: &&ToolSpec| {
        json!({
            "type": "function",
            "name": provider_name(&tool.name),
            "description": tool.description,
            "parameters": offered_schema(tool, profile),
            "strict": false,
        })
    };
    let tools = offered_tools(request, profile)
        .iter()
        .map(offer)
        .chain(request.hosted_tools().iter().filter_map(hosted_offer));
    // A model that does not reason refuses this. OpenAI now sends it unasked, but others may not.
    let is_known_to_reason = profile.known.is_some_and(|known| known.reasons)
        || !reasoning.is_empty()
        || profile.provider.kind == ProviderKind::OpenAiCodex;
    let mut settings = Settings {
        model: request.model(),
        stream: profile.model.capabilities.streaming,
        store: false,
        include: Vec::from_iter(is_known_to_reason.then_some("reasoning.encrypted_content")),
        instructions: Some(request.instructions()).filter(|text| !text.is_empty()),
        max_output_tokens: output_limit(request, profile),
        temperature: request.settings().temperature,
        top_p: request.settings().top_p,
        prompt_cache_key: request.session_id(),
        reasoning: (!reasoning.is_empty()).then_some(reasoning),
        text: request.output_schema().and_then(strict).map(text_format),
        tools: tools.collect(),
    };
    // ChatGPT's endpoint only streams, needs instructions, and refuses sampling settings.
    if profile.provider.kind == ProviderKind::OpenAiCodex {
        settings.stream = true;
        settings
            .instructions
            .get_or_insert("You are a helpful assistant.");
        settings.temperature = None;
        settings.top_p = None;
    }
    settings
}

fn hosted_offer(tool: &HostedTool) -> Option<Value> {
    match tool {
        HostedTool::WebSearch => Some(json!({"type": "web_search"})),
        HostedTool::CodeExecution => {
            Some(json!({"type": "code_interpreter", "container": {"type": "auto"}}))
        }
        _ => None,
    }
}

fn push_message(request: &ModelRequest<'_>, index: usize, body: &mut Vec<u8>, profile: &Profile) {
    let message = &request.messages()[index];
    let shown = Shown::new(message.content(), message.attachments(), profile);
    match message {
        Message::Assistant {
            content,
            tool_calls,
            opaque,
            ..
        } => {
            push_reply(
                body,
                place(attached(request, opaque), content, tool_calls),
                profile,
            );
        }
        Message::Tool(result) => {
            let call_id = plain_id(&result.call_id, MAX_ID_BYTES);
            let output = if shown.media.is_empty() {
                CallOutput::Text(shown.text)
            } else {
                CallOutput::Parts(input_parts(shown))
            };
            push(body, &Item::FunctionCallOutput { call_id, output });
        }
        _ => {
            let prompt = Item::Message {
                role: "user",
                content: input_parts(shown),
                fields: Map::new(),
            };
            push(body, &prompt);
        }
    }
}

fn push_reply(body: &mut Vec<u8>, mut parts: Vec<Placed<'_>>, profile: &Profile) {
    // Reasoning is refused without the item that followed it.
    while let Some(Placed::Hidden(_)) = parts.last() {
        parts.pop();
    }
    for part in parts {
        match part {
            Placed::Hidden(item) => push(body, &item),
            // Without its id, a reply is an input message, whose parts cannot be output.
            Placed::Text(text, mut fields)
                if !fields.contains_key("id")
                    && profile.provider.kind != ProviderKind::OpenAiCodex =>
            {
                fields.insert("type".into(), "message".into());
                fields.insert("role".into(), "assistant".into());
                fields.insert("content".into(), text.into());
                push(body, &fields);
            }
            Placed::Text(text, fields) => {
                let content = vec![Content::OutputText {
                    text,
                    annotations: [],
                }];
                push(
                    body,
                    &Item::Message {
                        role: "assistant",
                        content,
                        fields,
                    },
                );
            }
            Placed::Call(call, fields) => {
                let item = Item::FunctionCall {
                    call_id: plain_id(&call.id, MAX_ID_BYTES),
                    name: provider_name(&call.name),
                    arguments: arguments(call, profile),
                    fields,
                };
                push(body, &item);
            }
        }
    }
}

/// Returns a part for each image and PDF, and then one for the text.
fn input_parts(shown: Shown<'_>) -> Vec<Content<'_>> {
    let media = shown.media.into_iter().map(media_part);
    let text = Content::InputText { text: shown.text };
    media.chain([text]).collect()
}

fn media_part(media: &Attachment) -> Content<'_> {
    if media.is_document() {
        Content::InputFile {
            filename: file_name(media),
            file_data: data_url(media),
        }
    } else {
        Content::InputImage {
            image_url: data_url(media),
            detail: "auto",
        }
    }
}
