//! A workspace's knowledge: its embedding model, the size of its chunks, and its indexes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use colossus_core::agent::{Agent, RecordStore};
use colossus_core::contracts::{
    DocumentInfo, Error, ErrorKind, Passage, Result, Scope, check_text,
};
use colossus_core::domain::lock;
use colossus_core::journal::{Journal, View};
use colossus_core::ports::EmbeddingRoute;
use colossus_core::work::{Documents, Embedding, NewDocument};

use super::chunks::split;
use super::owners::Owners;
use super::ranking::best_chunks;

/// How many passages a search returns unless it is told otherwise.
pub(crate) const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 100;
const MAX_QUERY_KIB: usize = 4;
/// How often searches look for callers that another process has erased, to free their indexes.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// What all callers of a workspace share to add documents and to search them.
pub(crate) struct KnowledgeBase {
    pub route: Option<Arc<EmbeddingRoute>>,
    chunk_bytes: usize,
    owners: Owners,
    last_sweep: Mutex<Instant>,
}

impl KnowledgeBase {
    pub fn new(route: Option<EmbeddingRoute>, chunk_bytes: usize) -> Self {
        Self {
            route: route.map(Arc::new),
            chunk_bytes,
            owners: Owners::default(),
            last_sweep: Mutex::new(Instant::now()),
        }
    }

    /// Returns the embedding model for the host's calls, if there is one that the caller may use.
    pub fn embedding(&self, agent: &Agent) -> Option<Embedding> {
        Embedding::for_agent(self.route.as_ref()?, agent)
    }

    pub fn documents(&self, agent: &Agent) -> Documents {
        Documents::new(agent, self.embedding(agent))
    }

    pub async fn add(&self, agent: &Agent, document: NewDocument) -> Result<DocumentInfo> {
        let max_bytes = self.chunk_bytes;
        let documents = self.documents(agent);
        documents
            .add(document, move |text| split(text, max_bytes))
            .await
    }

    /// Finds the passages that match best, among the documents that the caller may see. Without
    /// `embedding`, only words count.
    pub async fn search(
        self: Arc<Self>,
        records: &RecordStore,
        embedding: Option<Embedding>,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Passage>> {
        records.require(Scope::RunsRead)?;
        let query = check_text("query", query, MAX_QUERY_KIB)?;
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(
                Error::new(ErrorKind::InvalidInput, format!("the limit is {limit}"))
                    .with_remedy(format!("ask for 1 to {MAX_LIMIT} passages")),
            );
        }
        let mut vector = None;
        if let Some(embedding) = embedding {
            // A query goes to the model only if there is something to compare it with.
            if !self.clone().sees_documents(records).await? {
                return Ok(Vec::new());
            }
            vector = Some(embedding.of_query(&query).await?);
        }

        let caller = records.caller().id().to_owned();
        let searching = records.journal().read(move |view| {
            self.sweep_if_due(view)?;
            let best = self.owners.with_visible(view, &caller, |indexes| {
                best_chunks(indexes, &query, vector.as_ref(), limit)
            })?;
            // Each is read from the journal, which has the last word on whether it exists.
            let passages = best.iter().filter_map(|chunk| chunk.read(view).transpose());
            passages.take(limit).collect()
        });
        searching.await
    }

    /// Frees the indexes of erased callers.
    pub async fn drop_erased(self: Arc<Self>, journal: &Journal) -> Result<()> {
        journal
            .read(move |view| self.owners.drop_erased(view))
            .await
    }

    async fn sees_documents(self: Arc<Self>, records: &RecordStore) -> Result<bool> {
        let caller = records.caller().id().to_owned();
        let looking = records.journal().read(move |view| {
            self.owners
                .with_visible(view, &caller, |indexes| Ok(!indexes.is_empty()))
        });
        looking.await
    }

    fn sweep_if_due(&self, view: &View<'_>) -> Result<()> {
        let mut last_sweep = lock(&self.last_sweep);
        if last_sweep.elapsed() < SWEEP_INTERVAL {
            return Ok(());
        }
        *last_sweep = Instant::now();
        drop(last_sweep);
        self.owners.drop_erased(view)
    }
}
