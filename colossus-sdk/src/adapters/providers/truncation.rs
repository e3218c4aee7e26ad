//! Keeps the answer to a part of a request from passing for the answer to all of it.
//!
//! Most servers refuse a request that is too long. Ollama drops its oldest messages or its start,
//! and answers.

use colossus_core::contracts::{Error, ErrorKind, Message, Result, Usage};
use colossus_core::domain::BYTES_PER_TOKEN;
use colossus_core::ports::ModelRequest;

/// No server cuts a request to less, so a smaller count is of something else, such as what missed
/// a cache.
const LEAST_CUT_TOKENS: u64 = 1000;
/// Prose has fewer bytes for a token, in every script.
const MOST_BYTES_PER_TOKEN: u64 = 6;

/// Refuses a request that would leave less than a tenth of the server's window, which is the margin
/// for the estimate.
pub(super) fn check_fits(request: &ModelRequest<'_>, window: u32) -> Result<()> {
    let pieces = Size::of_request(request).pieces;
    let tokens = request.estimated_tokens().max(pieces);
    if tokens * 10 > u64::from(window) * 9 {
        let need = format!("the request needs about {tokens} tokens");
        return Err(too_small(&need, window));
    }
    Ok(())
}

/// Fails if the reply filled the server's window, because the server then drops the start of the
/// request to go on.
pub(super) fn check_not_filled(usage: Usage, window: u32) -> Result<()> {
    let tokens = usage.input_tokens + usage.output_tokens;
    if tokens > window.into() {
        let need = format!("the request and its reply took {tokens} tokens");
        return Err(too_small(&need, window));
    }
    Ok(())
}

/// Fails if the server counted far fewer tokens than any tokenizer makes of the request, whose body
/// has `sent_bytes`.
pub(super) fn check_not_cut(
    request: &ModelRequest<'_>,
    sent_bytes: usize,
    usage: Usage,
) -> Result<()> {
    // Some servers count cached tokens within the input, and some beside it.
    let counted = usage.input_tokens + usage.cached_input_tokens + usage.cache_write_tokens;
    let is_far_below = |tokens: u64| counted * 3 < tokens * 2;
    // This spares an ordinary turn from reading its whole history.
    if counted < LEAST_CUT_TOKENS || !is_far_below(sent_bytes as u64 / MOST_BYTES_PER_TOKEN) {
        return Ok(());
    }
    let least = Size::of_request(request).least_tokens();
    // Others count only what missed their cache, which is the last reply and all after it.
    let messages = request.messages();
    let last_reply = messages
        .iter()
        .rposition(|message| matches!(message, Message::Assistant { .. }));
    let newest = Size::of_messages(&messages[last_reply.unwrap_or(0)..]);
    let may_be_newest =
        !is_far_below(newest.least_tokens()) && counted <= 2 * newest.bytes / BYTES_PER_TOKEN;
    if may_be_newest || !is_far_below(least) {
        return Ok(());
    }
    let cause = format!(
        "the server cut the request: it counted {} of at least {least} tokens",
        usage.input_tokens
    );
    let remedy = "give the server a larger window, \
        or state the one that it runs with as contextWindowTokens";
    Err(Error::new(ErrorKind::ContextOverflow, cause).with_remedy(remedy))
}

fn too_small(need: &str, window: u32) -> Error {
    Error::new(
        ErrorKind::ContextOverflow,
        format!("{need}, and Ollama runs the model with a window of {window}"),
    )
    .with_remedy(
        "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768, or send less at once",
    )
}

/// The size of the text that a server must show its model. Images, PDFs and hidden reasoning are
/// left out, since it may drop those.
#[derive(Default)]
struct Size {
    bytes: u64,
    /// The number of words, groups of three digits and runs of punctuation. Tokenizers do not merge
    /// across those.
    pieces: u64,
}

#[derive(PartialEq)]
enum Class {
    Space,
    Digit,
    Letter,
    Punctuation,
}

impl Size {
    fn of_request(request: &ModelRequest<'_>) -> Self {
        let mut size = Self::of_messages(request.messages());
        size.add(request.instructions());
        for tool in request.tools() {
            size.add(&tool.description);
        }
        size
    }

    fn of_messages(messages: &[Message]) -> Self {
        let mut size = Self::default();
        for message in messages {
            size.add(message.content());
            for attachment in message.attachments() {
                if attachment.is_text() {
                    size.add(attachment.data());
                }
            }
            if let Message::Assistant { tool_calls, .. } = message {
                for call in tool_calls {
                    size.add(&call.arguments);
                }
            }
        }
        size
    }

    fn add(&mut self, text: &str) {
        self.bytes += text.len() as u64;
        let characters: Vec<char> = text.chars().collect();
        let mut runs = characters
            .chunk_by(|one, next| class_of(*one) == class_of(*next))
            .peekable();
        while let Some(run) = runs.next() {
            let leads_a_word = runs
                .peek()
                .is_some_and(|next| class_of(next[0]) == Class::Letter);
            let wide_letters = || run.iter().filter(|letter| letter.len_utf8() > 2).count();
            let pieces = match class_of(run[0]) {
                Class::Space => 0,
                Class::Digit => run.len().div_ceil(3),
                // Where no space parts words, no token covers more than a few characters.
                Class::Letter => 1 + wide_letters() / 4,
                Class::Punctuation => usize::from(!leads_a_word),
            };
            self.pieces += pieces as u64;
        }
    }

    fn least_tokens(&self) -> u64 {
        self.pieces.min(self.bytes / MOST_BYTES_PER_TOKEN)
    }
}

fn class_of(character: char) -> Class {
    if character.is_whitespace() {
        Class::Space
    } else if character.is_ascii_digit() {
        Class::Digit
    } else if character.is_alphabetic() {
        Class::Letter
    } else {
        Class::Punctuation
    }
}
