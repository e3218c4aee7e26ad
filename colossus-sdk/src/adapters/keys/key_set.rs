//! A set of keys for signing and encrypting, as a host gives it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use colossus_core::ports::Signature;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use super::cipher::Cipher;

/// A host's own keys for a journal. They are zeroized when dropped. `docs/keys.md` says what they
/// guard against.
pub struct Keys {
    signing: SigningKey,
    /// The public keys of earlier signing keys.
    pub(super) retired: Vec<[u8; 32]>,
    /// Every key that decrypts, by its id.
    pub(super) ciphers: BTreeMap<String, Cipher>,
    /// The id of the key that encrypts new payloads, if any does.
    pub(super) current: Option<String>,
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

    /// Encrypts new payloads with this random key. Those given before it only decrypt, which is how
    /// a key is rotated.
    pub fn encrypting(mut self, id: impl Into<String>, key: &[u8; 32]) -> Self {
        let id = id.into();
        self.ciphers.insert(id.clone(), Cipher::new(key));
        self.current = Some(id);
        self
    }

    /// Also accepts what an earlier signing key signed.
    pub fn retired_public_key(mut self, public_key: [u8; 32]) -> Self {
        self.retired.push(public_key);
        self
    }

    /// Keeps the anchor in this file, instead of beside the state file. A relative path starts at
    /// the workspace.
    pub fn anchor(mut self, path: impl Into<PathBuf>) -> Self {
        self.anchor = Some(path.into());
        self
    }

    pub(crate) fn sign(&self, message: &str) -> Signature {
        Signature {
            public_key: self.public_key(),
            bytes: self.signing.sign(message.as_bytes()).to_bytes().into(),
        }
    }

    /// The public half of the signing key, which is all that `check_export` needs.
    pub fn public_key(&self) -> [u8; 32] {
        self.signing.verifying_key().to_bytes()
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keys")
            .field("public_key", &hex::encode(self.public_key()))
            .finish_non_exhaustive()
    }
}

/// Whether the public key in `signature` signed this message, be that key trusted or not.
pub(crate) fn is_genuine(message: &str, signature: &Signature) -> bool {
    let Ok(key) = VerifyingKey::from_bytes(&signature.public_key) else {
        return false;
    };
    let Ok(signature) = ed25519_dalek::Signature::from_slice(&signature.bytes) else {
        return false;
    };
    key.verify_strict(message.as_bytes(), &signature).is_ok()
}
