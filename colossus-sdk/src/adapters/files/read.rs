//! The tool `filesystem.read`, and the tool by which host tools read a whole file.

use std::io::{self, BufRead, BufReader, Read, Take};
use std::sync::Arc;

use colossus_core::contracts::Attachment;
use colossus_core::contracts::Result;
use colossus_core::domain::{ActionClass, KeyLines, MARKER, clip};
use colossus_core::gateway::Call;
use schemars::JsonSchema;
use serde::Deserialize;

use super::boundary::Boundary;
use super::change::MAX_FILE_BYTES;
use super::encoding::is_utf16;
use super::failure::tool_error;
use super::inspect::{self, MAX_OUTPUT_BYTES};
use super::notebook;
use super::target::Target;
use crate::base::Tool;
use crate::config::Mode;
use crate::home::decode_text;

const NAME: &str = "filesystem.read";
/// The name of the tool behind `Cx::read_file`.
pub(crate) const READ_WHOLE: &str = "filesystem.read_whole";

const MAX_WHOLE_BYTES: u64 = 4 << 20;
/// The most that a program is given at once.
const MAX_EXACT_BYTES: usize = 8 << 20;
/// How far into a file one call reads, so that even a huge file gets a quick answer.
const MAX_SCAN_BYTES: u64 = 256 << 20;
/// How much of each end of a long line is kept. It is more than is shown, so that a secret is
/// never cut before it is redacted.
const LINE_END_BYTES: usize = 2 * MAX_OUTPUT_BYTES;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    path: String,
    /// The first line to show. Lines count from 1.
    offset: Option<u64>,
    /// How many lines to show.
    #[schemars(range(min = 1))]
    limit: Option<u64>,
}

pub(super) fn tool(boundary: Arc<Boundary>) -> Tool {
    let description =
        "Read a text file, a notebook, an image or a PDF. A relative path starts at the workspace.";
    let prepare = move |caller: String, arguments: Arguments| {
        let first = arguments.offset.unwrap_or(1).max(1);
        let limit = arguments.limit.unwrap_or(u64::MAX);
        let read = move |target: Target, call: &Call| {
            if call.is_for_program() {
                return read_for_program(&target, first, limit)
                    .map_err(|cause| target.cannot("read", cause));
            }
            read_for_model(&target, first, limit, call)
        };
        inspect::operation(boundary, caller, Some(arguments.path), Mode::Read, read)
    };
    Tool::staged_for_caller(ActionClass::Read, NAME, NAME, description, prepare)
}

#[derive(Deserialize, JsonSchema)]
struct Whole {
    path: String,
}

/// Makes the tool named [`READ_WHOLE`], which no model sees.
pub(super) fn whole_file_tool(boundary: Arc<Boundary>) -> Tool {
    let description = "Read a whole file for a host tool.";
    let prepare = move |caller, Whole { path }| {
        inspect::operation(boundary, caller, Some(path), Mode::Read, |target, _| {
            read_whole(&target)
        })
    };
    Tool::staged_for_caller(ActionClass::Read, READ_WHOLE, NAME, description, prepare)
}

fn read_whole(target: &Target) -> Result<String> {
    let name = target.display();
    let Some(bytes) = target.contents(MAX_WHOLE_BYTES)? else {
        return Err(tool_error(format!("{name} does not exist")));
    };
    String::from_utf8(bytes).map_err(|_| tool_error(format!("{name} is not UTF-8 text")))
}

/// Returns exactly the lines that were asked for. It fails if any of them would be altered or cut.
fn read_for_program(target: &Target, first: u64, limit: u64) -> io::Result<String> {
    let opened = target.open()?;
    let size = opened.metadata()?.len();
    let mut file = TextFile::new(opened, size)?;
    let last = (first - 1).saturating_add(limit);
    let mut key_lines = KeyLines::default();
    // A private key's lines are redacted only together with its first line.
    let mut has_key_start = false;
    let mut text = String::new();

    while file.line_number < last && file.advance(MAX_EXACT_BYTES)? {
        let number = file.line_number;
        let is_key_line = key_lines.is_secret(&String::from_utf8_lossy(&file.line));
        if number < first {
            continue;
        }
        has_key_start |= memchr::memmem::find(&file.line, b"PRIVATE KEY").is_some();
        if is_key_line && !has_key_start {
            return Err(io::Error::other(format!(
                "line {number} is a part of a private key, which is read only whole"
            )));
        }
        if file.skipped_bytes > 0 || text.len() + file.line.len() > MAX_EXACT_BYTES {
            return Err(io::Error::other(
                "it is over the limit of 8 MiB; read it in parts, with offset and limit",
            ));
        }
        text += str::from_utf8(&file.line)
            .map_err(|_| io::Error::other(format!("line {number} is not UTF-8")))?;
    }

    if file.size > MAX_SCAN_BYTES && file.reader.fill_buf()?.is_empty() {
        return Err(io::Error::other("only its first 256 MiB can be read"));
    }
    file.check_reached(first)?;
    Ok(text)
}

