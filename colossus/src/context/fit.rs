//! Decides what must go for a request to fit the model's window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Window;
use super::meter::weight;
use super::observation::TURN_BYTES;
use crate::contracts::{Error, ErrorKind, Message, Result};

const MIN_SUMMARY_WEIGHT: u64 = 512;
const MAX_SUMMARY_WEIGHT: u64 = 24_000;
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
    /// The most that a model is sent of all the tool results since the last prompt.
    pub tool_result_bytes: usize,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self {
            auto_compaction: true,
            compact_at_percent: 70,
            target_percent: 45,
            preserve_recent_messages: 8,
            model_assisted: true,
            tool_result_bytes: TURN_BYTES,
        }
    }
}

/// Why the window is being fitted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pressure {
    /// A turn is about to begin.
    Turn,
    /// The provider has refused the request, whatever the estimate says.
    Overflow,
    /// Someone has asked for the session to be compacted.
    Asked,
}

/// What must be done for a request to fit.
#[derive(Default)]
pub(crate) struct Fit {
    pub cut: Option<Cut>,
    /// The bytes that each result of the newest batch is cut to.
    pub share: Option<usize>,
}

/// The messages that are to be replaced by a summary.
pub(crate) struct Cut {
    /// The messages that the summary is to stand for, after any earlier summary.
    pub dropped: std::ops::Range<usize>,
    /// The version at which the first kept message begins, if any is kept.
    pub keep_from: Option<u64>,
    /// The version of a dropped prompt that is still sent whole.
    pub task: Option<u64>,
    /// The most that the summary may weigh.
    pub room: u64,
    /// The weight that the model can safely be given to summarise.
    pub capacity: u64,
}

impl Window {
    /// Decides what must go. `fixed` is the weight of the instructions and tools, and `budget` the
    /// most tokens of a request. Fails if the request cannot be made to fit.
    pub fn fit(
        &self,
        fixed: u64,
        budget: Option<u64>,
        settings: &ContextSettings,
        pressure: Pressure,
    ) -> Result<Fit> {
        let total = fixed + self.weight;
        let tokens = self.meter.tokens(total);
        let limits = Limits::new(total, tokens, budget, settings, pressure);
        let overflow = |remedy: &str| {
            let budget = budget.unwrap_or(0);
            let cause = format!(
                "the request needs about {tokens} tokens, and the model's window leaves {budget}"
            );
            Error::new(ErrorKind::ContextOverflow, cause).with_remedy(remedy)
        };
        if pressure != Pressure::Asked && !settings.auto_compaction && total > limits.most {
            return Err(overflow(
                "compact the session, or turn context.autoCompaction on",
            ));
        }
        if pressure == Pressure::Turn && (total <= limits.trigger || !settings.auto_compaction) {
            return Ok(Fit::default());
        }

        let planner = Planner::new(self, fixed, limits, pressure);
        let keep_recent = settings.preserve_recent_messages;
        if pressure == Pressure::Asked {
            return Ok(planner.plan_as_asked(keep_recent));
        }
        planner.plan(keep_recent).ok_or_else(|| {
            overflow(
                "send less at once or offer fewer tools, or state the model's real context window",
            )
        })
    }
}

/// The sizes that a request is measured against, all in weight.
#[derive(Clone, Copy)]
struct Limits {
    /// What the model's window is estimated to take.
    capacity: u64,
    /// What compaction aims for.
    target: u64,
    /// Past this, a turn compacts.
    trigger: u64,
    /// The most that may be sent.
    most: u64,
}

impl Limits {
    /// `total` and `tokens` are the size of the request as it is, in weight and in tokens.
    fn new(
        total: u64,
        tokens: u64,
        budget: Option<u64>,
        settings: &ContextSettings,
        pressure: Pressure,
    ) -> Self {
        let mut capacity = match budget {
            Some(budget) => (budget as f64 * total as f64 / tokens.max(1) as f64) as u64,
            None => u64::MAX / 100,
        };
        if pressure == Pressure::Overflow {
            capacity = capacity.min(total);
        }
        let trigger = capacity * settings.compact_at_percent / 100;
        let most = if pressure == Pressure::Overflow {
            trigger
        } else {
            // Whatever was reported, a byte is never more than a token.
            capacity.max(budget.unwrap_or(0))
        };
        Self {
            capacity,
            target: capacity * settings.target_percent / 100,
            trigger,
            most,
        }
    }
}

/// Compares the places at which a window could be cut. A place is the index of the first message
/// that is kept.
struct Planner<'a> {
    window: &'a Window,
    /// The weight of the instructions and tools.
    fixed: u64,
    limits: Limits,
    pressure: Pressure,
    summary_room: u64,
    /// The weight of the run's prompt, if that is to stay whole wherever the cut is.
    task_weight: Option<u64>,
    /// For each index, and for the end, the weight of the messages from there on.
    weight_from: Vec<u64>,
    /// The places at which a cut is possible, in order.
    places: Vec<usize>,
}

