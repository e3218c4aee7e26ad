//! Gets the vectors of documents and queries, in the form in which they are stored and compared.

use std::sync::Arc;

use crate::agent::{Agent, Runner};
use crate::contracts::{Caller, EmbeddedWith, Result};
use crate::gateway::{Call, EMBEDDING_ROLE, Purpose};
use crate::ports::EmbeddingRoute;

/// An embedding model as one caller may use it.
pub struct Embedding {
    route: Arc<EmbeddingRoute>,
    origin: Origin,
}

/// Whose effects the calls are recorded among.
enum Origin {
    Host(Runner),
    Tool(Call),
}

/// The vectors of some texts, in their order. Each number is one byte.
pub struct Vectors {
    pub embedded_with: EmbeddedWith,
    pub vectors: Vec<Vec<i8>>,
}

impl Embedding {
    /// Returns the model for calls by the host, unless the caller lacks its role.
    pub fn for_agent(route: &Arc<EmbeddingRoute>, agent: &Agent) -> Option<Self> {
        Self::new(route, &agent.caller, Origin::Host(agent.runner()))
    }

    /// Returns the model for calls by a tool, unless the caller lacks its role.
    pub fn for_call(route: &Arc<EmbeddingRoute>, call: &Call) -> Option<Self> {
        Self::new(route, call.caller(), Origin::Tool(call.clone()))
    }

    fn new(route: &Arc<EmbeddingRoute>, caller: &Caller, origin: Origin) -> Option<Self> {
        let route = route.clone();
        caller
            .has_role(EMBEDDING_ROLE)
            .then_some(Self { route, origin })
    }

    /// Embeds a query.
    pub async fn of_query(&self, query: &str) -> Result<Vectors> {
        self.embed(Purpose::Query, vec![query.into()]).await
    }

    /// Embeds the chunks of a document.
    pub(super) async fn of_chunks(&self, texts: Vec<String>) -> Result<Vectors> {
        self.embed(Purpose::Document, texts).await
    }

    /// Whether this model would make such vectors, as far as can be told without a call.
    pub(super) fn is_set_up_as(&self, embedded_with: &EmbeddedWith) -> bool {
        embedded_with.model == self.route.model
            && embedded_with.document_prefix == self.route.document_prefix
    }

    async fn embed(&self, purpose: Purpose, texts: Vec<String>) -> Result<Vectors> {
        let route = self.route.clone();
        let vectors = match &self.origin {
            Origin::Tool(call) => call.context.embed(&route, purpose, &texts).await?,
            Origin::Host(runner) => {
                runner
                    .perform_directly(async move |context| {
                        context.embed(&route, purpose, &texts).await
                    })
                    .await?
            }
        };
        Ok(Vectors {
            embedded_with: EmbeddedWith {
                model: self.route.model.clone(),
                dimensions: vectors.first().map_or(0, Vec::len),
                document_prefix: self.route.document_prefix.clone(),
            },
            vectors: vectors.iter().map(|vector| quantize(vector)).collect(),
        })
    }
}

/// Scales a vector so that its largest number is 127, and rounds it. Its direction, which is all
/// that a search compares, hardly changes.
fn quantize(vector: &[f32]) -> Vec<i8> {
    let sizes = vector.iter().map(|number| number.abs());
    let largest = sizes.fold(f32::MIN_POSITIVE, f32::max);
    let scaled = |number: &f32| (number / largest * 127.0).round() as i8;
    vector.iter().map(scaled).collect()
}
