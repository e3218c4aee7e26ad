//! The keys that encrypt and sign a journal, and the anchor that detects its rollback.

use serde::{Deserialize, Serialize};

use crate::contracts::Result;

/// The keys of a journal. Only the anchor's methods may block.
pub trait Protection: Send + Sync + 'static {
    /// The key for new payloads. Without one, the journal is only signed.
    fn key_id(&self) -> Option<&str>;

    /// Whether payloads that were encrypted with this key can be read.
    fn has_key(&self, key_id: &str) -> bool;

    /// Encrypts a payload, so that it can be decrypted only with the same `bound_to`.
    fn encrypt(&self, bound_to: &[u8], plain: &[u8]) -> Result<Vec<u8>>;

    /// Decrypts a payload. Returns `None` unless that key encrypted it with this `bound_to`.
    fn decrypt(&self, key_id: &str, bound_to: &[u8], sealed: &[u8]) -> Option<Vec<u8>>;

    /// The public half of the signing key.
    fn public_key(&self) -> [u8; 32];

    /// Whether this is the signing key, or a retired one.
    fn trusts(&self, public_key: &[u8; 32]) -> bool;

    /// Signs a message with the signing key.
    fn sign(&self, message: &str) -> Signature;

    /// Whether a trusted key signed this message.
    fn accepts(&self, message: &str, signature: &Signature) -> bool;

    /// The anchor, if the journal has one.
    fn anchor(&self) -> Option<&dyn Anchor>;
}

/// A signature, with the key that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub public_key: [u8; 32],
    pub bytes: Vec<u8>,
}

/// One short text, kept outside the store.
pub trait Anchor: Send + Sync {
    /// Says where the text is kept, for a person.
    fn place(&self) -> String;

    /// Returns the text, or `None` if none has been written.
    fn read(&self) -> Result<Option<String>>;

    /// Replaces the text, and returns once that is durable.
    fn write(&self, text: &str) -> Result<()>;
}
