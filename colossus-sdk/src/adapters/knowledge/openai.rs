//! Embeds texts by OpenAI's `/embeddings`, which most other servers have too.

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::ports::{Embedder, EmbeddingRequest, Embeddings, Permit};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::adapters::Connector;
use crate::adapters::http::{Endpoint, reported, unexpected};
use crate::base::invalid;
use crate::config::ProviderProfile;

/// An embedding model behind an OpenAI-compatible server.
pub(crate) struct OpenAiEmbedder {
    endpoint: Endpoint,
    /// The length to ask for, from a model that can shorten its vectors.
    dimensions: Option<usize>,
}

#[derive(Deserialize)]
struct Response {
    data: Vec<Item>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Item {
    /// Some servers leave it out where it is 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: Option<u64>,
    total_tokens: Option<u64>,
}

impl OpenAiEmbedder {
    /// Checks the profile's URL and headers. Nothing is dialled yet.
    pub fn new(
        profile: ProviderProfile,
        dimensions: Option<usize>,
        connector: &Connector,
    ) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(&profile, connector, false)?,
            dimensions,
        })
    }
}

#[async_trait]
impl Embedder for OpenAiEmbedder {
    async fn embed(&self, permit: Permit<EmbeddingRequest<'_>>) -> Result<Embeddings> {
        let request = permit.into_request();
        let mut json = json!({"model": request.model(), "input": request.texts()});
        if let Some(dimensions) = self.dimensions {
            json["dimensions"] = dimensions.into();
        }
        let url = self.endpoint.url("embeddings");

        let sending = self
            .endpoint
            .send(url, HeaderMap::new(), Some(json.to_string().into()));
        let mut body = sending.await?;
        // This skips a byte order mark, and fails if the body is blank.
        body.shape().await?;
        let response = parse(&body.whole().await?)?;
        response.into_embeddings(self.dimensions)
    }
}

fn parse(body: &[u8]) -> Result<Response> {
    serde_json::from_slice(body).map_err(|_| match serde_json::from_slice::<Value>(body) {
        Ok(json) if json.get("error").is_some() => reported(&json),
        _ => unexpected(
            "the embedding model answered",
            &String::from_utf8_lossy(body),
        ),
    })
}

impl Response {
    fn into_embeddings(mut self, dimensions: Option<usize>) -> Result<Embeddings> {
        self.data.sort_by_key(|item| item.index);
        let mut places = self.data.iter().enumerate();
        let is_numbered = self.data.iter().any(|item| item.index != 0);
        if is_numbered && places.any(|(place, item)| item.index != place) {
            let cause = "the embedding model did not number its vectors as the texts are";
            return Err(
                Error::new(ErrorKind::UnexpectedResponse, cause).with_remedy("check the base URL")
            );
        }
        if let (Some(asked), Some(item)) = (dimensions, self.data.first())
            && item.embedding.len() != asked
        {
            let given = item.embedding.len();
            let cause = format!("the embedding model gave {given} dimensions, and not {asked}");
            return Err(invalid(cause).with_remedy("set no dimensions for this model"));
        }

        let vectors = self.data.into_iter().map(|item| item.embedding);
        let embeddings = Embeddings::new(vectors.collect());
        let tokens = self
            .usage
            .and_then(|usage| usage.prompt_tokens.or(usage.total_tokens));
        Ok(match tokens {
            Some(tokens) => embeddings.tokens(tokens),
            None => embeddings,
        })
    }
}
