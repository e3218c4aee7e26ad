//! Decides what must go for a request to fit the model's window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Window;
use super::meter::weight;
use crate::contracts::{Error, ErrorKind, Message, Result};

const SUMMARY_WEIGHT: std::ops::RangeInclusive<u64> = 512..=24_000;
/// A result that is cut shorter than this says too little to be worth sending.
const MIN_SHARE: u64 = 256;

/// The `context` block of the configuration.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ContextSettings {
    pub auto_compaction: bool,
    pub compact_at_percent: u64,
    pub target_percent: u64,
    pub preserve_recent_messages: usize,
    pub model_assisted: bool,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self {
            auto_compaction: true,
            compact_at_percent: 70,
            target_percent: 45,
            preserve_recent_messages: 8,
            model_assisted: true,
        }
    }
}

/// Why the window is looked at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pressure {
    Turn,
    /// The provider has refused the request, whatever the estimate says.
    Overflow,
    Asked,
}

#[derive(Default)]
pub(crate) struct Fit {
    pub cut: Option<Cut>,
    /// The bytes that each result of the newest batch is cut to.
    pub share: Option<usize>,
}

pub(crate) struct Cut {
    /// The messages that the summary is to stand for, after any earlier summary.
    pub dropped: std::ops::Range<usize>,
    /// The version at which the first kept message begins, if any is kept.
    pub keep_from: Option<u64>,
    pub task: Option<u64>,
    /// The most that the summary may weigh.
    pub room: u64,
    /// The weight that the model can safely be given to summarise.
    pub capacity: u64,
}

impl Window {
    /// `fixed` is the weight of the instructions and tools, and `budget` the most tokens of a request.
    pub fn fit(&self, fixed: u64, budget: Option<u64>, settings: &ContextSettings, pressure: Pressure) -> Result<Fit> {
        let (total, count) = (fixed + self.weight, self.messages.len());
        let tokens = self.meter.tokens(total);
        let capacity =
            budget.map_or(u64::MAX / 100, |budget| (budget as f64 * total as f64 / tokens.max(1) as f64) as u64);
        let capacity = if pressure == Pressure::Overflow { capacity.min(total) } else { capacity };
        let [target, trigger] =
            [settings.target_percent, settings.compact_at_percent].map(|percent| capacity * percent / 100);
        // Whatever was reported, a byte is never more than a token.
        let most = if pressure == Pressure::Overflow { trigger } else { capacity.max(budget.unwrap_or(0)) };
        let overflow = |remedy: &str| {
            let (needed, budget) = (tokens, budget.unwrap_or(0));
            let cause = format!("the request needs about {needed} tokens, and the model's window leaves {budget}");
            Err(Error::new(ErrorKind::ContextOverflow, cause).with_remedy(remedy))
        };
        if pressure != Pressure::Asked && !settings.auto_compaction && total > most {
            return overflow("compact the session, or turn context.autoCompaction on");
        }
        if pressure == Pressure::Turn && (total <= trigger || !settings.auto_compaction) {
            return Ok(Fit::default());
        }

        let room = (capacity / 8).clamp(*SUMMARY_WEIGHT.start(), *SUMMARY_WEIGHT.end());
        let task_weight = self.task_message().map(weight).filter(|&task| task <= (capacity / 4).max(room));
        let pins = |at: usize| {
            self.task.filter(|&task| task_weight.is_some() && self.marks.get(at).is_none_or(|kept| task < kept.version))
        };
        let mut after = vec![0; count + 1];
        (0..count).rev().for_each(|at| after[at] = after[at + 1] + self.marks[at].weight);
        let size = |at: usize| fixed + room + pins(at).and(task_weight).unwrap_or(0) + after[at];
        let cut = |at: usize| {
            let keep_from = self.marks.get(at).map(|mark| mark.version);
            let capacity = capacity / 10 * if pressure == Pressure::Overflow { 6 } else { 9 };
            Some(Cut { dropped: self.first()..at, keep_from, task: pins(at), room, capacity })
        };
        // A call stays with its results, and with any message that had to wait for them.
        let starts = |&at: &usize| {
            !matches!(self.messages[at], Message::Tool(_)) && self.marks[at].version > self.marks[at - 1].version
        };
        let cuts: Vec<usize> = (self.first() + 1..count).filter(starts).collect();
        let recent = cuts.iter().copied().rfind(|at| count - at >= settings.preserve_recent_messages);
        let fitting = cuts.iter().copied().find(|&at| size(at) <= target);
        let chosen = match pressure {
            Pressure::Turn => {
                recent.filter(|&at| size(at) <= target.midpoint(trigger)).into_iter().chain(fitting).min()
            }
            Pressure::Overflow => fitting,
            Pressure::Asked => {
                let at = fitting.map(|at| at.max(recent.or(cuts.last().copied()).unwrap_or(at))).unwrap_or(count);
                return Ok(Fit { cut: cut(at).filter(|_| count > self.first()), share: None });
            }
        };
        // Where the instructions and tools alone are near the trigger, compacting on every turn would gain nothing.
        let gains = |&at: &usize| size(at) + if total > most { 0 } else { capacity / 10 } < total;
        let chosen = chosen.or(cuts.last().copied()).filter(gains);
        let (left, batch) = (chosen.map_or(total, size), self.batch.len());
        if left <= most {
            return Ok(Fit { cut: chosen.and_then(cut), share: None });
        }
        // A byte of a result can weigh two.
        let others = left - after[count - batch];
        let share = trigger.checked_sub(others).and_then(|spare| spare.checked_div(2 * batch as u64));
        match share.filter(|&share| share >= MIN_SHARE) {
            Some(share) => Ok(Fit { cut: chosen.and_then(cut), share: Some(share as usize) }),
            None if batch > 0 && (size(count) <= most || pressure == Pressure::Overflow) => {
                Ok(Fit { cut: cut(count), share: None })
            }
            None if pressure == Pressure::Overflow => Ok(Fit { cut: cuts.last().copied().and_then(cut), share: None }),
            None => overflow("send less at once or offer fewer tools, or state the model's real context window"),
        }
    }
}
