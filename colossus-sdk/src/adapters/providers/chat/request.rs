//! Writes a request of the Chat Completions API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use colossus_core::contracts::{
    Attachment, HostedTool, Message, Opaque, ToolCall, provider_name, sha256_hex,
};
use colossus_core::ports::ModelRequest;
use serde::Serialize;
use serde_json::{Value, json};

use super::reply::Attached;
use crate::adapters::providers::encoding::{
    arguments, attached, close_body, open_body, plain_id, push,
};
use crate::adapters::providers::format::Profile;
use crate::adapters::providers::media::{Shown, data_url, file_name};
use crate::adapters::providers::strict::strict;
use crate::adapters::providers::tool_choice::{Choice, offered_tools, tool_choice};
use crate::adapters::providers::tool_schemas::offered_schema;
use crate::config::OutputTokenParameter;
use crate::config::quirks::DocumentPart;

/// OpenAI's limit on a call's id.
const MAX_ID_BYTES: usize = 40;
/// The length of every id that Mistral takes.
const MISTRAL_ID_BYTES: usize = 9;
/// The signature that Google documents for a call that Gemini did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
struct Settings<'a> {
    model: String,
    cache_control: Option<Value>,
    web_search_options: Option<Value>,
    stream: bool,
    stream_options: Option<Value>,
    max_tokens: Option<u32>,
    max_completion_tokens: Option<u32>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop: Vec<String>,
    seed: Option<u64>,
    random_seed: Option<u64>,
    reasoning_effort: Option<&'a str>,
    response_format: Option<Value>,
    tools: Vec<Offer<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Offer<'a> {
    Function {
        name: String,
        description: &'a str,
        parameters: Value,
    },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<Content<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(flatten)]
        reasoning: BTreeMap<String, Value>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: String,
    arguments: Cow<'a, str>,
}

pub(super) fn encode(request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes {
    let start = |request: &ModelRequest<'_>, body: &mut Vec<u8>| {
        let settings = settings(request, profile);
        open_body(
            body,
            &settings,
            request.settings(),
            profile,
            "messages",
            &["tool_choice"],
        );
        let content = request.instructions();
        if !content.is_empty() {
            push(body, &WireMessage::System { content });
        }
    };
    let choice = tool_choice(request, profile, choice_json);
    Bytes::from_owner(request.encode(
        start,
        |request, index, body| push_message(request, index, body, profile),
        |body| close_body(body, &[("tool_choice", choice)]),
    ))
}

fn choice_json(choice: Choice) -> Value {
    match choice {
        Choice::Any => "required".into(),
        Choice::Named(name) => json!({"type": "function", "function": {"name": name}}),
        Choice::None => "none".into(),
    }
}

fn settings<'a>(request: &ModelRequest<'a>, profile: &'a Profile) -> Settings<'a> {
    let chosen = request.settings();
    let streams = profile.model.capabilities.streaming;
    let asks_for_usage = streams && profile.quirks.stream_options;
    let stated_parameter = profile.provider.chat_completions_output_token_parameter;
    let limit_parameter = stated_parameter.unwrap_or(profile.quirks.output_limit);
    let limit_as = |name| (limit_parameter == name).then_some(profile.output_limit(chosen));
    let response_format = |schema| {
        let json_schema = json!({"name": "answer", "strict": true, "schema": schema});
        json!({"type": "json_schema", "json_schema": json_schema})
    };
    let tools = offered_tools(request, profile)
        .iter()
        .map(|tool| Offer::Function {
            name: provider_name(&tool.name),
            description: &tool.description,
            parameters: offered_schema(tool, profile),
        });
    let prefix = if request.model().contains('/') {
        ""
    } else {
        profile.quirks.model_prefix
    };
    let asks_to_cache = profile.quirks.relays_cache_control && profile.quirks.caches_on_request;
    let may_search = request.hosted_tools().contains(&HostedTool::WebSearch);

    Settings {
        model: format!("{prefix}{}", request.model()),
        cache_control: asks_to_cache.then(|| json!({"type": "ephemeral"})),
        web_search_options: may_search.then(|| json!({})),
        stream: streams,
        stream_options: asks_for_usage.then(|| json!({"include_usage": true})),
        max_tokens: limit_as(OutputTokenParameter::MaxTokens),
        max_completion_tokens: limit_as(OutputTokenParameter::MaxCompletionTokens),
        temperature: profile.sampling(chosen.temperature),
        top_p: profile.sampling(chosen.top_p),
        stop: chosen.stop.clone(),
        seed: chosen.seed.filter(|_| !profile.quirks.random_seed),
        random_seed: chosen.seed.filter(|_| profile.quirks.random_seed),
        reasoning_effort: profile.model.reasoning_effort.as_deref(),
        response_format: request
            .output_schema()
            .and_then(strict)
            .map(response_format),
        tools: tools.collect(),
    }
}

