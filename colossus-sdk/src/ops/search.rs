//! The operation that searches the web.

use colossus_core::contracts::Result;

use super::tools::call_for_json;
use crate::adapters::search::SearchResult;
use crate::call::{Local, operations};

operations!(
    /// Searches the web, as the action `web.search`.
    #[operation("search.query", Owner, Act)]
    async fn query(
        local: &Local,
        query: String,
        /// The most results. The default is 10.
        limit: Option<usize>,
    ) -> Result<Vec<SearchResult>> {
        let arguments = serde_json::json!({"query": query, "limit": limit.unwrap_or(10)});
        call_for_json(local, "web.search", arguments).await
    }
);
