//! The keys that encrypt and sign a journal.

mod anchor;
mod cipher;
pub(crate) mod configured;
mod offline;
#[cfg(feature = "keyring")]
pub(crate) mod platform;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use colossus_core::ports::{Anchor, Protection, Signature};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use crate::Result;

pub(super) use cipher::Cipher;
pub(crate) use configured::protection;
pub use offline::check_export;

/// A host's own keys for a journal. They are zeroized when dropped. `docs/durability.md` says what they guard against.
pub struct Keys {
    signing: SigningKey,
    retired: Vec<[u8; 32]>,
    ciphers: BTreeMap<String, Cipher>,
    current: Option<String>,
    pub(crate) anchor: Option<PathBuf>,
}

impl Keys {
    /// Signs checkpoints and the anchor with the Ed25519 key of this random seed.
    pub fn signing(seed: &[u8; 32]) -> Self {
        Self {
            signing: SigningKey::from_bytes(seed),
            retired: Vec::new(),
            ciphers: BTreeMap::new(),
            current: None,
            anchor: None,
        }
    }

    /// Encrypts new payloads with this random key. Those given before it only decrypt, which is how a key is rotated.
    pub fn encrypting(mut self, id: impl Into<String>, key: &[u8; 32]) -> Self {
        self.ciphers.insert(self.current.insert(id.into()).clone(), Cipher::new(key));
        self
    }

    /// Also accepts what an earlier signing key signed.
    pub fn retired_public_key(mut self, public_key: [u8; 32]) -> Self {
        self.retired.push(public_key);
        self
    }

    /// Keeps the anchor in this file, instead of beside the state file. A relative path starts at the workspace.
    pub fn anchor(mut self, path: impl Into<PathBuf>) -> Self {
        self.anchor = Some(path.into());
        self
    }

    pub(crate) fn sign(&self, message: &str) -> Signature {
        Signature { public_key: self.public_key(), bytes: self.signing.sign(message.as_bytes()).to_bytes().into() }
    }

    /// What [`check_export`] needs.
    pub fn public_key(&self) -> [u8; 32] {
        self.signing.verifying_key().to_bytes()
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keys").field("public_key", &hex::encode(self.public_key())).finish_non_exhaustive()
    }
}

pub(crate) struct Keyed {
    keys: Arc<Keys>,
    anchor: Option<Box<dyn Anchor>>,
}

#[cfg(feature = "memory")]
impl Keyed {
    pub fn unanchored(&self) -> Self {
        Self { keys: self.keys.clone(), anchor: None }
    }

    /// The same keys, for another journal.
    pub fn anchored_at(&self, path: PathBuf) -> Box<dyn Protection> {
        Box::new(Self { anchor: Some(Box::new(anchor::AnchorFile(path))), ..self.unanchored() })
    }
}

impl Protection for Keyed {
    fn key_id(&self) -> Option<&str> {
        self.keys.current.as_deref()
    }

    fn has_key(&self, key_id: &str) -> bool {
        self.keys.ciphers.contains_key(key_id)
    }

    fn encrypt(&self, bound_to: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let cipher = self.key_id().and_then(|id| self.keys.ciphers.get(id));
        cipher.ok_or_else(|| crate::config::invalid("there is no journal key"))?.seal(bound_to, plain)
    }

    fn decrypt(&self, key_id: &str, bound_to: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        self.keys.ciphers.get(key_id)?.open(bound_to, sealed)
    }

    fn public_key(&self) -> [u8; 32] {
        self.keys.public_key()
    }

    fn trusts(&self, public_key: &[u8; 32]) -> bool {
        *public_key == self.public_key() || self.keys.retired.contains(public_key)
    }

    fn sign(&self, message: &str) -> Signature {
        self.keys.sign(message)
    }

    fn accepts(&self, message: &str, signature: &Signature) -> bool {
        self.trusts(&signature.public_key) && is_genuine(message, signature)
    }

    fn anchor(&self) -> Option<&dyn Anchor> {
        self.anchor.as_deref()
    }
}

pub(crate) fn is_genuine(message: &str, Signature { public_key, bytes }: &Signature) -> bool {
    let parsed = VerifyingKey::from_bytes(public_key).ok().zip(ed25519_dalek::Signature::from_slice(bytes).ok());
    parsed.is_some_and(|(key, signature)| key.verify_strict(message.as_bytes(), &signature).is_ok())
}
