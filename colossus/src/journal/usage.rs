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

impl Group<'_> {
    /// Adds the segment's model calls to the rows of its caller, and of each caller above it.
    pub(super) fn add_daily_usage(&mut self, segment: &Segment) -> Result<()> {
        for record in &segment.records {
            if number_in(record, TOKENS_KEY) == 0 {
                continue;
            }
            let mut parent = None;
            for caller in ancestors(&segment.actor).chain([&*segment.actor]) {
                self.add_to_row(caller, UsageScope::Total, caller, record)?;
                if let Some(parent) = parent.replace(caller) {
                    self.add_to_row(parent, UsageScope::Children, caller, record)?;
                }
            }
        }
        Ok(())
    }

    fn add_to_row(
        &mut self,
        owner: &str,
        scope: UsageScope,
        caller: &str,
        record: &StoredRecord,
    ) -> Result<()> {
        let day = Timestamp::from_millis(record.millis).day();
        let model = record.context.get(MODEL_KEY).cloned().unwrap_or_default();
        let key = row_key(owner, scope, day, &format!("{caller}\n{model}"));
        let mut row = self.get(&key)?.unwrap_or(DailyUsage {
            day,
            caller: caller.into(),
            model,
            tokens: 0,
            cost_nano_usd: 0,
        });
        row.tokens = row.tokens.saturating_add(number_in(record, TOKENS_KEY));
        row.cost_nano_usd = row
            .cost_nano_usd
            .saturating_add(number_in(record, COST_KEY));
        self.put(key, &row)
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
