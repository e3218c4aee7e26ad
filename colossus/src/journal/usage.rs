//! What each caller has spent on each day and model.
//!
//! A caller's rows include the callers within it, so a month costs as many reads as it has days
//! and models. Further rows say how much of that each caller directly within it has spent.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::group::Group;
use super::layout;
use super::listing::ancestors;
use super::segment::{Segment, StoredRecord};
use super::view::View;
use crate::contracts::{COST_KEY, MODEL_KEY, Result, Spent, TOKENS_KEY, Timestamp};
use crate::ports::Order;

/// Whose spending the rows of a caller show.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum UsageScope {
    /// That of the caller and all within it together.
    Total = b'd',
    /// That of each caller directly within it, with all within that one.
    Children = b'c',
}

/// What was spent on one day and model. It is the value of a row.
#[derive(Serialize, Deserialize)]
pub(crate) struct DailyUsage {
    /// The number of days since 1970 began, in UTC.
    pub day: u32,
    pub caller: String,
    /// It is empty for what format 1 stored.
    pub model: String,
    pub tokens: u64,
    pub cost_nano_usd: u64,
}

/// The key of a row. It follows the key of the owner's total, which the same commit writes.
fn row_key(owner: &str, scope: UsageScope, day: u32, name: &str) -> Vec<u8> {
    let mut key = layout::spent(owner);
    key.push(scope as u8);
    key.extend(day.to_be_bytes());
    key.extend(layout::short_hash(name));
    key
}

fn number_in(record: &StoredRecord, key: &str) -> u64 {
    let text = record.context.get(key);
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Returns what each of a segment's model calls adds to the rows of its caller, and of each caller
/// above it, with the row's key.
fn additions(segment: &Segment) -> Vec<(Vec<u8>, DailyUsage)> {
    let mut additions = Vec::new();
    for record in segment
        .records
        .iter()
        .filter(|record| number_in(record, TOKENS_KEY) > 0)
    {
        let day = Timestamp::from_millis(record.millis).day();
        let model = record.context.get(MODEL_KEY).map_or("", String::as_str);
        let mut add = |owner: &str, scope, caller: &str| {
            let usage = DailyUsage {
                day,
                caller: caller.into(),
                model: model.into(),
                tokens: number_in(record, TOKENS_KEY),
                cost_nano_usd: number_in(record, COST_KEY),
            };
            additions.push((
                row_key(owner, scope, day, &format!("{caller}\n{model}")),
                usage,
            ));
        };
        let mut parent = None;
        for caller in ancestors(&segment.actor).chain([&*segment.actor]) {
            add(caller, UsageScope::Total, caller);
            if let Some(parent) = parent.replace(caller) {
                add(parent, UsageScope::Children, caller);
            }
        }
    }
    additions
}

/// The keys of the rows that a segment adds to.
pub(super) fn row_keys(segment: &Segment) -> impl Iterator<Item = Vec<u8>> {
    additions(segment).into_iter().map(|(key, _)| key)
}

impl Group<'_> {
    /// Adds the segment's model calls to the rows of its caller, and of each caller above it.
    pub(super) fn add_daily_usage(&mut self, segment: &Segment) -> Result<()> {
        for (key, mut row) in additions(segment) {
            if let Some(earlier) = self.get::<DailyUsage>(&key)? {
                row.tokens = row.tokens.saturating_add(earlier.tokens);
                row.cost_nano_usd = row.cost_nano_usd.saturating_add(earlier.cost_nano_usd);
            }
            self.put(key, &row)?;
        }
        Ok(())
    }
}

impl View<'_> {
    /// Reads a caller's rows of these days, oldest first.
    pub(crate) fn daily_usage(
        &self,
        owner: &str,
        scope: UsageScope,
        days: RangeInclusive<u32>,
    ) -> Result<Vec<DailyUsage>> {
        let bound = |day: u32, filler: u8| {
            let mut key = row_key(owner, scope, day, "");
            let name_offset = key.len() - layout::SHORT_HASH_BYTES;
            key[name_offset..].fill(filler);
            key
        };
        if days.is_empty() {
            return Ok(Vec::new());
        }
        let keys = bound(*days.start(), 0)..=bound(*days.end(), u8::MAX);
        let rows = self.with_newer_indexes(|indexes| {
            layout::scan(indexes, keys, Order::Ascending, usize::MAX)
        })?;
        rows.iter()
            .map(|(_, value)| layout::decode(value))
            .collect()
    }

    /// What a caller and those within it have spent from the start of a day on.
    pub(crate) fn spent_since(&self, actor: &str, first_day: u32) -> Result<Spent> {
        let mut spent = Spent::default();
        for row in self.daily_usage(actor, UsageScope::Total, first_day..=u32::MAX)? {
            spent += Spent::exactly(row.tokens, row.cost_nano_usd);
        }
        Ok(spent)
    }
}
