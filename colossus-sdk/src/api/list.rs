//! A listing that is read a page at a time.

use std::collections::BTreeMap;
use std::pin::Pin;

use colossus_core::contracts::{Result, RunStatus};
use futures_util::future::BoxFuture;

use crate::call::{MAX_PAGE, Target};

/// Reads up to a number of records, from before an id.
type ReadPage<T, Id> =
    Box<dyn Fn(Target, usize, Option<Id>, Filter) -> BoxFuture<'static, Result<Vec<T>>> + Send>;

/// Which records a listing has. Each kind of listing has methods for the fields that it knows.
#[derive(Clone, Default)]
pub(super) struct Filter {
    pub within: bool,
    pub status: Option<RunStatus>,
    pub search: Option<String>,
    pub metadata: BTreeMap<String, String>,
}

/// A page of records, newest first. Await it to read it; its cost does not depend on the size of
/// the journal.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let newest = colossus.runs().list().limit(20).await?;
/// if let Some(last) = newest.last() {
///     let older = colossus.runs().list().limit(20).before(last.id).await?;
/// }
/// # Ok(()) }
/// ```
#[must_use = "await it"]
pub struct List<T, Id> {
    target: Target,
    before: Option<Id>,
    limit: usize,
    pub(super) filter: Filter,
    id_of: fn(&T) -> Id,
    read: ReadPage<T, Id>,
}

impl<T, Id> List<T, Id> {
    /// Makes a listing from `read`, which calls an operation with a `limit` and a `before`.
    pub(crate) fn new<F: Future<Output = Result<Vec<T>>> + Send + 'static>(
        target: &Target,
        id_of: fn(&T) -> Id,
        read: impl Fn(Target, Option<usize>, Option<Id>) -> F + Send + 'static,
    ) -> Self {
        Self::filtered(target, id_of, move |target, limit, before, _| {
            read(target, limit, before)
        })
    }

    /// Makes a listing whose operation also takes a filter.
    pub(super) fn filtered<F: Future<Output = Result<Vec<T>>> + Send + 'static>(
        target: &Target,
        id_of: fn(&T) -> Id,
        read: impl Fn(Target, Option<usize>, Option<Id>, Filter) -> F + Send + 'static,
    ) -> Self {
        Self {
            filter: Filter::default(),
            target: target.clone(),
            before: None,
            limit: 100,
            id_of,
            read: Box::new(move |target, limit, before, filter| {
                Box::pin(read(target, Some(limit), before, filter))
            }),
        }
    }

    /// Sets the most records to return. The default is 100.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    /// Returns only the records that are older than the one with this id. Pass the last id of a
    /// page to get the next page.
    pub fn before(mut self, id: Id) -> Self {
        self.before = Some(id);
        self
    }
}

impl<T: Send + 'static, Id: Send + 'static> IntoFuture for List<T, Id> {
    type Output = Result<Vec<T>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        let most_at_once = if self.target.is_remote() {
            MAX_PAGE
        } else {
            usize::MAX
        };
        Box::pin(async move {
            let mut records = Vec::new();
            loop {
                let wanted = most_at_once.min(self.limit - records.len());
                let filter = self.filter.clone();
                let reading = (self.read)(self.target.clone(), wanted, self.before.take(), filter);
                let page = reading.await?;
                let is_short = page.len() < wanted;
                records.extend(page);
                if is_short || records.len() >= self.limit {
                    return Ok(records);
                }
                self.before = records.last().map(self.id_of);
            }
        })
    }
}
