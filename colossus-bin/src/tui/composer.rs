//! Where a prompt is written: editing, pastes and history.

use std::collections::VecDeque;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style, Stylize};
use ratatui::widgets::Widget;
use ratatui_textarea::{DataCursor, TextArea, WrapMode};
use unicode_width::UnicodeWidthStr;

use super::text::{Row, counted, joined};
use crate::terminal::inert;

pub const MAX_HISTORY: usize = 1000;
const MAX_ROWS: usize = 8;
/// A longer text is shown as a label, and so is one that could not be shown exactly.
const MAX_INLINE_BYTES: usize = 2000;

pub struct Composer {
    area: TextArea<'static>,
    /// Each label, and the text that it stands for.
    pastes: Vec<(String, String)>,
    /// Newest first.
    history: VecDeque<String>,
    /// Which entry is shown, and what was being written before.
    browsing: Option<(usize, String)>,
}

impl Composer {
    pub fn new() -> Self {
        Self { area: empty_area(), pastes: Vec::new(), history: VecDeque::new(), browsing: None }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn is_browsing(&self) -> bool {
        self.browsing.is_some()
    }

    pub fn text(&self) -> String {
        let text = self.area.lines().join("\n");
        self.pastes.iter().rev().fold(text, |text, (label, pasted)| text.replace(label, pasted))
    }

    pub fn set(&mut self, text: &str) {
        (self.area, self.browsing) = (empty_area(), None);
        self.pastes.clear();
        self.paste(text);
    }

    /// Empties it into the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        if !text.trim().is_empty() && self.history.front() != Some(&text) {
            self.history.push_front(text.clone());
            self.history.truncate(MAX_HISTORY);
        }
        self.set("");
        text
    }

    pub fn remember(&mut self, mut earlier: Vec<String>) {
        earlier.dedup();
        self.history.extend(earlier);
        self.history.truncate(MAX_HISTORY);
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if text.len() <= MAX_INLINE_BYTES && inert(&text) == text {
            self.area.insert_str(text);
        } else {
            let label = format!("[paste {}: {}]", self.pastes.len() + 1, counted(text.lines().count(), "line"));
            self.area.insert_str(&label);
            self.pastes.push((label, text));
        }
    }

    /// The word that ends at the cursor, and whether it is the first.
    pub fn word(&self) -> (&str, bool) {
        let before = self.before_cursor();
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        (word, self.area.cursor().0 == 0 && word.len() == before.len())
    }

    fn before_cursor(&self) -> &str {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        &line[..line.char_indices().nth(column).map_or(line.len(), |(at, _)| at)]
    }

    /// A label goes whole or not at all, because a part of one would be sent in place of its text.
    fn edit(&mut self, key: KeyEvent) {
        let (before, mut labels) = (self.area.lines().concat(), self.pastes.iter().map(|(label, _)| label));
        match labels.clone().find(|label| key.code == KeyCode::Backspace && self.before_cursor().ends_with(*label)) {
            Some(label) => (0..label.len()).for_each(|_| _ = self.area.delete_char()),
            None => _ = self.area.input(key),
        }
        let after = self.area.lines().join("\n");
        let is_cut = |label: &String| {
            before.contains(label)
                && !after.contains(label)
                && after.len() + label.len() > before.len() + self.area.lines().len()
        };
        if labels.any(is_cut) {
            self.area.undo();
        }
    }

    pub fn replace_word(&mut self, text: &str) {
        (0..self.word().0.chars().count()).for_each(|_| _ = self.area.delete_char());
        self.paste(text);
    }

    /// Makes a backslash before the cursor a line break, if there is one.
    pub fn continue_line(&mut self) -> bool {
        self.word().0.ends_with('\\') && self.area.delete_char() && self.area.insert_str("\n")
    }

    pub fn press(&mut self, key: KeyEvent) {
        let row = self.area.screen_cursor().row;
        match (key.code, key.modifiers) {
            (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.area.insert_newline(),
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => _ = self.area.delete_line_by_head(),
            (KeyCode::Char(c), _) if inert(&c.to_string()) != c.to_string() => self.paste(&c.to_string()),
            _ => self.edit(key),
        }
        match key.code {
            KeyCode::Up | KeyCode::Down if self.area.screen_cursor().row == row => self.browse(key.code == KeyCode::Up),
            KeyCode::Up | KeyCode::Down => {}
            _ => self.browsing = None,
        }
    }

    fn browse(&mut self, is_older: bool) {
        let next = match (&self.browsing, is_older) {
            (None, false) => return,
            (None, true) => Some(0),
            (Some((at, _)), true) => Some(at + 1),
            (Some((at, _)), false) => at.checked_sub(1),
        };
        if next.is_none_or(|at| at < self.history.len()) {
            let draft = self.browsing.take().map_or_else(|| self.text(), |(_, draft)| draft);
            self.set(&next.map_or(&draft, |at| &self.history[at]).clone());
            self.browsing = next.map(|at| (at, draft));
        }
    }

    pub fn rows(&self, width: usize, height: usize, placeholder: &'static str) -> Vec<Row> {
        let mark = |row| if row == 0 { "› ".cyan().bold() } else { "  ".into() };
        if self.is_empty() {
            let hint: String = placeholder.chars().take(width.saturating_sub(3)).collect();
            return vec![Row::from(vec![mark(0), " ".reversed(), hint.dim()])];
        }
        let mut buffer =
            Buffer::empty(Rect::new(0, 0, width.saturating_sub(2).max(2) as u16, height.clamp(1, MAX_ROWS) as u16));
        self.area.render(buffer.area, &mut buffer);
        let row = |(index, cells): (usize, &[ratatui::buffer::Cell])| {
            let mut covered = 0;
            let shown = cells.iter().filter(|cell| {
                let is_shown = covered == 0;
                covered = if is_shown { cell.symbol().width().max(1) } else { covered } - 1;
                is_shown
            });
            let mut shown: Vec<_> =
                shown.map(|cell| (cell.symbol(), Style::new().add_modifier(cell.modifier))).collect();
            shown.truncate(shown.iter().rposition(|cell| *cell != (" ", Style::new())).map_or(0, |at| at + 1));
            [mark(index)].into_iter().chain(joined(&shown)).collect::<Row>()
        };
        let mut rows: Vec<_> = buffer.content.chunks(buffer.area.width.into()).enumerate().map(row).collect();
        rows.truncate(rows.iter().rposition(|row| row.spans.len() > 1).unwrap_or(0) + 1);
        // The widget has no cell for a cursor that follows a full row.
        if !buffer.content.iter().any(|cell| cell.modifier.contains(Modifier::REVERSED)) {
            rows.push(Row::from(vec![mark(1), " ".reversed()]));
        }
        rows
    }
}

fn empty_area() -> TextArea<'static> {
    let mut area = TextArea::default();
    area.set_wrap_mode(WrapMode::WordOrGlyph);
    area.set_cursor_line_style(Style::new());
    area.set_selection_style(Style::new().reversed());
    area
}
