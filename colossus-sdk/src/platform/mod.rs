//! What differs between Linux, macOS and Windows, but for how [commands] are run.
//!
//! Each system's file gives all that is exported here. `unix` has what Linux and macOS share, and
//! documents it. Windows's rules for names and access lists are plain functions, which are tested on
//! every system.
//!
//! [commands]: crate::adapters::process

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod types;
#[cfg(unix)]
mod unix;
#[cfg(all(unix, feature = "files"))]
mod unix_files;
#[cfg(all(unix, any(feature = "shell", feature = "worker")))]
mod unix_socket;
#[cfg(windows)]
mod windows;
#[cfg(any(windows, test))]
mod windows_access;
#[cfg(all(windows, feature = "files"))]
mod windows_files;
#[cfg(any(windows, test))]
mod windows_names;
#[cfg(all(windows, any(feature = "shell", feature = "worker")))]
mod windows_pipe;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
#[cfg(unix)]
use unix as family;
#[cfg(all(unix, feature = "files"))]
use unix_files as files;
#[cfg(all(unix, any(feature = "shell", feature = "worker")))]
use unix_socket as socket;
#[cfg(all(windows, feature = "files"))]
use windows_files as files;
#[cfg(all(windows, any(feature = "shell", feature = "worker")))]
use windows_pipe as socket;
#[cfg(windows)]
use {windows as family, windows as system};

pub(crate) use types::{Exposure, FileId, FileMarks, RealPath, file_id_at};

// Private files and folders, and locks.
pub(crate) use family::{
    create_private_folder, exposure, has_one_owner, is_another_users, lock_handle, private_file,
    reading, when_not_in_use,
};
// Files' identities and metadata.
pub(crate) use family::{
    examine, file_id, is_socket, marks, open_folder, set_mode, set_mode_at, sync_folder,
};
#[cfg(feature = "files")]
pub(crate) use files::{copy_attributes, create_link, marks_in_folder, set_mode_in, sync_dir};
pub(crate) use system::{identity_without_birth_time, sync_files, unnamed_file};
// Paths.
pub(crate) use family::{is_elsewhere, path_fault, path_from_bytes, with_slashes};
pub(crate) use system::{IGNORES_CASE, true_spelling};
// Processes and their variables.
pub(crate) use family::{
    HOME_VARIABLES, NULL_DEVICE, SCRIPT_ENDING, SYSTEM_VARIABLES, TEMPORARY_VARIABLES,
    default_path, descriptor_limit, lacks_descriptors, system_programs, variable_name,
};
#[cfg(feature = "shell")]
pub(crate) use system::file_clock;
// Keys.
#[cfg(feature = "keyring")]
pub(crate) use system::{KEYRING_REMEDY, keyring};
// Connections to the worker, and to servers.
#[cfg(feature = "mcp")]
pub(crate) use socket::server_streams;
#[cfg(feature = "worker")]
pub(crate) use socket::{AsyncStream, HAS_PUBLIC_API, Listener, SocketFolder, Stream, into_async};
#[cfg(all(unix, feature = "shell"))]
pub(crate) use unix_socket::short_link_to;
