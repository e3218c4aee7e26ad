//! Keeps a server's OAuth tokens in the vault.

use async_trait::async_trait;
use colossus_core::contracts::{ErrorKind, Result, sha256_hex};
use rmcp::transport::auth::{AuthError, AuthorizationMetadata, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::adapters::Connector;
use crate::adapters::mcp::server::Server;
use crate::adapters::vault::VaultRecord;

/// The vault's record of one server's tokens.
///
/// It is named after the server's URL, so that no other address is ever sent the tokens.
#[derive(Clone)]
pub(crate) struct Tokens {
    connector: Connector,
    record_id: String,
    /// The authorisation server, which is saved with new tokens.
    pub(super) issuer: Option<AuthorizationMetadata>,
}

/// What a sign-in leaves in the vault.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignIn {
    /// The authorisation server. Some MCP servers name it only when they refuse a request.
    pub(super) issuer: Option<AuthorizationMetadata>,
    pub credentials: StoredCredentials,
}

impl Tokens {
    /// Names a server's record. It fails if the server runs as a command.
    pub fn of(server: &Server) -> Result<Self> {
        let url_hash = sha256_hex(url_of(server)?.as_str());
        Ok(Self {
            connector: server.connector.clone(),
            record_id: format!("mcp-oauth-{}", &url_hash[..24]),
            issuer: None,
        })
    }

    /// Reads the record, if there is one, and has its tokens redacted from then on.
    pub async fn read(&self) -> Result<Option<SignIn>> {
        let record = match self.connector.credentials.vault.get(&self.record_id).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            record => record?,
        };
        let Ok(sign_in) = serde_json::from_slice::<SignIn>(record.expose()) else {
            return Ok(None);
        };
        self.redact(&sign_in.credentials);
        Ok(Some(sign_in))
    }

    /// Removes the record, if there is one.
    pub async fn remove(&self) -> Result<()> {
        let vault = &self.connector.credentials.vault;
        match vault.remove(&self.record_id).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn redact(&self, credentials: &StoredCredentials) {
        let response = serde_json::to_value(&credentials.token_response).unwrap_or_default();
        for field in ["access_token", "refresh_token"] {
            if let Some(token) = response[field].as_str() {
                self.connector.credentials.redactor.learn(token);
            }
        }
    }
}

#[async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let sign_in = self.read().await.map_err(store_error)?;
        Ok(sign_in.map(|sign_in| sign_in.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.redact(&credentials);
        let sign_in = SignIn {
            issuer: self.issuer.clone(),
            credentials,
        };
        let json = serde_json::to_vec(&sign_in).map_err(store_error)?;
        let record = VaultRecord::new(json).map_err(store_error)?;
        let vault = &self.connector.credentials.vault;
        let saved = vault.set(&self.record_id, record).await;
        saved.map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.remove().await.map_err(store_error)
    }
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

/// Returns a server's URL. It fails if the server runs as a command, and so has no sign-in.
pub(super) fn url_of(server: &Server) -> Result<Url> {
    server.url().ok_or_else(|| {
        let what = "runs as a command, and has no sign-in";
        server
            .error(ErrorKind::InvalidInput, what)
            .with_remedy("give it its credentials in its environment")
    })
}
