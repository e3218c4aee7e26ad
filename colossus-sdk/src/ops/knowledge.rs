//! Operations on documents.

use colossus_core::contracts::{DocumentId, DocumentInfo, Passage, Result};
use colossus_core::work::NewDocument;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::knowledge::DEFAULT_LIMIT;
use crate::call::{Local, operations};

/// The document that was removed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct RemovedDocument {
    removed: DocumentId,
}

/// How many documents were embedded again.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Reembedded {
    pub documents: usize,
}

operations!(
    /// Adds a document of plain text or Markdown.
    #[operation("knowledge.add", Owner, Act)]
    async fn add(
        local: &Local,
        title: String,
        /// Up to 2 MiB.
        text: String,
        /// Where it comes from. It replaces the caller's earlier document with this source.
        source: Option<String>,
        /// Lets the callers within this one find it too.
        #[serde(default)]
        shared: bool,
    ) -> Result<DocumentInfo> {
        let document = NewDocument {
            title,
            text,
            source,
            shared,
        };
        local.setup.knowledge.add(&local.agent, document).await
    }

    /// Lists the documents that the caller has added, newest first.
    #[operation("knowledge.list", Owner, Read)]
    async fn list(
        local: &Local,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<DocumentId>,
    ) -> Result<Vec<DocumentInfo>> {
        super::records::list::<DocumentInfo>(local, None, limit, before).await
    }

    /// Lists the passages that match best, in the caller's documents and in those shared with it.
    #[operation("knowledge.search", Owner, Act)]
    async fn search(
        local: &Local,
        query: String,
        /// The most to return, up to 100. The default is 5.
        limit: Option<usize>,
    ) -> Result<Vec<Passage>> {
        let base = local.setup.knowledge.clone();
        let embedding = base.embedding(&local.agent);
        let limit = limit.unwrap_or(DEFAULT_LIMIT);
        base.search(&local.agent.records(), embedding, &query, limit)
            .await
    }

    /// Erases one of the caller's documents for good.
    #[operation("knowledge.remove", Owner, Write)]
    async fn remove(local: &Local, id: DocumentId) -> Result<RemovedDocument> {
        let documents = local.setup.knowledge.documents(&local.agent);
        documents.remove(id).await?;
        let journal = &local.agent.runtime.journal;
        local.setup.purge_erased(journal).await?;
        Ok(RemovedDocument { removed: id })
    }

    /// Embeds the caller's documents again that lack vectors of the present embedding model.
    #[operation("knowledge.reembed", Owner, Act)]
    async fn reembed(local: &Local) -> Result<Reembedded> {
        let documents = local.setup.knowledge.documents(&local.agent);
        Ok(Reembedded {
            documents: documents.reembed().await?,
        })
    }
);