impl<'a> Planner<'a> {
    fn new(window: &'a Window, fixed: u64, limits: Limits, pressure: Pressure) -> Self {
        let count = window.messages.len();
        let summary_room = (limits.capacity / 8).clamp(MIN_SUMMARY_WEIGHT, MAX_SUMMARY_WEIGHT);
        // A run never goes on with only a summary of its prompt. Between runs, a long prompt is
        // summarised like the rest.
        let stays_whole = |&task: &u64| {
            pressure != Pressure::Asked || task <= (limits.capacity / 4).max(summary_room)
        };
        let mut weight_from = vec![0; count + 1];
        for index in (0..count).rev() {
            weight_from[index] = weight_from[index + 1] + window.marks[index].weight;
        }
        // A call stays with its results, and with any message that had to wait for them.
        let is_place = |&index: &usize| {
            !matches!(window.messages[index], Message::Tool(_))
                && window.marks[index].version > window.marks[index - 1].version
        };
        Self {
            window,
            fixed,
            limits,
            pressure,
            summary_room,
            task_weight: window.task_message().map(weight).filter(stays_whole),
            weight_from,
            places: (window.first() + 1..count).filter(is_place).collect(),
        }
    }

    /// Plans a compaction that someone asked for. It drops all but the recent messages, and more if
    /// those are over the target.
    fn plan_as_asked(&self, keep_recent: usize) -> Fit {
        if self.end() <= self.window.first() {
            return Fit::default();
        }
        let recent = self.place_keeping(keep_recent).or(self.last_place());
        let place = match self.place_within_target() {
            Some(within_target) => within_target.max(recent.unwrap_or(0)),
            None => self.end(),
        };
        self.fit(Some(place), None)
    }

    /// Plans a cut and, if that is not enough, shorter results. Returns `None` if nothing is.
    fn plan(&self, keep_recent: usize) -> Option<Fit> {
        let Limits { trigger, most, .. } = self.limits;
        let place = self.best_place(keep_recent);
        let size = place.map_or(self.total(), |place| self.size_after(place));
        if size <= most {
            return Some(self.fit(place, None));
        }

        let batch = self.window.batch.len();
        let without_batch = size - self.weight_from[self.end() - batch];
        let share_within = |limit: u64| {
            // A byte of a result can weigh two.
            let share = limit
                .checked_sub(without_batch)?
                .checked_div(2 * batch as u64)?;
            (share >= MIN_SHARE).then_some(share as usize)
        };
        if let Some(share) = share_within(trigger).or_else(|| share_within(most)) {
            return Some(self.fit(place, Some(share)));
        }

        let was_refused = self.pressure == Pressure::Overflow;
        if batch > 0 && (was_refused || self.size_after(self.end()) <= most) {
            return Some(self.fit(Some(self.end()), None));
        }
        was_refused.then(|| self.fit(self.last_place(), None))
    }

    /// Chooses where to cut, unless no cut would gain enough.
    fn best_place(&self, keep_recent: usize) -> Option<usize> {
        let Limits {
            capacity,
            target,
            trigger,
            most,
        } = self.limits;
        let mut place = self.place_within_target();
        // The recent messages may stay even if that is somewhat over the target.
        if self.pressure == Pressure::Turn
            && let Some(recent) = self.place_keeping(keep_recent)
            && self.size_after(recent) <= target.midpoint(trigger)
        {
            place = Some(place.map_or(recent, |within_target| within_target.min(recent)));
        }
        let place = place.or(self.last_place())?;

        // Where the instructions and tools alone are near the trigger, compacting on every turn
        // would gain nothing.
        let least_gain = if self.total() > most {
            0
        } else {
            capacity / 10
        };
        (self.size_after(place) + least_gain < self.total()).then_some(place)
    }

    /// Returns the last place that keeps at least so many messages.
    fn place_keeping(&self, messages: usize) -> Option<usize> {
        let mut places = self.places.iter().copied();
        places.rfind(|place| self.end() - place >= messages)
    }

    /// Returns the first place at which the request comes down to the target.
    fn place_within_target(&self) -> Option<usize> {
        let mut places = self.places.iter().copied();
        places.find(|&place| self.size_after(place) <= self.limits.target)
    }

    fn last_place(&self) -> Option<usize> {
        self.places.last().copied()
    }

    /// Returns the place that keeps no message.
    fn end(&self) -> usize {
        self.window.messages.len()
    }

    /// Returns the weight of the request as it is.
    fn total(&self) -> u64 {
        self.fixed + self.window.weight
    }

    /// Returns the most that the request would weigh after a cut.
    fn size_after(&self, place: usize) -> u64 {
        let pinned = self.pinned_task(place).and(self.task_weight).unwrap_or(0);
        self.fixed + self.summary_room + pinned + self.weight_from[place]
    }

    /// Returns the version of the run's prompt, if a cut would drop it and it is to stay whole.
    fn pinned_task(&self, place: usize) -> Option<u64> {
        self.task_weight?;
        let task = self.window.task?;
        let first_kept = self.window.marks.get(place);
        first_kept
            .is_none_or(|kept| task < kept.version)
            .then_some(task)
    }

    fn fit(&self, place: Option<usize>, share: Option<usize>) -> Fit {
        // A refusal shows that the estimate is too low, so the summarizer then gets a wider margin.
        let safe_tenths = if self.pressure == Pressure::Overflow {
            6
        } else {
            9
        };
        let cut = place.map(|place| Cut {
            dropped: self.window.first()..place,
            keep_from: self.window.marks.get(place).map(|mark| mark.version),
            task: self.pinned_task(place),
            room: self.summary_room,
            capacity: self.limits.capacity / 10 * safe_tenths,
        });
        Fit { cut, share }
    }
}
