//! What has been written, and has not reached a model yet.

use std::collections::VecDeque;

use ratatui::style::Stylize;

use super::slash::{Turn, TurnKind};
use crate::output::shorten;
use crate::tui::render::text::{Paragraph, Row};

const MAX_QUEUED: usize = 8;

/// The turns that wait for the current one to end, and the messages that are to steer it.
#[derive(Default)]
pub struct Queue {
    turns: VecDeque<Turn>,
    /// The messages that the run has been sent. It takes them in order.
    steering: VecDeque<String>,
    /// True if the turns were written to follow one that then failed or was cancelled. They wait
    /// until the person confirms them.
    pub is_paused: bool,
}

impl Queue {
    /// Adds a turn. Fails with a message for the person if the queue is full.
    pub fn push_turn(&mut self, turn: Turn) -> Result<(), String> {
        self.check_room()?;
        self.turns.push_back(turn);
        Ok(())
    }

    /// Adds a steering message. Fails with a message for the person if the queue is full.
    pub fn push_steering(&mut self, text: String) -> Result<(), String> {
        self.check_room()?;
        self.steering.push_back(text);
        Ok(())
    }

    /// Forgets the oldest steering message, which the run has now taken.
    pub fn pop_steering(&mut self) {
        self.steering.pop_front();
    }

    /// Notes that a turn has ended. A steering message that it never took becomes the next turn.
    pub fn end_turn(&mut self, has_succeeded: bool) {
        for text in self.steering.drain(..).rev() {
            self.turns.push_front(Turn {
                text,
                kind: TurnKind::Prompt,
            });
        }
        self.is_paused = (self.is_paused || !has_succeeded) && !self.turns.is_empty();
    }

    /// Removes the turn that is to start next, unless the queue is paused.
    pub fn pop_next(&mut self) -> Option<Turn> {
        if self.is_paused {
            return None;
        }
        self.turns.pop_front()
    }

    /// Removes the newest turn, so that it can be edited.
    pub fn pop_newest(&mut self) -> Option<Turn> {
        let turn = self.turns.pop_back();
        if self.turns.is_empty() {
            self.is_paused = false;
        }
        turn
    }

    pub fn rows(&self, width: usize) -> Vec<Row> {
        let row = |label: &str, text: &str| {
            let line = format!("{label}: {}", shorten(text, 200));
            Paragraph::new("↳ ".dim(), [line.dim()]).clipped(width)
        };
        let turn_label = if self.is_paused { "held" } else { "queued" };
        let steering = self.steering.iter().map(|text| row("steering", text));
        let turns = self.turns.iter().map(|turn| row(turn_label, &turn.text));
        steering.chain(turns).collect()
    }

    fn check_room(&self) -> Result<(), String> {
        if self.turns.len() + self.steering.len() >= MAX_QUEUED {
            return Err(format!(
                "{MAX_QUEUED} turns are queued already. Wait for one to start."
            ));
        }
        Ok(())
    }
}
