//! Prints a command's result on stdout, as one JSON value or as text for a person.

use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use colossus_sdk::operations::replies::ErrorReply;
use colossus_sdk::{Error, ErrorKind, Result, Timestamp};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::terminal::{escape_controls, note, reorders};

/// The code that the command exits with.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    OutcomeUnknown = 4,
    Cancelled = 130,
}

impl Exit {
    /// Returns the most serious of this code and the others, for a command that did several things.
    pub fn or_worst(self, others: impl IntoIterator<Item = Self>) -> Self {
        let all = others.into_iter().chain([self]);
        all.max_by_key(|exit| exit.severity()).unwrap_or(self)
    }

    /// Returns this code if the command's work succeeded, and otherwise `Failed`.
    pub fn or_failed_unless(self, has_succeeded: bool) -> Self {
        if has_succeeded { self } else { Self::Failed }
    }

    fn severity(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Cancelled => 1,
            Self::Waiting => 2,
            Self::Failed => 3,
            Self::Usage => 4,
            Self::OutcomeUnknown => 5,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Config
            | ErrorKind::Unconfigured
            | ErrorKind::Credential
            | ErrorKind::InvalidInput
            | ErrorKind::WrongKey => Self::Usage,
            ErrorKind::Waiting => Self::Waiting,
            ErrorKind::OutcomeUnknown => Self::OutcomeUnknown,
            ErrorKind::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}

/// The values of `--output`.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Auto,
    Human,
    Json,
}

/// Prints results in the chosen format.
#[derive(Clone, Copy)]
pub struct Output {
    is_json: bool,
}

impl Output {
    pub fn new(format: Format) -> Self {
        let is_json = match format {
            Format::Auto => !io::stdout().is_terminal(),
            Format::Human => false,
            Format::Json => true,
        };
        Self { is_json }
    }

    pub fn is_json(self) -> bool {
        self.is_json
    }

    /// Prints a result as JSON, or as the text that `describe` makes of it.
    pub fn show<T: Serialize>(
        self,
        value: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<Exit> {
        let text = if self.is_json {
            json(serde_json::to_string_pretty(value))
        } else {
            escape_controls(describe(value).trim_end_matches('\n'))
        };
        if text.is_empty() {
            return Ok(Exit::Done);
        }
        Ok(print_result(&(text + "\n")))
    }

    /// Prints a listing as JSON, or as a table with the cells that `row` makes of each item.
    pub fn table<'a, T: Serialize, R: Into<Vec<String>>>(
        self,
        items: &[T],
        headings: impl IntoIterator<Item = &'a str>,
        row: impl Fn(&T) -> R,
    ) -> Result<Exit> {
        self.show(&items, |items| {
            if items.is_empty() {
                "none".into()
            } else {
                table(headings, items.iter().map(row))
            }
        })
    }

    /// Reports an error on stderr, and for JSON on stdout too. Returns the code to exit with.
    pub fn failure(self, error: &Error) -> Exit {
        note(&format!("error: {error}"));
        let reply = serde_json::json!({"error": ErrorReply::from(error)});
        let _ = self.show(&reply, |_| String::new());
        error.into()
    }
}

/// Makes encoded JSON safe for a terminal, or writes the failure to encode it as a JSON error.
///
/// The encoder escapes only the C0 controls. The other characters that a terminal obeys can occur
/// only inside strings, so escaping them here does not change the value.
pub fn json(encoded: serde_json::Result<String>) -> String {
    let text = encoded.unwrap_or_else(|cause| {
        let error = serde_json::json!({"kind": "invalid_input", "message": cause.to_string()});
        serde_json::json!({"error": error}).to_string()
    });
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if ('\u{7f}'..='\u{9f}').contains(&character) || reorders(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes text to stdout as it is. If nothing more can be written, it fails with the code to exit
/// with, which is `Done` if the reader has merely gone away.
pub fn print(text: &str) -> Result<(), Exit> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Ok(()) => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Err(Exit::Done),
        Err(cause) => {
            note(&format!("error: cannot write the output: {cause}"));
            Err(Exit::Failed)
        }
    }
}

/// Writes a command's whole result to stdout as it is, and returns the code to exit with.
pub fn print_result(text: &str) -> Exit {
    print(text).err().unwrap_or(Exit::Done)
}

/// Lays rows out in columns, under headings in capitals. Each row has a cell for each heading.
pub fn table<'a>(
    headings: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = impl Into<Vec<String>>>,
) -> String {
    let mut lines: Vec<Vec<String>> = vec![headings.into_iter().map(str::to_uppercase).collect()];
    for row in rows {
        let cells: Vec<String> = row.into();
        let on_one_line = |cell: &String| escape_controls(cell).replace(['\n', '\t'], " ");
        lines.push(cells.iter().map(on_one_line).collect());
    }

    let mut widths = vec![0; lines[0].len()];
    for cells in &lines {
        for (cell, width) in cells.iter().zip(&mut widths) {
            *width = cell.width().max(*width);
        }
    }

    let mut text = String::new();
    for cells in &lines {
        let mut line = String::new();
        for (cell, width) in cells.iter().zip(&widths) {
            line += cell;
            line += &" ".repeat(width + 2 - cell.width());
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}

/// Lays out names and their values, one on each line. Those with an empty value are left out.
pub fn fields<'a>(fields: impl Into<Vec<(&'a str, String)>>) -> String {
    let fields = fields.into();
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name:width$}  {value}\n"))
        .collect()
}

/// Puts a text on one line, and cuts it with an ellipsis after `max_chars` characters.
pub fn shorten(text: &str, max_chars: usize) -> String {
    let words = text.split_whitespace();
    let characters = words.flat_map(|word| word.chars().chain([' ']));
    // Two more than fit show whether anything follows, since one of them may be a space.
    let start: String = characters.take(max_chars + 2).collect();
    let start = start.trim_end();
    match start.char_indices().nth(max_chars) {
        Some((cut, _)) => format!("{}…", &start[..cut]),
        None => start.into(),
    }
}

/// Returns a value as text, or an empty text if there is none.
pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Says how long ago a time was, such as `5 min ago`.
pub fn age(time: Timestamp) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    let seconds = SystemTime::from(time)
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    if seconds < MINUTE {
        "just now".into()
    } else if seconds < HOUR {
        format!("{} min ago", seconds / MINUTE)
    } else if seconds < 2 * DAY {
        format!("{} h ago", seconds / HOUR)
    } else {
        format!("{} days ago", seconds / DAY)
    }
}
