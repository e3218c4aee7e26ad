//! What model calls use, and the limits on it.

use std::ops::AddAssign;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind, Result, Timestamp};

/// Tokens as providers report them, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens sent, cached or not.
    pub input_tokens: u64,
    /// The part of the input that the provider's cache served.
    pub cached_input_tokens: u64,
    /// The part of the input that was charged for being put in the cache.
    pub cache_write_tokens: u64,
    /// All tokens generated, reasoning included.
    pub output_tokens: u64,
    /// The part of the output that was hidden reasoning.
    pub reasoning_tokens: u64,
    /// In US dollars, for the models that have prices.
    pub cost_usd: Option<f64>,
    /// Whether some of the tokens are Colossus's own estimate, because a provider reported none.
    pub estimated: bool,
}

impl Usage {
    /// The part of this usage that counts against a budget.
    pub(crate) fn spent(self) -> Spent {
        Spent {
            tokens: self.input_tokens.saturating_add(self.output_tokens),
            cost_usd: self.cost_usd.unwrap_or(0.0),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens = self
            .cached_input_tokens
            .saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
        if let Some(cost) = more.cost_usd {
            self.cost_usd = Some(self.cost_usd.unwrap_or(0.0) + cost);
        }
        self.estimated = self.estimated || more.estimated;
    }
}

/// What counts against a [`Budget`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Spent {
    /// Input and output tokens, cached and reasoning ones included.
    pub tokens: u64,
    /// In US dollars, for the models that have prices.
    pub cost_usd: f64,
}

impl Spent {
    pub(crate) fn exactly(tokens: u64, cost_nano_usd: u64) -> Self {
        Self {
            tokens,
            cost_usd: cost_nano_usd as f64 / 1e9,
        }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.cost_usd += more.cost_usd;
    }
}

/// What to add up in a report of usage. With nothing set, it is one row for all time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UsageQuery {
    /// Counts from the start of this time's day, in UTC.
    pub since: Option<Timestamp>,
    /// Counts up to the start of this time's day, in UTC.
    pub until: Option<Timestamp>,
    /// Gives a row to the caller itself, and to each caller directly within it.
    pub by_caller: bool,
    /// Gives a row to each model.
    pub by_model: bool,
    /// Gives a row to each day.
    pub by_day: bool,
}

/// One row of a report of usage. It has those of its first three fields that were asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UsageRow {
    /// The start of the day, in UTC.
    pub day: Option<Timestamp>,
    /// The id of the caller. A narrower caller's row includes those within it.
    pub caller: Option<String>,
    /// The provider's name for the model. It is empty for what release 0.1.0 stored.
    pub model: Option<String>,
    /// Input and output tokens, cached and reasoning ones included.
    pub tokens: u64,
    /// In US dollars, for the models that have prices.
    pub cost_usd: f64,
}

/// A model's prices, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Prices {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
}

impl Prices {
    /// The prices of a million tokens of input and of output. Reasoning is priced as output.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cached_input: None,
            cache_write: None,
        }
    }

    /// Sets the price of input that the provider's cache served. The default is that of other
    /// input.
    pub fn cached_input(self, price: f64) -> Self {
        Self {
            cached_input: Some(price),
            ..self
        }
    }

    /// Sets the price of input that is put in the cache. The default is that of other input.
    pub fn cache_write(self, price: f64) -> Self {
        Self {
            cache_write: Some(price),
            ..self
        }
    }

    /// Whether every price is a number from 0 up to a billion.
    #[doc(hidden)]
    pub fn is_valid(&self) -> bool {
        let all = [
            Some(self.input),
            Some(self.output),
            self.cached_input,
            self.cache_write,
        ];
        all.iter().flatten().all(|price| (0.0..1e9).contains(price))
    }

    /// What this usage costs, in US dollars.
    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let fresh_tokens = usage
            .input_tokens
            .saturating_sub(usage.cached_input_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let fresh = fresh_tokens as f64 * self.input;
        let cached = usage.cached_input_tokens as f64 * self.cached_input.unwrap_or(self.input);
        let written = usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input);
        let output = usage.output_tokens as f64 * self.output;
        (fresh + cached + written + output) / 1e6
    }
}

