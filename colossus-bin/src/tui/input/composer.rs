//! Where a prompt is written: editing, pastes and history.

use std::collections::VecDeque;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::{self, Buffer};
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style, Stylize};
use ratatui::text::Span;
use ratatui::widgets::Widget;
use ratatui_textarea::{DataCursor, TextArea, WrapMode};
use unicode_width::UnicodeWidthStr;

use crate::terminal::escape_controls;
use crate::tui::render::text::{Cell, Row, Spans, count_of, join_cells};

pub const MAX_HISTORY: usize = 1000;
const MAX_ROWS: usize = 8;
/// A longer paste is shown as a label, and so is one that could not be shown exactly.
const MAX_INLINE_BYTES: usize = 2000;

/// The editor at the foot of the screen.
pub struct Composer {
    area: TextArea<'static>,
    pastes: Vec<Paste>,
    /// The earlier prompts, newest first.
    history: VecDeque<String>,
    browsing: Option<Browsing>,
}

/// A pasted text, and the label that stands for it in the editor.
struct Paste {
    label: String,
    text: String,
}

/// Where the person is in the history.
struct Browsing {
    index: usize,
    /// What was being written before they went there.
    draft: String,
}

impl Composer {
    pub fn new() -> Self {
        Self {
            area: empty_area(),
            pastes: Vec::new(),
            history: VecDeque::new(),
            browsing: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// Returns true while an entry of the history is shown, unedited.
    pub fn is_browsing(&self) -> bool {
        self.browsing.is_some()
    }

    /// Returns what has been written, with each paste in place of its label.
    pub fn text(&self) -> String {
        let mut text = self.area.lines().join("\n");
        for paste in self.pastes.iter().rev() {
            text = text.replace(&paste.label, &paste.text);
        }
        text
    }

    pub fn set_text(&mut self, text: &str) {
        self.area = empty_area();
        self.browsing = None;
        self.pastes.clear();
        self.paste(text);
    }

    /// Empties the editor, adds its text to the history, and returns that text.
    pub fn take_text(&mut self) -> String {
        let text = self.text();
        if !text.trim().is_empty() && self.history.front() != Some(&text) {
            self.history.push_front(text.clone());
            self.history.truncate(MAX_HISTORY);
        }
        self.set_text("");
        text
    }

    /// Adds older prompts, newest first, to the end of the history.
    pub fn extend_history(&mut self, mut prompts: Vec<String>) {
        prompts.dedup();
        self.history.extend(prompts);
        self.history.truncate(MAX_HISTORY);
    }

    /// Inserts a text at the cursor, or a label if it is long or has control characters.
    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if text.len() <= MAX_INLINE_BYTES && can_show_exactly(&text) {
            self.area.insert_str(text);
            return;
        }
        let size = count_of(text.lines().count(), "line");
        let label = format!("[paste {}: {size}]", self.pastes.len() + 1);
        self.area.insert_str(&label);
        self.pastes.push(Paste { label, text });
    }

    /// Returns the word that ends at the cursor.
    pub fn word_at_cursor(&self) -> &str {
        let mut words = self.line_before_cursor().rsplit(char::is_whitespace);
        words.next().unwrap_or_default()
    }

    pub fn is_in_first_word(&self) -> bool {
        let DataCursor(row, _) = self.area.cursor();
        row == 0 && !self.line_before_cursor().contains(char::is_whitespace)
    }

    /// Replaces the word that ends at the cursor.
    pub fn replace_word(&mut self, text: &str) {
        self.delete_before_cursor(self.word_at_cursor().chars().count());
        self.paste(text);
    }

    /// Turns a backslash before the cursor into a line break, and returns whether there was one.
    pub fn continue_line(&mut self) -> bool {
        if !self.word_at_cursor().ends_with('\\') {
            return false;
        }
        self.area.delete_char();
        self.area.insert_newline();
        true
    }

    pub fn press(&mut self, key: KeyEvent) {
        let row_before = self.area.screen_cursor().row;
        match (key.code, key.modifiers) {
            (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.area.insert_newline(),
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => {
                self.area.delete_line_by_head();
            }
            (KeyCode::Char(typed), _) if !can_show_exactly(&typed.to_string()) => {
                self.paste(&typed.to_string());
            }
            _ => self.edit(key),
        }

        if !matches!(key.code, KeyCode::Up | KeyCode::Down) {
            self.browsing = None;
        } else if self.area.screen_cursor().row == row_before {
            // The cursor had no row to move to, so the key is for the history.
            self.browse(key.code == KeyCode::Up);
        }
    }

    /// Applies an editing key. A paste's label is deleted whole or not at all, because a part of
    /// one would be sent in place of its text.
    fn edit(&mut self, key: KeyEvent) {
        let before = self.area.lines().concat();
        let mut labels = self.pastes.iter().map(|paste| &paste.label);
        match labels.find(|label| self.line_before_cursor().ends_with(*label)) {
            Some(label) if key.code == KeyCode::Backspace => self.delete_before_cursor(label.len()),
            _ => {
                self.area.input(key);
            }
        }

        let after = self.area.lines().join("\n");
        let line_count = self.area.lines().len();
        let is_label_cut = self.pastes.iter().any(|Paste { label, .. }| {
            let is_gone = before.contains(label) && !after.contains(label);
            let is_part_left = after.len() + label.len() > before.len() + line_count;
            is_gone && is_part_left
        });
        if is_label_cut {
            self.area.undo();
        }
    }

    fn line_before_cursor(&self) -> &str {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        match line.char_indices().nth(column) {
            Some((cursor, _)) => &line[..cursor],
            None => line,
        }
    }

    fn delete_before_cursor(&mut self, characters: usize) {
        for _ in 0..characters {
            self.area.delete_char();
        }
    }

    /// Shows the next older or newer entry of the history. After the newest comes the draft.
    fn browse(&mut self, wants_older: bool) {
        let next_index = match &self.browsing {
            None if wants_older => Some(0),
            None => return,
            Some(browsing) if wants_older => Some(browsing.index + 1),
            Some(browsing) => browsing.index.checked_sub(1),
        };
        if next_index.is_some_and(|index| index >= self.history.len()) {
            return;
        }

        let draft = match self.browsing.take() {
            Some(browsing) => browsing.draft,
            None => self.text(),
        };
        match next_index {
            Some(index) => {
                self.set_text(&self.history[index].clone());
                self.browsing = Some(Browsing { index, draft });
            }
            None => self.set_text(&draft),
        }
    }

    /// Draws the editor, or the placeholder if it is empty.
    pub fn rows(&self, width: usize, height: usize, placeholder: &'static str) -> Vec<Row> {
        let cursor = " ".reversed();
        if self.is_empty() {
            let hint: String = placeholder.chars().take(width.saturating_sub(3)).collect();
            return vec![Row::from(vec![margin(0), cursor, hint.dim()])];
        }

        let columns = width.saturating_sub(2).max(2) as u16;
        let mut buffer = Buffer::empty(Rect::new(0, 0, columns, height.clamp(1, MAX_ROWS) as u16));
        self.area.render(buffer.area, &mut buffer);
        let mut lines: Vec<_> = buffer
            .content
            .chunks(columns.into())
            .map(spans_of)
            .collect();
        let last_used = lines.iter().rposition(|line| !line.is_empty());
        lines.truncate(last_used.unwrap_or(0) + 1);

        // The widget has no cell for a cursor that follows a full row.
        let is_cursor = |cell: &buffer::Cell| cell.modifier.contains(Modifier::REVERSED);
        if !buffer.content.iter().any(is_cursor) {
            lines.push(vec![cursor]);
        }

        let mut rows = Vec::new();
        for (index, mut line) in lines.into_iter().enumerate() {
            line.insert(0, margin(index));
            rows.push(Row::from(line));
        }
        rows
    }
}

fn empty_area() -> TextArea<'static> {
    let mut area = TextArea::default();
    area.set_wrap_mode(WrapMode::WordOrGlyph);
    area.set_cursor_line_style(Style::new());
    // Reversed text marks the cursor for the screen.
    area.set_selection_style(Style::new().underlined());
    area
}

fn can_show_exactly(text: &str) -> bool {
    escape_controls(text) == text
}

/// Returns what comes before the editor's row with this index.
fn margin(index: usize) -> Span<'static> {
    if index == 0 {
        "› ".cyan().bold()
    } else {
        "  ".into()
    }
}

/// Converts one row that the widget drew, without the blanks at its end.
fn spans_of(row: &[buffer::Cell]) -> Spans {
    let mut cells = Vec::new();
    let mut column = 0;
    while let Some(drawn) = row.get(column) {
        cells.push(Cell {
            symbol: drawn.symbol(),
            style: Style::new().add_modifier(drawn.modifier),
        });
        // A wide character covers the cell after it.
        column += drawn.symbol().width().max(1);
    }

    let blank = Cell {
        symbol: " ",
        style: Style::new(),
    };
    while cells.last() == Some(&blank) {
        cells.pop();
    }
    join_cells(&cells)
}
