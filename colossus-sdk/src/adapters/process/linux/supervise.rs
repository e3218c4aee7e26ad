//! Reads a command's output, holds it to its limits, and ends its whole process tree.

use std::time::{Duration, Instant};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use super::pipes::{Pipes, Stream};
use super::tree;
use crate::adapters::process::capture::Capture;
use crate::adapters::process::command::{CommandOutput, StopReason};
use crate::adapters::process::job::{Job, Observer};
use crate::config::Sandbox;

/// How often a command is looked at.
const COMMAND_PACE: Pace = Pace {
    tick: Duration::from_millis(25),
    min_sample_interval: Duration::from_millis(25),
};
/// How often a server is. A server is mostly idle, and watching it must be too.
const SERVER_PACE: Pace = Pace {
    tick: Duration::from_millis(250),
    min_sample_interval: MAX_SAMPLE_INTERVAL,
};
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// The pause after a sample is this many times what it took. Sampling then uses about a twentieth
/// of a core, however many processes the machine has.
const PAUSE_PER_SAMPLE: u32 = 20;
const BUFFER_BYTES: usize = 64 * 1024;
const MAX_REPORT_BYTES: usize = 16;
/// How often output is read after the command has ended. This is bounded, because a process that
/// escaped its group could go on writing.
const MAX_FINAL_READS: usize = 64;

/// The running shell that wraps a command. Dropping it ends the whole tree, and reaps the shell.
pub(super) struct Wrapper {
    pid: Pid,
    pipes: Pipes,
    /// Whether it is PID 1 of a namespace, whose processes all end with it.
    is_init: bool,
    is_reaped: bool,
}

struct Pace {
    /// The longest wait before cancellation and the timeout are looked at.
    tick: Duration,
    /// The shortest time between two samples of the processes and their memory.
    min_sample_interval: Duration,
}

/// All that has been read from a wrapper.
struct Received<'a> {
    stdout: Capture,
    stderr: Capture,
    /// The exit code, a `+` if processes were left running, and a newline.
    report: Vec<u8>,
    /// Who is shown the output as it comes.
    live_observer: Option<&'a Observer>,
}

