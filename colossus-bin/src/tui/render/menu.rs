//! A list to choose from, with the arrow keys.

use crossterm::event::KeyCode;
use ratatui::style::Stylize;
use unicode_width::UnicodeWidthStr;

use super::text::{Paragraph, Row};

const MAX_ROWS: usize = 8;

/// One entry of a menu.
pub struct Choice {
    pub label: String,
    pub detail: String,
    /// A letter that selects this entry when it is typed by itself.
    pub key: Option<char>,
}

impl Choice {
    pub fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            detail: detail.into(),
            key: None,
        }
    }

    pub fn with_key(key: char, label: &str) -> Self {
        Self {
            key: Some(key),
            ..Self::new(label, "")
        }
    }

    fn paragraph(&self, is_highlighted: bool, label_width: usize) -> Paragraph {
        let mut spans = Vec::new();
        if let Some(key) = self.key {
            spans.push(format!("{key}  ").dim());
        }
        let label = self.label.clone();
        spans.push(if is_highlighted {
            label.cyan().bold()
        } else {
            label.into()
        });
        let padding = " ".repeat(label_width.saturating_sub(self.label.width()));
        spans.push(format!("{padding}  {}", self.detail).dim());

        let mark = if is_highlighted {
            "▸ ".cyan()
        } else {
            "  ".into()
        };
        Paragraph::new(mark, spans)
    }
}

/// A list of choices, with a cursor on one of them.
#[derive(Default)]
pub struct Menu {
    pub choices: Vec<Choice>,
    pub cursor: usize,
}

impl Menu {
    pub fn new(choices: impl IntoIterator<Item = Choice>) -> Self {
        Self {
            choices: choices.into_iter().collect(),
            cursor: 0,
        }
    }

    /// Returns the choice under the cursor, unless the menu is empty.
    pub fn selected(&self) -> Option<&Choice> {
        self.choices.get(self.cursor)
    }

    /// Moves the cursor if the key is Up or Down, and returns whether it was.
    pub fn move_cursor(&mut self, key: KeyCode) -> bool {
        let count = self.choices.len().max(1);
        match key {
            KeyCode::Up => self.cursor = (self.cursor + count - 1) % count,
            KeyCode::Down => self.cursor = (self.cursor + 1) % count,
            _ => return false,
        }
        true
    }

    /// Returns the index of the choice whose key or label is this text.
    pub fn find_typed(&self, text: &str) -> Option<usize> {
        let text = text.trim().to_lowercase();
        self.choices.iter().position(|choice| {
            let is_key = choice.key.is_some_and(|key| text == key.to_string());
            is_key || choice.label.to_lowercase() == text
        })
    }

    /// Draws the menu, scrolled so that the highlighted choice is in view.
    pub fn rows(&self, highlighted: Option<usize>, width: usize) -> Vec<Row> {
        let first = (highlighted.unwrap_or(0) + 1).saturating_sub(MAX_ROWS);
        let visible = self.choices.iter().enumerate().skip(first).take(MAX_ROWS);
        let widest = visible
            .clone()
            .map(|(_, choice)| choice.label.width())
            .max();
        let label_width = widest.unwrap_or(0).min(width / 2);

        let mut rows = Vec::new();
        for (index, choice) in visible {
            let line = choice.paragraph(highlighted == Some(index), label_width);
            rows.push(line.clipped(width));
        }
        if self.choices.len() > MAX_ROWS {
            let position = format!("{} of {}", self.cursor + 1, self.choices.len());
            rows.push(Paragraph::new("  ".into(), [position.dim()]).clipped(width));
        }
        rows
    }
}
