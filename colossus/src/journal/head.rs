//! The head of the hash chain: the last record's place and hash, and their signature.

use serde::{Deserialize, Serialize};

use super::errors::damaged;
use super::layout;
use crate::contracts::{Error, ErrorKind, Result};
use crate::ports::{Protection, Signature, Snapshot};

/// The version of everything that is stored.
pub const FORMAT: u32 = 2;

/// The keys that sign and encrypt a journal, if it has any.
pub(super) type Keys<'a> = Option<&'a dyn Protection>;

/// The message that is signed to vouch for the chain up to a record.
pub fn checkpoint_message(sequence: u64, record_hash: &str) -> String {
    format!("colossus.checkpoint.v1\n{sequence}\n{record_hash}")
}

/// The end of the chain, onto which the next record is linked.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    /// This comes first, so that every release can read it.
    pub format: u32,
    pub sequence: u64,
    pub hash: [u8; 32],
    pub signature: Option<Signature>,
}

impl Head {
    /// The head of a journal that has no records.
    pub const EMPTY: Self = Self::unsigned(0, [0; 32]);

    pub const fn unsigned(sequence: u64, hash: [u8; 32]) -> Self {
        Self {
            format: FORMAT,
            sequence,
            hash,
            signature: None,
        }
    }

    /// Reads the store's head. Fails if it is lost, or if a later release wrote it.
    pub fn read(snapshot: &dyn Snapshot) -> Result<Self> {
        let Some(bytes) = snapshot.get(layout::HEAD)? else {
            if layout::last_entry(snapshot, layout::log_from(0))?.is_some() {
                return Err(damaged("the journal has records but no head"));
            }
            return Ok(Self::EMPTY);
        };
        let format: u32 = layout::decode(&bytes)?;
        if !(1..=FORMAT).contains(&format) {
            let cause = format!(
                "the state has format {format}, and this release reads formats up to {FORMAT}"
            );
            return Err(Error::new(ErrorKind::Storage, cause).with_remedy(
                "open it with the release of Colossus that wrote it, or a later one",
            ));
        }
        // Each format only adds to the one before, so an older head is read as it is.
        Ok(Self {
            format: FORMAT,
            ..layout::decode(&bytes)?
        })
    }

    /// Reads the format in which the store was last written.
    pub fn stored_format(snapshot: &dyn Snapshot) -> Result<u32> {
        Ok(layout::read(snapshot, layout::HEAD)?.unwrap_or(FORMAT))
    }

    /// The message that the head's signature covers.
    pub fn message(&self) -> String {
        checkpoint_message(self.sequence, &hex::encode(self.hash))
    }

    /// Whether a trusted key signed this head. Without keys, every head is trusted.
    pub fn is_trusted(&self, keys: Keys<'_>) -> bool {
        let Some(keys) = keys else {
            return true;
        };
        self.signature
            .as_ref()
            .is_some_and(|signature| keys.accepts(&self.message(), signature))
    }
}
