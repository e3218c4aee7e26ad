//! Signs a person in to an MCP server through their browser, and out again.

use std::collections::BTreeSet;
use std::time::Duration;

use colossus_core::contracts::{ErrorKind, Result};

use rmcp::transport::auth::{AuthorizationManager, AuthorizationRequest, AuthorizationSession};

use super::connect::discover_issuer;
use super::oauth::{CallbackListener, Issuer, Tokens, client_secret, sign_in_error, use_issuer};
use super::server::Server;
use crate::config::web_url;

/// How long a person has to sign in.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Signs in to a server, and stores its tokens in the vault.
///
/// `show` is given the address for a person's browser, which is then sent back to a port on
/// loopback. `more_scopes` are asked for beside those that are configured.
pub(crate) async fn sign_in(
    server: &Server,
    more_scopes: Vec<String>,
    show: impl FnOnce(String),
) -> Result<()> {
    let manager = signing_in_manager(server).await?;
    let oauth = server.settings.oauth.as_ref();
    let listener = CallbackListener::bind(oauth.map_or(0, |oauth| oauth.callback_port))
        .await
        .map_err(|cause| sign_in_error(server, &cause))?;
    let request = authorization_request(server, listener.redirect_uri(), more_scopes).await?;
    let session = AuthorizationSession::new(manager, request)
        .await
        .map_err(|(_, cause)| sign_in_error(server, &cause))?;

    let Some(page) = web_url(session.get_authorization_url()) else {
        let what = "named a sign-in page that is no web address";
        return Err(server.error(ErrorKind::Credential, what));
    };
    show(page.to_string());
    let Ok(callback) = tokio::time::timeout(TIME_LIMIT, listener.wait(&page)).await else {
        let what = "was not signed in to within five minutes";
        return Err(server.error(ErrorKind::Timeout, what));
    };
    let callback = callback.map_err(|cause| sign_in_error(server, &cause))?;
    if let Some(refusal) = callback.refusal() {
        let what = format!("refused the sign-in: {refusal}");
        return Err(server.error(ErrorKind::Credential, what));
    }

    session
        .handle_callback_url(callback.url.as_str())
        .await
        .map_err(|cause| sign_in_error(server, &cause))?;
    disconnect(server).await;
    Ok(())
}

/// Forgets a server's tokens.
pub(crate) async fn sign_out(server: &Server) -> Result<()> {
    disconnect(server).await;
    Tokens::of(server)?.remove().await
}

/// Drops the server's connection, so that the next call does not use the tokens that it had.
async fn disconnect(server: &Server) {
    *server.connection.lock().await = None;
}

/// Makes an OAuth client that keeps its tokens in the vault.
async fn signing_in_manager(server: &Server) -> Result<AuthorizationManager> {
    let tokens = Tokens::of(server)?;
    let Issuer {
        mut manager,
        metadata,
    } = discover_issuer(server).await?;
    use_issuer(&mut manager, metadata, tokens);
    Ok(manager)
}

async fn authorization_request(
    server: &Server,
    redirect_uri: String,
    more_scopes: Vec<String>,
) -> Result<AuthorizationRequest> {
    let settings = server.settings.oauth.clone().unwrap_or_default();
    let mut scopes = BTreeSet::from_iter(settings.scopes);
    // Asking for more must not cost what has been granted.
    if let Some(earlier) = Tokens::of(server)?.read().await?
        && !more_scopes.is_empty()
    {
        scopes.extend(earlier.credentials.granted_scopes);
    }
    scopes.extend(more_scopes);

    let mut request = AuthorizationRequest::new(redirect_uri)
        .with_client_name("Colossus")
        .with_initial_scope_selection()
        .with_scopes(scopes);
    match settings.client_id {
        Some(url) if url.starts_with("https://") => request.client_metadata_url = Some(url),
        id => request.client_id = id,
    }
    request.client_secret = client_secret(server).await?;
    Ok(request)
}
