//! A failed exchange with a provider, as a doctor shows it.

#[cfg(feature = "__providers")]
use colossus_core::contracts::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a provider was sent and what it answered, without credentials. It is never stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProviderResponse {
    /// The request's URL.
    pub request_url: String,
    /// The request's JSON, if it had any.
    pub request_body: Option<Value>,
    /// The status, if there was a response.
    pub status: Option<u16>,
    /// Its `Content-Type`.
    pub content_type: Option<String>,
    /// Its `Content-Encoding`.
    pub content_encoding: Option<String>,
    /// `utf-8`, or `utf-8-lossy` if some bytes were replaced.
    pub body_encoding: String,
    /// At most 16 KiB of it.
    pub body: String,
    /// There was more.
    pub truncated: bool,
}

#[cfg(feature = "__providers")]
impl ProviderResponse {
    pub(crate) fn of_request(url: &str, json: Option<&[u8]>) -> Self {
        Self {
            request_url: url.into(),
            request_body: json.and_then(|json| serde_json::from_slice(json).ok()),
            ..Self::default()
        }
    }

    pub(crate) fn explaining(self, error: Error) -> Error {
        error.with_exchange(serde_json::to_string(&self).unwrap_or_default())
    }
}
