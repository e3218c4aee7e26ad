//! Token estimates. Things are measured in weight, which is about their bytes in a request.

use crate::contracts::{Attachment, Message, ToolSpec};
use crate::domain::BYTES_PER_TOKEN;

/// No report of fewer tokens is believed. Some servers count only what missed their cache, or what
/// was left after they cut the request.
const MOST_BYTES_PER_TOKEN: u64 = 6;
/// The weight of a role, ids and punctuation.
const OVERHEAD: u64 = 48;
/// The weight of an image. Providers scale one down to about 1,600 tokens.
const IMAGE: u64 = 1600 * BYTES_PER_TOKEN;
/// The weight of a PDF's page. Providers show a model both its text and a picture of it.
const PAGE: u64 = 2000 * BYTES_PER_TOKEN;
/// In a smaller request, what the provider adds by itself would distort the rate.
const MIN_WEIGHT_FOR_RATE: u64 = 4000;

/// Estimates tokens by the last request whose tokens were reported.
#[derive(Clone, Copy, Default)]
pub(crate) struct Meter {
    weight: u64,
    tokens: u64,
}

impl Meter {
    pub fn new(weight: u64, tokens: u64) -> Self {
        Self {
            weight,
            tokens: tokens.max(weight.div_ceil(MOST_BYTES_PER_TOKEN)),
        }
    }

    /// Estimates the tokens of a request. What it has more than the reported one is counted at no
    /// less than the usual rate.
    pub fn tokens(self, weight: u64) -> u64 {
        let reported_rate = self.tokens as f64 / self.weight.max(1) as f64;
        let usual_rate = 1.0 / BYTES_PER_TOKEN as f64;
        let added_rate = if self.weight < MIN_WEIGHT_FOR_RATE {
            usual_rate
        } else {
            reported_rate.clamp(usual_rate, 1.0)
        };
        let reported = weight.min(self.weight);
        let added = weight - reported;
        (reported as f64 * reported_rate + added as f64 * added_rate).ceil() as u64
    }
}

/// Returns the weight of what every request of a run carries.
pub(crate) fn fixed_weight(instructions: &str, tools: &[&ToolSpec]) -> u64 {
    let tool_weight = |tool: &&ToolSpec| {
        2 * OVERHEAD + text_weight(&tool.description) + tool.schema.to_string().len() as u64
    };
    2 * OVERHEAD + text_weight(instructions) + tools.iter().map(tool_weight).sum::<u64>()
}

pub(super) fn weight(message: &Message) -> u64 {
    let mut weight = OVERHEAD + text_weight(message.content());
    weight += message
        .attachments()
        .iter()
        .map(attachment_weight)
        .sum::<u64>();
    match message {
        Message::User { .. } => {}
        Message::Assistant {
            tool_calls, opaque, ..
        } => {
            for call in tool_calls {
                weight += 2 * OVERHEAD + text_weight(&call.name) + text_weight(&call.arguments);
            }
            weight += opaque.as_ref().map_or(0, |opaque| opaque.data.len() as u64);
        }
        Message::Tool(_) => weight += OVERHEAD,
    }
    weight
}

pub(super) fn attachment_weight(attachment: &Attachment) -> u64 {
    let content = match attachment.pages() {
        Some(pages) => u64::from(pages) * PAGE,
        None if attachment.is_text() => text_weight(attachment.data()),
        None => IMAGE,
    };
    OVERHEAD + content
}

pub(super) fn text_weight(text: &str) -> u64 {
    text.bytes().map(|byte| u64::from(byte_weight(byte))).sum()
}

/// A byte weighs double if JSON escapes it, or if it begins a character outside ASCII, since such a
/// character is about a token.
pub(super) fn byte_weight(byte: u8) -> u8 {
    let is_escaped = byte < b' ' || byte == b'"' || byte == b'\\';
    let begins_wide_character = byte >= 0xc0;
    1 + u8::from(is_escaped || begins_wide_character)
}

#[test]
fn reports_correct_the_estimate_but_never_below_a_token_for_six_bytes() {
    assert_eq!(Meter::default().tokens(8000), 2000);
    assert_eq!(Meter::new(8000, 4000).tokens(10_000), 5000);
    assert_eq!(Meter::new(6000, 3).tokens(6400), 1100);
    assert_eq!(
        Meter::new(100, 900).tokens(4100),
        1900,
        "a provider's own preamble is no rate"
    );
}
