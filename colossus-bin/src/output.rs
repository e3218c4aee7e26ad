//! Stdout: one JSON value, or text for a person.

use std::io::{self, IsTerminal, Write};

use colossus_sdk::{Error, Result};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::args::Format;
use crate::terminal::{inert, note, reorders};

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
    /// For a command that has driven several things.
    pub fn or_worst(self, others: impl Iterator<Item = Self>) -> Self {
        let order = [Self::Done, Self::Cancelled, Self::Waiting, Self::Failed, Self::Usage, Self::OutcomeUnknown];
        others.chain([self]).max_by_key(|exit| order.iter().position(|known| known == exit)).unwrap_or(self)
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(format: Format) -> Self {
        Self { json: format == Format::Json || (format == Format::Auto && !io::stdout().is_terminal()) }
    }

    pub fn is_json(self) -> bool {
        self.json
    }

    /// Prints a command's result in the chosen form.
    pub fn show<T: Serialize>(self, value: &T, human: impl FnOnce(&T) -> String) -> Result<Exit> {
        let text = if self.json {
            json(serde_json::to_string_pretty(value))
        } else {
            inert(human(value).trim_end_matches('\n'))
        };
        Ok(if text.is_empty() { Exit::Done } else { print(&(text + "\n")).err().unwrap_or(Exit::Done) })
    }

    /// Prints a listing, as a table for a person.
    pub fn table<'a, T: Serialize, R: Into<Vec<String>>>(
        self,
        items: &[T],
        heads: impl IntoIterator<Item = &'a str>,
        row: impl Fn(&T) -> R,
    ) -> Result<Exit> {
        self.show(&items, |items| if items.is_empty() { "none".into() } else { table(heads, items.iter().map(row)) })
    }

    pub fn failure(self, error: &Error) -> Exit {
        note(&format!("error: {error}"));
        if self.json {
            let _ = self.show(&serde_json::json!({"error": ErrorJson::from(error)}), |_| String::new());
        }
        error.into()
    }
}

/// The message includes the remedy, because scripts tend to show only that field.
#[derive(Serialize)]
pub struct ErrorJson {
    kind: &'static str,
    message: String,
    retryable: bool,
}

impl From<&Error> for ErrorJson {
    fn from(error: &Error) -> Self {
        Self { kind: error.kind().as_str(), message: error.to_string(), retryable: error.is_retryable() }
    }
}

/// JSON escapes the C0 controls. The others that a terminal obeys can occur only in strings, so are escaped here.
pub fn json(encoded: serde_json::Result<String>) -> String {
    let text = encoded.unwrap_or_else(|cause| {
        serde_json::json!({"error": {"kind": "invalid_input", "message": cause.to_string()}}).to_string()
    });
    let obeyed = |c: char| ('\u{7f}'..='\u{9f}').contains(&c) || reorders(c);
    if !text.contains(obeyed) {
        return text;
    }
    text.chars().map(|c| if obeyed(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Fails with the code to stop with. A reader that has gone away is no failure.
pub fn print(text: &str) -> Result<(), Exit> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|cause| {
        if cause.kind() == io::ErrorKind::BrokenPipe {
            return Exit::Done;
        }
        note(&format!("error: cannot write the output: {cause}"));
        Exit::Failed
    })
}

pub fn table<'a>(
    heads: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = impl Into<Vec<String>>>,
) -> String {
    let cells = |row: Vec<String>| row.iter().map(|cell| inert(cell).replace(['\n', '\t'], " ")).collect();
    let heads = heads.into_iter().map(str::to_uppercase).collect();
    let rows: Vec<Vec<_>> = std::iter::once(heads).chain(rows.map(Into::into).map(cells)).collect();
    let widths: Vec<_> =
        (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn fields<'a>(fields: impl Into<Vec<(&'a str, String)>>) -> String {
    let fields = fields.into();
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name:width$}  {value}\n"))
        .collect()
}

/// The start of a text, on one line.
pub fn brief(text: &str, most: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
    let start: String = words.take(most + 2).collect();
    match start.trim_end().char_indices().nth(most) {
        Some((at, _)) => format!("{}…", &start[..at]),
        None => start.trim_end().into(),
    }
}

pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn age(time: colossus_sdk::Timestamp) -> String {
    match std::time::SystemTime::from(time).elapsed().unwrap_or_default().as_secs() {
        0..60 => "just now".into(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}
