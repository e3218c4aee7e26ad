//! Reads prompts and attachments from stdin and from files.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use colossus_sdk::{Attachment, Error, ErrorKind, Result};

/// This is more than the SDK takes, so that the SDK is the one to refuse a longer input.
const MAX_INPUT_BYTES: u64 = 16 << 20;

/// Reads a file to send with a prompt. Fails if it cannot be read, or if the SDK refuses it.
pub fn read_attachment(path: &Path) -> Result<Attachment> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_INPUT_BYTES).read_to_end(&mut bytes))
        .map_err(|cause| {
            let message = format!("cannot read the attachment {}", path.display());
            Error::new(ErrorKind::InvalidInput, message)
                .with_source(cause)
                .with_remedy("name a file; a relative path starts at the current folder")
        })?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Attachment::new(&name, bytes)
}

/// Returns the argument or, if it is absent, the text that is piped in. `what` names the text in
/// errors. Fails if stdin is needed and is a terminal, or is not UTF-8.
pub fn argument_or_stdin(argument: Option<String>, what: &str) -> Result<String> {
    if let Some(text) = argument {
        return Ok(text);
    }
    let unusable = |message| {
        Error::new(ErrorKind::InvalidInput, message)
            .with_remedy("pass it as an argument, or pipe in UTF-8 text")
    };
    if io::stdin().is_terminal() {
        return Err(unusable(format!("there is no {what}")));
    }
    let text = io::read_to_string(io::stdin().take(MAX_INPUT_BYTES))
        .map_err(|cause| unusable(format!("cannot read the {what}")).with_source(cause))?;
    let without_byte_order_mark = text.trim_start_matches('\u{feff}');
    Ok(without_byte_order_mark
        .replace("\r\n", "\n")
        .trim_end()
        .into())
}
