//! A report of what a caller has spent.

use std::pin::Pin;

use colossus_core::contracts::{Result, Timestamp, UsageQuery, UsageRow};

use crate::call::Target;
use crate::ops;

/// The choices for a report of usage, from [`Colossus::usage`](crate::Colossus::usage). Await it
/// for the rows, which are sorted by day, caller and model. Days are those of UTC.
///
/// Its cost depends on how many days, callers and models it covers, and not on how many runs.
///
/// ```
/// # async fn example(tenant: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let month = colossus_sdk::Timestamp::now().start_of_month();
/// for row in tenant.usage().since(month).by_caller().await? {
///     println!("{:?} has cost ${:.2}", row.caller, row.cost_usd);
/// }
/// # Ok(()) }
/// ```
#[must_use = "await it"]
#[derive(Clone, Debug)]
pub struct UsageReport {
    target: Target,
    query: UsageQuery,
}

impl UsageReport {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            query: UsageQuery::default(),
        }
    }

    /// Counts from the start of this time's day.
    pub fn since(mut self, start: Timestamp) -> Self {
        self.query.since = Some(start);
        self
    }

    /// Counts up to the start of this time's day.
    pub fn until(mut self, end: Timestamp) -> Self {
        self.query.until = Some(end);
        self
    }

    /// Gives a row to the caller itself, and to each caller directly within it.
    pub fn by_caller(mut self) -> Self {
        self.query.by_caller = true;
        self
    }

    /// Gives a row to each model.
    pub fn by_model(mut self) -> Self {
        self.query.by_model = true;
        self
    }

    /// Gives a row to each day.
    pub fn by_day(mut self) -> Self {
        self.query.by_day = true;
        self
    }
}

impl IntoFuture for UsageReport {
    type Output = Result<Vec<UsageRow>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { ops::callers::usage(&self.target, self.query).await })
    }
}
