//! The errors of a state file, each with its path and its remedy.

use std::io;
use std::path::Path;

use colossus_core::contracts::{Error, ErrorKind};

use crate::base::lock_wait::BUSY_DEADLINE;

/// Explains an error of redb's, or of the file system's.
pub(super) fn failure(path: &Path, cause: impl Into<redb::Error>) -> Error {
    match cause.into() {
        redb::Error::Io(io) if io.kind() == io::ErrorKind::TimedOut => locked_too_long(path),
        redb::Error::Io(io) if io.kind() == io::ErrorKind::UnexpectedEof => {
            corrupted(path, "it is cut short")
        }
        cause @ redb::Error::Corrupted(_) => Error::new(
            ErrorKind::Damaged,
            format!("the state file {} is damaged", path.display()),
        )
        .with_source(cause)
        .with_remedy("restore it from a backup, or move it away to start afresh"),
        cause => Error::new(
            ErrorKind::Storage,
            format!("cannot use the state file {}", path.display()),
        )
        .with_source(cause)
        .with_remedy("check the disk's free space and the file's permissions"),
    }
}

/// The error for damage that redb does not report as such.
pub(super) fn corrupted(path: &Path, how: &str) -> Error {
    failure(path, redb::Error::Corrupted(how.into()))
}

/// The error for a file that Colossus did not make.
pub(super) fn foreign(path: &Path) -> Error {
    let cause = format!("{} is not a Colossus state file", path.display());
    Error::new(ErrorKind::Storage, cause)
        .with_remedy("move it away, or keep the state at another path")
}

/// A `Busy` error. `predicate` completes the sentence that begins "the state file PATH".
pub(super) fn busy(path: &Path, predicate: &str) -> Error {
    Error::new(
        ErrorKind::Busy,
        format!("the state file {} {predicate}", path.display()),
    )
}

/// The error for a lock that was not free by the deadline.
pub(super) fn locked_too_long(path: &Path) -> Error {
    let seconds = BUSY_DEADLINE.as_secs();
    busy(
        path,
        &format!("has been locked by another process for {seconds} seconds"),
    )
    .with_remedy("continue or end that process, which may be stopped with Ctrl-Z")
}

/// The error for work that needs a moment in which nobody reads, and found none by the deadline.
pub(super) fn used_without_pause(path: &Path) -> Error {
    let seconds = BUSY_DEADLINE.as_secs();
    busy(
        path,
        &format!("has been read without a pause for {seconds} seconds"),
    )
    .with_remedy("let the process that reads it finish")
}

/// The error for a write to a store that was opened only for reading.
pub(super) fn read_only() -> Error {
    Error::new(ErrorKind::Storage, "the state was opened for inspection")
        .with_remedy("open it again for writing")
}
