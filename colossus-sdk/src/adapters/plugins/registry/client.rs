//! Sends requests to a registry: it answers challenges, and follows redirects.

use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::clip;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;
use zeroize::Zeroizing;

use super::challenge::token_url;
use crate::adapters::Connector;
use crate::adapters::service_reply::{no_answer, read_body};
use crate::config::{is_loopback, is_safe_endpoint};

/// How often one request is sent, counting each redirect and the answer to a challenge.
const MAX_ATTEMPTS: usize = 6;
const TIMEOUT: Duration = Duration::from_secs(600);

/// A client of one repository.
pub(super) struct Client<'a> {
    connector: &'a Connector,
    repository: Url,
    /// The user's credential, as `USER:PASSWORD`.
    login: Option<Zeroizing<String>>,
    authorisation: Authorisation,
}

/// What the registry's last challenge asked for. Only the registry's own origin is sent it.
enum Authorisation {
    None,
    Basic,
    Token(Zeroizing<String>),
}

impl<'a> Client<'a> {
    pub fn new(
        connector: &'a Connector,
        repository: Url,
        login: Option<Zeroizing<String>>,
    ) -> Self {
        Self {
            connector,
            repository,
            login,
            authorisation: Authorisation::None,
        }
    }

    /// Downloads `target`, which is relative to the repository. It fails above `limit` bytes.
    pub async fn get(&mut self, target: &str, media_type: &str, limit: usize) -> Result<Vec<u8>> {
        let response = self.send(Method::GET, target, media_type, &[]).await?;
        read_body(response, limit).await
    }

    /// Sends a request to `target`, which is a URL or relative to the repository.
    ///
    /// It fails unless the final response is a success.
    pub async fn send(
        &mut self,
        method: Method,
        target: &str,
        media_type: &str,
        body: &[u8],
    ) -> Result<Response> {
        let url = self.repository.join(target);
        let mut url = url.map_err(|cause| registry_error(cause.to_string()))?;
        let mut has_answered_challenge = false;
        for _ in 0..MAX_ATTEMPTS {
            let is_own_origin = url.origin() == self.repository.origin();
            let mut request = self.request(method.clone(), &url).await?;
            request = request.header(ACCEPT, media_type);
            if method != Method::GET {
                request = request
                    .header(CONTENT_TYPE, media_type)
                    .header(CONTENT_LENGTH, body.len())
                    .body(body.to_vec());
            }
            if is_own_origin {
                request = self.with_authorisation(request);
            }

            let response = request.send().await.map_err(no_answer)?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            if status.is_redirection() {
                url = location(&response)?;
            } else if status == StatusCode::UNAUTHORIZED && is_own_origin && !has_answered_challenge
            {
                self.authorisation = self.answer_challenge(&response).await?;
                has_answered_challenge = true;
            } else {
                return Err(refusal(response).await);
            }
        }
        Err(registry_error("the registry redirects without end"))
    }

    /// Starts a request. A remote registry may name only remote HTTPS addresses.
    async fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        let leads_to_this_machine = is_loopback(url) && !is_loopback(&self.repository);
        if leads_to_this_machine || !is_safe_endpoint(url.as_str(), &[]) {
            let origin = url.origin().ascii_serialization();
            return Err(registry_error(format!(
                "the registry named {origin}, which is not a remote HTTPS address"
            )));
        }
        let client = self.connector.tls.client_for(url).await?;
        Ok(client.request(method, url.clone()).timeout(TIMEOUT))
    }

    fn with_authorisation(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.authorisation {
            Authorisation::None => request,
            Authorisation::Basic => self.with_login(request),
            Authorisation::Token(token) => request.bearer_auth(token.as_str()),
        }
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login.as_ref().and_then(|login| login.split_once(':')) {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }

    /// Gets a token if the registry asks for one. Any other challenge is answered with the login.
    async fn answer_challenge(&self, refusal: &Response) -> Result<Authorisation> {
        let mut challenges = refusal.headers().get_all(WWW_AUTHENTICATE).iter();
        let Some(url) = challenges.find_map(|header| token_url(header.to_str().ok()?)) else {
            return Ok(Authorisation::Basic);
        };
        let request = self.with_login(self.request(Method::GET, &url).await?);
        let response = request.send().await.map_err(no_answer)?;
        let body = read_body(response, 1 << 20).await?;

        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let Some(token) = answer["token"].as_str().or(answer["access_token"].as_str()) else {
            return Ok(Authorisation::None);
        };
        self.connector.credentials.redactor.learn(token);
        Ok(Authorisation::Token(token.to_owned().into()))
    }
}

/// Returns the address in a response's `Location` header.
pub(super) fn location(response: &Response) -> Result<Url> {
    let header = response.headers().get(LOCATION);
    let url = header.and_then(|header| response.url().join(header.to_str().ok()?).ok());
    url.ok_or_else(|| registry_error("the registry did not say where to go on"))
}

/// Makes the error for a response that is no success, in the registry's own words.
async fn refusal(response: Response) -> Error {
    let status = response.status();
    let body = read_body(response, 64 << 10).await.unwrap_or_default();
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = answer["errors"][0]["message"].as_str().unwrap_or_default();
    let remedy = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "give a credential of the form USER:PASSWORD"
        }
        _ => "check the reference",
    };
    let cause = format!("the registry answered {status}: {}", clip(message, 300));
    registry_error(cause).with_remedy(remedy)
}

pub(super) fn registry_error(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Tool, cause)
}
