//! The records of the applications that a worker knows. A bearer is kept only as its hash.

use serde::{Deserialize, Serialize};

use super::Agent;
use crate::contracts::{Error, ErrorKind, Result, Scope, Work, sha256_hex};
use crate::journal::Held;

#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    pub id: String,
    /// The worker that it is for.
    pub instance_id: String,
    /// Without `app:`.
    pub application: String,
    pub scopes: Vec<Scope>,
    pub roles: Vec<String>,
    pub tools: Vec<String>,
    pub state: CredentialState,
}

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

pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

impl Agent {
    pub async fn issue(&self, credential: Credential, bearer: &str) -> Result<()> {
        self.whole_journal()?;
        self.add(credential, sha256_hex(bearer)).await.map(drop)
    }

    /// A revoked one stays so.
    pub async fn mark_credential(&self, id: &str, instance_id: &str, state: CredentialState) -> Result<()> {
        self.whole_journal()?;
        let mark = |credential: &mut Credential| match (std::mem::replace(&mut credential.state, state), state) {
            _ if credential.instance_id != instance_id => {
                Err(Error::new(ErrorKind::NotFound, format!("the credential {id} is of another public API directory")))
            }
            (before, _) if before == state => Ok(None),
            (_, CredentialState::Revoked) => Ok(Some("revoked")),
            (CredentialState::Pending, _) => Ok(Some("activated")),
            _ => Err(Error::new(ErrorKind::Conflict, format!("the credential {id} has been revoked"))),
        };
        self.change(&id.to_owned(), mark).await.map(drop)
    }

    /// The active credential of this bearer at this instance. Whatever is wrong with any other, it is `None`.
    pub async fn credential(&self, id: &str, instance_id: &str, bearer: &str) -> Result<Option<Credential>> {
        match self.hold::<Credential>(&id.to_owned()).await {
            Err(absent) if absent.kind() == ErrorKind::NotFound => Ok(None),
            // Hashes of a random secret, so the time that comparing them takes tells nothing.
            held => held.map(|Held { info, terms, .. }| {
                (terms == sha256_hex(bearer)
                    && info.state == CredentialState::Active
                    && info.instance_id == instance_id)
                    .then_some(info)
            }),
        }
    }
}
