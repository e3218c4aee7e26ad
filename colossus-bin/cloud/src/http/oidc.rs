//! OpenID Connect's code flow, with PKCE and a nonce.
//!
//! The provider's metadata and keys are fetched at each step. So new keys work at once, and a
//! provider that is down stops only those who are signing in.

use std::time::Duration;

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EmptyAdditionalClaims, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::db::with_causes;
use crate::problem::{Kind, Problem, Result};
use crate::settings::Team;

const MAX_RESPONSE_BYTES: usize = 1 << 20;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub struct Provider {
    issuer: IssuerUrl,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    redirect: RedirectUrl,
    http: reqwest::Client,
}

/// What is kept from the start of a sign-in until its end.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    verifier: PkceCodeVerifier,
    nonce: Nonce,
}

pub struct Identity {
    pub subject: String,
    pub name: Option<String>,
}

fn unavailable(cause: impl std::error::Error) -> Problem {
    Problem::unavailable("the sign-in provider", with_causes(&cause))
}

fn refused(cause: impl std::error::Error) -> Problem {
    Problem {
        detail: Some(with_causes(&cause)),
        ..Problem::new(
            Kind::Unauthenticated,
            "the provider's answer was not accepted; sign in again",
        )
    }
}

impl Provider {
    pub fn new(team: &Team, origin: &str, tls: rustls::ClientConfig) -> Result<Self> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(10));
        let secret = std::env::var("OIDC_CLIENT_SECRET")
            .ok()
            .filter(|secret| !secret.is_empty());
        Ok(Self {
            issuer: IssuerUrl::new(team.oidc_issuer.clone()).map_err(Problem::setup)?,
            client_id: ClientId::new(team.oidc_client_id.clone()),
            client_secret: secret.map(ClientSecret::new),
            redirect: RedirectUrl::new(format!("{origin}/sign-in/callback"))
                .map_err(Problem::setup)?,
            http: http.build().map_err(Problem::setup)?,
        })
    }

    /// Returns the address at which the person signs in.
    pub async fn begin(&self, state: String) -> Result<(Url, Pending)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, _, nonce) = self
            .client()
            .await?
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(state),
                Nonce::new_random,
            )
            .add_scope(Scope::new("profile".into()))
            .set_pkce_challenge(challenge)
            .url();
        Ok((url, Pending { verifier, nonce }))
    }

    pub async fn finish(&self, code: String, pending: Pending) -> Result<Identity> {
        let client = self.client().await?;
        let exchange = client
            .exchange_code(AuthorizationCode::new(code))
            .map_err(unavailable)?;
        let send = |request| send(self.http.clone(), request);
        let tokens = exchange
            .set_pkce_verifier(pending.verifier)
            .request_async(&send)
            .await
            .map_err(refused)?;

        let token = tokens
            .id_token()
            .ok_or_else(|| refused(std::io::Error::other("it has no ID token")))?;
        let claims = token
            .claims(&client.id_token_verifier(), &pending.nonce)
            .map_err(refused)?;
        let subject = claims.subject().clone();
        let mut name = claims
            .name()
            .and_then(|name| name.get(None))
            .map(|name| name.to_string());
        // Some providers give the name only there. A sign-in works without one.
        if name.is_none()
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(subject.clone()))
            && let Ok(info) = request
                .request_async::<EmptyAdditionalClaims, _, CoreGenderClaim>(&send)
                .await
        {
            name = info
                .name()
                .and_then(|name| name.get(None))
                .map(|name| name.to_string());
        }
        Ok(Identity {
            subject: subject.to_string(),
            name: name.or(claims.preferred_username().map(|name| name.to_string())),
        })
    }

    /// Tells the operator if nobody could sign in now.
    pub async fn check(&self) {
        if let Err(problem) = self.client().await {
            problem.log();
        }
    }

    async fn client(&self) -> Result<Client> {
        let send = |request| send(self.http.clone(), request);
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &send)
            .await
            .map_err(unavailable)?;
        let client = CoreClient::from_provider_metadata(
            metadata,
            self.client_id.clone(),
            self.client_secret.clone(),
        );
        Ok(client.set_redirect_uri(self.redirect.clone()))
    }
}

async fn send(http: reqwest::Client, request: HttpRequest) -> std::io::Result<HttpResponse> {
    use std::io::Error;
    let request = request.try_into().map_err(Error::other)?;
    let response: axum::http::Response<_> =
        http.execute(request).await.map_err(Error::other)?.into();
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(axum::body::Body::new(body), MAX_RESPONSE_BYTES).await;
    Ok(HttpResponse::from_parts(
        head,
        body.map_err(Error::other)?.into(),
    ))
}
