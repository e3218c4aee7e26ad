//! Runs a set of cases.

use std::collections::HashSet;

use colossus_core::contracts::{Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::case::Case;
use super::results::Results;
use crate::api::colossus::Colossus;

const DEFAULT_CONCURRENCY: usize = 4;

/// A set of cases to run against an agent.
///
/// ```
/// # use colossus_sdk::testing::{Case, Evaluation};
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let cases = [Case::new("capital", "The capital of France?").contains("Paris")];
/// let results = Evaluation::new(cases).run(&colossus).await?;
/// let comparison = results.compare_with("results.json").await?;
/// assert!(comparison.regressions.is_empty(), "{comparison}");
/// results.save("results.json").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Evaluation {
    cases: Vec<Case>,
    concurrency: usize,
}

impl Evaluation {
    /// An evaluation of these cases.
    pub fn new(cases: impl IntoIterator<Item = Case>) -> Self {
        Self {
            cases: cases.into_iter().collect(),
            concurrency: DEFAULT_CONCURRENCY,
        }
    }

    /// Sets how many cases may run at once. The default is 4.
    pub fn concurrency(mut self, cases: usize) -> Self {
        self.concurrency = cases;
        self
    }

    /// Runs each case in a new session, and scores it. A run that fails only fails its case.
    ///
    /// Fails with `InvalidInput`, before any case runs, if there is no case, if two have the same
    /// name, or if the concurrency is 0.
    pub async fn run(&self, colossus: &Colossus) -> Result<Results> {
        self.check()?;
        let evaluate = async |index: usize| {
            let result = self.cases[index].evaluate(colossus).await;
            result.map(|result| (index, result))
        };
        // Unordered, so that a slow case does not keep the later ones from starting.
        let running = stream::iter(0..self.cases.len())
            .map(evaluate)
            .buffer_unordered(self.concurrency);
        let mut finished: Vec<_> = running.try_collect().await?;
        finished.sort_by_key(|(index, _)| *index);
        let cases = finished.into_iter().map(|(_, result)| result).collect();
        Ok(Results { cases })
    }

    fn check(&self) -> Result<()> {
        let refuse = |cause: &str, remedy: &str| {
            Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy(remedy))
        };
        if self.cases.is_empty() {
            return refuse("the evaluation has no case", "give it at least one");
        }
        if self.concurrency == 0 {
            return refuse("the evaluation's concurrency is 0", "allow at least 1");
        }
        let mut names = HashSet::new();
        for case in &self.cases {
            if !names.insert(&case.name) {
                let cause = format!("two cases are named {:?}", case.name);
                return refuse(&cause, "give each case a name of its own");
            }
        }
        Ok(())
    }
}