fn push_message(request: &ModelRequest<'_>, index: usize, body: &mut Vec<u8>, profile: &Profile) {
    let messages = request.messages();
    match &messages[index] {
        Message::Assistant {
            content,
            tool_calls,
            opaque,
            ..
        } => {
            push(body, &reply(request, content, tool_calls, opaque, profile));
            return;
        }
        Message::Tool(result) => {
            let tool_call_id = call_id(&result.call_id, profile);
            let content = Shown::new(&result.content, &result.attachments, profile).text;
            push(
                body,
                &WireMessage::Tool {
                    tool_call_id,
                    content,
                },
            );
        }
        _ => {}
    }
    if messages.get(index + 1).is_none_or(is_reply) {
        let last_reply = messages[..index].iter().rposition(is_reply);
        let first = last_reply.map_or(0, |last_reply| last_reply + 1);
        push_user_message(body, &messages[first..=index], profile);
    }
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant { .. })
}

fn reply<'a>(
    request: &ModelRequest<'a>,
    text: &'a str,
    calls: &'a [ToolCall],
    opaque: &'a Option<Opaque>,
    profile: &Profile,
) -> WireMessage<'a> {
    let mut attached: Attached = attached(request, opaque);
    if profile.quirks.needs_reasoning {
        let reasoning = attached.reasoning.entry("reasoning_content".into());
        reasoning.or_insert(" ".into());
    }
    if profile.quirks.needs_signature {
        let unsigned = json!({"google": {"thought_signature": NO_SIGNATURE}});
        attached.calls.entry(0).or_insert(unsigned);
    }

    let tool_calls = calls.iter().enumerate().map(|(index, call)| Call {
        id: call_id(&call.id, profile),
        function: Function {
            name: provider_name(&call.name),
            arguments: arguments(call, profile),
        },
        extra_content: attached.calls.remove(&index),
    });
    let tool_calls = tool_calls.collect();
    let text = if text.trim().is_empty() { "" } else { text };
    let text = match &attached.thought {
        Some(thought) => Cow::from(format!("<think>{thought}</think>{text}")),
        None => text.into(),
    };
    let has_content = !text.is_empty() || !attached.parts.is_empty();
    WireMessage::Assistant {
        content: has_content.then(|| content(attached.parts, text)),
        tool_calls,
        reasoning: attached.reasoning,
    }
}

/// Writes one user message for the prompts between two replies, if there are any, and for the
/// images and PDFs of the results between them.
///
/// Many chat templates refuse two prompts in a row, and a tool message can hold only text.
fn push_user_message(body: &mut Vec<u8>, between_replies: &[Message], profile: &Profile) {
    let mut parts = Vec::new();
    let mut texts: Vec<Cow<'_, str>> = Vec::new();
    let mut follows_result = false;
    for message in between_replies {
        let shown = Shown::new(message.content(), message.attachments(), profile);
        if let Message::Tool(result) = message {
            follows_result = true;
            let tool = provider_name(&result.name);
            for media in &shown.media {
                let kind = media.kind();
                let note = format!(
                    "[The {kind} {:?} is from the result of {tool}.]",
                    media.name()
                );
                texts.push(note.into());
            }
        } else {
            texts.push(shown.text);
        }
        parts.extend(shown.media.iter().map(|media| media_part(media, profile)));
    }
    if texts.is_empty() {
        return;
    }

    // Mistral refuses a user message straight after a result.
    if follows_result && profile.quirks.mistral_turns {
        let filler = WireMessage::Assistant {
            content: Some(Content::Text("Noted.".into())),
            tool_calls: Vec::new(),
            reasoning: BTreeMap::new(),
        };
        push(body, &filler);
    }
    let content = content(parts, texts.join("\n\n").into());
    push(body, &WireMessage::User { content });
}

fn media_part(media: &Attachment, profile: &Profile) -> Value {
    let url = data_url(media);
    let document_part = media.is_document().then_some(profile.quirks.document_part);
    match document_part {
        None | Some(DocumentPart::ImageUrl) => {
            json!({"type": "image_url", "image_url": {"url": url}})
        }
        Some(DocumentPart::File) => {
            json!({"type": "file", "file": {"filename": file_name(media), "file_data": url}})
        }
        Some(DocumentPart::DocumentUrl) => {
            json!({"type": "document_url", "document_url": url, "document_name": file_name(media)})
        }
    }
}

/// Returns parts and a text as content. Without parts it is plain text, since not every server
/// takes a list.
fn content(mut parts: Vec<Value>, text: Cow<'_, str>) -> Content<'_> {
    if parts.is_empty() {
        return Content::Text(text);
    }
    if !text.is_empty() {
        parts.push(json!({"type": "text", "text": text}));
    }
    Content::Parts(parts)
}

/// Returns a call's id in a form that this server takes.
fn call_id<'a>(id: &'a str, profile: &Profile) -> Cow<'a, str> {
    let suits_mistral =
        || id.len() == MISTRAL_ID_BYTES && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if profile.quirks.mistral_turns && !suits_mistral() {
        sha256_hex(id)[..MISTRAL_ID_BYTES].to_owned().into()
    } else if id.len() > MAX_ID_BYTES {
        plain_id(id, MAX_ID_BYTES)
    } else {
        id.into()
    }
}
