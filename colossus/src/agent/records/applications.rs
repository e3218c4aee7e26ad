//! The records of the applications that a worker knows. A bearer is kept only as its hash.

use serde::{Deserialize, Serialize};

use super::store::RecordStore;
use crate::contracts::{Error, ErrorKind, Result, Scope, Work, sha256_hex};

/// What one application may do through a worker's public API.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    pub id: String,
    /// The worker that it is for.
    pub instance_id: String,
    /// The application's name, without `app:`.
    pub application: String,
    pub scopes: Vec<Scope>,
    pub roles: Vec<String>,
    pub tools: Vec<String>,
    pub state: CredentialState,
}

/// Whether a credential can be used. Only an active one can.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialState {
    Pending,
    Active,
    Revoked,
}

impl Work for Credential {
    const KIND: &'static str = "credential";
    type Id = String;
    /// The bearer's SHA-256.
    type Terms = String;

    fn id(&self) -> String {
        self.id.clone()
    }
}

impl RecordStore {
    /// Stores a credential with the hash of its bearer token. Only the workspace's owner can.
    pub async fn issue_credential(&self, credential: Credential, bearer: &str) -> Result<()> {
        self.caller.require(Scope::AuditRead)?;
        self.create(credential, sha256_hex(bearer)).await.map(drop)
    }

    /// Activates or revokes a credential. Fails if that would bring a revoked one back.
    pub async fn mark_credential(
        &self,
        id: &str,
        instance_id: &str,
        state: CredentialState,
    ) -> Result<()> {
        self.caller.require(Scope::AuditRead)?;
        let mark = |credential: &mut Credential| {
            if credential.instance_id != instance_id {
                let cause = format!("the credential {id} is of another public API directory");
                return Err(Error::new(ErrorKind::NotFound, cause));
            }
            if credential.state == state {
                return Ok(None);
            }
            let verb = match (credential.state, state) {
                (_, CredentialState::Revoked) => "revoked",
                (CredentialState::Pending, _) => "activated",
                _ => {
                    let cause = format!("the credential {id} has been revoked");
                    return Err(Error::new(ErrorKind::Conflict, cause));
                }
            };
            credential.state = state;
            Ok(Some(verb))
        };
        self.update(&id.to_owned(), mark).await.map(drop)
    }

    /// Returns the active credential of this bearer at this instance. Whatever is wrong with any
    /// other, the answer is `None`.
    pub async fn authenticate(
        &self,
        id: &str,
        instance_id: &str,
        bearer: &str,
    ) -> Result<Option<Credential>> {
        let record = match self.versioned::<Credential>(&id.to_owned()).await {
            Err(absent) if absent.kind() == ErrorKind::NotFound => return Ok(None),
            record => record?,
        };
        // These are hashes of a random secret, so the time that comparing them takes tells nothing.
        let is_valid = record.terms == sha256_hex(bearer)
            && record.info.state == CredentialState::Active
            && record.info.instance_id == instance_id;
        Ok(is_valid.then_some(record.info))
    }
}
