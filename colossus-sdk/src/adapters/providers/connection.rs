//! A provider's endpoint, and what its API needs in every request.

use bytes::Bytes;
use colossus_core::contracts::Result;
use reqwest::header::{HeaderMap, HeaderValue};
use url::Url;

use crate::adapters::Connector;
use crate::adapters::http::{Body, Endpoint};
use crate::config::presets::LocalServer;
use crate::config::quirks::Quirks;
use crate::config::{ProviderKind, ProviderProfile};

/// An endpoint, and what is known of the server there.
pub(crate) struct Connection {
    pub(super) endpoint: Endpoint,
    pub(super) kind: ProviderKind,
    pub(super) quirks: Quirks,
    pub(super) server: Option<LocalServer>,
}

impl Connection {
    /// Sets a connection up, without using it yet. With `explains`, an error carries what was sent
    /// and answered.
    pub fn new(profile: &ProviderProfile, connector: &Connector, explains: bool) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(profile, connector, explains)?,
            kind: profile.kind,
            quirks: Quirks::of(profile, ""),
            server: LocalServer::of(profile),
        })
    }

    /// Sends a request with the body `json`, if any.
    pub(super) async fn send(
        &self,
        url: Url,
        mut headers: HeaderMap,
        json: Option<Bytes>,
    ) -> Result<Body<'_>> {
        if self.kind == ProviderKind::AnthropicMessages && !self.quirks.model_in_url {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        #[cfg(feature = "openai")]
        if self.kind == ProviderKind::OpenAiCodex {
            return super::codex::send(&self.endpoint, url, headers, json).await;
        }
        self.endpoint.send(url, headers, json).await
    }
}
