//! Resolves references to credentials, and has the redactor learn each value.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::lock;
use colossus_core::gateway::Redactor;
use colossus_core::ports::SecretSource;
use zeroize::Zeroizing;

use super::renewed::Renewed;
#[cfg(feature = "keyring")]
use super::vault::Vault;
use crate::base::{Reference, Token, TokenSource, not_built};
use crate::home::Home;

/// The credentials that a workspace can refer to: the environment's, the host's and the vault's.
pub(crate) struct Credentials {
    /// The values that the host gave, by id.
    host: BTreeMap<String, Zeroizing<String>>,
    /// The host's callbacks, by id.
    sources: Arc<BTreeMap<String, (TokenSource, Renewed<Token>)>>,
    #[cfg(feature = "keyring")]
    pub vault: Vault,
    /// The `vault:` references whose values the redactor does not know yet.
    unread: Mutex<Vec<String>>,
    /// Held while those are read, so that a second caller waits until the redactor knows them.
    reading: tokio::sync::Mutex<()>,
    pub redactor: Arc<Redactor>,
}

impl Credentials {
    #[cfg_attr(
        not(feature = "keyring"),
        expect(unused_variables, reason = "only the vault is in the home")
    )]
    pub fn new(
        host: BTreeMap<String, Zeroizing<String>>,
        home: &Home,
        redactor: Arc<Redactor>,
    ) -> Self {
        for secret in host.values() {
            redactor.learn(secret);
        }
        Self {
            host,
            sources: Arc::default(),
            #[cfg(feature = "keyring")]
            vault: Vault::new(home.given()),
            unread: Mutex::default(),
            reading: tokio::sync::Mutex::default(),
            redactor,
        }
    }

    /// Adds the `host:` references whose values the host's callbacks give.
    pub fn with_sources(mut self, sources: BTreeMap<String, TokenSource>) -> Self {
        let with_cache = |(id, source)| (id, (source, Renewed::default()));
        self.sources = Arc::new(sources.into_iter().map(with_cache).collect());
        self
    }

    /// Returns these credentials, and `host:ID`.
    pub fn with(&self, id: &str, value: Zeroizing<String>) -> Self {
        let mut host = self.host.clone();
        host.insert(id.into(), value);
        Self {
            host,
            sources: self.sources.clone(),
            #[cfg(feature = "keyring")]
            vault: self.vault.clone(),
            unread: Mutex::default(),
            reading: tokio::sync::Mutex::default(),
            redactor: self.redactor.clone(),
        }
    }

    /// Has a credential redacted, even if it is never used.
    ///
    /// One in the vault is read at the next [`refresh`](SecretSource::refresh).
    pub fn notice(&self, reference: &str) {
        if reference.starts_with("vault:") {
            lock(&self.unread).push(reference.into());
        }
        // A failure is left to whatever needs the credential.
        let _ = self.check(reference);
    }

    /// Checks that a reference leads to a key. Neither the vault nor a callback is asked, so
    /// those pass.
    pub fn check(&self, reference: &str) -> Result<()> {
        if matches!(Reference::parse(reference)?, Reference::Vault(_))
            || self.source(reference).is_some()
        {
            return Ok(());
        }
        check_is_key(reference, &self.resolve_without_vault(reference)?)
    }

    /// Returns a key. It fails if there is no such value, or if a header could not hold it.
    #[cfg(any(
        feature = "__providers",
        feature = "mcp-oauth",
        feature = "network",
        feature = "opa",
        feature = "search"
    ))]
    pub async fn resolve(&self, reference: &str) -> Result<Zeroizing<String>> {
        let value = self.resolve_text(reference).await?;
        check_is_key(reference, &value)?;
        Ok(value)
    }

    /// Returns a value, which may be any text. It fails if there is none.
    pub async fn resolve_text(&self, reference: &str) -> Result<Zeroizing<String>> {
        if let Some((source, latest)) = self.source(reference) {
            let fetch = async {
                let token = source().await?;
                self.redact(&token.secret);
                let expires_at = token.expires_at.unwrap_or(SystemTime::UNIX_EPOCH);
                Ok((token, expires_at))
            };
            return Ok(latest.get(fetch).await?.secret);
        }
        #[cfg(feature = "keyring")]
        if let Reference::Vault(id) = Reference::parse(reference)? {
            let record = self.vault.get(id).await.map_err(as_credential_error)?;
            let value = Zeroizing::new(String::from_utf8_lossy(record.expose()).into_owned());
            self.redact(&value);
            return Ok(value);
        }
        self.resolve_without_vault(reference)
    }

    /// Drops the token that a callback gave for this reference. Returns whether it has a callback.
    #[cfg(feature = "__providers")]
    pub async fn forget(&self, reference: &str) -> bool {
        let Some((_, latest)) = self.source(reference) else {
            return false;
        };
        latest.forget().await;
        true
    }

    fn source(&self, reference: &str) -> Option<&(TokenSource, Renewed<Token>)> {
        let id = reference.strip_prefix("host:")?;
        self.sources.get(id).filter(|_| !self.host.contains_key(id))
    }

    fn resolve_without_vault(&self, reference: &str) -> Result<Zeroizing<String>> {
        let value = match Reference::parse(reference)? {
            Reference::Env(name) => {
                let value = std::env::var(name).ok().map(Zeroizing::new);
                trimmed(value.as_ref()).ok_or_else(|| {
                    let cause = format!("the environment variable {name} is not set, or is empty");
                    credential_error(cause, "set it to the key")
                })?
            }
            Reference::Host(id) => trimmed(self.host.get(id)).ok_or_else(|| {
                let cause = format!("the host gave no credential named {id}");
                let remedy = "pass it when opening the workspace, or use an env: reference";
                credential_error(cause, remedy)
            })?,
            Reference::Codex => {
                let remedy = "use it with the kind open_ai_codex";
                return Err(credential_error("codex:default is no API key", remedy));
            }
            Reference::Cloud => {
                let remedy = "use it as the credentialReference of a provider or of the exporter";
                return Err(credential_error(
                    format!("{reference} is no API key"),
                    remedy,
                ));
            }
            Reference::Vault(id) => return Err(not_built(&format!("vault for {id}"), "keyring")),
        };
        self.redact(&value);
        Ok(value)
    }

    /// Has a value redacted from now on, both as it is and as a URL's query spells it.
    fn redact(&self, value: &str) {
        self.redactor.learn(value);
        let encoded: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        self.redactor.learn(&Zeroizing::new(encoded));
    }
}

