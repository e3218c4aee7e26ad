//! Reads a command's output, holds it to its limits, and ends its whole tree.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use super::tree;
use crate::adapters::process::capture::Capture;
use crate::adapters::process::{CommandOutput, Job, Observer, StopReason};
use crate::config::Sandbox;

/// How often cancellation and the limits are looked at.
const TICK: Duration = Duration::from_millis(25);

/// The host's ends: stdout, stderr and the wrapper's report, each until it closes, and the wrapper's lifeline.
pub(super) struct Pipes {
    readers: [Option<io::PipeReader>; 3],
    lifeline: io::PipeWriter,
    /// So that writing to the lifeline of a wrapper that has died raises no SIGPIPE in the host.
    _listener: io::PipeReader,
}

impl Pipes {
    /// Also returns the child's descriptors 0 to 4, numbered so that putting one in place cannot overwrite another.
    pub fn new(socket: Option<&OwnedFd>) -> io::Result<(Self, [OwnedFd; 5])> {
        let (out, err, lifeline, report) = (io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?);
        let high = |end: OwnedFd| rustix::io::fcntl_dupfd_cloexec(end, 10);
        let theirs = [
            high(socket.map_or_else(|| File::open("/dev/null").map(Into::into), OwnedFd::try_clone)?)?,
            high(socket.map_or(Ok(out.1.into()), OwnedFd::try_clone)?)?,
            high(err.1.into())?,
            high(lifeline.0.try_clone()?.into())?,
            high(report.1.into())?,
        ];
        Ok((Self { readers: [out.0, err.0, report.0].map(Some), lifeline: lifeline.1, _listener: lifeline.0 }, theirs))
    }

    /// Waits up to `wait`, hands each ready pipe's bytes to `take`, and says whether there were any.
    fn pump(&mut self, wait: Duration, buffer: &mut [u8], mut take: impl FnMut(usize, &[u8])) -> bool {
        let (open, mut polled): (Vec<_>, Vec<_>) = self
            .readers
            .iter()
            .enumerate()
            .filter_map(|(at, reader)| Some((at, PollFd::new(reader.as_ref()?, PollFlags::IN))))
            .unzip();
        let _ = poll(&mut polled, Timespec::try_from(wait).ok().as_ref());
        let ready: Vec<_> =
            open.into_iter().zip(polled).filter(|(_, polled)| !polled.revents().is_empty()).map(|(at, _)| at).collect();
        for &at in &ready {
            match self.readers[at].as_mut().map(|reader| reader.read(buffer)) {
                Some(Ok(count @ 1..)) => take(at, &buffer[..count]),
                Some(Err(cause)) if cause.kind() == io::ErrorKind::Interrupted => {}
                _ => self.readers[at] = None,
            }
        }
        !ready.is_empty()
    }
}

/// A running wrapper. Dropping it ends the tree and reaps it.
pub(super) struct Supervised {
    pid: Option<Pid>,
    pipes: Pipes,
    is_init: bool,
}

impl Supervised {
    pub fn new(pid: Pid, pipes: Pipes, is_init: bool) -> Self {
        Self { pid: Some(pid), pipes, is_init }
    }

    /// Lets the command start, and returns once nothing of it is running.
    pub fn watch(
        &mut self,
        limits: &Sandbox,
        job: &Job,
        observer: &Observer,
        cancelled: impl Fn() -> bool,
    ) -> CommandOutput {
        let _ = io::Write::write_all(&mut self.pipes.lifeline, b"\n");
        let mut streams = [(); 2].map(|()| Capture::new(limits.max_output_bytes as usize / 2));
        let (mut report, mut buffer) = (Vec::new(), vec![0; 64 * 1024]);
        let shown_to = Some(observer).filter(|_| !job.inspects);
        // A server is mostly idle, and watching it must be too.
        let (tick, least) = if job.serves.is_some() { (10 * TICK, Duration::from_secs(1)) } else { (TICK, TICK) };
        let (start, mut next_census) = (Instant::now(), least);
        let mut output = CommandOutput::default();
        while output.stopped.is_none() && !report.ends_with(b"\n") && self.pipes.readers[2].is_some() {
            self.pipes.pump(tick, &mut buffer, |at, bytes| match streams.get_mut(at) {
                Some(stream) => stream.push(bytes, shown_to),
                None => report.extend(bytes.iter().take(16_usize.saturating_sub(report.len()))),
            });
            let now = start.elapsed();
            if report.ends_with(b"\n") {
            } else if cancelled() {
                output.stopped = Some(StopReason::Cancelled);
            } else if now >= job.timeout {
                output.stopped = Some(StopReason::Timeout);
            } else if now >= next_census {
                output.stopped = self.over_limit(limits);
                // At most a twentieth of a core, however many processes the machine has.
                next_census = now + (20 * (start.elapsed() - now)).clamp(least, Duration::from_secs(1));
            }
        }
        let report = String::from_utf8_lossy(&report);
        output.exit_code = report.trim_end_matches(['+', '\n']).parse().ok().filter(|_| output.stopped.is_none());
        let nothing_left = self.is_init && output.exit_code.is_some() && !report.contains('+');
        let left = !nothing_left && (self.end() || self.is_init);
        // Bounded, because a process that escaped its group could go on writing.
        for _ in 0..64 {
            if !self.pipes.pump(Duration::ZERO, &mut buffer, |at, bytes| {
                streams.get_mut(at).into_iter().for_each(|stream| stream.push(bytes, shown_to))
            }) {
                break;
            }
        }
        output.notes.extend(match output.stopped {
            Some(StopReason::Timeout) => Some(format!(
                "it was ended after {} ms; timeout_ms can allow up to sandbox.timeoutMs",
                job.timeout.as_millis()
            )),
            Some(StopReason::Cancelled) => Some("it was ended part-way because the run was cancelled".into()),
            Some(StopReason::ProcessLimit) => Some(format!(
                "it was ended for having more than {} processes, which sandbox.maxProcesses sets",
                limits.max_processes
            )),
            Some(StopReason::MemoryLimit) => Some(format!(
                "it was ended for using more than {} bytes, which sandbox.maxMemoryBytes sets",
                limits.max_memory_bytes
            )),
            None if output.exit_code.is_none() => Some("it was killed by a signal to its whole process group".into()),
            None => left.then(|| "the processes that it left running in the background were ended".into()),
        });
        [output.stdout, output.stderr] = streams.map(|stream| stream.finish(observer));
        output
    }

    fn over_limit(&self, limits: &Sandbox) -> Option<StopReason> {
        let processes = tree::descendants(self.pid?);
        if processes.len() > limits.max_processes as usize + usize::from(!self.is_init) {
            return Some(StopReason::ProcessLimit);
        }
        tree::uses_more_than(&processes, limits.max_memory_bytes).then_some(StopReason::MemoryLimit)
    }

    /// Returns whether it found anything but the wrapper's own watcher. The death of an init takes its namespace along.
    fn end(&mut self) -> bool {
        let Some(pid) = self.pid.take() else { return false };
        let found = !self.is_init && tree::kill_descendants(pid) > 1;
        let _ = if self.is_init { kill_process(pid, Signal::KILL) } else { kill_process_group(pid, Signal::KILL) };
        while matches!(waitpid(Some(pid), WaitOptions::empty()), Err(rustix::io::Errno::INTR)) {}
        found
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.end();
    }
}