impl Wrapper {
    pub fn new(pid: Pid, pipes: Pipes, is_init: bool) -> Self {
        Self {
            pid,
            pipes,
            is_init,
            is_reaped: false,
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the command start, and returns once nothing of it is running.
    pub fn watch(
        &mut self,
        limits: &Sandbox,
        job: &Job,
        observer: &Observer,
        is_cancelled: impl FnMut() -> bool,
    ) -> CommandOutput {
        self.pipes.send_permit();
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut received = Received::new(limits, job, observer);
        let stopped = self.wait(limits, job, &mut buffer, &mut received, is_cancelled);
        let exit_code = match stopped {
            Some(_) => None,
            None => received.exit_code(),
        };

        // An init that has nothing left exits by itself, and is reaped later.
        let is_all_gone = self.is_init && exit_code.is_some() && !received.report.contains(&b'+');
        let mut had_leftovers = false;
        if !is_all_gone {
            had_leftovers = self.end() || self.is_init;
        }
        for _ in 0..MAX_FINAL_READS {
            let receive = |stream, bytes: &[u8]| received.push(stream, bytes);
            if !self.pipes.read(Duration::ZERO, &mut buffer, receive) {
                break;
            }
        }

        let note = match (stopped, exit_code) {
            (Some(reason), _) => Some(describe_stop(reason, limits, job)),
            (None, None) => Some("it was killed by a signal to its whole process group".into()),
            (None, Some(_)) if had_leftovers => {
                Some("the processes that it left running in the background were ended".into())
            }
            (None, Some(_)) => None,
        };
        CommandOutput {
            exit_code,
            stopped,
            background_id: None,
            notes: note.into_iter().collect(),
            stdout: received.stdout.finish(observer),
            stderr: received.stderr.finish(observer),
        }
    }

    /// Reads until the command has ended by itself, or must be stopped. Returns the reason to stop.
    fn wait(
        &mut self,
        limits: &Sandbox,
        job: &Job,
        buffer: &mut [u8],
        received: &mut Received<'_>,
        mut is_cancelled: impl FnMut() -> bool,
    ) -> Option<StopReason> {
        let pace = if job.is_long_lived() {
            SERVER_PACE
        } else {
            COMMAND_PACE
        };
        let started = Instant::now();
        let mut next_sample = started + pace.min_sample_interval;
        while self.pipes.is_open(Stream::Report) {
            self.pipes.read(pace.tick, buffer, |stream, bytes| {
                received.push(stream, bytes)
            });
            if received.report.ends_with(b"\n") {
                break;
            }
            if is_cancelled() {
                return Some(StopReason::Cancelled);
            }
            let now = Instant::now();
            if now - started >= job.timeout {
                return Some(StopReason::Timeout);
            }
            if now >= next_sample {
                if let Some(reason) = self.exceeded_limit(limits) {
                    return Some(reason);
                }
                let pause = PAUSE_PER_SAMPLE * now.elapsed();
                next_sample = now + pause.clamp(pace.min_sample_interval, MAX_SAMPLE_INTERVAL);
            }
        }
        None
    }

    fn exceeded_limit(&self, limits: &Sandbox) -> Option<StopReason> {
        let processes = tree::descendants(self.pid);
        if processes.len() > limits.max_processes as usize + self.own_processes() {
            return Some(StopReason::ProcessLimit);
        }
        tree::uses_more_than(&processes, limits.max_memory_bytes).then_some(StopReason::MemoryLimit)
    }

    /// How many of its descendants are not the command's. One that is no init has a watcher.
    fn own_processes(&self) -> usize {
        usize::from(!self.is_init)
    }

    /// Kills the whole tree and reaps the wrapper. Returns whether any process of the command's was
    /// found. None is looked for below an init, whose death takes its namespace along.
    fn end(&mut self) -> bool {
        if self.is_reaped {
            return false;
        }
        let mut has_found_processes = false;
        if self.is_init {
            let _ = kill_process(self.pid, Signal::KILL);
        } else {
            has_found_processes = tree::kill_descendants(self.pid) > self.own_processes();
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
        let _ = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
        self.is_reaped = true;
        has_found_processes
    }
}

impl Drop for Wrapper {
    fn drop(&mut self) {
        self.end();
    }
}

impl<'a> Received<'a> {
    fn new(limits: &Sandbox, job: &Job, observer: &'a Observer) -> Self {
        let background = job.background();
        let limit_per_stream = limits.max_output_bytes as usize / 2;
        Self {
            stdout: Capture::new(limit_per_stream, background.map(|job| job.stdout.clone())),
            stderr: Capture::new(limit_per_stream, background.map(|job| job.stderr.clone())),
            report: Vec::new(),
            live_observer: (!job.is_inspection()).then_some(observer),
        }
    }

    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Stdout => self.stdout.push(bytes, self.live_observer),
            Stream::Stderr => self.stderr.push(bytes, self.live_observer),
            Stream::Report => {
                self.report.extend(bytes);
                self.report.truncate(MAX_REPORT_BYTES);
            }
        }
    }

    fn exit_code(&self) -> Option<i32> {
        let report = str::from_utf8(&self.report).ok()?;
        report.trim_end_matches(['+', '\n']).parse().ok()
    }
}

/// The note that says why a command was stopped, and which setting decides that.
fn describe_stop(reason: StopReason, limits: &Sandbox, job: &Job) -> String {
    match reason {
        StopReason::Timeout if job.background().is_some() => format!(
            "it was ended after {} ms; timeout_ms can allow up to sandbox.backgroundTimeoutMs",
            job.timeout.as_millis()
        ),
        StopReason::Timeout if job.hook().is_some() => format!(
            "it was ended after its timeoutMs of {}",
            job.timeout.as_millis()
        ),
        StopReason::Cancelled if job.background().is_some() => "it was stopped".into(),
        StopReason::Timeout => format!(
            "it was ended after {} ms; timeout_ms can allow up to sandbox.timeoutMs",
            job.timeout.as_millis()
        ),
        StopReason::Cancelled => "it was ended part-way because the run was cancelled".into(),
        StopReason::ProcessLimit => format!(
            "it was ended for having more than {} processes, which sandbox.maxProcesses sets",
            limits.max_processes
        ),
        StopReason::MemoryLimit => format!(
            "it was ended for using more than {} bytes, which sandbox.maxMemoryBytes sets",
            limits.max_memory_bytes
        ),
    }
}
