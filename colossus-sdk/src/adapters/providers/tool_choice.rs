//! Works out one turn's `tool_choice`, from the run's settings and the profile's `body`.

use colossus_core::contracts::{Message, ToolChoice, ToolSpec, provider_name};
use colossus_core::ports::ModelRequest;
use serde_json::Value;

use super::format::Profile;

/// A run's tool choice as a provider is asked for it. Each format has its own JSON for these.
pub(super) enum Choice {
    Any,
    /// The tool that the provider knows by this name.
    Named(String),
    None,
}

/// Returns the tools that a request offers. A provider that cannot be told which tool the model
/// must use is offered only that one.
pub(super) fn offered_tools<'a>(
    request: &ModelRequest<'a>,
    profile: &Profile,
) -> &'a [&'a ToolSpec] {
    let tools = request.tools();
    if !(profile.quirks.named_tool_choice && can_force(profile))
        && let Some(ToolChoice::First(name)) = &request.settings().tool_choice
        && let Some(tool) = tools.iter().find(|tool| tool.name == *name)
    {
        return std::slice::from_ref(tool);
    }
    tools
}

/// Returns this turn's `tool_choice`, if it has one. `to_json` writes a run's choice.
pub(super) fn tool_choice(
    request: &ModelRequest<'_>,
    profile: &Profile,
    to_json: fn(Choice) -> Value,
) -> Option<Value> {
    // Providers refuse a choice among no tools, as in the request for a summary.
    let has_own_tools = profile.body_field("tools").is_some_and(Value::is_array);
    if request.tools().is_empty() && !has_own_tools {
        return None;
    }
    let stated = profile.body_field("tool_choice");
    if stated.is_some_and(Value::is_null) {
        return None;
    }
    if let Some(choice) = runs_choice(request, profile) {
        return Some(to_json(choice));
    }
    // A model that had to follow each result with another call could never answer.
    let follows_result = matches!(request.messages().last(), Some(Message::Tool(_)));
    stated
        .filter(|choice| !(follows_result && demands_call(choice)))
        .cloned()
}

fn can_force(profile: &Profile) -> bool {
    !profile
        .known
        .is_some_and(|known| known.refuses_forced_tools)
}

fn runs_choice(request: &ModelRequest<'_>, profile: &Profile) -> Option<Choice> {
    match request.settings().tool_choice.as_ref()? {
        ToolChoice::First(_) | ToolChoice::Any if !can_force(profile) => None,
        ToolChoice::First(name) if profile.quirks.named_tool_choice => {
            Some(Choice::Named(provider_name(name)))
        }
        ToolChoice::First(_) | ToolChoice::Any => Some(Choice::Any),
        ToolChoice::None => Some(Choice::None),
        _ => None,
    }
}

/// Whether a `tool_choice` in any format's JSON makes the model call a tool.
pub(super) fn demands_call(choice: &Value) -> bool {
    let mut pointers = ["", "/allowed_tools/mode", "/mode", "/type"].into_iter();
    let mode = pointers.find_map(|pointer| choice.pointer(pointer)?.as_str());
    !matches!(mode, Some("auto" | "none"))
}
