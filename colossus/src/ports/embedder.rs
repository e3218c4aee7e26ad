//! The way to an embedding model: an embedder, the request that it gets and what it returns.

use std::sync::Arc;

use async_trait::async_trait;

use super::Permit;
use crate::contracts::{Prices, Result};

/// A way to turn texts into vectors.
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Makes one call, and returns a vector for each text, in the same order.
    ///
    /// An error is retried as a [`Provider`](super::Provider)'s is.
    async fn embed(&self, permit: Permit<EmbeddingRequest<'_>>) -> Result<Embeddings>;
}

/// The texts of one call to an embedding model.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddingRequest<'a> {
    pub(crate) model: &'a str,
    pub(crate) texts: &'a [String],
    pub(crate) is_query: bool,
}

impl<'a> EmbeddingRequest<'a> {
    /// The provider's name for the model.
    pub fn model(&self) -> &'a str {
        self.model
    }

    /// From 1 to 32 texts. Their secrets are redacted, and they have the model's prefix.
    pub fn texts(&self) -> &'a [String] {
        self.texts
    }

    /// Whether the text is a query, and not part of a document.
    pub fn is_query(&self) -> bool {
        self.is_query
    }
}

/// What one call to an embedding model returns.
#[derive(Clone, Debug)]
pub struct Embeddings {
    pub(crate) vectors: Vec<Vec<f32>>,
    pub(crate) tokens: Option<u64>,
}

impl Embeddings {
    /// Takes vectors of one length. They are compared by their angle, so their size is free.
    pub fn new(vectors: Vec<Vec<f32>>) -> Self {
        Self {
            vectors,
            tokens: None,
        }
    }

    /// Says how many tokens the call used. Without this, they are estimated.
    pub fn tokens(mut self, tokens: u64) -> Self {
        self.tokens = Some(tokens);
        self
    }
}

/// A workspace's embedding model, and how it is called.
#[derive(Clone)]
pub struct EmbeddingRoute {
    pub model: String,
    pub embedder: Arc<dyn Embedder>,
    pub query_prefix: String,
    pub document_prefix: String,
    pub prices: Option<Prices>,
    pub max_retries: u32,
}
