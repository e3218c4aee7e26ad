//! The pipes between the host and a command's wrapper.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};

/// The lowest number that a descriptor for the child gets in the host.
const FIRST_HIGH_DESCRIPTOR: i32 = 10;

/// What the host reads from a wrapper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Stdout,
    Stderr,
    /// The line in which the wrapper gives the command's exit code.
    Report,
}

/// The host's ends of a wrapper's pipes.
pub(super) struct Pipes {
    /// The streams that have not been closed yet.
    readers: Vec<(Stream, PipeReader)>,
    /// A line on this lets the command start. The wrapper ends the command when it closes.
    lifeline: PipeWriter,
    /// Kept so that writing to the lifeline of a wrapper that has died raises no SIGPIPE.
    _lifeline_reader: PipeReader,
}

impl Pipes {
    /// Makes the pipes, and also returns what are to be the child's descriptors 0 to 4. A server's
    /// stdin and stdout are `server_socket`, and a hook's stdin holds `input`.
    pub fn new(
        server_socket: Option<&OwnedFd>,
        input: Option<&str>,
    ) -> io::Result<(Self, [OwnedFd; 5])> {
        let (stdout_reader, stdout_writer) = io::pipe()?;
        let (stderr_reader, stderr_writer) = io::pipe()?;
        let (report_reader, report_writer) = io::pipe()?;
        let (lifeline_reader, lifeline) = io::pipe()?;

        let stdin = match (server_socket, input) {
            (Some(socket), _) => high_copy(socket.as_fd())?,
            (None, Some(text)) => high_copy(file_in_memory(text)?.as_fd())?,
            (None, None) => high_copy(File::open("/dev/null")?.as_fd())?,
        };
        let stdout = server_socket.map_or(stdout_writer.as_fd(), AsFd::as_fd);
        let child_ends = [
            stdin,
            high_copy(stdout)?,
            high_copy(stderr_writer.as_fd())?,
            high_copy(lifeline_reader.as_fd())?,
            high_copy(report_writer.as_fd())?,
        ];
        let pipes = Self {
            readers: vec![
                (Stream::Stdout, stdout_reader),
                (Stream::Stderr, stderr_reader),
                (Stream::Report, report_reader),
            ],
            lifeline,
            _lifeline_reader: lifeline_reader,
        };
        Ok((pipes, child_ends))
    }

    /// Lets the wrapper start its command.
    pub fn send_permit(&mut self) {
        let _ = self.lifeline.write_all(b"\n");
    }

    pub fn is_open(&self, stream: Stream) -> bool {
        self.readers.iter().any(|(open, _)| *open == stream)
    }

    /// Waits up to `timeout`, reads once from each stream that is ready, and gives the bytes to
    /// `receive`. Returns whether any stream was ready.
    pub fn read(
        &mut self,
        timeout: Duration,
        buffer: &mut [u8],
        mut receive: impl FnMut(Stream, &[u8]),
    ) -> bool {
        let ready = self.wait(timeout);
        self.readers.retain_mut(|(stream, reader)| {
            if !ready.contains(stream) {
                return true;
            }
            match reader.read(buffer) {
                Ok(0) => false,
                Ok(count) => {
                    receive(*stream, &buffer[..count]);
                    true
                }
                Err(cause) => cause.kind() == io::ErrorKind::Interrupted,
            }
        });
        !ready.is_empty()
    }

    /// Waits up to `timeout`, and returns the streams that have bytes or have been closed.
    fn wait(&self, timeout: Duration) -> Vec<Stream> {
        let mut polled: Vec<_> = self
            .readers
            .iter()
            .map(|(_, reader)| PollFd::new(reader, PollFlags::IN))
            .collect();
        let _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
        self.readers
            .iter()
            .zip(polled)
            .filter(|(_, polled)| !polled.revents().is_empty())
            .map(|((stream, _), _)| *stream)
            .collect()
    }
}

/// Copies a descriptor to a high number, so that putting one of the child's in its place cannot
/// overwrite another.
fn high_copy(descriptor: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(
        descriptor,
        FIRST_HIGH_DESCRIPTOR,
    )?)
}

/// Makes a file that holds a text. Unlike a pipe, it needs nobody to go on writing.
fn file_in_memory(text: &str) -> io::Result<File> {
    let file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all_at(text.as_bytes(), 0)?;
    Ok(file)
}