#[async_trait]
impl SecretSource for Credentials {
    /// Reads what was noticed of the vault. A failure is left to whatever needs the credential.
    async fn refresh(&self) {
        let _one_reader = self.reading.lock().await;
        let unread = lock(&self.unread).clone();
        for reference in unread {
            if self.resolve_text(&reference).await.is_ok() {
                lock(&self.unread).retain(|other| *other != reference);
            }
        }
    }
}

/// Returns a value without the white space around it, unless nothing is left.
fn trimmed(value: Option<&Zeroizing<String>>) -> Option<Zeroizing<String>> {
    match value?.trim() {
        "" => None,
        text => Some(Zeroizing::new(text.to_owned())),
    }
}

fn check_is_key(reference: &str, value: &str) -> Result<()> {
    if value.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }
    let cause =
        format!("the value of {reference} has a space, a line break or a non-ASCII character");
    Err(credential_error(cause, "copy the key again"))
}

fn credential_error(cause: impl Into<String>, remedy: &str) -> Error {
    Error::new(ErrorKind::Credential, cause).with_remedy(remedy)
}

/// Gives an error of the vault's the kind `Credential`.
#[cfg(feature = "keyring")]
fn as_credential_error(error: Error) -> Error {
    match error.remedy() {
        Some(remedy) => credential_error(error.message(), remedy),
        None => Error::new(ErrorKind::Credential, error.message()),
    }
}
