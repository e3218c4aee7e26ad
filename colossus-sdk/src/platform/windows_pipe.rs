//! Named pipes, by which the worker and stdio servers are reached. The file `unix_socket` documents
//! each item.
//!
//! All users' pipes are in one namespace. So a pipe gets a random name, and the file that is a socket
//! on Unix holds that name.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::windows::io::AsHandle;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::Duration;

use colossus_core::domain::lock;
use tokio::io::{AsyncRead, AsyncWrite, Join, ReadBuf};
use tokio::net::windows::named_pipe::NamedPipeClient;
use tokio::sync::mpsc;

use super::windows::{exposure, private_file, private_security, user};
use crate::sys::windows::pipe::{Event, Limit, Limited, Pipe};
use crate::sys::windows::security;

/// The specification has no rules yet for such a directory's access list.
pub const HAS_PUBLIC_API: bool = false;

const NAME_PREFIX: &str = r"\\.\pipe\colossus-";
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct SocketFolder(PathBuf);

/// Dropping it ends the thread that accepts connections.
pub struct Listener {
    accepted: mpsc::UnboundedReceiver<Pipe>,
    closed: Event,
}

/// It has the methods of a `UnixStream` that the worker uses.
#[derive(Debug)]
pub struct Stream {
    pipe: Pipe,
    closed: Event,
    read_timeout: Mutex<Option<Duration>>,
    write_timeout: Mutex<Option<Duration>>,
}

#[derive(Debug)]
pub struct AsyncStream(NamedPipeClient);

impl SocketFolder {
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let metadata = path.symlink_metadata()?;
        let is_private = metadata.is_dir() && exposure(path, &metadata, true)?.is_none();
        Ok(is_private.then(|| Self(path.into())))
    }

    pub fn bind(&self, name: &str) -> io::Result<Listener> {
        let id = random_id()?;
        let pipe_name = format!("{NAME_PREFIX}{id}");
        let first = Pipe::create(&pipe_name, &private_security()?, true)?;
        let mut file = private_file().create_new(true).open(self.0.join(name))?;
        file.write_all(id.as_bytes())?;

        let (sender, accepted) = mpsc::unbounded_channel();
        let closed = Event::new()?;
        let stop = closed.clone();
        std::thread::Builder::new().spawn(move || accept(&pipe_name, first, &stop, &sender))?;
        Ok(Listener { accepted, closed })
    }

    pub fn connect(&self, name: &str) -> io::Result<Stream> {
        let id = std::fs::read_to_string(self.0.join(name))?;
        let pipe = Pipe::connect(&format!("{NAME_PREFIX}{id}"))?;
        // Anyone can take the name of a worker that has died.
        if security::read(pipe.as_handle())?.owner != user()? {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Stream::new(pipe)
    }
}

/// Passes on each connection, until nobody takes them any more.
fn accept(name: &str, mut waiting: Pipe, stop: &Event, accepted: &mpsc::UnboundedSender<Pipe>) {
    while !accepted.is_closed() {
        let connected = waiting.wait_for_client(Limit {
            stop,
            timeout: None,
        });
        // The next instance comes first, so that the name is never free.
        let next = private_security().and_then(|security| Pipe::create(name, &security, false));
        let Ok(next) = next else {
            std::thread::sleep(RETRY_PAUSE);
            continue;
        };
        let pipe = std::mem::replace(&mut waiting, next);
        if connected.is_ok() {
            let _ = accepted.send(pipe);
        }
    }
}

impl Listener {
    pub fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        let accepted = self.accepted.poll_recv(context);
        accepted.map(|pipe| Stream::new(pipe.ok_or(io::ErrorKind::BrokenPipe)?))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.accepted.close();
        self.closed.set();
    }
}

impl Stream {
    fn new(pipe: Pipe) -> io::Result<Self> {
        Ok(Self {
            pipe,
            closed: Event::new()?,
            read_timeout: Mutex::default(),
            write_timeout: Mutex::default(),
        })
    }

    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        *lock(&self.read_timeout) = timeout;
        Ok(())
    }

    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        *lock(&self.write_timeout) = timeout;
        Ok(())
    }

    /// Makes each call fail that waits, now or later.
    pub fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        self.closed.set();
        Ok(())
    }

    fn limited_by(&self, timeout: &Mutex<Option<Duration>>) -> Limited<'_> {
        let limit = Limit {
            stop: &self.closed,
            timeout: *lock(timeout),
        };
        Limited(&self.pipe, limit)
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.limited_by(&self.read_timeout).read(buffer)
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.limited_by(&self.write_timeout).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn into_async(stream: Stream) -> io::Result<AsyncStream> {
    stream.pipe.into_async().map(AsyncStream)
}

/// There is a pipe for each direction, because a program that waits to read a handle cannot write
/// to it meanwhile.
pub fn server_streams() -> io::Result<(Join<NamedPipeClient, NamedPipeClient>, [File; 2])> {
    let (to_server, stdin) = pipe_for_child()?;
    let (from_server, stdout) = pipe_for_child()?;
    Ok((tokio::io::join(from_server, to_server), [stdin, stdout]))
}

fn pipe_for_child() -> io::Result<(NamedPipeClient, File)> {
    let name = format!("{NAME_PREFIX}{}", random_id()?);
    let host_end = Pipe::create(&name, &private_security()?, true)?;
    let child_end = File::options().read(true).write(true).open(&name)?;
    Ok((host_end.into_async()?, child_end))
}

fn random_id() -> io::Result<String> {
    let bytes = colossus_core::journal::random::<16>().map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}

#[cfg(feature = "worker")]
impl tonic::transport::server::Connected for AsyncStream {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for AsyncStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for AsyncStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
