//! The budget of an evaluation, and the prices of reading and copying values.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelString};
use cel::common::value::Val;
use regex_automata::meta::Regex;

use super::conversion::Gap;
use crate::domain::lock;
use crate::gateway::schema::PatternCost;

/// The most that one template may spend, in steps of about one byte read.
///
/// At the prices below, an evaluation holds a few hundred megabytes at most.
pub(crate) const FULL_BUDGET: u64 = 1 << 30;

pub(super) const READING: Prices = Prices { byte: 1, value: 32 };
pub(super) const COPYING: Prices = Prices {
    byte: 8,
    value: 512,
};

/// For each byte of a pattern's text. A few bytes can name a class of thousands of characters.
const PATTERN_TEXT_PRICE: u64 = 64 << 10;
/// For each byte of memory that a compiled pattern takes.
const PATTERN_MEMORY_PRICE: u64 = 32;
/// For each comparison of a byte with a position of a pattern.
const COMPARISON_PRICE: u64 = 4;
const MAX_PATTERN_BYTES: usize = 10 << 20;
/// Any further pattern is compiled, and paid for, each time that it is used.
const MAX_KEPT_PATTERNS: usize = 64;

/// What an operation costs.
pub(super) struct Prices {
    /// For each byte of a string.
    pub byte: u64,
    /// For each value, however small.
    pub value: u64,
}

/// Counts the work of an evaluation against its budget. Work is paid for before it is done.
pub(crate) struct Meter {
    left: AtomicU64,
    is_spent: AtomicBool,
    patterns: Mutex<HashMap<String, Arc<Pattern>>>,
}

struct Pattern {
    regex: Regex,
    cost: PatternCost,
}

/// What to do about a gap in a value that is being paid for.
#[derive(Clone, Copy)]
enum OnGap {
    Fail,
    Ignore,
}

impl Meter {
    pub fn new(budget: u64) -> Arc<Self> {
        Arc::new(Self {
            left: budget.into(),
            is_spent: false.into(),
            patterns: Mutex::default(),
        })
    }

    /// Returns whether anything was refused for its cost. CEL's `||` and `exists` can hide that.
    pub fn is_spent(&self) -> bool {
        self.is_spent.load(Relaxed)
    }

    /// Pays for copying a value. Fails if it holds a gap.
    pub(super) fn charge_copy(&self, value: &dyn Val) -> Result<(), ExecutionError> {
        self.charge(value, &COPYING, OnGap::Fail)
    }

    /// Pays for reading a value. Fails if it holds a gap.
    pub(super) fn charge_read(&self, value: &dyn Val) -> Result<(), ExecutionError> {
        self.charge(value, &READING, OnGap::Fail)
    }

    /// Pays for reading the items of a loop, whose body may never use an item's gap.
    pub(super) fn charge_items(&self, items: &dyn Val) -> Result<(), ExecutionError> {
        self.charge(items, &READING, OnGap::Ignore)
    }

    /// Takes a cost from the budget. Fails if that is not enough.
    pub(super) fn spend(&self, cost: u64) -> Result<(), ExecutionError> {
        let left = self.left.load(Relaxed);
        self.left.store(left.saturating_sub(cost), Relaxed);
        if cost > left {
            self.is_spent.store(true, Relaxed);
            return Err(ExecutionError::function_error(
                "@meter",
                "the budget is spent",
            ));
        }
        Ok(())
    }

    /// Pays for matching a regular expression, and returns whether it matches.
    pub(super) fn matches(&self, text: &str, pattern: &str) -> Result<bool, ExecutionError> {
        self.spend(pattern.len() as u64)?;
        let pattern = self.compiled(pattern)?;
        self.spend(pattern.cost.for_text(text).saturating_mul(COMPARISON_PRICE))?;
        Ok(pattern.regex.is_match(text))
    }

    /// Pays as it goes through a value, so that measuring the value is paid for too.
    fn charge(
        &self,
        value: &dyn Val,
        prices: &Prices,
        on_gap: OnGap,
    ) -> Result<(), ExecutionError> {
        self.spend(prices.value)?;
        if let Some(text) = value.downcast_ref::<CelString>() {
            self.spend(prices.byte * text.len() as u64)?;
        } else if let Some(items) = value.downcast_ref::<CelList>() {
            for item in items.iter() {
                self.charge(&**item, prices, on_gap)?;
            }
        } else if let Some(entries) = value.downcast_ref::<CelMap>() {
            // A key shares its entry with the field, whose price pays for both.
            let key_prices = Prices {
                value: READING.value,
                ..*prices
            };
            for (key, field) in entries.iter() {
                self.charge(key.inner(), &key_prices, on_gap)?;
                self.charge(&**field, prices, on_gap)?;
            }
        } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
            self.spend(prices.byte * bytes.len() as u64)?;
        } else if let (Some(gap), OnGap::Fail) = (value.downcast_ref::<Gap>(), on_gap) {
            return Err(gap.error());
        }
        Ok(())
    }

    /// Returns a compiled pattern, which is paid for the first time that it is used.
    fn compiled(&self, source: &str) -> Result<Arc<Pattern>, ExecutionError> {
        let mut patterns = lock(&self.patterns);
        if let Some(known) = patterns.get(source) {
            return Ok(known.clone());
        }

        self.spend(source.len() as u64 * PATTERN_TEXT_PRICE)?;
        let built = Regex::builder()
            .configure(Regex::config().nfa_size_limit(Some(MAX_PATTERN_BYTES)))
            .build(source);
        let memory = match &built {
            Ok(regex) => regex.memory_usage(),
            Err(cause) => cause.size_limit().unwrap_or(0),
        };
        self.spend(memory as u64 * PATTERN_MEMORY_PRICE)?;
        let regex = built.map_err(|cause| match cause.syntax_error() {
            Some(fault) => ExecutionError::function_error("matches", fault),
            None => ExecutionError::function_error("matches", "the pattern is too large"),
        })?;

        let pattern = Arc::new(Pattern {
            regex,
            cost: PatternCost::of_automaton(source),
        });
        if patterns.len() < MAX_KEPT_PATTERNS {
            patterns.insert(source.into(), pattern.clone());
        }
        Ok(pattern)
    }
}
