//! Writes a request of the Converse API.

use bytes::Bytes;
use colossus_core::contracts::{
    Attachment, Message, ToolCall, ToolChoice, ToolSpec, provider_name,
};
use colossus_core::ports::ModelRequest;
use serde_json::{Map, Value, json};

use crate::adapters::providers::encoding::{
    Placed, arguments, attached, call_as_text, close_body, open_body, open_message, place,
    plain_id, push,
};
use crate::adapters::providers::format::Profile;
use crate::adapters::providers::media::Shown;
use crate::adapters::providers::tool_choice::{Choice, offered_tools, tool_choice};
use crate::adapters::providers::tool_schemas::offered_schema;

const MAX_ID_BYTES: usize = 64;

pub(super) fn encode(request: &mut ModelRequest<'_>, profile: &Profile) -> Bytes {
    let start = |request: &ModelRequest<'_>, body: &mut Vec<u8>| {
        open_body(
            body,
            &settings(request, profile),
            request.settings(),
            profile,
            "messages",
            &["tool_choice"],
        );
    };
    let end = |body: &mut Vec<u8>| {
        if profile.quirks.caches_on_request {
            push(body, &cache_point());
        }
        body.extend(b"]}");
        close_body(body, &[]);
    };
    Bytes::from_owner(request.encode(
        start,
        |request, index, body| push_message(request, index, body, profile),
        end,
    ))
}

fn cache_point() -> Value {
    json!({"cachePoint": {"type": "default"}})
}

/// The API has no seed. What only some models take goes in the profile's
/// `body.additionalModelRequestFields`.
fn settings(request: &ModelRequest<'_>, profile: &Profile) -> Value {
    let chosen = request.settings();
    let mut inference = Map::new();
    inference.insert("maxTokens".into(), profile.output_limit(chosen).into());
    inference.extend(
        profile
            .sampling(chosen.temperature)
            .map(|value| ("temperature".into(), value.into())),
    );
    inference.extend(
        profile
            .sampling(chosen.top_p)
            .map(|value| ("topP".into(), value.into())),
    );
    if !chosen.stop.is_empty() {
        inference.insert("stopSequences".into(), json!(chosen.stop));
    }

    let mut settings = json!({"inferenceConfig": inference});
    if !request.instructions().trim().is_empty() {
        let mut system = vec![json!({"text": request.instructions()})];
        system.extend(profile.quirks.caches_on_request.then(cache_point));
        settings["system"] = system.into();
    }
    if has_tools(request) {
        let offers = offered_tools(request, profile)
            .iter()
            .map(|tool| offer(tool, profile));
        settings["toolConfig"]["tools"] = offers.collect();
        if let Some(choice) = tool_choice(request, profile, choice_json) {
            settings["toolConfig"]["toolChoice"] = choice;
        }
    }
    settings
}

/// The API cannot forbid the use of tools, so none is offered then.
fn has_tools(request: &ModelRequest<'_>) -> bool {
    !request.tools().is_empty() && request.settings().tool_choice != Some(ToolChoice::None)
}

fn offer(tool: &ToolSpec, profile: &Profile) -> Value {
    let mut spec = json!({"name": provider_name(&tool.name)});
    spec["inputSchema"]["json"] = offered_schema(tool, profile);
    if !tool.description.is_empty() {
        spec["description"] = tool.description.as_str().into();
    }
    json!({"toolSpec": spec})
}

fn choice_json(choice: Choice) -> Value {
    match choice {
        Choice::Any => json!({"any": {}}),
        Choice::Named(name) => json!({"tool": {"name": name}}),
        Choice::None => json!({"auto": {}}),
    }
}

/// Writes a message's blocks. Results and prompts that follow each other are blocks of one message
/// on the wire, so each is left open for the next.
fn push_message(request: &ModelRequest<'_>, index: usize, body: &mut Vec<u8>, profile: &Profile) {
    open_message(request.messages(), index, body);
    let message = &request.messages()[index];
    let mut shown = Shown::new(message.content(), message.attachments(), profile);
    match message {
        Message::Assistant {
            content,
            tool_calls,
            opaque,
            ..
        } => {
            for part in place(attached(request, opaque), content, tool_calls) {
                let block = match part {
                    Placed::Hidden(reasoning) => json!({"reasoningContent": reasoning}),
                    Placed::Text(text, _) => json!({"text": text}),
                    Placed::Call(call, _) if has_tools(request) => tool_use(call, profile),
                    Placed::Call(call, _) => json!({"text": call_as_text(call)}),
                };
                push(body, &block);
            }
        }
        Message::Tool(result) if has_tools(request) => {
            let id = plain_id(&result.call_id, MAX_ID_BYTES);
            push(
                body,
                &json!({"toolResult": {"toolUseId": id, "content": blocks(shown, index)}}),
            );
        }
        _ => {
            shown.name_tool_of(message);
            for block in blocks(shown, index) {
                push(body, &block);
            }
        }
    }
}

fn tool_use(call: &ToolCall, profile: &Profile) -> Value {
    let input: Value = serde_json::from_str(&arguments(call, profile)).unwrap_or(json!({}));
    let id = plain_id(&call.id, MAX_ID_BYTES);
    json!({"toolUse": {"toolUseId": id, "name": provider_name(&call.name), "input": input}})
}

/// Returns a block for each image and PDF of the message at `index`, and then one for its text.
fn blocks(shown: Shown<'_>, index: usize) -> Vec<Value> {
    let media_block = |(position, media): (usize, &Attachment)| {
        let source = json!({"bytes": media.data()});
        if media.is_document() {
            // A name must be unique and have no punctuation. The text gives the real one.
            let name = format!("document {index}-{position}");
            json!({"document": {"format": "pdf", "name": name, "source": source}})
        } else {
            let format = media.media_type().trim_start_matches("image/");
            json!({"image": {"format": format, "source": source}})
        }
    };
    // The API refuses a blank text.
    let text = if shown.text.trim().is_empty() {
        "[empty]"
    } else {
        &shown.text
    };
    let media = shown.media.iter().copied().enumerate().map(media_block);
    media.chain([json!({"text": text})]).collect()
}
