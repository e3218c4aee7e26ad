//! Windows's files, paths and variables. The files `unix` and `linux` document each item.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::{File, FileType, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::{Duration, Instant, SystemTime};

use colossus_core::contracts::sha256_hex;
use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, READ_CONTROL,
};

use super::types::{Exposure, FileId, FileMarks, RealPath};
use super::windows_access::{self, Demand};
use super::windows_names;
use crate::sys::access_list::Security;
use crate::sys::windows::files;
use crate::sys::windows::security::{self, Descriptor};
use crate::sys::windows::token::Token;

pub const IGNORES_CASE: bool = true;
pub const HOME_VARIABLES: &[&str] = &["HOME", "USERPROFILE"];
pub const TEMPORARY_VARIABLES: &[&str] = &["TEMP", "TMP"];
pub const SYSTEM_VARIABLES: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "LOCALAPPDATA",
    "NUMBER_OF_PROCESSORS",
    "OS",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "WINDIR",
];
pub const SCRIPT_ENDING: &str = ".cmd";
pub const NULL_DEVICE: &str = "NUL";

#[cfg(feature = "keyring")]
pub const KEYRING_REMEDY: &str = "sign in at the desktop, where Credential Manager is open";

#[cfg(feature = "keyring")]
pub fn keyring() -> keyring_core::Result<std::sync::Arc<keyring_core::CredentialStore>> {
    Ok(windows_native_keyring_store::Store::new()?)
}

/// The SID of this process's user.
pub(super) fn user() -> io::Result<String> {
    Token::own()?.user()
}

/// The owner and the access list of what only this user may use.
pub(super) fn private_security() -> io::Result<Descriptor> {
    Descriptor::parse(&windows_access::private_sddl(&user()?))
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    // The real path of the folder above has the prefix that lifts the limit on a path's length.
    let absolute = std::path::absolute(path)?;
    let long_path = match (absolute.parent(), absolute.file_name()) {
        (Some(parent), Some(name)) => parent.canonicalize()?.join(name),
        _ => absolute,
    };
    files::create_folder(&long_path, &private_security()?)
}

/// The file inherits the access list of its folder.
pub fn private_file() -> OpenOptions {
    let mut options = reading(false);
    options.write(true);
    options
}

pub fn reading(follows_link: bool) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true);
    if !follows_link {
        options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    }
    options
}

/// Opens a file, a folder or a link itself, but not its contents.
fn open_metadata(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .access_mode(READ_CONTROL | FILE_READ_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path)
}

fn security_of(path: &Path) -> io::Result<Security> {
    security::read(open_metadata(path)?.as_handle())
}

pub fn exposure(path: &Path, _: &Metadata, must_be_private: bool) -> io::Result<Option<Exposure>> {
    let demand = match path.parent() {
        _ if must_be_private => Demand::Private,
        Some(_) => Demand::Fixed,
        None => Demand::FixedDrive,
    };
    Ok(windows_access::exposure(
        &security_of(path)?,
        &user()?,
        demand,
    ))
}

pub fn has_one_owner(first: &Path, second: &Path) -> bool {
    let owner_of = |path| security_of(path).ok().map(|security| security.owner);
    owner_of(first) == owner_of(second)
}

/// What an access list allows does not depend on the owner.
pub fn is_another_users(_: &Path) -> bool {
    false
}

/// Windows cannot lock a folder, and a locked file cannot be read. So this is an empty file in the
/// user's own folder.
pub fn lock_handle(path: &Path) -> io::Result<File> {
    let name = sha256_hex(path.real_path()?.as_os_str().as_encoded_bytes());
    let data = std::env::var_os("LOCALAPPDATA").map_or_else(std::env::temp_dir, PathBuf::from);
    let folder = data.join("Colossus").join("locks");
    std::fs::create_dir_all(&folder)?;
    private_file().create(true).open(folder.join(name))
}

/// Other readers let go within moments, and so do virus scanners.
pub fn when_not_in_use(mut rename: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let is_in_use = |cause: &io::Error| {
        cause.kind() == io::ErrorKind::PermissionDenied
            || cause.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32)
    };
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        match rename() {
            Err(cause) if is_in_use(&cause) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(5))
            }
            outcome => return outcome,
        }
    }
}

pub fn open_folder(path: &Path) -> io::Result<File> {
    open_metadata(path)
}

pub fn file_id(file: &File) -> io::Result<FileId> {
    let (device, number) = files::volume_and_number(file)?;
    Ok(FileId { device, number })
}

pub fn examine(path: &Path) -> io::Result<(FileId, Metadata)> {
    let file = open_metadata(path)?;
    Ok((file_id(&file)?, file.metadata()?))
}

pub fn identity_without_birth_time(_: &File) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A program can set each of a file's times.
pub fn marks(_: &Metadata) -> Option<FileMarks> {
    None
}

pub fn is_socket(_: FileType) -> bool {
    false
}

pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn set_mode_at(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

/// NTFS logs each change of a name, and writes that log out with the next sync of any file.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn sync_files(_: &Path, files: &[PathBuf]) -> io::Result<()> {
    let sync = |path| File::options().write(true).open(path)?.sync_all();
    files.iter().try_for_each(sync)
}

pub fn unnamed_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub fn file_clock() -> SystemTime {
    SystemTime::now()
}

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn with_slashes(path: Cow<'_, Path>) -> Cow<'_, Path> {
    PathBuf::from(path.to_string_lossy().replace('\\', "/")).into()
}

pub fn path_fault(path: &Path) -> Option<&'static str> {
    windows_names::path_fault(&path.to_string_lossy())
}

pub fn is_elsewhere(path: &Path, from: &Path) -> bool {
    let start = path.components().next();
    let is_on_a_drive = match start {
        Some(Component::Prefix(prefix)) => {
            matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
        }
        // Such a path is in the kernel's own namespace.
        _ => !path.starts_with(r"\??"),
    };
    !is_on_a_drive && start != from.components().next()
}

/// The standard library puts the prefix back on a path that is too long without it.
pub(super) fn usual_spelling(path: PathBuf) -> PathBuf {
    let plain = path
        .to_str()
        .and_then(windows_names::without_verbatim_prefix);
    plain.map_or(path, PathBuf::from)
}

/// Names differ in case, and a long one also has a short form, such as `GIT~1`.
pub fn true_spelling(path: &Path) -> Option<PathBuf> {
    path.real_path().ok()
}

pub fn variable_name(name: impl AsRef<OsStr>) -> OsString {
    name.as_ref().to_ascii_uppercase()
}

pub fn default_path() -> OsString {
    system_programs().into()
}

pub fn system_programs() -> PathBuf {
    let windows = std::env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
    Path::new(&windows).join("System32")
}

pub fn descriptor_limit() -> u64 {
    u64::MAX
}

pub fn lacks_descriptors(_: &io::Error) -> bool {
    false
}
