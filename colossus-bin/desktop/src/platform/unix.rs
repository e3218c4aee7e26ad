//! What Linux and macOS have in common.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Console;

/// Whether the command line has the same default home.
pub const SHARES_DEFAULT_HOME: bool = true;

/// The home, unless `COLOSSUS_HOME` names another.
pub fn default_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".colossus"))
}

/// Creates what is missing of a path, so that no other user can enter it.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(path)
}

/// The shell whose profile sets the user's `PATH`, on a system that has one.
pub fn login_shell() -> Option<OsString> {
    std::env::var_os("SHELL")
}

/// Gives the process a console, if it needs one and has none.
pub fn use_console(_: Console) {}

/// Whether an entry of a folder leads to another place.
pub fn is_link(metadata: &Metadata) -> bool {
    metadata.is_symlink()
}

/// Opens a file, unless another program is using it. Here, only a lock shows that.
pub fn open_unshared(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    file.try_lock()?;
    Ok(file)
}

/// How many hard links a file has.
pub fn count_names(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.nlink())
}
