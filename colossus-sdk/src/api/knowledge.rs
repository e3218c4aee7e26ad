//! The handle for documents.

use std::pin::Pin;

use colossus_core::contracts::{DocumentId, DocumentInfo, Passage, Result};

use super::list::List;
use crate::call::Target;
use crate::ops;

/// Adds, searches and removes one caller's documents. `docs/knowledge.md` has more.
///
/// ```
/// # use colossus_sdk::{Caller, Colossus, Document};
/// # async fn example(colossus: Colossus) -> colossus_sdk::Result<()> {
/// let tenant = colossus.for_caller(Caller::user("acme"));
/// let refunds = Document::new("Refunds", "We refund an order within 30 days.");
/// tenant.knowledge().add(refunds.source("refunds.md").shared()).await?;
///
/// let user = tenant.for_caller(Caller::user("ada"));
/// for passage in user.knowledge().search("refund window").await? {
///     println!("{}, line {}: {}", passage.title, passage.first_line, passage.text);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Knowledge(pub(crate) Target);

impl Knowledge {
    /// Splits a document into chunks, embeds those if there is an embedding model, and stores them.
    /// Adding the same document from the same source again costs nothing.
    ///
    /// It fails if the title or the text is blank, if the text is over 2 MiB, or if it cannot be
    /// embedded. Nothing is then stored or replaced.
    pub async fn add(&self, document: Document) -> Result<DocumentInfo> {
        let Document {
            title,
            text,
            source,
            shared,
        } = document;
        ops::knowledge::add(&self.0, title, text, source, shared).await
    }

    /// Lists the documents that this caller has added, newest first.
    pub fn list(&self) -> List<DocumentInfo, DocumentId> {
        List::new(
            &self.0,
            |record| record.id,
            move |target, limit, before| async move {
                ops::knowledge::list(&target, limit, before).await
            },
        )
    }

    /// Finds the passages that match `query` best, in the caller's own documents and in those that
    /// are shared with it.
    ///
    /// It fails with `Config` if any of those lacks vectors of the present embedding model.
    pub fn search(&self, query: impl Into<String>) -> KnowledgeSearch {
        KnowledgeSearch {
            target: self.0.clone(),
            query: query.into(),
            limit: None,
        }
    }

    /// Erases a document for good. It fails with `NotFound` unless this caller added it.
    pub async fn remove(&self, id: DocumentId) -> Result<()> {
        ops::knowledge::remove(&self.0, id).await.map(drop)
    }

    /// Embeds those of the caller's own documents again that lack vectors of the present embedding
    /// model, and returns how many there were. Each gets a new id.
    pub async fn reembed(&self) -> Result<usize> {
        let reply = ops::knowledge::reembed(&self.0).await?;
        Ok(reply.documents)
    }
}

/// A text to add to a caller's [`Knowledge`]. It may be plain text or Markdown.
#[derive(Clone, Debug)]
#[must_use]
pub struct Document {
    title: String,
    text: String,
    source: Option<String>,
    shared: bool,
}

impl Document {
    /// Makes a document that only the caller who adds it can find.
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            text: text.into(),
            source: None,
            shared: false,
        }
    }

    /// Says where the document comes from, such as a path or a URL. It replaces the caller's
    /// earlier document with this source.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Lets all callers within the one who adds the document find it too.
    pub fn shared(mut self) -> Self {
        self.shared = true;
        self
    }
}

/// A search of a caller's [`Knowledge`]. Await it to get the passages, best first.
#[derive(Debug)]
#[must_use = "await it"]
pub struct KnowledgeSearch {
    target: Target,
    query: String,
    limit: Option<usize>,
}

impl KnowledgeSearch {
    /// Sets the most passages to return, from 1 to 100. The default is 5.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }
}

impl IntoFuture for KnowledgeSearch {
    type Output = Result<Vec<Passage>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { ops::knowledge::search(&self.target, self.query, self.limit).await })
    }
}