/// Returns a file in the form in which a model can take it in.
fn read_for_model(target: &Target, first: u64, limit: u64, call: &Call) -> Result<String> {
    let cannot_read = |cause| target.cannot("read", cause);
    let mut file = target.open().map_err(cannot_read)?;
    let size = file.metadata().map_err(cannot_read)?.len();
    // A larger file cannot be written, so its version does not matter.
    if size > MAX_FILE_BYTES {
        return TextFile::new(file, size)
            .and_then(|file| show_lines(file, first, limit, call))
            .map_err(cannot_read);
    }

    let mut bytes = Vec::with_capacity(size as usize);
    Read::by_ref(&mut file)
        .take(MAX_SCAN_BYTES)
        .read_to_end(&mut bytes)
        .map_err(cannot_read)?;
    let has_more_lines =
        || memchr::memchr_iter(b'\n', bytes.trim_ascii_end()).count() as u64 >= limit;
    let is_partial = first > 1 || bytes.len() > MAX_OUTPUT_BYTES || has_more_lines();
    let is_notebook = target
        .path
        .extension()
        .is_some_and(|extension| extension == "ipynb");
    // A notebook's bytes are mostly plots, which no read shows.
    call.shows_file(target.resource(), &bytes, is_partial && !is_notebook);
    if Attachment::is_media(&bytes) {
        return attach(target, &bytes, call);
    }
    if let Some(cells) = notebook::render(target, &bytes, call.redactor()) {
        bytes = cells.into();
    } else if is_utf16(&bytes)
        && let Some(text) = decode_text(&bytes)
    {
        bytes = text.into();
    }
    TextFile::new(bytes.as_slice(), size)
        .and_then(|file| show_lines(file, first, limit, call))
        .map_err(cannot_read)
}

/// Attaches an image or a PDF to the call's result, and returns the result's text.
fn attach(target: &Target, bytes: &[u8], call: &Call) -> Result<String> {
    let name = target.display();
    let attachment =
        Attachment::new(&name, bytes).map_err(|unfit| tool_error(unfit.to_string()))?;
    let kind = attachment.kind();
    call.attach(attachment)?;
    Ok(format!("[the {kind} {name} is attached]"))
}

/// Returns as many of the lines as fit in a result, and a note on how to go on.
fn show_lines(
    mut file: TextFile<impl Read>,
    first: u64,
    limit: u64,
    call: &Call,
) -> io::Result<String> {
    let size = file.size;
    // A small model takes a count of bytes for an offset.
    let kibibytes = size.div_ceil(1024);
    let mut key_lines = KeyLines::default();
    let mut output = String::new();

    while file.advance(LINE_END_BYTES)? {
        let number = file.line_number;
        let mut text = String::from_utf8_lossy(&file.line);
        if key_lines.is_secret(&text) {
            text = format!("{MARKER}\n").into();
        }
        if number < first {
            continue;
        }
        let is_full = !output.is_empty() && output.len() + text.len() > MAX_OUTPUT_BYTES;
        if is_full || number - first == limit {
            let last = number - 1;
            return Ok(format!(
                "{output}[lines {first} to {last} of a file of {kibibytes} KiB; \
                 the next offset is {number}]"
            ));
        }
        if text.len() <= MAX_OUTPUT_BYTES {
            output += &text;
            continue;
        }
        output += &clip(&call.redactor().redact(&text), MAX_OUTPUT_BYTES);
        let skipped = file.skipped_bytes;
        if skipped > 0 {
            output +=
                &format!("\n[{skipped} more bytes were cut from the middle of line {number}]\n");
        }
    }

    if size > MAX_SCAN_BYTES {
        let number = file.line_number;
        return Ok(format!(
            "{output}\n[stopped in line {number}: \
             only the first 256 MiB of this file's {size} bytes can be read]"
        ));
    }
    file.check_reached(first)?;
    Ok(output)
}

/// A text file that is read one line at a time, in bounded memory.
struct TextFile<R> {
    reader: BufReader<Take<R>>,
    size: u64,
    /// The line that was last read, with its line end.
    line: Vec<u8>,
    /// The number of that line, counting from 1.
    line_number: u64,
    /// How many bytes were left out of the middle of that line.
    skipped_bytes: usize,
}

impl<R: Read> TextFile<R> {
    /// Skips a file's byte order mark, if it has one. It fails if the file is binary.
    fn new(file: R, size: u64) -> io::Result<Self> {
        let mut reader = BufReader::new(file.take(MAX_SCAN_BYTES));
        let start = reader.fill_buf()?;
        if start.contains(&0) {
            return Err(io::Error::other(format!(
                "its {size} bytes are binary, or text in UTF-16 rather than UTF-8"
            )));
        }
        if start.starts_with(BOM) {
            reader.consume(BOM.len());
        }
        Ok(Self {
            reader,
            size,
            line: Vec::new(),
            line_number: 0,
            skipped_bytes: 0,
        })
    }

    /// Reads the next line, and keeps at least `keep` bytes of each of its ends.
    ///
    /// It returns false at the end of the file.
    fn advance(&mut self, keep: usize) -> io::Result<bool> {
        self.line.clear();
        self.skipped_bytes = 0;
        loop {
            let mut part = self.reader.by_ref().take(keep as u64);
            if part.read_until(b'\n', &mut self.line)? == 0 || self.line.ends_with(b"\n") {
                break;
            }
            if self.line.len() > 2 * keep {
                let middle = keep..self.line.len() - keep;
                self.skipped_bytes += self.line.drain(middle).len();
            }
        }
        if self.line.is_empty() {
            return Ok(false);
        }
        self.line_number += 1;
        Ok(true)
    }

    /// Fails if the file ended before line `first`. An empty file may be read from line 1.
    fn check_reached(&self, first: u64) -> io::Result<()> {
        let count = self.line_number;
        if first > count.max(1) {
            return Err(io::Error::other(format!("it has only {count} lines")));
        }
        Ok(())
    }
}
