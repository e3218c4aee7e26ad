//! Windows's folders and consoles. The file `unix` documents each public item.

#![allow(unsafe_code, reason = "it calls Windows")]

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, SECURITY_ATTRIBUTES, SECURITY_MAX_SID_SIZE, TOKEN_QUERY, TOKEN_USER,
    TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CreateDirectoryW, FILE_ATTRIBUTE_REPARSE_POINT,
    GetFileInformationByHandle,
};
use windows_sys::Win32::System::Console::{ATTACH_PARENT_PROCESS, AllocConsole, AttachConsole};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, GetCurrentProcess, OpenProcessToken,
};
use windows_sys::core::BOOL;

use super::Console;

/// The command line's home may have an access list that is wider than Desktop wants.
pub const SHARES_DEFAULT_HOME: bool = false;

pub fn default_home() -> Option<PathBuf> {
    let local = std::env::var_os("LOCALAPPDATA")?;
    Some(Path::new(&local).join("ColossusDesktopHome"))
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::NotFound.into());
    };
    create_private_folder(parent)?;

    // It inherits nothing. Only the user and the system can use it, and all that is put in it.
    let user = own_user()?;
    let security = format!("O:{user}D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)");
    // A canonical path has the prefix that lifts the limit on a path's length.
    match create_folder(&parent.canonicalize()?.join(name), &security) {
        // Another thread or process was first.
        Err(_) if path.is_dir() => Ok(()),
        created => created,
    }
}

/// Every program gets the user's whole `PATH`, however it is started.
pub fn login_shell() -> Option<OsString> {
    None
}

/// Each way fails and changes nothing if the process has a console already.
pub fn use_console(console: Console) {
    match console {
        Console::Parent => {
            // SAFETY: The call takes no pointer.
            unsafe { AttachConsole(ATTACH_PARENT_PROCESS) };
        }
        Console::Own => {
            // SAFETY: The call takes no argument.
            unsafe { AllocConsole() };
        }
        // Sidecars work without it too.
        Console::Hidden => drop(attach_hidden_console()),
    }
}

/// Any reparse point counts, such as a junction or a mounted drive.
pub fn is_link(metadata: &Metadata) -> bool {
    metadata.file_attributes() & FILE_ATTRIBUTE_REPARSE_POINT != 0
}

pub fn open_unshared(path: &Path) -> io::Result<File> {
    File::options().read(true).share_mode(0).open(path)
}

pub fn count_names(file: &File) -> io::Result<u64> {
    let mut information = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: The file is open, and the call fills a value of the type that it expects.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut information) })?;
    Ok(information.nNumberOfLinks.into())
}

/// Encodes a text as Windows takes it: in UTF-16, with a zero at its end.
pub(super) fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

fn check(outcome: BOOL) -> io::Result<()> {
    match outcome {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Windows makes a console without a window only for a new process. So this starts one that waits,
/// joins its console, and ends it.
fn attach_hidden_console() -> io::Result<()> {
    let mut waiting = Command::new("cmd.exe")
        .args(["/d", "/c", "pause"])
        .creation_flags(CREATE_NO_WINDOW)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    // Its console exists once it has printed its prompt.
    let has_prompted = |output: &mut ChildStdout| output.read_exact(&mut [0]).is_ok();
    if waiting.stdout.as_mut().is_some_and(has_prompted) {
        // SAFETY: The call takes no pointer.
        unsafe { AttachConsole(waiting.id()) };
    }
    waiting.kill()
}

/// Creates a folder with the owner and the access list of an SDDL text.
fn create_folder(path: &Path, security: &str) -> io::Result<()> {
    let path = wide(path);
    let security = wide(security);
    let mut descriptor = null_mut();
    // SAFETY: The text ends with a zero, and the pointer for the size may be null.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            security.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    let attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    };
    // SAFETY: The path ends with a zero, and the descriptor has not been freed.
    let created = check(unsafe { CreateDirectoryW(path.as_ptr(), &attributes) });
    // SAFETY: Windows allocated the descriptor to be freed in this way, and it is not used again.
    unsafe { LocalFree(descriptor) };
    created
}

/// Returns the SID of this process's user, such as `S-1-5-21-1-2-3-1001`.
fn own_user() -> io::Result<String> {
    /// Windows writes the SID behind the value that points to it.
    #[repr(C)]
    struct Reply {
        user: TOKEN_USER,
        sid: [u8; SECURITY_MAX_SID_SIZE as usize],
    }

    let mut token = null_mut();
    // SAFETY: A process's handle to itself is always valid.
    check(unsafe { OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token) })?;
    // SAFETY: The handle has just been opened, and nothing else closes it.
    let token = unsafe { OwnedHandle::from_raw_handle(token) };

    let mut reply = Reply {
        user: TOKEN_USER::default(),
        sid: [0; _],
    };
    let mut written = 0;
    // SAFETY: The token is open, and `reply` has the size that is given.
    check(unsafe {
        GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            (&raw mut reply).cast(),
            size_of::<Reply>() as u32,
            &mut written,
        )
    })?;

    let mut text = null_mut();
    // SAFETY: The SID is in `reply`, which has not moved.
    check(unsafe { ConvertSidToStringSidA(reply.user.User.Sid, &mut text) })?;
    // SAFETY: Windows has returned a text that ends with a zero.
    let user = unsafe { CStr::from_ptr(text.cast()) };
    let user = user.to_string_lossy().into_owned();
    // SAFETY: Windows allocated the text to be freed in this way, and it has been copied.
    unsafe { LocalFree(text.cast()) };
    Ok(user)
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::Security::Authorization::ConvertSecurityDescriptorToStringSecurityDescriptorW;
    use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetFileSecurityW};

    use super::*;

    /// Returns a folder's access list, in SDDL.
    fn access_list(folder: &Path) -> String {
        let mut descriptor = [0_u32; 256];
        let size = size_of_val(&descriptor) as u32;
        let descriptor = descriptor.as_mut_ptr().cast();
        let part = DACL_SECURITY_INFORMATION;
        // SAFETY: The path ends with a zero, and the buffer has the size that is given.
        check(unsafe { GetFileSecurityW(wide(folder).as_ptr(), part, descriptor, size, &mut 0) })
            .unwrap();

        let mut text = null_mut();
        let mut length = 0;
        // SAFETY: The buffer holds a descriptor.
        check(unsafe {
            ConvertSecurityDescriptorToStringSecurityDescriptorW(
                descriptor,
                SDDL_REVISION_1,
                part,
                &mut text,
                &mut length,
            )
        })
        .unwrap();
        // SAFETY: Windows has returned a text of this length, which is never freed.
        String::from_utf16_lossy(unsafe { std::slice::from_raw_parts(text, length as usize) })
    }

    #[test]
    fn each_new_folder_is_open_only_to_the_user_and_the_system() {
        let top = tempfile::tempdir().unwrap();
        create_private_folder(&top.path().join("home/desktop")).unwrap();

        let allowed = [own_user().unwrap(), "SY".into()];
        for folder in ["home", "home/desktop"] {
            let list = access_list(&top.path().join(folder));
            let entries: Vec<_> = list.trim_end_matches('\0').split('(').skip(1).collect();
            let is_allowed =
                |entry: &&str| allowed.iter().any(|id| entry.ends_with(&format!(";{id})")));
            assert!(!entries.is_empty(), "{list}");
            assert!(entries.iter().all(is_allowed), "{list}");
        }
    }
}
