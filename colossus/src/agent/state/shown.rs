//! Turns a growing reply into events, and keeps count of how much of it has been shown.
//!
//! A run's own stream and every watch use this. The counts are also a watch's cursor, so a client
//! can go on from within a reply, whether that is still arriving or is in the journal.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::partial_json::parse_start;
use super::progress::ANSWER_TOOL;
use crate::contracts::RunEvent;
use crate::gateway::{PartialCall, PartialReply};

/// A partial answer is shown again once it has grown by this fraction. Each is the whole value, so
/// one for every piece would cost the square of the answer's size.
const OUTPUT_GROWTH_DIVISOR: usize = 16;

/// The form in which a run's model gives its answer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AnswerForm {
    Words,
    /// A JSON object.
    Object,
    /// Other JSON, as the field `value` of an object, since providers need an object.
    Wrapped,
}

impl AnswerForm {
    /// Returns the form of an answer that must fit this JSON Schema.
    pub fn of(schema: &Value) -> Self {
        if schema.get("type").is_some_and(|kind| kind == "object") {
            Self::Object
        } else {
            Self::Wrapped
        }
    }

    /// Whether a call of this tool is the answer, and no real call.
    pub fn is_given_by(self, tool: &str) -> bool {
        self != Self::Words && tool == ANSWER_TOOL
    }
}

/// How much of one reply has been shown. The sizes are in bytes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Shown {
    reasoning: usize,
    text: usize,
    /// How many calls have begun.
    calls: usize,
    /// The arguments of the last of those.
    arguments: usize,
    /// The JSON from which the last partial answer was made.
    output: usize,
}

impl Shown {
    /// Returns the next part of `reply` that has not been shown, and counts it as shown.
    pub fn next(&mut self, reply: &PartialReply, form: AnswerForm) -> Option<RunEvent> {
        if let Some(piece) = take_rest(&reply.reasoning, &mut self.reasoning) {
            return Some(RunEvent::Reasoning(piece));
        }
        if let Some(piece) = take_rest(&reply.text, &mut self.text) {
            return Some(RunEvent::Text(piece));
        }
        self.next_call_piece(reply, form)
            .or_else(|| self.next_output(reply, form))
    }

    /// Whether more has been shown than `reply` has, as after a crash or a failed call.
    pub fn exceeds(&self, reply: &PartialReply) -> bool {
        self.reasoning > reply.reasoning.len()
            || self.text > reply.text.len()
            || self.calls > reply.calls.len()
    }

    /// Shows the calls one after another, also if the model writes several at once.
    fn next_call_piece(&mut self, reply: &PartialReply, form: AnswerForm) -> Option<RunEvent> {
        loop {
            let (call, arguments) = match self.calls.checked_sub(1) {
                None => self.begin_next_call(reply)?,
                Some(index) => {
                    let call = reply.calls.get(index)?;
                    match take_rest(&call.arguments, &mut self.arguments) {
                        Some(piece) => (call, piece),
                        None if self.calls == reply.calls.len() => return None,
                        None if reply.is_whole || is_json_object(&call.arguments) => {
                            self.begin_next_call(reply)?
                        }
                        None => return None,
                    }
                }
            };
            if !form.is_given_by(&call.name) {
                return Some(RunEvent::ToolCallDelta {
                    call_id: call.id.clone(),
                    name: call.name.clone(),
                    arguments,
                });
            }
        }
    }

    /// Returns the next call, and its arguments so far.
    fn begin_next_call<'a>(
        &mut self,
        reply: &'a PartialReply,
    ) -> Option<(&'a PartialCall, String)> {
        let call = reply.calls.get(self.calls)?;
        self.calls += 1;
        self.arguments = call.arguments.len();
        Some((call, call.arguments.clone()))
    }

    fn next_output(&mut self, reply: &PartialReply, form: AnswerForm) -> Option<RunEvent> {
        if form == AnswerForm::Words {
            return None;
        }
        let answer_call = reply.calls.iter().find(|call| form.is_given_by(&call.name));
        let json = answer_call.map_or(&reply.text, |call| &call.arguments);
        // Words before the call count too, so that the size never shrinks.
        let size = reply.text.len() + answer_call.map_or(0, |call| call.arguments.len());
        let least_growth = if reply.is_whole {
            0
        } else {
            self.output / OUTPUT_GROWTH_DIVISOR
        };
        if size <= self.output.saturating_add(least_growth) {
            return None;
        }
        self.output = size;

        let mut value = parse_start(without_code_fence(json))?;
        if form == AnswerForm::Wrapped && value.is_object() {
            value = value.get_mut("value")?.take();
        }
        Some(RunEvent::PartialOutput { value })
    }

    /// Reads the form that `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let counts: Option<Vec<usize>> = text.split('-').map(|part| part.parse().ok()).collect();
        let [reasoning, text, calls, arguments, output] = counts?.try_into().ok()?;
        Some(Self {
            reasoning,
            text,
            calls,
            arguments,
            output,
        })
    }
}

impl std::fmt::Display for Shown {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            reasoning,
            text,
            calls,
            arguments,
            output,
        } = self;
        write!(formatter, "{reasoning}-{text}-{calls}-{arguments}-{output}")
    }
}

/// Returns what follows the first `shown` bytes of a text, if anything does, and counts it.
fn take_rest(text: &str, shown: &mut usize) -> Option<String> {
    let rest = text.get(*shown..).filter(|rest| !rest.is_empty())?;
    *shown = text.len();
    Some(rest.into())
}

fn is_json_object(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Strips the Markdown code block that models often put JSON in, and that some do not close.
pub(crate) fn without_code_fence(text: &str) -> &str {
    let Some(block) = text.trim().strip_prefix("```") else {
        return text;
    };
    let after_language = ["json", "JSON"]
        .iter()
        .find_map(|language| block.strip_prefix(language));
    after_language.unwrap_or(block).trim_end_matches('`')
}
