//! The messages on the store's socket.
//!
//! postcard encodes a variant by its position, so a new variant goes at the end of its enum.

use colossus_core::contracts::{Error, Reclaimed};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A client's first message.
#[derive(Serialize, Deserialize)]
pub(super) struct Opening<'a> {
    pub token: &'a str,
    pub purpose: Purpose,
}

/// The method of the store that a connection is for.
#[derive(Serialize, Deserialize)]
pub(super) enum Purpose {
    Snapshot,
    /// Takes the write lock, until the client commits or goes away.
    Begin,
    /// Keeps an owner present for as long as the connection lasts.
    Announce {
        owner: u64,
    },
    IsPresent {
        owner: u64,
    },
    Purge,
    Compact,
}

/// What a client asks within a snapshot or a transaction.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Reads the entries from `first` to `last`, which are both included.
    Scan {
        first: ByteBuf,
        last: ByteBuf,
        is_descending: bool,
        limit: usize,
    },
    /// Ends a transaction. Each write is a key and its new value, or `None` to remove it.
    Commit(Vec<(ByteBuf, Option<ByteBuf>)>),
}

/// The worker's answer to an [`Opening`] or a [`Request`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Reply {
    /// Holds an error as JSON, because postcard cannot read a struct that leaves fields out.
    Failed(String),
    Done,
    IsPresent(bool),
    /// Holds each key that a scan found, with its value.
    Entries(Vec<(ByteBuf, ByteBuf)>),
    Compacted(Reclaimed),
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self::Failed(serde_json::to_string(&error).unwrap_or_else(|_| error.to_string()))
    }
}
