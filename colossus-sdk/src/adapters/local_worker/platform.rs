//! Private folders and local sockets. A platform that cannot show that a folder is its user's alone
//! has no worker.

#[cfg(not(unix))]
pub(crate) use other::*;
#[cfg(unix)]
pub(crate) use unix::*;

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    pub use std::os::unix::net::UnixStream as Stream;
    use std::path::{Path, PathBuf};

    pub use tokio::net::{UnixListener as Listener, UnixStream as AsyncStream};

    /// Opens a folder. Returns `None` if it is another user's, or others can enter it.
    pub fn open_own(path: &Path) -> io::Result<Option<File>> {
        let folder = File::options()
            .read(true)
            .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
            .open(path)?;
        let metadata = folder.metadata()?;
        let is_own = metadata.uid() == rustix::process::geteuid().as_raw();
        let is_private = metadata.mode() & 0o777 == 0o700;
        Ok((is_own && is_private).then_some(folder))
    }

    /// Gives a short path to an open folder, because a socket's address has room for only about a
    /// hundred bytes.
    pub fn short_path(folder: &File, path: &Path) -> PathBuf {
        if cfg!(target_os = "linux") {
            format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
        } else {
            path.into()
        }
    }

    pub fn bind(path: &Path) -> io::Result<Listener> {
        Listener::bind(path)
    }

    pub fn connect(path: &Path) -> io::Result<Stream> {
        Stream::connect(path)
    }

    /// How many files the process may have open.
    pub fn descriptor_limit() -> u64 {
        rustix::process::getrlimit(rustix::process::Resource::Nofile)
            .current
            .unwrap_or(u64::MAX)
    }
}

#[cfg(not(unix))]
mod other {
    use std::fs::File;
    use std::io;
    pub use std::net::TcpStream as Stream;
    use std::path::{Path, PathBuf};

    pub use tokio::net::{TcpListener as Listener, TcpStream as AsyncStream};

    pub fn open_own(_: &Path) -> io::Result<Option<File>> {
        unsupported()
    }

    pub fn short_path(_: &File, path: &Path) -> PathBuf {
        path.into()
    }

    pub fn bind(_: &Path) -> io::Result<Listener> {
        unsupported()
    }

    pub fn connect(_: &Path) -> io::Result<Stream> {
        unsupported()
    }

    pub fn descriptor_limit() -> u64 {
        u64::MAX
    }

    fn unsupported<T>() -> io::Result<T> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "a worker needs Unix",
        ))
    }
}
