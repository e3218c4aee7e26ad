//! What hosted providers refuse in a request, after their API references.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;

use super::Format;
use super::server::Request;

/// Returns why a hosted provider would refuse this request, if it would.
pub fn objection(request: &Request) -> Option<&'static str> {
    let format = request.format()?;
    let mut calls = Calls::default();
    let checked = match format {
        Format::Chat => chat(&request.body, &mut calls),
        Format::Responses => responses(&request.body, &mut calls),
        Format::Messages => messages(&request.body, &mut calls),
    };
    let is_foreign = |other: &Format| {
        *other != format
            && request
                .text
                .contains(&format!("hidden-{other:?}").to_lowercase())
    };
    let can_choose = request.body["tool_choice"].is_null() || request.body["tools"].is_array();
    checked
        .and(calls.require_results())
        .and(require(can_choose, "it has a tool choice and no tool"))
        .and(require(
            !Format::ALL.iter().any(is_foreign),
            "it has another's reasoning",
        ))
        .err()
}

/// The result of a check. The error says why the request is refused.
type Checked = Result<(), &'static str>;

/// Fails with `objection` unless the condition holds.
fn require(holds: bool, objection: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(objection) }
}

/// Returns the items of an array, and none for any other value.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Requires a string that is not blank.
fn require_text(text: &Value) -> Checked {
    require(
        text.as_str().is_some_and(|text| !text.trim().is_empty()),
        "some text is blank",
    )
}

/// Parses the JSON in a string. Anything else gives null.
fn parsed(text: &Value) -> Value {
    text.as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// The ids of a request's tool calls, and those among them that still lack a result.
#[derive(Default)]
struct Calls {
    seen: HashSet<String>,
    waiting: VecDeque<String>,
}

impl Calls {
    /// Records a call. It needs a new id of at most `longest` bytes, a plain name and an object.
    fn call(&mut self, id: &Value, longest: usize, name: &Value, arguments: &Value) -> Checked {
        let id = id.as_str().unwrap_or_default();
        require(
            (1..=longest).contains(&id.len()) && self.seen.insert(id.into()),
            "a call's id is bad or repeated",
        )?;
        self.waiting.push_back(id.into());
        require(
            is_plain(name) && arguments.is_object(),
            "a call is malformed",
        )
    }

    /// Records a result, which must answer the oldest call that lacks one.
    fn result(&mut self, id: &Value) -> Checked {
        require(
            self.waiting.pop_front().is_some_and(|next| *id == next),
            "a result has no call",
        )
    }

    /// Requires that every call so far has its result.
    fn require_results(&self) -> Checked {
        require(self.waiting.is_empty(), "a call has no result")
    }
}

/// Whether a name has only ASCII letters, digits, `_` and `-`.
fn is_plain(name: &Value) -> bool {
    name.as_str().is_some_and(|name| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    })
}

/// Checks a Chat Completions request.
fn chat(body: &Value, calls: &mut Calls) -> Checked {
    let is_mistral = body["model"] == "mistral";
    let mut before = &Value::Null;
    for message in items(&body["messages"]) {
        if message["role"] == "tool" {
            calls.result(&message["tool_call_id"])
        } else {
            calls.require_results()
        }?;
        if message["tool_calls"].is_null() && !message["content"].is_array() {
            require_text(&message["content"])?;
        }
        for call in items(&message["tool_calls"]) {
            require(call["type"] == "function", "a call has no type")?;
            let function = &call["function"];
            calls.call(
                &call["id"],
                if is_mistral { 9 } else { 40 },
                &function["name"],
                &parsed(&function["arguments"]),
            )?;
        }
        require(
            !(is_mistral && before == "tool" && message["role"] == "user"),
            "the user follows a result",
        )?;
        before = &message["role"];
    }
    require(before != "assistant", "it ends with a prefill")
}

/// Checks an OpenAI Responses request.
fn responses(body: &Value, calls: &mut Calls) -> Checked {
    require(
        body["store"] == false,
        "the server would have to keep state",
    )?;
    let input = items(&body["input"]);
    for (at, item) in input.iter().enumerate() {
        match item["type"].as_str() {
            Some("function_call") => calls.call(
                &item["call_id"],
                64,
                &item["name"],
                &parsed(&item["arguments"]),
            )?,
            Some("function_call_output") => calls.result(&item["call_id"])?,
            Some("reasoning") => {
                let leads =
                    |next: &Value| next["type"] == "function_call" || next["role"] == "assistant";
                require(
                    input.get(at + 1).is_some_and(leads),
                    "reasoning lacks what it led to",
                )?;
            }
            _ => {
                calls.require_results()?;
                items(&item["content"])
                    .iter()
                    .filter_map(|part| part.get("text"))
                    .try_for_each(require_text)?;
            }
        }
    }
    Ok(())
}

/// Checks an Anthropic Messages request.
fn messages(body: &Value, calls: &mut Calls) -> Checked {
    let all = items(&body["messages"]);
    let is_paused = all
        .last()
        .is_some_and(|last| last.to_string().contains("server_tool_use"));
    require(
        (all.len() % 2 == 1 || is_paused) && body["max_tokens"].is_u64(),
        "it ends with a prefill, or has no limit",
    )?;
    require(
        body.to_string().matches("\"cache_control\"").count() <= 4,
        "it has too many breakpoints",
    )?;
    let is_forced = matches!(body["tool_choice"]["type"].as_str(), Some("any" | "tool"));
    let is_thinking = matches!(
        body["thinking"]["type"].as_str(),
        Some("adaptive" | "enabled")
    );
    require(
        !(is_forced && is_thinking),
        "it forces a tool while thinking is on",
    )?;
    for (message, role) in all.iter().zip(["user", "assistant"].iter().cycle()) {
        require(
            message["role"] == *role && !items(&message["content"]).is_empty(),
            "roles do not alternate",
        )?;
        for block in items(&message["content"]) {
            match block["type"].as_str() {
                Some("tool_use") => {
                    require(
                        is_plain(&block["id"]) && body["tools"].is_array(),
                        "a call has a bad id, or no tool",
                    )?;
                    calls.call(&block["id"], 64, &block["name"], &block["input"])?;
                }
                Some("tool_result") => calls.result(&block["tool_use_id"])?,
                Some("thinking") => {
                    require(block["signature"].is_string(), "thinking has no signature")?
                }
                Some("text") => require_text(&block["text"]).and(if *role == "user" {
                    calls.require_results()
                } else {
                    Ok(())
                })?,
                _ => {}
            }
        }
    }
    Ok(())
}
