//! A list to choose from, with the arrow keys.

use crossterm::event::KeyCode;
use ratatui::style::Stylize;
use unicode_width::UnicodeWidthStr;

use super::text::{Para, Row};

const MAX_ROWS: usize = 8;

pub struct Choice {
    pub label: String,
    pub detail: String,
    /// Typed by itself, it selects this.
    pub key: Option<char>,
}

impl Choice {
    pub fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { label: label.into(), detail: detail.into(), key: None }
    }

    pub fn keyed(key: char, label: &str) -> Self {
        Self { key: Some(key), ..Self::new(label, "") }
    }
}

#[derive(Default)]
pub struct Menu {
    pub choices: Vec<Choice>,
    pub at: usize,
}

impl Menu {
    pub fn new(choices: Vec<Choice>) -> Self {
        Self { choices, at: 0 }
    }

    pub fn selected(&self) -> Option<&Choice> {
        self.choices.get(self.at)
    }

    /// Returns whether the key was one that moves the selection.
    pub fn step(&mut self, key: KeyCode) -> bool {
        let count = self.choices.len().max(1);
        match key {
            KeyCode::Up => self.at = (self.at + count - 1) % count,
            KeyCode::Down => self.at = (self.at + 1) % count,
            _ => return false,
        }
        true
    }

    /// The choice that a typed key or label stands for.
    pub fn named(&self, text: &str) -> Option<usize> {
        let text = text.trim().to_lowercase();
        let is_named = |choice: &Choice| {
            choice.key.is_some_and(|key| text == key.to_string()) || choice.label.to_lowercase() == text
        };
        self.choices.iter().position(is_named)
    }

    pub fn rows(&self, selected: Option<usize>, width: usize) -> Vec<Row> {
        let first = (selected.unwrap_or(0) + 1).saturating_sub(MAX_ROWS);
        let shown = || self.choices.iter().enumerate().skip(first).take(MAX_ROWS);
        let widest = shown().map(|(_, choice)| choice.label.width()).max().unwrap_or(0).min(width / 2);
        let row = |(index, Choice { label, detail, key }): (usize, &Choice)| {
            let detail = format!("{}  {detail}", " ".repeat(widest.saturating_sub(label.width()))).dim();
            let (mark, label) = match selected == Some(index) {
                true => ("▸ ".cyan(), label.clone().cyan().bold()),
                false => ("  ".into(), label.clone().into()),
            };
            Para::new(mark, key.map(|key| format!("{key}  ").dim()).into_iter().chain([label, detail])).clipped(width)
        };
        let count = self.choices.len();
        let more = (count > MAX_ROWS)
            .then(|| Para::new("  ".into(), [format!("{} of {count}", self.at + 1).dim()]).clipped(width));
        shown().map(row).chain(more).collect()
    }
}
