//! Reads the contents of the workspace's files and links, which may change at any moment.

use std::ffi::OsStr;
use std::io::{self, Read};

use cap_std::fs::Dir;

use crate::adapters::files::change::MAX_FILE_BYTES;
use crate::adapters::files::target::open_regular;

/// Reads a regular file. It fails if the file is too large to be copied.
pub(super) fn read_file(dir: &Dir, name: &OsStr) -> io::Result<Vec<u8>> {
    let (file, size) = open_regular(dir, name)?;
    let mut bytes = Vec::with_capacity(size.min(MAX_FILE_BYTES) as usize);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 32 MiB"));
    }
    Ok(bytes)
}

/// Reads the path that a symbolic link points to.
pub(super) fn read_link(dir: &Dir, name: &OsStr) -> io::Result<Vec<u8>> {
    let target = dir.read_link_contents(name)?;
    Ok(target.into_os_string().into_encoded_bytes())
}

/// Whether an error means only that an entry is closed to this user, or has just been replaced.
///
/// A checkpoint goes on without a copy of such an entry. Any other error makes it fail.
pub(super) fn is_unreadable_entry(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, NotADirectory, NotFound, Other, PermissionDenied};
    matches!(
        error.kind(),
        PermissionDenied | NotFound | NotADirectory | InvalidInput | Other
    )
}
