//! The ChatGPT sign-in that the Codex CLI keeps in `auth.json`.
//!
//! A refresh token works once. So a renewal locks the folder, and is saved even if its run is
//! cancelled.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use colossus_core::contracts::{Error, ErrorKind, Result};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;

use crate::adapters::http::{Body, Endpoint};
use crate::adapters::tls::secret_header;
use crate::base::blocking;
use crate::base::lock_wait::{BUSY_DEADLINE, wait_for_lock};
use crate::config::web_url;
use crate::home::{Links, read_text};
use crate::platform::RealPath;
use crate::platform::lock_handle;

const TOKEN_URL: &str = "https://auth.openai.com/oauth/token";
const CLIENT_ID: &str = "app_EMoamEEZ73f0CkXaXp7hrann";
const RENEW_BEFORE_SECONDS: i64 = 300;
/// The JSON pointer to the account's id within an id token.
const ACCOUNT_CLAIM: &str = "/https:~1~1api.openai.com~1auth/chatgpt_account_id";
const SIGN_IN: &str =
    "sign in with ChatGPT through the Codex CLI, with its credentials stored in a file";

/// The contents of `auth.json`. What is not understood is kept as it is.
#[derive(Serialize, Deserialize)]
struct AuthFile {
    tokens: Tokens,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: String,
    id_token: Option<String>,
    account_id: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The answer to a renewal. A token that it leaves out stays as it was.
#[derive(Deserialize)]
struct Renewed {
    access_token: Option<String>,
    refresh_token: Option<String>,
    id_token: Option<String>,
}

impl Tokens {
    fn expire_soon(&self) -> bool {
        let expiry = claim(&self.access_token, "/exp").and_then(|expiry| expiry.as_i64());
        let soon = jiff::Timestamp::now().as_second() + RENEW_BEFORE_SECONDS;
        expiry.is_some_and(|expiry| expiry < soon)
    }

    fn account(&self) -> Option<String> {
        if self.account_id.is_some() {
            return self.account_id.clone();
        }
        let claimed = claim(self.id_token.as_ref()?, ACCOUNT_CLAIM)?;
        claimed.as_str().map(Into::into)
    }

    /// Adds the sign-in to a request's headers, and has the redactor learn the tokens.
    fn add_to(&self, headers: &mut HeaderMap, endpoint: &Endpoint) -> Result<()> {
        let secrets = [&self.access_token, &self.refresh_token];
        for secret in secrets.into_iter().chain(&self.id_token) {
            endpoint.credentials.redactor.learn(secret);
        }
        if let Some(account) = self.account() {
            headers.insert("chatgpt-account-id", secret_header(&account)?);
        }
        let bearer = format!("Bearer {}", self.access_token);
        headers.insert(AUTHORIZATION, secret_header(&bearer)?);
        headers.insert("originator", HeaderValue::from_static("colossus"));
        Ok(())
    }

    fn update(&mut self, renewed: Renewed) {
        if let Some(token) = renewed.access_token {
            self.access_token = token;
        }
        if let Some(token) = renewed.refresh_token {
            self.refresh_token = token;
        }
        if renewed.id_token.is_some() {
            self.id_token = renewed.id_token;
        }
    }
}

/// Sends a request with the sign-in. That is renewed first if it is about to expire, or else once
/// if it is refused.
pub(super) async fn send<'a>(
    endpoint: &'a Endpoint,
    url: Url,
    mut headers: HeaderMap,
    json: Option<Bytes>,
) -> Result<Body<'a>> {
    let mut tokens = blocking(|| read(&auth_path())).await?.tokens;
    let mut needs_renewal = tokens.expire_soon();
    loop {
        if needs_renewal {
            tokens = renew_in_background(endpoint, tokens.access_token).await?;
        }
        tokens.add_to(&mut headers, endpoint)?;
        match endpoint
            .send(url.clone(), headers.clone(), json.clone())
            .await
        {
            Err(refused) if refused.kind() == ErrorKind::Authentication => {
                if needs_renewal {
                    return Err(refused.with_remedy(SIGN_IN));
                }
                needs_renewal = true;
            }
            answered => return answered,
        }
    }
}

/// Renews the sign-in in a task of its own, which goes on if the run is cancelled.
async fn renew_in_background(endpoint: &Endpoint, stale: String) -> Result<Tokens> {
    const VARIABLE: &str = "CODEX_REFRESH_TOKEN_URL_OVERRIDE";
    let url = std::env::var(VARIABLE).unwrap_or_else(|_| TOKEN_URL.into());
    let url = web_url(&url).ok_or_else(|| signed_out(&format!("{VARIABLE} is not a URL")))?;
    let client = endpoint.client(&url).await?;
    match tokio::spawn(renew(client, url, stale)).await {
        Ok(renewed) => renewed,
        Err(_) => Err(signed_out("renewing the sign-in was cut short")),
    }
}

