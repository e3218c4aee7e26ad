//! The `/bin/sh` that wraps each command.
//!
//! The wrapper holds the command back until it may run, and reports its exit code. It also keeps
//! the command from being PID 1 of a namespace, which would ignore most signals.
//!
//! The wrapper's descriptor 3 is its lifeline, a pipe from the host. Descriptor 4 takes its report.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use super::pipes::{Channel, Pipes};
use crate::adapters::process::command::StopReason;
use crate::adapters::process::supervise::{ProcessTree, Stream};
use crate::config::Sandbox;

/// The start of both scripts. Nothing runs until a line comes on the lifeline.
const WAIT_FOR_PERMIT: &str = "read _ <&3 || exit";
/// The script for a wrapper that is PID 1. It adds a `+` to its report if any process is left, and
/// its exit ends them all. A path cannot be taken for a builtin, so that needs no subshell.
const SCRIPT_AS_INIT: &str = r#"case $1 in /*) "$@" 3<&- 4>&-;; *) (exec "$@" 3<&- 4>&-);; esac
s=$?; kill -0 -1 2>/dev/null && s=$s+; echo $s >&4"#;
/// The script for a wrapper without a PID namespace.
const SCRIPT_WITHOUT_NAMESPACE: &str = concat!(
    // The lifeline closes when the host dies, and this watcher then ends the process group.
    "{ read _; kill -KILL 0; } <&3 >&- 2>&- 4>&- & ",
    r#"(exec "$@" 3<&- 4>&-); echo $? >&4; "#,
    // The wrapper stays, so that what the command left running is still below it.
    "read _ <&3",
);

const MAX_REPORT_BYTES: usize = 16;
/// How often the tree is killed again, for the processes that forked meanwhile.
const MAX_KILL_ROUNDS: usize = 100;
const KILL_PAUSE: Duration = Duration::from_micros(200);

/// A system's list of its processes.
pub(in crate::adapters::process::system) trait ProcessTable {
    /// The live processes that `root` has started, and that those have started.
    fn descendants(&self, root: Pid) -> Vec<Process>;

    /// A process's memory, with each shared page divided among the processes that share it.
    fn proportional_bytes(&self, process: &Process) -> u64;
}

/// A live process.
pub(in crate::adapters::process::system) struct Process {
    pub pid: i32,
    pub resident_bytes: u64,
}

/// Picks the descendants of `root` from pairs of a parent's id and a process.
pub(in crate::adapters::process::system) fn descendants_among<T>(
    processes: impl Iterator<Item = (i32, T)>,
    root: Pid,
    pid_of: impl Fn(&T) -> i32,
) -> Vec<T> {
    let mut children_by_parent: HashMap<i32, Vec<T>> = HashMap::new();
    for (parent, process) in processes {
        children_by_parent.entry(parent).or_default().push(process);
    }
    let mut children_of = |pid| children_by_parent.remove(&pid).unwrap_or_default();
    let mut descendants = children_of(root.as_raw_pid());
    let mut next = 0;
    while let Some(process) = descendants.get(next) {
        descendants.extend(children_of(pid_of(process)));
        next += 1;
    }
    descendants
}

/// A running wrapper. Dropping it ends the whole tree, and reaps the wrapper.
pub(in crate::adapters::process::system) struct Wrapper {
    pub pid: Pid,
    pipes: Pipes,
    table: &'static dyn ProcessTable,
    /// Whether it is PID 1 of a namespace, whose processes all end with it.
    is_init: bool,
    is_reaped: bool,
    /// The exit code, a `+` if processes were left running, and a newline.
    report: Vec<u8>,
}

impl Wrapper {
    /// The program and arguments of a wrapper, to which the command's are added.
    pub fn argv(is_init: bool) -> [OsString; 4] {
        let body = if is_init {
            SCRIPT_AS_INIT
        } else {
            SCRIPT_WITHOUT_NAMESPACE
        };
        ["/bin/sh", "-c", &format!("{WAIT_FOR_PERMIT}; {body}"), "sh"].map(OsString::from)
    }

    pub fn new(pid: Pid, pipes: Pipes, is_init: bool, table: &'static dyn ProcessTable) -> Self {
        Self {
            pid,
            pipes,
            table,
            is_init,
            is_reaped: false,
            report: Vec::new(),
        }
    }

    /// How many of its descendants are not the command's. One that is no init has a watcher.
    fn own_processes(&self) -> usize {
        usize::from(!self.is_init)
    }

    /// Whether the processes together use more than `limit` bytes of memory.
    fn uses_more_than(&self, processes: &[Process], limit: u64) -> bool {
        let resident = processes.iter().map(|process| process.resident_bytes);
        // That sum counts a shared page many times. This one does not, but is slow to read.
        let proportional = processes
            .iter()
            .map(|process| self.table.proportional_bytes(process));
        resident.sum::<u64>() > limit && proportional.sum::<u64>() > limit
    }

    /// Kills every descendant, and returns how many there were at first.
    fn kill_descendants(&self) -> usize {
        let mut processes = self.table.descendants(self.pid);
        let first_count = processes.len();
        for _ in 0..MAX_KILL_ROUNDS {
            let mut has_killed = false;
            for pid in processes
                .iter()
                .filter_map(|process| Pid::from_raw(process.pid))
            {
                has_killed |= kill_process(pid, Signal::KILL).is_ok();
            }
            if !has_killed {
                break;
            }
            std::thread::sleep(KILL_PAUSE);
            processes = self.table.descendants(self.pid);
        }
        first_count
    }

    /// Kills the whole tree and reaps the wrapper. Returns whether any process of the command's was
    /// left. None is looked for below an init, whose death takes its namespace along.
    fn kill(&mut self) -> bool {
        let mut had_processes = true;
        if self.is_init {
            let _ = kill_process(self.pid, Signal::KILL);
        } else {
            had_processes = self.kill_descendants() > self.own_processes();
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
        let _ = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
        self.is_reaped = true;
        had_processes
    }
}

impl ProcessTree for Wrapper {
    fn release(&mut self) {
        self.pipes.send_permit();
    }

    fn read(&mut self, timeout: Duration, receive: &mut dyn FnMut(Stream, &[u8])) -> bool {
        self.pipes.read(timeout, |channel, bytes| match channel {
            Channel::Output(stream) => receive(stream, bytes),
            Channel::Report => {
                self.report.extend(bytes);
                self.report.truncate(MAX_REPORT_BYTES);
            }
        })
    }

    fn has_exited(&self) -> bool {
        self.report.ends_with(b"\n") || !self.pipes.is_open(Channel::Report)
    }

    fn exit_code(&self) -> Option<i32> {
        let report = str::from_utf8(&self.report).ok()?;
        report.trim_end_matches(['+', '\n']).parse().ok()
    }

    fn exceeded_limit(&self, limits: &Sandbox) -> Option<StopReason> {
        let processes = self.table.descendants(self.pid);
        if processes.len() > limits.max_processes as usize + self.own_processes() {
            return Some(StopReason::ProcessLimit);
        }
        self.uses_more_than(&processes, limits.max_memory_bytes)
            .then_some(StopReason::MemoryLimit)
    }

    fn end(&mut self) -> bool {
        // An init that has nothing left exits by itself, and is reaped later.
        let is_all_gone =
            self.is_init && self.exit_code().is_some() && !self.report.contains(&b'+');
        !is_all_gone && self.kill()
    }
}

impl Drop for Wrapper {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.kill();
        }
    }
}
