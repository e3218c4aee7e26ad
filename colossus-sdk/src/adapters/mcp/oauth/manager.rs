//! Sets up rmcp's OAuth client for one server, and limits where it may send requests.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, OAuthClientConfig, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};
use url::Url;

use super::tokens::{SignIn, Tokens, url_of};
use crate::adapters::Connector;
use crate::adapters::destinations::Destinations;
use crate::adapters::mcp::failure::with_causes;
use crate::adapters::mcp::server::Server;
use crate::adapters::service_reply::{no_answer, read_body};
use crate::config::is_loopback;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// Makes an OAuth client for a server. It knows no authorisation server yet.
async fn new_manager(server: &Server) -> Result<AuthorizationManager> {
    let client = GuardedClient::of(server)?;
    let manager =
        AuthorizationManager::new_with_oauth_http_client(url_of(server)?, Arc::new(client)).await;
    manager.map_err(|cause| sign_in_error(server, &cause))
}

/// A server's authorisation server, and the OAuth client that found it.
pub(crate) struct Issuer {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
}

impl Issuer {
    /// Finds it by the server's `WWW-Authenticate` header, or else at the well-known addresses.
    pub async fn discover(server: &Server, challenge: Option<&str>) -> Result<Self> {
        let manager = new_manager(server).await?;
        let discovered = manager.resolve_metadata_from_challenge(challenge).await;
        let metadata = discovered
            .map_err(|cause| sign_in_error(server, &cause))?
            .metadata;
        Ok(Self { manager, metadata })
    }
}

/// Points a client at its authorisation server, and has it keep its tokens in the vault.
pub(crate) fn use_issuer(
    manager: &mut AuthorizationManager,
    issuer: AuthorizationMetadata,
    mut tokens: Tokens,
) {
    manager.set_metadata(issuer.clone());
    tokens.issuer = Some(issuer);
    manager.set_credential_store(tokens);
}

/// Makes an OAuth client with the server's stored tokens, if a person has signed in to it.
pub(crate) async fn signed_in_manager(server: &Server) -> Result<Option<AuthorizationManager>> {
    let tokens = Tokens::of(server)?;
    let stored = match tokens.read().await {
        // An app without a home has no vault, and needs none for a server that asks for no sign-in.
        Err(error) if error.kind() == ErrorKind::Config => None,
        stored => stored?,
    };
    let Some(SignIn {
        issuer: Some(issuer),
        credentials,
    }) = stored
    else {
        return Ok(None);
    };

    let mut manager = new_manager(server).await?;
    use_issuer(&mut manager, issuer, tokens);
    let has_tokens = manager.initialize_from_store().await;
    if !has_tokens.map_err(|cause| sign_in_error(server, &cause))? {
        return Ok(None);
    }
    if let Some(secret) = client_secret(server).await? {
        // A refresh uses no redirect address, so any will do.
        let config = OAuthClientConfig::new(credentials.client_id, "http://127.0.0.1/callback");
        manager
            .configure_client(config.with_client_secret(secret))
            .map_err(|cause| sign_in_error(server, &cause))?;
    }
    Ok(Some(manager))
}

/// Resolves the OAuth client's secret, if the server's settings refer to one.
pub(crate) async fn client_secret(server: &Server) -> Result<Option<String>> {
    let oauth = server.settings.oauth.as_ref();
    let Some(reference) = oauth.and_then(|oauth| oauth.client_secret_reference.as_ref()) else {
        return Ok(None);
    };
    let secret = server.connector.credentials.resolve(reference).await?;
    Ok(Some(secret.to_string()))
}

pub(crate) fn sign_in_error(server: &Server, cause: &(dyn std::error::Error + 'static)) -> Error {
    let what = format!("could not be signed in to: {}", with_causes(cause));
    server
        .error(ErrorKind::Credential, what)
        .with_remedy("check its oauth settings, and sign in again")
}

/// Sends the OAuth client's requests.
///
/// An MCP server names its own authorisation server, so a remote one may name only public HTTPS
/// addresses, or those that the user has granted.
pub(super) struct GuardedClient {
    server_url: Url,
    connector: Connector,
    granted: Arc<Destinations>,
}

impl GuardedClient {
    pub fn of(server: &Server) -> Result<Self> {
        Ok(Self {
            server_url: url_of(server)?,
            connector: server.connector.clone(),
            granted: server.destinations.clone(),
        })
    }

    /// Makes a client for an address that the server has named, if that may be reached.
    pub async fn client_for(&self, url: &Url) -> Result<reqwest::Client> {
        let tls = &self.connector.tls;
        if self.trusts(url) {
            tls.client_for(url).await
        } else if url.scheme() == "https" {
            Destinations::listing(&["*".into()])
                .client_for(url, tls)
                .await
        } else {
            Err(Error::new(
                ErrorKind::Denied,
                format!("{} is not HTTPS", url.origin().ascii_serialization()),
            ))
        }
    }

    fn trusts(&self, url: &Url) -> bool {
        url.origin() == self.server_url.origin()
            || (is_loopback(url) && is_loopback(&self.server_url))
            || self.granted.lists(url)
    }
}

impl OAuthHttpClient for GuardedClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request.request)?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let client = self.client_for(request.url()).await?;

            let response = client.execute(request).await.map_err(no_answer)?;
            let mut answer = http::Response::new(Vec::new());
            *answer.status_mut() = response.status();
            *answer.headers_mut() = response.headers().clone();
            *answer.body_mut() = read_body(response, MAX_RESPONSE_BYTES).await?;
            Ok(answer)
        })
    }
}
