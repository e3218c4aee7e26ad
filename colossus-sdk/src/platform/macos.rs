//! What macOS does not share with Linux, whose file documents each item.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::types::RealPath;
use super::types::file_id_at;

pub const IGNORES_CASE: bool = true;

#[cfg(feature = "keyring")]
pub const KEYRING_REMEDY: &str = "unlock the login keychain, as `security unlock-keychain` does";

/// Where the users' files are mounted. Most of its folders also appear at the root.
const DATA_VOLUME: &str = "/System/Volumes/Data";

#[cfg(feature = "keyring")]
pub fn keyring() -> keyring_core::Result<std::sync::Arc<keyring_core::CredentialStore>> {
    Ok(apple_native_keyring_store::keychain::Store::new()?)
}

pub(super) fn usual_spelling(path: PathBuf) -> PathBuf {
    let Ok(below_volume) = path.strip_prefix(DATA_VOLUME) else {
        return path;
    };
    let at_root = Path::new("/").join(below_volume);
    match (file_id_at(&at_root), file_id_at(&path)) {
        (Ok(one), Ok(other)) if one == other => at_root,
        _ => path,
    }
}

/// Names differ in case, and in how their accents are encoded.
pub fn true_spelling(path: &Path) -> Option<PathBuf> {
    path.real_path().ok()
}

pub fn identity_without_birth_time(_: &File) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// `fsync` only hands a file to the drive. `sync_all` also empties the drive's cache, which is slow,
/// and is needed only once.
pub fn sync_files(folder: &Path, files: &[PathBuf]) -> io::Result<()> {
    for path in files {
        rustix::fs::fsync(File::open(path)?)?;
    }
    match files {
        [] => Ok(()),
        _ => File::open(folder)?.sync_all(),
    }
}

pub fn unnamed_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub fn file_clock() -> SystemTime {
    SystemTime::now()
}

#[cfg(any(feature = "shell", feature = "worker"))]
pub(super) fn with_short_path<T>(
    folder: &File,
    work: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let path = super::unix::path_from_bytes(rustix::fs::getpath(folder)?.as_bytes());
    work(&super::unix_socket::short_link_to(&path)?)
}
