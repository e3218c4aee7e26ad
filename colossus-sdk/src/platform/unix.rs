//! What Linux and macOS have in common.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, FileType, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, geteuid, getrlimit};

use super::types::{Exposure, FileId, FileMarks};

/// The variables that name the user's own folder.
pub const HOME_VARIABLES: &[&str] = &["HOME"];
/// The variables that name the folder for temporary files.
pub const TEMPORARY_VARIABLES: &[&str] = &["TMPDIR"];
/// The variables without which programs do not work, beside `PATH` and those of the home.
pub const SYSTEM_VARIABLES: &[&str] = &[];
/// How the name of a script on `PATH` ends.
pub const SCRIPT_ENDING: &str = "";

/// The file that is always empty.
pub const NULL_DEVICE: &str = "/dev/null";

/// Creates one folder, which only this user may enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Options for reading and writing a file that only this user may read, and that is no link.
pub fn private_file() -> OpenOptions {
    let mut options = reading(false);
    options.mode(0o600).write(true);
    options
}

/// Options for reading a file. They do not wait for a writer, as opening a FIFO would.
pub fn reading(follows_link: bool) -> OpenOptions {
    let no_follow = if follows_link { 0 } else { libc::O_NOFOLLOW };
    let mut options = OpenOptions::new();
    options
        .read(true)
        .custom_flags(libc::O_NONBLOCK | no_follow);
    options
}

/// Says how other users could tamper with a folder or, with `must_be_private`, enter it.
pub fn exposure(
    _path: &Path,
    metadata: &Metadata,
    must_be_private: bool,
) -> io::Result<Option<Exposure>> {
    const STICKY: u32 = 0o1000;
    let mode = metadata.mode();
    let is_own = metadata.uid() == geteuid().as_raw();
    let is_roots = metadata.uid() == 0;
    let exposed = |fault, remedy| Some(Exposure { fault, remedy });
    Ok(if !is_own && (must_be_private || !is_roots) {
        exposed("belongs to another user", "change its owner")
    } else if must_be_private && mode & 0o077 != 0 {
        exposed("is open to other users", "run chmod 700 on it")
    } else if mode & 0o022 != 0 && mode & STICKY == 0 {
        exposed("is writable by other users", "run chmod go-w on it")
    } else {
        None
    })
}

/// Whether two paths belong to one user, and not everyone can write the folder of the first.
pub fn has_one_owner(first: &Path, second: &Path) -> bool {
    const WRITABLE_BY_ALL: u32 = 0o002;

    let owner_of = |path: &Path| path.metadata().ok().map(|metadata| metadata.uid());
    let folder = first.parent().and_then(|folder| folder.metadata().ok());
    folder.is_some_and(|folder| folder.mode() & WRITABLE_BY_ALL == 0)
        && owner_of(first) == owner_of(second)
}

/// Whether a path is known to belong to another user.
pub fn is_another_users(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.uid() != geteuid().as_raw())
}

/// Opens what processes lock to take turns at a file or a folder that exists.
pub fn lock_handle(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Replaces a file by `rename`, which a system may refuse for as long as anyone has that file open.
pub fn when_not_in_use(mut rename: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    rename()
}

/// Opens a folder, to read its metadata.
pub fn open_folder(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Identifies an open file or folder.
pub fn file_id(file: &File) -> io::Result<FileId> {
    Ok(id_in(&file.metadata()?))
}

/// Identifies what is at a path, and returns its metadata too. A link is not followed.
pub fn examine(path: &Path) -> io::Result<(FileId, Metadata)> {
    let metadata = path.symlink_metadata()?;
    Ok((id_in(&metadata), metadata))
}

fn id_in(metadata: &Metadata) -> FileId {
    FileId {
        device: metadata.dev(),
        number: metadata.ino(),
    }
}

/// Returns a file's inode, mode and time of change, where the system has them.
pub fn marks(metadata: &Metadata) -> Option<FileMarks> {
    Some(FileMarks {
        inode: metadata.ino(),
        mode: metadata.mode() & 0o777,
        changed: Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32),
    })
}

/// Whether a folder's entry is a socket.
pub fn is_socket(kind: FileType) -> bool {
    kind.is_socket()
}

/// Sets the permission bits of an open file or folder, where the system has them.
pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// Does the same for a path, which this user need not be able to open.
pub fn set_mode_at(path: &Path, mode: u32) -> io::Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Makes a folder's list of names durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Reads a path that Git or a tool has written.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Writes a path with `/` between its names, as Git, globs and models do.
pub fn with_slashes(path: Cow<'_, Path>) -> Cow<'_, Path> {
    path
}

/// Says why tools may not use a path, if the system would take it for more than a file's name.
pub fn path_fault(_: &Path) -> Option<&'static str> {
    None
}

/// Whether a look at `path` would connect to a machine, or open a device, that `from` is not on.
pub fn is_elsewhere(_path: &Path, _from: &Path) -> bool {
    false
}

/// The one spelling of a variable's name.
pub fn variable_name(name: impl AsRef<OsStr>) -> OsString {
    name.as_ref().into()
}

/// The `PATH` of a command whose host has none.
pub fn default_path() -> OsString {
    "/usr/local/bin:/usr/bin:/bin".into()
}

/// The folder of the system's own programs.
pub fn system_programs() -> PathBuf {
    "/usr/bin".into()
}

/// How many files the process may have open.
pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Whether an error means that too many files are open.
pub fn lacks_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
