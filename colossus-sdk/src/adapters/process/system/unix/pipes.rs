//! The pipes between the host and a command's wrapper.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use crate::adapters::process::job::Job;
use crate::adapters::process::supervise::{BUFFER_BYTES, Stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The lowest number that a descriptor for the child gets in the host.
const FIRST_HIGH_DESCRIPTOR: i32 = 10;

/// What the host reads from a wrapper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Channel {
    Output(Stream),
    /// The line in which the wrapper gives the command's exit code.
    Report,
}

/// The host's ends of a wrapper's pipes.
pub(in crate::adapters::process::system) struct Pipes {
    /// The streams that have not been closed yet.
    readers: Vec<(Channel, PipeReader)>,
    /// A line on this lets the command start. The wrapper ends the command when it closes.
    lifeline: PipeWriter,
    /// Kept so that writing to the lifeline of a wrapper that has died raises no SIGPIPE.
    _lifeline_reader: PipeReader,
    buffer: Vec<u8>,
}

impl Pipes {
    /// Makes the pipes, and also returns what are to be the child's descriptors 0 to 4. A server's
    /// stdin and stdout are its own streams, and a hook's stdin holds its input.
    pub fn new(job: &Job) -> io::Result<(Self, [OwnedFd; 5])> {
        let streams = job.server().map(|server| &*server.streams);
        let (stdout_reader, stdout_writer) = io::pipe()?;
        let (stderr_reader, stderr_writer) = io::pipe()?;
        let (report_reader, report_writer) = io::pipe()?;
        let (lifeline_reader, lifeline) = io::pipe()?;

        let stdin = high_copy(job.open_stdin()?.as_fd())?;
        let stdout = streams.map_or(stdout_writer.as_fd(), |[_, stdout]| stdout.as_fd());
        let child_ends = [
            stdin,
            high_copy(stdout)?,
            high_copy(stderr_writer.as_fd())?,
            high_copy(lifeline_reader.as_fd())?,
            high_copy(report_writer.as_fd())?,
        ];
        let pipes = Self {
            readers: vec![
                (Channel::Output(Stream::Stdout), stdout_reader),
                (Channel::Output(Stream::Stderr), stderr_reader),
                (Channel::Report, report_reader),
            ],
            lifeline,
            _lifeline_reader: lifeline_reader,
            buffer: vec![0; BUFFER_BYTES],
        };
        Ok((pipes, child_ends))
    }

    /// Lets the wrapper start its command.
    pub fn send_permit(&mut self) {
        let _ = self.lifeline.write_all(b"\n");
    }

    pub(super) fn is_open(&self, stream: Channel) -> bool {
        self.readers.iter().any(|(open, _)| *open == stream)
    }

    /// Waits up to `timeout`, reads once from each stream that is ready, and gives the bytes to
    /// `receive`. Returns whether any stream was ready.
    pub(super) fn read(
        &mut self,
        timeout: Duration,

        mut receive: impl FnMut(Channel, &[u8]),
    ) -> bool {
        let ready = self.wait(timeout);
        let buffer = &mut self.buffer[..];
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
    fn wait(&self, timeout: Duration) -> Vec<Channel> {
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
