//! Stands in for the file tools in a build without them.

use colossus_core::contracts::Result;

use super::place::Place;

/// A boundary within which no file can be reached.
pub(crate) struct Boundary;

impl Boundary {
    pub fn new(_: &Place<'_>) -> Result<Self> {
        Ok(Self)
    }
}

/// Never knows a file's hash, because this build reads no files.
pub(crate) fn file_hash(_: &str) -> Option<Option<String>> {
    None
}
