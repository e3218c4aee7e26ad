//! What model calls use, and the limits on it.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind, Result};

/// Tokens as providers report them, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// A provider reported nothing, so some of the tokens are Colossus's own estimate.
    pub estimated: bool,
}

impl Usage {
    pub(crate) fn spent(self) -> Spent {
        Spent { tokens: self.input_tokens.saturating_add(self.output_tokens), cost_usd: self.cost_usd.unwrap_or(0.0) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
        self.cost_usd = [self.cost_usd, more.cost_usd].into_iter().flatten().reduce(|a, b| a + b);
        self.estimated = self.estimated || more.estimated;
    }
}

/// What counts against a [`Budget`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// Input and output tokens, cached and reasoning ones included.
    pub tokens: u64,
    /// In US dollars, for the models that have prices.
    pub cost_usd: f64,
}

impl AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        *self = Self { tokens: self.tokens.saturating_add(more.tokens), cost_usd: self.cost_usd + more.cost_usd };
    }
}

/// A model's prices, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Prices {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
}

impl Prices {
    /// Reasoning is priced as output.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None }
    }

    /// The price of input that the provider's cache served. The default is that of other input.
    pub fn cached_input(self, price: f64) -> Self {
        Self { cached_input: Some(price), ..self }
    }

    /// The price of input that is put in the cache. The default is that of other input.
    pub fn cache_write(self, price: f64) -> Self {
        Self { cache_write: Some(price), ..self }
    }

    #[doc(hidden)]
    pub fn is_valid(&self) -> bool {
        let all = [Some(self.input), Some(self.output), self.cached_input, self.cache_write];
        all.iter().flatten().all(|price| (0.0..1e9).contains(price))
    }

    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let fresh =
            usage.input_tokens.saturating_sub(usage.cached_input_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, self.input),
            (usage.cached_input_tokens, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|&(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// Limits for a run or a caller. Tokens and cost are checked before each model call, so the last call can pass them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    tokens: Option<u64>,
    cost_usd: Option<f64>,
    pub(crate) deadline: Option<Duration>,
}

impl Budget {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most input and output tokens.
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// The most US dollars. Every model that could answer must have prices. What is not a number counts as 0.
    pub fn cost_usd(self, dollars: f64) -> Self {
        Self { cost_usd: Some(if dollars > 0.0 { dollars.min(f64::MAX) } else { 0.0 }), ..self }
    }

    /// How long a run may be driven. It is then stopped as a cancellation would stop it.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub(crate) fn within(self, other: Self) -> Self {
        let cost_usd = self.cost_usd.into_iter().chain(other.cost_usd).map(|dollars| dollars.max(0.0)).reduce(f64::min);
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost_usd,
            deadline: self.deadline.into_iter().chain(other.deadline).min(),
        }
    }

    /// One of so many equal parts of what is left.
    pub(crate) fn share(&self, spent: Spent, parts: u64) -> Self {
        Self {
            tokens: self.tokens.map(|most| most.saturating_sub(spent.tokens) / parts),
            cost_usd: self.cost_usd.map(|most| (most - spent.cost_usd).max(0.0) / parts as f64),
            deadline: self.deadline,
        }
    }

    pub(crate) fn all_spent(&self) -> Spent {
        Spent { tokens: self.tokens.unwrap_or(0), cost_usd: self.cost_usd.unwrap_or(0.0) }
    }

    pub(crate) fn limits_cost(&self) -> bool {
        self.cost_usd.is_some()
    }

    pub(crate) fn limits_spending(&self) -> bool {
        self.tokens.is_some() || self.limits_cost()
    }

    pub(crate) fn check(&self, whose: &str, Spent { tokens, cost_usd }: Spent) -> Result<()> {
        if let Some(most) = self.tokens.filter(|&most| tokens >= most) {
            return Err(Error::new(ErrorKind::TokenBudget, format!("{whose} has used {tokens} tokens of {most}")));
        }
        match self.cost_usd.filter(|&most| cost_usd >= most) {
            Some(most) => Err(Error::new(ErrorKind::CostBudget, format!("{whose} has cost ${cost_usd:.6} of ${most}"))),
            None => Ok(()),
        }
    }
}
