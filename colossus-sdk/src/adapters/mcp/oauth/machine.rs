//! The grants that need no person: client credentials, and cross-app access.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use colossus_core::contracts::{ErrorKind, Result};
use colossus_core::domain::clip;
use colossus_core::journal::random;
use reqwest::{Client, RequestBuilder};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};
use zeroize::Zeroizing;

use super::manager::{GuardedClient, Issuer, MAX_RESPONSE_BYTES, REQUEST_TIMEOUT, client_secret};
use super::tokens::url_of;
use crate::adapters::mcp::server::Server;
use crate::adapters::service_reply::{no_answer, read_body};
use crate::config::{IdentityProvider, web_url};

const ASSERTION_SECONDS: u64 = 300;

/// The fields of a request to a token endpoint.
type Form = Vec<(&'static str, String)>;

/// Gets an access token. With it comes the time to get the next, if it expires.
pub(crate) async fn machine_token(
    server: &Server,
    issuer: Issuer,
) -> Result<(Zeroizing<String>, Option<SystemTime>)> {
    let settings = server.settings.oauth.clone().unwrap_or_default();
    let client_id = settings.client_id.unwrap_or_default();
    let metadata = &issuer.metadata;
    let audience = metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint);
    let scopes = if settings.scopes.is_empty() {
        issuer.manager.select_initial_scopes(&[]).await
    } else {
        settings.scopes
    };

    let mut form: Form = vec![("resource", url_of(server)?.into())];
    if !scopes.is_empty() {
        form.push(("scope", scopes.join(" ")));
    }
    match &settings.identity_provider {
        Some(provider) => {
            let assertion = identity_assertion(server, provider, audience, form.clone()).await?;
            form.extend([
                (
                    "grant_type",
                    "urn:ietf:params:oauth:grant-type:jwt-bearer".into(),
                ),
                ("assertion", assertion),
            ]);
        }
        None => form.push(("grant_type", "client_credentials".into())),
    }

    let url = endpoint(server, &metadata.token_endpoint)?;
    let mut request = GuardedClient::of(server)?.client_for(&url).await?.post(url);
    let methods = metadata
        .additional_fields
        .get("token_endpoint_auth_methods_supported")
        .and_then(Value::as_array);
    let takes_basic = methods.is_none_or(|methods| methods.contains(&"client_secret_basic".into()));
    match (
        &settings.private_key_reference,
        client_secret(server).await?.unwrap_or_default(),
    ) {
        (Some(reference), _) => {
            let assertion = client_assertion(server, reference, &client_id, audience).await?;
            let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
            form.extend([
                ("client_assertion_type", kind.into()),
                ("client_assertion", assertion),
            ]);
        }
        (None, secret) if takes_basic => {
            request = request.basic_auth(form_encoded(&client_id), Some(form_encoded(&secret)))
        }
        (None, secret) => form.extend([("client_id", client_id), ("client_secret", secret)]),
    }
    let (token, lifetime) = request_token(server, request, form).await?;
    // A tenth of its life is left for the calls that are under way.
    let renew_at =
        lifetime.and_then(|lifetime| SystemTime::now().checked_add(lifetime - lifetime / 10));
    Ok((token.into(), renew_at))
}

/// Has the company's identity provider exchange the user's ID token for a grant at `audience`.
async fn identity_assertion(
    server: &Server,
    provider: &IdentityProvider,
    audience: &str,
    mut form: Form,
) -> Result<String> {
    let credentials = &server.connector.credentials;
    form.extend([
        (
            "grant_type",
            "urn:ietf:params:oauth:grant-type:token-exchange".into(),
        ),
        (
            "requested_token_type",
            "urn:ietf:params:oauth:token-type:id-jag".into(),
        ),
        (
            "subject_token_type",
            "urn:ietf:params:oauth:token-type:id_token".into(),
        ),
        (
            "subject_token",
            credentials
                .resolve(&provider.id_token_reference)
                .await?
                .to_string(),
        ),
        ("audience", audience.into()),
        ("client_id", provider.client_id.clone()),
    ]);
    if let Some(reference) = &provider.client_secret_reference {
        form.push((
            "client_secret",
            credentials.resolve(reference).await?.to_string(),
        ));
    }
    let url = endpoint(server, &provider.token_url)?;
    let client: Client = server.connector.tls.client_for(&url).await?;
    let (assertion, _) = request_token(server, client.post(url), form).await?;
    Ok(assertion)
}

/// Posts a form, and returns the token that comes back, with its lifetime.
async fn request_token(
    server: &Server,
    request: RequestBuilder,
    form: Form,
) -> Result<(String, Option<Duration>)> {
    let body = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(form)
        .finish();
    let request = request
        .header("content-type", "application/x-www-form-urlencoded")
        .timeout(REQUEST_TIMEOUT);
    let response = request.body(body).send().await.map_err(no_answer)?;
    let status = response.status();
    let answer: Value =
        serde_json::from_slice(&read_body(response, MAX_RESPONSE_BYTES).await?).unwrap_or_default();
    let Some(token) = answer["access_token"].as_str() else {
        let why = answer["error_description"]
            .as_str()
            .or(answer["error"].as_str())
            .unwrap_or_default();
        let what = format!(
            "was refused a token, with HTTP {status}: {}",
            clip(why, 500)
        );
        return Err(server
            .error(ErrorKind::Credential, what)
            .with_remedy("check its oauth settings"));
    };
    server.connector.credentials.redactor.learn(token);
    Ok((
        token.into(),
        answer["expires_in"].as_u64().map(Duration::from_secs),
    ))
}

/// Makes the signed JWT by which a client proves itself.
async fn client_assertion(
    server: &Server,
    key_reference: &str,
    client_id: &str,
    audience: &str,
) -> Result<String> {
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let claims = json!({
        "iss": client_id,
        "sub": client_id,
        "aud": audience,
        "iat": now,
        "exp": now + ASSERTION_SECONDS,
        "jti": hex::encode(random::<16>()?),
    });
    let pem = server
        .connector
        .credentials
        .resolve_text(key_reference)
        .await?;
    signed_jwt(&pem, &claims).ok_or_else(|| {
        server
            .error(
                ErrorKind::Credential,
                "has a private key that cannot be used",
            )
            .with_remedy("give a P-256 or RSA key that begins with BEGIN PRIVATE KEY")
    })
}

fn signed_jwt(pem: &str, claims: &Value) -> Option<String> {
    let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok()?;
    let random = SystemRandom::new();
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let message_for = |algorithm| {
        format!(
            "{}.{}",
            encode(&json!({"alg": algorithm, "typ": "JWT"})),
            encode(claims)
        )
    };
    let (message, signature) = match EcdsaKeyPair::from_pkcs8(
        &ECDSA_P256_SHA256_FIXED_SIGNING,
        der.secret_pkcs8_der(),
        &random,
    ) {
        Ok(key) => {
            let message = message_for("ES256");
            let signature = key.sign(&random, message.as_bytes()).ok()?;
            (message, signature.as_ref().to_vec())
        }
        Err(_) => {
            let key = RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()?;
            let message = message_for("RS256");
            let mut signature = vec![0; key.public().modulus_len()];
            key.sign(
                &RSA_PKCS1_SHA256,
                &random,
                message.as_bytes(),
                &mut signature,
            )
            .ok()?;
            (message, signature)
        }
    };
    Some(format!(
        "{message}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(signature)
    ))
}

fn endpoint(server: &Server, url: &str) -> Result<Url> {
    web_url(url)
        .ok_or_else(|| server.error(ErrorKind::Credential, "names a malformed token endpoint"))
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
