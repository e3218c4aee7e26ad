//! A list to choose from, with the arrow keys.

use crossterm::event::KeyCode;
use ratatui::style::Stylize;

use super::text::{Para, Row};

const MAX_ROWS: usize = 8;

pub struct Choice {
    pub label: String,
    pub detail: String,
    /// Chooses it at once.
    pub key: Option<char>,
}

impl Choice {
    pub fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { label: label.into(), detail: detail.into(), key: None }
    }

    pub fn keyed(key: char, label: &str) -> Self {
        Self { key: Some(key), ..Self::new(label, format!("({key})")) }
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

    pub fn rows(&self, width: usize) -> Vec<Row> {
        let shown = self.choices.iter().enumerate().skip((self.at + 1).saturating_sub(MAX_ROWS)).take(MAX_ROWS);
        let row = |(index, Choice { label, detail, .. }): (usize, &Choice)| {
            let (mark, label) = if index == self.at {
                ("▸ ".cyan(), label.clone().cyan().bold())
            } else {
                ("  ".into(), label.clone().into())
            };
            Para::new(mark, [label, format!("  {detail}").dim()]).clipped(width)
        };
        shown.map(row).collect()
    }
}
