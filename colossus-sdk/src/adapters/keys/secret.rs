//! The 32 bytes of a key, and their text form.

use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

/// A key's bytes, which are zeroized when dropped.
pub(crate) type Secret = Zeroizing<[u8; 32]>;

/// Reads a key from hex or base64. Returns `None` unless the text holds exactly 32 bytes.
pub(crate) fn decode(text: &str) -> Option<Secret> {
    let text = text.trim();
    let mut key = Secret::default();
    let is_whole = hex::decode_to_slice(text, &mut *key).is_ok()
        || BASE64_STANDARD.decode_slice(text, &mut *key) == Ok(32);
    is_whole.then_some(key)
}