/// Limits for a run or a caller.
///
/// Tokens and cost are checked before each model call, so the last call can exceed them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The most input and output tokens.
    tokens: Option<u64>,
    /// The most US dollars.
    cost_usd: Option<f64>,
    /// How long a run may be driven.
    pub(crate) deadline: Option<Duration>,
    /// For a caller's budget, the spending that counts. Without it, all does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    period: Option<Period>,
}

/// The time in which a caller's spending counts against its budget. Days are those of UTC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Period {
    Day,
    Month,
    Since(Timestamp),
}

impl Budget {
    /// A budget with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the sum of input and output tokens.
    pub fn tokens(self, tokens: u64) -> Self {
        Self {
            tokens: Some(tokens),
            ..self
        }
    }

    /// Limits the cost in US dollars. Every model that could answer must have prices.
    ///
    /// A value that is negative or not a number counts as 0.
    pub fn cost_usd(self, dollars: f64) -> Self {
        let dollars = if dollars > 0.0 {
            dollars.min(f64::MAX)
        } else {
            0.0
        };
        Self {
            cost_usd: Some(dollars),
            ..self
        }
    }

    /// Limits how long a run may be driven. It is then stopped as if it were cancelled.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self {
            deadline: Some(deadline),
            ..self
        }
    }

    /// Counts only what a caller has spent today, in UTC.
    pub fn daily(self) -> Self {
        self.with_period(Period::Day)
    }

    /// Counts only what a caller has spent in this calendar month, in UTC.
    pub fn monthly(self) -> Self {
        self.with_period(Period::Month)
    }

    /// Counts only what a caller has spent from the start of this time's day, in UTC, such as the
    /// first day of its own billing period.
    pub fn since(self, start: Timestamp) -> Self {
        self.with_period(Period::Since(start))
    }

    fn with_period(self, period: Period) -> Self {
        Self {
            period: Some(period),
            ..self
        }
    }

    /// The first day whose spending counts now, unless all does.
    pub(crate) fn first_day(&self) -> Option<u32> {
        let start = match self.period? {
            Period::Day => Timestamp::now(),
            Period::Month => Timestamp::now().start_of_month(),
            Period::Since(start) => start,
        };
        Some(start.day())
    }

    /// The budget that keeps to the limits of both.
    pub(crate) fn within(self, other: Self) -> Self {
        let cost_usd = self
            .cost_usd
            .into_iter()
            .chain(other.cost_usd)
            .map(|dollars| dollars.max(0.0))
            .reduce(f64::min);
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost_usd,
            deadline: self.deadline.into_iter().chain(other.deadline).min(),
            period: None,
        }
    }

    /// One of `parts` equal parts of what is left after `spent`. The deadline is not divided.
    pub(crate) fn share(&self, spent: Spent, parts: u64) -> Self {
        Self {
            tokens: self
                .tokens
                .map(|limit| limit.saturating_sub(spent.tokens) / parts),
            cost_usd: self
                .cost_usd
                .map(|limit| (limit - spent.cost_usd).max(0.0) / parts as f64),
            deadline: self.deadline,
            period: None,
        }
    }

    /// The spending that would use this budget up.
    pub(crate) fn all_spent(&self) -> Spent {
        Spent {
            tokens: self.tokens.unwrap_or(0),
            cost_usd: self.cost_usd.unwrap_or(0.0),
        }
    }

    pub(crate) fn limits_cost(&self) -> bool {
        self.cost_usd.is_some()
    }

    pub(crate) fn limits_spending(&self) -> bool {
        self.tokens.is_some() || self.limits_cost()
    }

    /// Fails if `spent` has reached a limit. `whose` names the run or the caller in the error.
    pub(crate) fn check(&self, whose: &str, spent: Spent) -> Result<()> {
        if let Some(limit) = self.tokens
            && spent.tokens >= limit
        {
            let cause = format!("{whose} has used {} tokens of {limit}", spent.tokens);
            return Err(Error::new(ErrorKind::TokenBudget, cause));
        }
        if let Some(limit) = self.cost_usd
            && spent.cost_usd >= limit
        {
            let cause = format!("{whose} has cost ${:.6} of ${limit}", spent.cost_usd);
            return Err(Error::new(ErrorKind::CostBudget, cause));
        }
        Ok(())
    }
}
