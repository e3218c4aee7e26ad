//! Starts a command's process, inside a `/bin/sh` that wraps it.
//!
//! The wrapper holds the command back until it may run, and reports its exit code. It also keeps
//! the command from being PID 1 of a namespace, which would ignore most signals.
//!
//! The wrapper's descriptor 3 is its lifeline, a pipe from the host. Descriptor 4 takes its report.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::pipes::Pipes;
use crate::adapters::process::shared_network::Namespaces;

use super::supervise::Wrapper;
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::job::Job;
use crate::sys::spawn::{Step, spawn};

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

/// A command as the kernel is to start it.
#[derive(Default)]
pub(super) struct Launch {
    /// The `CLONE_NEW` flags of the namespaces that it gets.
    pub namespaces: i32,
    /// The namespaces that it shares with other commands.
    pub joined: Option<Arc<Namespaces>>,
    pub steps: Vec<Step>,
    pub argv: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    /// A server's stdin and stdout.
    pub server_socket: Option<Arc<OwnedFd>>,
    /// A hook's stdin.
    pub input: Option<Arc<str>>,
    /// The Landlock ruleset that the steps name, which must stay open until they have been taken.
    pub ruleset: Option<OwnedFd>,
}

/// A wrapper that has started, and waits for the permit to run its command.
pub(super) struct Launched {
    pub wrapper: Wrapper,
    /// The descriptors that the steps made for the host, in their order.
    pub descriptors: Vec<OwnedFd>,
}

impl Launch {
    /// The launch of a job with no confinement.
    pub fn unconfined(bounds: &Bounds, job: &Job) -> io::Result<Self> {
        let mut env = bounds.inherited_variables();
        if job.server().is_some() {
            // A server gets only those of the declared variables that it names itself.
            for name in bounds
                .settings
                .environment
                .iter()
                .filter(|name| *name != "PATH")
            {
                env.remove(OsStr::new(name));
            }
        }
        // Such a hook is the user's own program, and may need their desktop.
        if job.is_exempt() {
            env.extend(std::env::vars_os());
        }
        if job.is_inspection() {
            env.insert("PATH".into(), bounds.trusted_path());
        }
        for (name, value) in &job.env {
            env.insert(name.into(), value.into());
        }
        Ok(Self {
            steps: vec![Step::EnterFolder(c_string(&job.cwd)?)],
            argv: job.argv.iter().map(Into::into).collect(),
            env,
            server_socket: job.server().map(|server| server.socket.clone()),
            input: job.hook().map(|hook| hook.input.clone()),
            ..Self::default()
        })
    }

    /// Starts the wrapper. Fails if the kernel refuses any step.
    pub fn start(mut self) -> io::Result<Launched> {
        let (pipes, child_ends) = Pipes::new(self.server_socket.as_deref(), self.input.as_deref())?;
        let is_init = self.namespaces != 0;
        self.steps.push(Step::NewSession);
        self.steps.push(Step::Descriptors(
            child_ends.each_ref().map(AsRawFd::as_raw_fd),
        ));
        if !is_init {
            self.steps.push(Step::AdoptOrphans);
        }

        let body = if is_init {
            SCRIPT_AS_INIT
        } else {
            SCRIPT_WITHOUT_NAMESPACE
        };
        let script = format!("{WAIT_FOR_PERMIT}; {body}");
        let shell = ["/bin/sh", "-c", &script, "sh"].map(OsString::from);
        let argv: Vec<_> = shell
            .iter()
            .chain(&self.argv)
            .map(c_string)
            .collect::<Result<_, _>>()?;
        let env: Vec<_> = self
            .env
            .into_iter()
            .map(|(name, value)| c_string([name, value].join(OsStr::new("="))))
            .collect::<Result<_, _>>()?;

        let joined: Vec<_> = self
            .joined
            .iter()
            .flat_map(|shared| [shared.user.as_fd(), shared.network.as_fd()])
            .collect();
        let child = spawn(&joined, self.namespaces, &self.steps, &argv, &env)?;
        Ok(Launched {
            wrapper: Wrapper::new(child.pid, pipes, is_init),
            descriptors: child.descriptors,
        })
    }
}

/// Converts text for a system call. Fails if it holds a NUL.
pub(super) fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}