/// Replaces the access token `stale`, unless another process has done so meanwhile.
async fn renew(client: Client, url: Url, stale: String) -> Result<Tokens> {
    let lock = blocking(|| lock_folder(&auth_path())).await?;
    let mut file = blocking(|| read(&auth_path())).await?;
    if file.tokens.access_token != stale {
        return Ok(file.tokens);
    }
    let (status, body) = request_tokens(&client, url, &file.tokens.refresh_token).await?;

    blocking(move || {
        let _lock = lock;
        let path = auth_path();
        if status.is_success()
            && let Ok(renewed) = serde_json::from_slice(&body)
        {
            file.tokens.update(renewed);
            let now = jiff::Timestamp::now().to_string();
            file.rest.insert("last_refresh".into(), now.into());
            save(&path, &file).map_err(|cause| {
                signed_out(&format!("cannot save {}", path.display())).with_source(cause)
            })?;
            return Ok(file.tokens);
        }
        // The Codex CLI takes no lock, and may have spent the refresh token first.
        let current = read(&path)?.tokens;
        if current.access_token == stale {
            return Err(not_renewed(status));
        }
        Ok(current)
    })
    .await
}

async fn request_tokens(
    client: &Client,
    url: Url,
    refresh_token: &str,
) -> Result<(StatusCode, Bytes)> {
    let unreachable = |cause: reqwest::Error| {
        Error::new(ErrorKind::Unreachable, "cannot renew the ChatGPT sign-in")
            .with_source(cause.without_url())
    };
    let json = json!({
        "client_id": CLIENT_ID,
        "grant_type": "refresh_token",
        "refresh_token": refresh_token,
    });
    let request = client
        .post(url)
        .header(CONTENT_TYPE, "application/json")
        .timeout(3 * BUSY_DEADLINE)
        .body(json.to_string());
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let body = response.bytes().await.map_err(unreachable)?;
    Ok((status, body))
}

fn not_renewed(status: StatusCode) -> Error {
    if status == StatusCode::BAD_REQUEST || status == StatusCode::UNAUTHORIZED {
        let cause = "the ChatGPT sign-in has expired or was revoked";
        return Error::new(ErrorKind::Authentication, cause).with_remedy(SIGN_IN);
    }
    let cause = format!("renewing the ChatGPT sign-in got HTTP {status}");
    Error::new(ErrorKind::Unreachable, cause).with_remedy("try again later")
}

fn signed_out(cause: &str) -> Error {
    Error::new(ErrorKind::Credential, cause).with_remedy(SIGN_IN)
}

fn auth_path() -> PathBuf {
    let folder = match std::env::var_os("CODEX_HOME") {
        Some(named) if !named.is_empty() => PathBuf::from(named),
        _ => std::env::home_dir().unwrap_or_default().join(".codex"),
    };
    folder.join("auth.json")
}

fn read(path: &Path) -> Result<AuthFile> {
    if let Some(file) = read_once(path)? {
        return Ok(file);
    }
    // The Codex CLI rewrites the file in place, so it may have been seen half-written.
    std::thread::sleep(Duration::from_millis(50));
    let file = read_once(path)?;
    file.ok_or_else(|| signed_out(&format!("{} holds no ChatGPT sign-in", path.display())))
}

fn read_once(path: &Path) -> Result<Option<AuthFile>> {
    let Some(text) = read_text(path, 1 << 20, Links::Follow)? else {
        return Ok(None);
    };
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
}

/// Locks the folder of a file, if it can be opened, until the returned value is dropped. Fails if
/// another process keeps it locked.
fn lock_folder(path: &Path) -> Result<Option<File>> {
    let Some(folder) = path.parent().and_then(|folder| lock_handle(folder).ok()) else {
        return Ok(None);
    };
    let is_locked = wait_for_lock(&folder, File::try_lock).map_err(|cause| {
        Error::new(
            ErrorKind::Credential,
            "the folder of the ChatGPT sign-in cannot be locked",
        )
        .with_source(cause)
    })?;
    if !is_locked {
        let cause = "another process is still renewing the ChatGPT sign-in";
        return Err(Error::new(ErrorKind::Unreachable, cause).with_remedy("try again"));
    }
    Ok(Some(folder))
}

/// Replaces the file atomically.
fn save(path: &Path, file: &AuthFile) -> std::io::Result<()> {
    let path = path.real_path()?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    new.write_all(&serde_json::to_vec_pretty(file)?)?;
    new.as_file().sync_all()?;
    new.persist(&path).map_err(|failed| failed.error)?;
    Ok(())
}

/// Reads a claim of a JSON Web Token, without checking its signature.
fn claim(token: &str, pointer: &str) -> Option<Value> {
    let encoded = token.split('.').nth(1)?.trim_end_matches('=');
    let payload = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    claims.pointer(pointer).cloned()
}
