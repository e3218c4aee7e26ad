//! The tool `knowledge.search`.

use std::sync::Arc;

use colossus_core::agent::RecordStore;
use colossus_core::contracts::{Passage, Result};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::{Call, Operation};
use colossus_core::work::Embedding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::base::{DEFAULT_LIMIT, KnowledgeBase};
use crate::adapters::Offer;
use crate::base::{Tool, to_json};

const NAME: &str = "knowledge.search";
const DESCRIPTION: &str = "Search the documents that you were given. Passages come best first, \
    and may be beside the point. Cite the title and source of those that you use.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    /// Default 5.
    #[schemars(range(min = 1, max = 20))]
    limit: Option<usize>,
}

/// A passage as a model gets it.
#[derive(Serialize)]
struct Cited<'a> {
    title: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    lines: [u32; 2],
    text: &'a str,
}

/// Offers the tool. Models see it only if the workspace `is_set_up` for knowledge.
pub(crate) fn offer(base: Arc<KnowledgeBase>, is_set_up: bool) -> Offer {
    let prepare = async move |search: Search| {
        Ok(Operation::new(search, |permit, call| {
            run(base, permit.into_request(), call)
        }))
    };
    let tool = Tool::staged(ActionClass::Read, NAME, NAME, DESCRIPTION, prepare);
    Offer::extension(tool, (!is_set_up).then_some("knowledge is not set up"))
}

async fn run(base: Arc<KnowledgeBase>, search: Search, call: Call) -> Result<String> {
    let route = base.route.as_ref();
    let embedding = route.and_then(|route| Embedding::for_call(route, &call));
    let records = RecordStore::for_call(&call);
    let limit = search.limit.unwrap_or(DEFAULT_LIMIT);
    let passages = base
        .search(&records, embedding, &search.query, limit)
        .await?;
    to_json(&Vec::from_iter(passages.iter().map(cite)))
}

fn cite(passage: &Passage) -> Cited<'_> {
    Cited {
        title: &passage.title,
        source: passage.source.as_deref(),
        lines: [passage.first_line, passage.last_line],
        text: &passage.text,
    }
}
