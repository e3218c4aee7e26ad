//! The request and the response of `network.http`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A request for [`Cx::http`](crate::Cx::http). It serializes as the arguments of `network.http`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct HttpRequest {
    pub(super) url: String,
    /// Default GET.
    pub(super) method: Option<String>,
    pub(super) headers: Option<BTreeMap<String, String>>,
    pub(super) body: Option<String>,
}

impl HttpRequest {
    /// Makes a request with a method such as `GET`.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            method: Some(method.into()),
            headers: None,
            body: None,
        }
    }

    /// Adds a header. The header is not sent on after a redirect to another origin.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers
            .get_or_insert_default()
            .insert(name.into(), value.into());
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<String>) -> Self {
        self.body = Some(body.into());
        self
    }

    /// Shows the whole request, for an approval.
    pub(crate) fn preview(&self) -> String {
        let method = self.method.as_deref().unwrap_or("GET");
        let mut text = format!("{method} {}\n", self.url);
        for (name, value) in self.headers.iter().flatten() {
            text += &format!("{name}: {value}\n");
        }
        text += "\n";
        text += self.body.as_deref().unwrap_or_default();
        text.trim_end().into()
    }
}

/// A response with any status. It is the JSON result of `network.http`.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct HttpResponse {
    /// The HTTP status.
    pub status: u16,
    /// Where the last redirect led.
    pub url: String,
    /// The headers but for cookies, with lower-case names.
    pub headers: BTreeMap<String, String>,
    /// True if the body was longer than `sandbox.maxOutputBytes`, after decompression.
    pub truncated: bool,
    /// The body as text, or a note that it is not text.
    pub body: String,
}
