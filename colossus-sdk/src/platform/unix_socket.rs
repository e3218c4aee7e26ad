//! Unix sockets, by which the worker and stdio servers are reached.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::task::{Context, Poll, ready};

use tempfile::{NamedTempFile, TempPath};
use tokio::net::UnixListener;

use super::system::with_short_path;
use super::unix::exposure;

/// One end of a connection. Its calls block the thread.
pub use std::os::unix::net::UnixStream as Stream;
/// One end of a connection, for tasks.
pub use tokio::net::UnixStream as AsyncStream;

/// Whether a worker may publish a directory for applications.
pub const HAS_PUBLIC_API: bool = true;

/// A folder that only this user can enter, with sockets in it.
pub struct SocketFolder(File);

/// A socket that takes connections.
pub struct Listener(UnixListener);

impl SocketFolder {
    /// Opens a folder. Returns `None` if it is another user's, or others can enter it.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let folder = File::options()
            .read(true)
            .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
            .open(path)?;
        let is_private = exposure(path, &folder.metadata()?, true)?.is_none();
        Ok(is_private.then_some(Self(folder)))
    }

    /// Listens under a name that no file in the folder has.
    pub fn bind(&self, name: &str) -> io::Result<Listener> {
        with_short_path(&self.0, |folder| UnixListener::bind(folder.join(name))).map(Listener)
    }

    pub fn connect(&self, name: &str) -> io::Result<Stream> {
        with_short_path(&self.0, |folder| Stream::connect(folder.join(name)))
    }
}

impl Listener {
    pub fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        let (socket, _) = ready!(self.0.poll_accept(context))?;
        let socket = socket.into_std()?;
        socket.set_nonblocking(false)?;
        Poll::Ready(Ok(socket))
    }
}

/// Hands a connection to the current runtime.
pub fn into_async(socket: Stream) -> io::Result<AsyncStream> {
    socket.set_nonblocking(true)?;
    AsyncStream::from_std(socket)
}

/// Makes the host's stream to a server, and the server's own stdin and stdout.
pub fn server_streams() -> io::Result<(AsyncStream, [File; 2])> {
    let (host_end, server_end) = Stream::pair()?;
    let stdin = File::from(OwnedFd::from(server_end));
    let stdout = stdin.try_clone()?;
    Ok((into_async(host_end)?, [stdin, stdout]))
}

/// Makes a link with a short path to a folder, because a socket's address has room for only about a
/// hundred bytes.
pub fn short_link_to(folder: &Path) -> io::Result<TempPath> {
    tempfile::Builder::new()
        .prefix("colossus-")
        .make(|link| std::os::unix::fs::symlink(folder, link))
        .map(NamedTempFile::into_temp_path)
}
