//! Private folders and local sockets. Where a folder cannot be shown to be its user's alone, there is no worker.

#[cfg(not(unix))]
pub(super) use other::*;
#[cfg(unix)]
pub(super) use unix::*;

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    pub use std::os::unix::net::UnixStream as Stream;
    use std::path::{Path, PathBuf};

    pub use tokio::net::{UnixListener as Listener, UnixStream as AsyncStream};

    /// `None` if it is another user's, or others can enter it.
    pub fn open_own(path: &Path) -> io::Result<Option<File>> {
        let folder = File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path)?;
        let found = folder.metadata()?;
        Ok((found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o777 == 0o700).then_some(folder))
    }

    /// A socket's address has room for about a hundred bytes, so it goes through the open folder.
    pub fn short_path(folder: &File, path: &Path) -> PathBuf {
        if cfg!(target_os = "linux") { format!("/proc/self/fd/{}", folder.as_raw_fd()).into() } else { path.into() }
    }

    pub fn bind(path: &Path) -> io::Result<Listener> {
        Listener::bind(path)
    }

    pub fn connect(path: &Path) -> io::Result<Stream> {
        Stream::connect(path)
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

    fn unsupported<T>() -> io::Result<T> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "a worker needs Unix"))
    }
}
