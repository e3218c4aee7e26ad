//! Compares two versions of a file.

use git2::Patch;
use serde::Serialize;

use super::MAX_FILE_BYTES;
use crate::problem::Result;

const MAX_ROWS: usize = 2000;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Diff {
    /// The hunks of a unified diff.
    Text {
        text: String,
        is_cut: bool,
    },
    Binary,
    TooLarge,
}

impl Diff {
    pub fn between(old: &[u8], new: &[u8]) -> Result<Self> {
        if old.len().max(new.len()) > MAX_FILE_BYTES {
            return Ok(Self::TooLarge);
        }
        if old.contains(&0) || new.contains(&0) {
            return Ok(Self::Binary);
        }
        let patch = Patch::from_buffers(old, None, new, None, None)?.to_buf()?;
        let patch = String::from_utf8_lossy(&patch);
        let mut rows = patch
            .split_inclusive('\n')
            .skip_while(|row| !row.starts_with("@@"));
        let text = rows.by_ref().take(MAX_ROWS).collect();
        Ok(Self::Text {
            text,
            is_cut: rows.next().is_some(),
        })
    }
}
