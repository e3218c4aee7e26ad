//! Models, and the endpoints at which they are reached.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::problem::{Problem, Result};

pub const CODEX_KIND: &str = "open_ai_codex";

/// A known provider, as `colossus provider presets` lists it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preset {
    pub id: String,
    name: String,
    pub kind: String,
    pub base_url: Option<String>,
    credential_reference: Option<String>,
}

/// A provider at one address.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    preset: Option<String>,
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
}

/// Returns an address as the settings keep it.
pub fn plain_url(url: &str) -> Result<&str> {
    let url = url.trim().trim_end_matches('/');
    let is_plain = url
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && !b"@?#".contains(&byte));
    if is_plain && (url.starts_with("https://") || url.starts_with("http://")) {
        return Ok(url);
    }
    let remedy = "write it like https://example.com/v1, with no password or query";
    Err(Problem::invalid("the address is not a plain URL", remedy))
}

/// The id of a key in the vault. It follows from the key's purpose, so the key serves no other.
pub fn key_id(purpose: &str) -> String {
    hex::encode(Sha256::digest(purpose))
}

impl Endpoint {
    pub fn new(preset: Option<&Preset>, kind: &str, base_url: &str) -> Result<Self> {
        let base_url = plain_url(base_url)?;
        let usual = preset.filter(|preset| preset.is_at(base_url));
        // A sidecar gives this kind the ChatGPT sign-in, whatever its address.
        if kind == CODEX_KIND && usual.is_none_or(|preset| preset.kind != kind) {
            let cause = "the ChatGPT sign-in is only for ChatGPT's own address";
            return Err(Problem::invalid(cause, "choose another provider"));
        }
        Ok(Self {
            preset: preset.map(|preset| preset.id.clone()),
            kind: kind.into(),
            base_url: base_url.into(),
            usual_credential: usual.and_then(|preset| preset.credential_reference.clone()),
        })
    }

    /// Writes its provider profile for a document.
    pub fn profile(&self, keys: &BTreeSet<String>) -> Value {
        let stored = keys
            .contains(&self.base_url)
            .then(|| format!("vault:{}", key_id(&self.base_url)));
        json!({
            "kind": self.kind,
            "preset": self.preset,
            "baseUrl": self.base_url,
            "credentialReference": stored.or(self.usual_credential.clone()),
        })
    }
}

impl Model {
    /// Writes its profile for a document.
    pub fn profile(&self, provider_profile: &str) -> Value {
        let mut profile = json!({"providerProfile": provider_profile, "model": self.name});
        if let Some(tokens) = self.context_window {
            profile["contextWindowTokens"] = tokens.into();
        }
        profile
    }
}
