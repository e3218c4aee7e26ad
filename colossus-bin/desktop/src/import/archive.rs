//! Unpacks a setup package in memory, within its limits.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{Cursor, Read};

use zip::ZipArchive;

use crate::problem::{Problem, Result};

pub const MAX_PACKED_BYTES: usize = 2 << 20;
const MAX_UNPACKED_BYTES: usize = 1 << 20;
const MAX_FILE_BYTES: usize = 256 << 10;

/// Returns each file's content, by its path.
pub fn unpack(packed: &[u8]) -> Result<BTreeMap<String, Vec<u8>>> {
    let damaged = |cause| refusal(format!("it cannot be unpacked ({cause})"));
    let mut archive = ZipArchive::new(Cursor::new(packed)).map_err(damaged)?;
    if archive.has_duplicate_names() {
        return Err(refusal("it has a path twice"));
    }
    let mut files = BTreeMap::new();
    let mut unpacked_bytes = 0;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let path = entry.name().map_err(damaged)?.into_owned();
        if entry.is_symlink() {
            return Err(refusal(format!("{path:?} is a link")));
        }
        if !is_plain(path.trim_end_matches('/')) {
            return Err(refusal(format!("{path:?} is not a plain, relative path")));
        }
        if entry.is_dir() {
            continue;
        }
        // The size that an entry states is not trusted.
        let mut content = Vec::new();
        let read = entry
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut content);
        unpacked_bytes += read.map_err(|cause| damaged(cause.into()))?;
        if content.len() > MAX_FILE_BYTES {
            return Err(refusal(format!("{path:?} is over 256 KiB")));
        }
        if unpacked_bytes > MAX_UNPACKED_BYTES {
            return Err(refusal("its files are over 1 MiB"));
        }
        files.insert(path, content);
    }
    Ok(files)
}

fn is_plain(path: &str) -> bool {
    let mut names = path.split('/');
    !path.contains(['\\', ':']) && names.all(|name| !matches!(name, "" | "." | ".."))
}

pub fn refusal(cause: impl Display) -> Problem {
    let cause = format!("the package is refused: {cause}");
    Problem::invalid(cause, "ask its author for a corrected one")
}
