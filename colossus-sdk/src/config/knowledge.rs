//! The `knowledge` block.

use colossus_core::contracts::{Prices, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::{ensure, ensure_defined, ensure_in_range};
use super::providers::{ProviderKind, Providers};
use crate::base::within;

const MAX_PREFIX_BYTES: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct KnowledgeSettings {
    /// The most bytes in one chunk of a document.
    pub chunk_bytes: usize,
    /// Without it, documents are found by their words alone.
    pub embeddings: Option<EmbeddingProfile>,
}

impl Default for KnowledgeSettings {
    fn default() -> Self {
        Self {
            chunk_bytes: 1000,
            embeddings: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct EmbeddingProfile {
    pub provider_profile: String,
    pub model: String,
    /// The length of vector to ask for, from a model that can shorten its vectors.
    pub dimensions: Option<usize>,
    /// US dollars for a million tokens.
    pub price: Option<f64>,
    /// What the model wants before a query.
    pub query_prefix: String,
    /// What the model wants before a part of a document.
    pub document_prefix: String,
}

impl KnowledgeSettings {
    /// Checks the limits, and that the embedding model's provider has OpenAI's API.
    pub(super) fn check(&self, providers: &Providers) -> Result<()> {
        ensure_in_range("knowledge.chunkBytes", self.chunk_bytes, 100..=16_000)?;
        let Some(profile) = &self.embeddings else {
            return Ok(());
        };
        profile
            .check()
            .map_err(|fault| within("in knowledge.embeddings,", &fault))?;
        let field = "knowledge.embeddings.providerProfile";
        let name = &profile.provider_profile;
        ensure_defined(field, name, "providers.profiles", &providers.profiles)?;
        let kind = providers.profiles[name].kind;
        ensure(
            matches!(
                kind,
                ProviderKind::OpenAiCompatible | ProviderKind::OpenAiResponses
            ),
            format!("{field} is `{name}`, whose kind {kind} has no embeddings"),
            "name a provider of the kind open_ai_compatible or open_ai_responses",
        )
    }
}

impl EmbeddingProfile {
    /// Fails unless the model has a name, and its other settings are within their limits.
    pub fn check(&self) -> Result<()> {
        ensure(
            !self.model.trim().is_empty(),
            "the model has no name",
            "set `model` to the provider's name for it",
        )?;
        if let Some(dimensions) = self.dimensions {
            ensure_in_range("dimensions", dimensions, 1..=16_384)?;
        }
        ensure(
            self.query_prefix.len().max(self.document_prefix.len()) <= MAX_PREFIX_BYTES,
            "a prefix is over the limit of 1 KiB",
            "shorten it",
        )?;
        ensure(
            self.prices().is_none_or(|prices| prices.is_valid()),
            "the price is negative or no number",
            "give US dollars for a million tokens",
        )
    }

    pub fn prices(&self) -> Option<Prices> {
        self.price.map(|price| Prices::per_million(price, 0.0))
    }
}
