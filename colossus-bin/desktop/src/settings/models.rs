//! Models, and the endpoints at which they are reached.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::problem::{Problem, Result};

/// A known provider, as `colossus provider presets` lists it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preset {
    pub id: String,
    name: String,
    kind: String,
    base_url: Option<String>,
    credential_reference: Option<String>,
}

/// A provider at one address.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    preset: String,
    kind: String,
    pub base_url: String,
    /// Where the key is if the vault has none. Only a preset's own address has this.
    usual_credential: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub id: String,
    pub endpoint: Endpoint,
    /// The provider's name for it.
    pub name: String,
    pub context_window: Option<u32>,
}

impl Preset {
    /// Whether it needs a region or a project, for which Desktop has no field.
    pub fn is_cloud(&self) -> bool {
        self.base_url.as_ref().is_some_and(|url| url.contains('{'))
    }

    /// Whether an address is this provider's usual one.
    pub fn is_at(&self, base_url: &str) -> bool {
        self.base_url.as_deref() == Some(base_url)
    }

    /// Returns its endpoint at this address.
    pub fn at(&self, base_url: &str) -> Result<Endpoint> {
        let base_url = base_url.trim().trim_end_matches('/');
        let is_plain = base_url
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'@');
        if !(is_plain && (base_url.starts_with("https://") || base_url.starts_with("http://"))) {
            let cause = "the address is not a plain URL";
            return Err(Problem::invalid(
                cause,
                "write it like https://example.com/v1, with no password",
            ));
        }
        let is_usual = self.is_at(base_url);
        Ok(Endpoint {
            preset: self.id.clone(),
            kind: self.kind.clone(),
            base_url: base_url.into(),
            usual_credential: self.credential_reference.clone().filter(|_| is_usual),
        })
    }
}

impl Endpoint {
    /// The id of its key in the vault. It follows from the address, so a key is sent to no other.
    pub fn key_id(&self) -> String {
        hex::encode(Sha256::digest(&self.base_url))
    }

    /// Writes a document's block `providers`, with this as the profile `main`.
    pub fn providers(&self, keys: &BTreeSet<String>) -> Value {
        let stored = keys
            .contains(&self.base_url)
            .then(|| format!("vault:{}", self.key_id()));
        json!({"profiles": {"main": {
            "kind": self.kind,
            "preset": self.preset,
            "baseUrl": self.base_url,
            "credentialReference": stored.or(self.usual_credential.clone()),
        }}})
    }
}

impl Model {
    /// Writes its profile for a document.
    pub fn profile(&self) -> Value {
        let mut profile = json!({"providerProfile": "main", "model": self.name});
        if let Some(tokens) = self.context_window {
            profile["contextWindowTokens"] = tokens.into();
        }
        profile
    }
}
