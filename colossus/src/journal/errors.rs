//! The errors that many parts of the journal report.

use crate::contracts::{Error, ErrorKind};

/// The error for stored data that is missing or does not match its hash.
pub(crate) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
        .with_remedy("verify the journal to see where, and restore it from a backup")
}

/// The error for an index entry that leads to another record than it should.
pub(crate) fn misplaced() -> Error {
    damaged("an index points at the wrong record")
}

/// The error for a store that no longer has what this journal committed to it.
pub(super) fn cut_back() -> Error {
    damaged("the journal was cut back while it was open")
}

/// The error for a write that failed, or whose outcome is unknown.
pub(super) fn write_failure(cause: &str) -> Error {
    Error::new(ErrorKind::Storage, cause)
        .with_remedy("check the disk and its free space, then open the workspace again")
}

/// The error for JSON that matches its hash, but that this release cannot read.
pub(super) fn unreadable(what: &str, cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot read {what}"))
        .with_source(cause)
        .with_remedy("open the state with the release of Colossus that wrote it")
}
