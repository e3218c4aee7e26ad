//! Names and removes the folders in which things are kept for each caller.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};

use crate::platform;

/// How much of a caller's name is in its folder's, for a person to recognise it by.
const READABLE_CHARS: usize = 20;

/// Returns a caller's folder below `top`. It is inside the folder of the caller that it is within.
///
/// Each name ends in a hash, so it differs from every other caller's even where case is ignored,
/// and from any plain word such as `home`.
pub(super) fn caller_folder(top: &Path, caller_id: &str) -> PathBuf {
    let name = |part: &str| {
        let letters = part.chars().take(READABLE_CHARS);
        let readable: String = letters
            .map(|letter| match letter {
                'a'..='z' | 'A'..='Z' | '0'..='9' => letter.to_ascii_lowercase(),
                _ => '_',
            })
            .collect();
        format!("{readable}-{:.32}", sha256_hex(part))
    };
    let mut folder = top.to_owned();
    folder.extend(caller_id.split('/').map(name));
    folder
}

/// Removes the folders below `top` of a caller and of those within it, if there are any. It follows
/// no link. This call blocks.
pub(super) fn remove_caller_folder(top: &Path, caller_id: &str) -> Result<()> {
    let folder = caller_folder(top, caller_id);
    let mut removed = fs::remove_dir_all(&folder);
    if removed
        .as_ref()
        .is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    {
        make_removable(&folder);
        removed = fs::remove_dir_all(&folder);
    }
    match removed {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            let message = format!("cannot remove {}", folder.display());
            Err(Error::new(ErrorKind::Storage, message)
                .with_source(cause)
                .with_remedy("stop the caller's commands, and try again"))
        }
        _ => Ok(()),
    }
}

/// Lets this user empty each folder of a tree. Some package caches make theirs read-only.
fn make_removable(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        // What fails here makes the removal fail, which reports it.
        let _ = platform::set_mode_at(&folder, 0o700);
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(folders.map(|entry| entry.path()));
    }
}
