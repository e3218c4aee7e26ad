//! Reads prompts and attachments from stdin and from files.

use crate::terminal::note;
use std::fs::File;
use std::io::BufRead;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use colossus_sdk::{Attachment, Error, ErrorKind, Result};

/// This is more than the SDK takes, so that the SDK is the one to refuse a longer input.
const MAX_INPUT_BYTES: u64 = 16 << 20;
const PIPE_WAIT: Duration = Duration::from_secs(3);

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

/// Returns what is piped in beside a prompt, if anything is.
///
/// Many programs leave a pipe open that they never write to, so this waits only so long for the
/// first byte.
pub fn piped_attachment() -> Result<Option<Attachment>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let (sender, has_begun) = mpsc::channel();
    std::thread::spawn(move || {
        sender.send(
            io::stdin()
                .lock()
                .fill_buf()
                .is_ok_and(|bytes| !bytes.is_empty()),
        )
    });
    match has_begun.recv_timeout(PIPE_WAIT) {
        Ok(true) => {}
        Ok(false) => return Ok(None),
        Err(_) => {
            note(
                "note: nothing came on stdin within 3 s, so it is not read; send a slow command's output to a file first, or add </dev/null",
            );
            return Ok(None);
        }
    }
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_INPUT_BYTES)
        .read_to_end(&mut bytes)
        .map_err(|cause| {
            Error::new(ErrorKind::InvalidInput, "cannot read stdin").with_source(cause)
        })?;
    if bytes.trim_ascii().is_empty() {
        return Ok(None);
    }
    // One stray byte in a log or a diff is no reason to refuse it.
    if !Attachment::is_media(&bytes) {
        bytes = encoding_rs::UTF_8.decode(&bytes).0.into_owned().into();
    }
    Attachment::new("stdin", bytes).map(Some)
}

/// Reads a file that holds a JSON Schema.
pub fn read_schema(path: &Path) -> Result<serde_json::Value> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("cannot read the schema {}: {cause}", path.display()),
        )
        .with_remedy("name a file of JSON; a relative path starts at the current folder")
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_INPUT_BYTES).read_to_end(&mut bytes))
        .map_err(|cause| unusable(&cause))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    serde_json::from_str(&text).map_err(|cause| unusable(&cause))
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
