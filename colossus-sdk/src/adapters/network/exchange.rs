//! Sends one request and follows its redirects.
//!
//! Each hop is checked again, and dials only the addresses that were checked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::gateway::Call;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, Method, Response, StatusCode};
use url::Url;

use super::message::HttpRequest;
use super::response::{self, Fetched};
use crate::adapters::destinations::Destinations;
use crate::adapters::tls::Tls;
use crate::config::{Sandbox, web_url};

const MAX_REDIRECTS: usize = 10;
const MAX_HEADERS: usize = 256;
const MAX_TIME: Duration = Duration::from_secs(120);
/// With these headers a request could name another site than the one that was checked, or hide a
/// second request.
const RESERVED_HEADERS: [&str; 5] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
];

/// Sends tools' requests to a set of destinations, within the sandbox's limits.
pub(crate) struct Network {
    destinations: Arc<Destinations>,
    tls: Arc<Tls>,
    timeout: Duration,
    max_bytes: usize,
}

/// A well-formed request to a granted destination.
pub(crate) struct CheckedRequest {
    pub url: Url,
    method: Method,
    headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

impl Network {
    pub fn new(sandbox: &Sandbox, destinations: Arc<Destinations>, tls: Arc<Tls>) -> Self {
        Self {
            destinations,
            tls,
            timeout: Duration::from_millis(sandbox.timeout_ms).min(MAX_TIME),
            max_bytes: sandbox.max_output_bytes as usize,
        }
    }

    /// Checks a request's form and its destination. No name is looked up yet.
    pub fn check(&self, request: HttpRequest) -> Result<CheckedRequest> {
        let Some(url) = web_url(&request.url) else {
            let cause = "the URL must start with http:// or https://, and hold no user name";
            return Err(invalid_call(cause));
        };
        let method = parse_method(request.method.as_deref().unwrap_or("GET"))?;
        let headers = parse_headers(request.headers.unwrap_or_default())?;
        self.destinations.check(&url)?;
        Ok(CheckedRequest {
            url,
            method,
            headers,
            body: request.body.filter(|body| !body.is_empty()).map(Into::into),
        })
    }

    /// Sends a request, and reads the response with any status.
    ///
    /// If the request may have changed something and got no answer, its outcome is unknown.
    pub async fn exchange(&self, request: CheckedRequest, call: &Call) -> Result<Fetched> {
        let origin = request.origin();
        let mut is_in_doubt = false;
        let following = self.follow(request, call, &mut is_in_doubt);
        let timed = tokio::time::timeout(self.timeout, following);
        let error = match call.cancellation().run_until_cancelled(timed).await {
            Some(Ok(Ok(fetched))) => return Ok(fetched),
            Some(Ok(Err(error))) => error,
            Some(Err(_elapsed)) => {
                let millis = self.timeout.as_millis();
                tool_error(format!("{origin} did not finish its answer in {millis} ms"))
            }
            None => tool_error("the request was cancelled"),
        };
        if is_in_doubt {
            let cause = format!("the request may have taken effect: {error}");
            return Err(Error::new(ErrorKind::OutcomeUnknown, cause));
        }
        Err(error)
    }

    /// Follows redirects to the final response.
    ///
    /// `is_in_doubt` is true while a request that may change something has no answer. It is the
    /// caller's, so that it can still be read after this future has been dropped.
    async fn follow(
        &self,
        mut request: CheckedRequest,
        call: &Call,
        is_in_doubt: &mut bool,
    ) -> Result<Fetched> {
        for hop in 0..=MAX_REDIRECTS {
            let client = match self.destinations.client_for(&request.url, &self.tls).await {
                Err(refusal) if hop > 0 => return Err(not_followed(refusal)),
                client => client?,
            };

            *is_in_doubt = !request.method.is_safe();
            let sent = request.send(&client).await;
            let may_have_arrived = sent.as_ref().is_err_and(|cause| !cause.is_connect());
            *is_in_doubt &= may_have_arrived;
            let response = sent.map_err(|cause| {
                let error = tool_error(format!("no answer from {}", request.origin()));
                error.with_source(cause.without_url())
            })?;

            match request.redirected_by(&response)? {
                Some(next) => request = next,
                None => return response::read(response, self.max_bytes, call).await,
            }
        }
        Err(tool_error(format!(
            "it was redirected more than {MAX_REDIRECTS} times"
        )))
    }
}

impl CheckedRequest {
    pub fn is_bodyless_get(&self) -> bool {
        self.method == Method::GET && self.body.is_none()
    }

    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn send(&self, client: &Client) -> reqwest::Result<Response> {
        let mut request = client.request(self.method.clone(), self.url.clone());
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        request.headers(self.headers.clone()).send().await
    }

    /// Returns the request that follows a redirect, or `None` if `response` is to be the result.
    fn redirected_by(mut self, response: &Response) -> Result<Option<Self>> {
        let keeps_method = match response.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => {
                self.method == Method::HEAD
            }
            _ => return Ok(None),
        };
        let Some(location) = response.headers().get(LOCATION) else {
            return Ok(None);
        };
        let joined = self.url.join(&String::from_utf8_lossy(location.as_bytes()));
        let Some(next_url) = joined.ok().and_then(|url| web_url(url.as_str())) else {
            return Err(not_followed("it is not to a plain HTTP(S) URL"));
        };

        if !keeps_method {
            self.method = Method::GET;
            self.body = None;
            self.headers.remove(CONTENT_TYPE);
        }
        // Any header, or the body, may be a credential for the first origin.
        if next_url.origin() != self.url.origin() {
            if self.body.is_some() || !self.method.is_safe() {
                return Ok(None);
            }
            self.headers.clear();
        }
        self.url = next_url;
        Ok(Some(self))
    }
}

fn parse_method(name: &str) -> Result<Method> {
    let name = name.to_ascii_uppercase();
    match name.parse::<Method>() {
        Ok(method) if method != Method::CONNECT => Ok(method),
        _ => Err(invalid_call(format!("{name:?} is not a method to use"))),
    }
}

fn parse_headers(given: BTreeMap<String, String>) -> Result<HeaderMap> {
    if given.len() > MAX_HEADERS {
        let cause = format!("a request can have at most {MAX_HEADERS} headers");
        return Err(invalid_call(cause));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        match (HeaderName::try_from(&name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) if !RESERVED_HEADERS.contains(&name.as_str()) => {
                headers.append(name, value);
            }
            _ => {
                let cause = format!("the header {name:?} cannot be set, or has a line break");
                return Err(invalid_call(cause));
            }
        }
    }
    Ok(headers)
}

fn not_followed(why: impl std::fmt::Display) -> Error {
    tool_error(format!("a redirect was not followed: {why}"))
}

fn invalid_call(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidToolCall, cause)
}

fn tool_error(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Tool, cause)
}
