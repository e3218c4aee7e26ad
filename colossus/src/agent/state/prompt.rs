//! The limits on a prompt, and the title that it gives its session.

use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::head_within;

const MAX_PROMPT_BYTES: usize = 8 << 20;
const TITLE_CHARS: usize = 80;

/// Refuses a prompt or a steering message that is blank or over 8 MiB.
pub fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        return Err(invalid_input(
            "the prompt is blank",
            "say what the agent should do",
        ));
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(invalid_input(
            "the prompt is over the limit of 8 MiB",
            "put the text in a file that the agent can read",
        ));
    }
    Ok(())
}

/// Returns the title of a session that begins with this prompt: the start of its first line.
pub fn title_of(prompt: &str) -> String {
    let first_line = prompt.trim().lines().next().unwrap_or_default();
    head_within(first_line, TITLE_CHARS, |_| 1).into()
}

pub(crate) fn invalid_input(cause: &str, remedy: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy)
}
