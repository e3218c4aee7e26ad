//! What has been written, and has not reached a model yet.

use std::collections::VecDeque;

use ratatui::style::Stylize;

use super::slash::{Turn, Verb};
use super::text::{Para, Row};
use crate::output::brief;

const MAX_QUEUED: usize = 8;

#[derive(Default)]
pub struct Queue {
    turns: VecDeque<Turn>,
    /// Messages that the run has been sent. It takes them in order.
    steering: VecDeque<String>,
    /// They were written for a turn that then failed or was cancelled, so they wait for the person's word.
    pub is_held: bool,
}

impl Queue {
    pub fn push(&mut self, turn: Turn) -> Result<(), String> {
        self.check_room().map(|()| self.turns.push_back(turn))
    }

    pub fn steer(&mut self, text: String) -> Result<(), String> {
        self.check_room().map(|()| self.steering.push_back(text))
    }

    pub fn was_steered(&mut self) {
        self.steering.pop_front();
    }

    /// A message that the run never took becomes the next turn.
    pub fn end_turn(&mut self, went_well: bool) {
        for text in self.steering.drain(..).rev() {
            self.turns.push_front(Turn { text, verb: Verb::Prompt });
        }
        self.is_held = (self.is_held || !went_well) && !self.turns.is_empty();
    }

    pub fn next(&mut self) -> Option<Turn> {
        self.turns.pop_front_if(|_| !self.is_held)
    }

    pub fn take_back(&mut self) -> Option<Turn> {
        self.is_held &= self.turns.len() > 1;
        self.turns.pop_back()
    }

    pub fn rows(&self, width: usize) -> impl Iterator<Item = Row> {
        let steering = self.steering.iter().map(|text| ("steering", text));
        let turns = self.turns.iter().map(|turn| (if self.is_held { "held" } else { "queued" }, &turn.text));
        let row = move |(how, text): (_, &String)| {
            Para::new("↳ ".dim(), [format!("{how}: {}", brief(text, 200)).dim()]).clipped(width)
        };
        steering.chain(turns).map(row)
    }

    fn check_room(&self) -> Result<(), String> {
        let has_room = self.turns.len() + self.steering.len() < MAX_QUEUED;
        has_room.then_some(()).ok_or_else(|| format!("{MAX_QUEUED} turns are queued already. Wait for one to start."))
    }
}
