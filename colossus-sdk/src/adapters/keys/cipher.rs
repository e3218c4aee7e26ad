//! Authenticated encryption with XChaCha20-Poly1305.

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::journal::random;

const NONCE_BYTES: usize = 24;

/// One encryption key. Its nonces are long enough to be random, so processes that share the key
/// need no counter.
pub(crate) struct Cipher(XChaCha20Poly1305);

impl Cipher {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(key.into()))
    }

    /// Returns a nonce followed by the encrypted bytes, which open only with the same `bound_to`.
    pub fn seal(&self, bound_to: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let nonce = XNonce::from(random::<NONCE_BYTES>()?);
        let payload = Payload {
            msg: plain,
            aad: bound_to,
        };
        let Ok(encrypted) = self.0.encrypt(&nonce, payload) else {
            return Err(Error::new(
                ErrorKind::Storage,
                "a payload is too long to encrypt",
            ));
        };
        Ok([&nonce[..], &encrypted].concat())
    }

    /// Decrypts what this key sealed with this `bound_to`. Returns `None` for anything else.
    pub fn open(&self, bound_to: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload {
            msg: encrypted,
            aad: bound_to,
        };
        self.0.decrypt(nonce.into(), payload).ok()
    }
}
