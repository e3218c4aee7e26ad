//! The values that every system's file gives.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How a folder is within other users' reach.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Exposure {
    /// What is wrong, to follow the folder's path.
    pub fault: &'static str,
    pub remedy: &'static str,
}

/// Tells a file from all others that exist now.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FileId {
    pub device: u64,
    pub number: u64,
}

/// Identifies what is at a path. A link is not followed.
pub(crate) fn file_id_at(path: &Path) -> io::Result<FileId> {
    super::examine(path).map(|(id, _)| id)
}

/// The metadata that Unix has and Windows lacks.
#[derive(Clone, Copy)]
pub(crate) struct FileMarks {
    pub inode: u64,
    /// The permission bits.
    pub mode: u32,
    /// When its contents, entries or mode last changed, from 1970. No program can set this.
    pub changed: Duration,
}

/// Gives paths the one spelling by which they are compared.
pub(crate) trait RealPath {
    /// Does what `canonicalize` does, without the prefixes that Windows and macOS can add.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        self.canonicalize().map(super::system::usual_spelling)
    }
}
