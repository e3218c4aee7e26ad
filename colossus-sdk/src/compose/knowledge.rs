//! The builder that describes an embedding model, and the knowledge base that is made with it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::Result;
use colossus_core::ports::{Embedder, EmbeddingRoute};

use crate::adapters::Connector;
use crate::adapters::knowledge::KnowledgeBase;
use crate::base::within;
use crate::config::{Document, EmbeddingProfile, ProviderProfile, check_provider};

/// An embedding model and the way to reach it. A mistake in it is reported when the workspace is
/// opened.
///
/// ```
/// # use colossus_sdk::EmbeddingModel;
/// # #[cfg(feature = "openai")]
/// let model =
///     EmbeddingModel::openai_compatible("https://api.openai.com/v1", "text-embedding-3-small")
///         .credential("env:OPENAI_API_KEY");
/// ```
#[derive(Clone)]
#[must_use]
pub struct EmbeddingModel {
    profile: EmbeddingProfile,
    provider: ProviderProfile,
    custom: Option<Arc<dyn Embedder>>,
}

impl EmbeddingModel {
    /// Describes a model behind OpenAI's `/embeddings` API. `base_url` includes `/v1`, and must use
    /// HTTPS unless it is loopback.
    #[cfg(feature = "openai")]
    pub fn openai_compatible(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        let mut model = Self::named(model.into());
        model.provider.kind = crate::config::ProviderKind::OpenAiCompatible;
        model.provider.base_url = Some(base_url.into());
        model
    }

    /// Describes a model behind the host's own embedder. Of the other settings, only the prefixes,
    /// the price and the retries apply.
    ///
    /// Vectors are stored under the name `model`. Give another model another name.
    pub fn custom(model: impl Into<String>, embedder: impl Embedder) -> Self {
        Self {
            custom: Some(Arc::new(embedder)),
            ..Self::named(model.into())
        }
    }

    fn named(model: String) -> Self {
        Self {
            profile: EmbeddingProfile {
                model,
                ..EmbeddingProfile::default()
            },
            provider: ProviderProfile::default(),
            custom: None,
        }
    }

    /// Says where the API key is, as [`Model::credential`](crate::Model::credential) does.
    pub fn credential(mut self, reference: impl Into<String>) -> Self {
        self.provider.credential_reference = Some(reference.into());
        self
    }

    /// Asks for vectors of this length, from a model that can shorten them.
    pub fn dimensions(mut self, dimensions: usize) -> Self {
        self.profile.dimensions = Some(dimensions);
        self
    }

    /// Sets what the model wants before a query and before a part of a document, such as
    /// `"query: "` and `"passage: "`.
    pub fn prefixes(mut self, query: impl Into<String>, document: impl Into<String>) -> Self {
        self.profile.query_prefix = query.into();
        self.profile.document_prefix = document.into();
        self
    }

    /// Sets the price of a million tokens in US dollars, which a cost budget needs.
    pub fn price(mut self, dollars: f64) -> Self {
        self.profile.price = Some(dollars);
        self
    }

    /// Sets how long one call may take in all. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.provider.timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }

    /// Sets how often a call that failed is made again, up to 10. The default is 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.provider.max_retries = retries;
        self
    }

    /// Returns the model of a document's `knowledge.embeddings`, if it has that.
    fn configured(document: &Document) -> Option<Self> {
        let profile = document.knowledge.as_ref()?.embeddings.clone()?;
        let provider = document.providers.profiles.get(&profile.provider_profile)?;
        Some(Self {
            provider: provider.clone(),
            profile,
            custom: None,
        })
    }

    /// Checks the model's settings, and makes the route by which the gateway calls it.
    fn route(self, connector: &Connector, plain_http_origins: &[String]) -> Result<EmbeddingRoute> {
        let profile = self.profile;
        check_provider(&self.provider, plain_http_origins)
            .and_then(|()| profile.check())
            .map_err(|fault| within("for the embedding model,", &fault))?;
        for reference in self.provider.credential_references() {
            connector.credentials.notice(reference);
        }
        let max_retries = self.provider.max_retries;
        let embedder = match self.custom {
            Some(custom) => custom,
            #[cfg(feature = "openai")]
            None => Arc::new(crate::adapters::knowledge::OpenAiEmbedder::new(
                self.provider,
                profile.dimensions,
                connector,
            )?),
            #[cfg(not(feature = "openai"))]
            None => return Err(crate::base::not_built("client for embeddings", "openai")),
        };
        Ok(EmbeddingRoute {
            prices: profile.prices(),
            model: profile.model,
            embedder,
            query_prefix: profile.query_prefix,
            document_prefix: profile.document_prefix,
            max_retries,
        })
    }
}

impl fmt::Debug for EmbeddingModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbeddingModel")
            .field("model", &self.profile.model)
            .finish_non_exhaustive()
    }
}

/// Makes a workspace's knowledge base. The host's `own` model replaces the document's.
pub(super) fn knowledge_base(
    own: Option<EmbeddingModel>,
    document: &Document,
    connector: &Connector,
) -> Result<KnowledgeBase> {
    let model = own.or_else(|| EmbeddingModel::configured(document));
    let origins = &document.sandbox.network_destinations;
    let route = model.map(|model| model.route(connector, origins));
    let settings = document.knowledge.clone().unwrap_or_default();
    Ok(KnowledgeBase::new(route.transpose()?, settings.chunk_bytes))
}
