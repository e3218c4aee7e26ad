//! The layout of the store's one key space.
//!
//! What a turn writes (the log's end, the head and the stream's end) sorts close together, to dirty few pages.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{FORMAT, Keys, damaged};
use crate::contracts::{Error, ErrorKind, Result};
use crate::ports::{Order, Signature, Snapshot};

pub(super) const KEYING: &[u8] = b"K";
pub(super) const HEAD: &[u8] = b"M";
pub(super) const LEASES: &[u8] = b"O";

/// The first bytes of the keys that the log alone determines.
pub(super) const DERIVED: [u8; 3] = *b"INS";

/// A segment, by its last sequence.
pub(super) fn log(sequence: u64) -> Vec<u8> {
    [b"L".as_slice(), &sequence.to_be_bytes()].concat()
}

/// Points at the segment that ends at this version of a stream.
pub(super) fn stream(id: &str, version: u64) -> Vec<u8> {
    [b"S", id.as_bytes(), b"\0", &version.to_be_bytes()].concat()
}

pub(super) fn lease(stream: &str) -> Vec<u8> {
    [LEASES, stream.as_bytes()].concat()
}

/// A record in the list of a caller or, for some kinds, of a stream. Ids sort by time, so a descending scan lists the
/// newest first.
pub(super) fn index(kind: &str, owner: &str, id: &str) -> Vec<u8> {
    [b"I", kind.as_bytes(), b"\0", &Sha256::digest(owner)[..16], id.as_bytes()].concat()
}

/// What a caller and those within it have spent.
pub(super) fn spent(actor: &str) -> Vec<u8> {
    [b"N".as_slice(), &Sha256::digest(actor)[..16]].concat()
}

pub(super) fn export_cursor(destination: &str) -> Vec<u8> {
    [b"X".as_slice(), &Sha256::digest(destination)[..16]].concat()
}

/// The number at the end of a log or stream key.
pub(super) fn number(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// Admits one driver to a stream. The leases are also the set of streams that may hold an open effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub(super) owner: u64,
    /// Recovery reads the stream from this version.
    pub since: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    /// First, so that every release can read it.
    pub format: u32,
    pub sequence: u64,
    pub hash: [u8; 32],
    pub signature: Option<Signature>,
}

impl Head {
    pub const EMPTY: Self = Self { format: FORMAT, sequence: 0, hash: [0; 32], signature: None };

    pub fn message(&self) -> String {
        super::checkpoint_message(self.sequence, &hex::encode(self.hash))
    }

    /// True without keys.
    pub fn is_signed(&self, keys: Keys<'_>) -> bool {
        keys.is_none_or(|keys| {
            self.signature.as_ref().is_some_and(|signature| keys.accepts(&self.message(), signature))
        })
    }
}

pub(super) fn read_head(snapshot: &dyn Snapshot) -> Result<Head> {
    let Some(bytes) = snapshot.get(HEAD)? else {
        return match snapshot.scan(&log(0)[..]..=&log(u64::MAX)[..], Order::Descending, 1)?.is_empty() {
            true => Ok(Head::EMPTY),
            false => Err(damaged("the journal has records but no head")),
        };
    };
    match decode::<u32>(&bytes)? {
        FORMAT => decode(&bytes),
        other => Err(Error::new(
            ErrorKind::Storage,
            format!("the state has format {other}, and this release reads {FORMAT}"),
        )
        .with_remedy("open it with the release of Colossus that wrote it, or a later one")),
    }
}

pub(super) fn read_version(snapshot: &dyn Snapshot, id: &str) -> Result<u64> {
    let newest = snapshot.scan(&stream(id, 0)[..]..=&stream(id, u64::MAX)[..], Order::Descending, 1)?;
    Ok(newest.first().map_or(0, |(key, _)| number(key)))
}

pub(super) fn read<T: DeserializeOwned>(snapshot: &dyn Snapshot, key: &[u8]) -> Result<Option<T>> {
    snapshot.get(key)?.map(|bytes| decode(&bytes)).transpose()
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(value)
        .map_err(|cause| Error::new(ErrorKind::Storage, format!("cannot encode a record: {cause}")))
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| damaged("a stored value cannot be decoded"))
}

/// Visits a range of keys in order, a page at a time, until `visit` returns false.
pub(super) fn walk(
    snapshot: &dyn Snapshot,
    (mut from, to): (Vec<u8>, &[u8]),
    mut visit: impl FnMut(Vec<u8>, Vec<u8>) -> Result<bool>,
) -> Result<()> {
    while from.as_slice() <= to {
        let page = snapshot.scan(&from[..]..=to, Order::Ascending, PAGE)?;
        let Some((last, _)) = page.last() else { break };
        from = [last, &[0][..]].concat();
        for (key, value) in page {
            if !visit(key, value)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// How many segments, or pointers to them, are held at once.
pub(super) const PAGE: usize = 32;
