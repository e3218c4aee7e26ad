//! One command to be run, and who waits for it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind};
use colossus_core::gateway::{Call, Redactor};

/// A command, with all that is needed to start it.
#[derive(Clone)]
pub(super) struct Job {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// The variables that are set over the inherited ones.
    pub env: BTreeMap<String, String>,
    pub timeout: Duration,
    pub kind: JobKind,
}

/// What a command is for, which decides what it may reach.
#[derive(Clone)]
pub(super) enum JobKind {
    /// A command of a model, a host tool or the user.
    Ordinary,
    /// Colossus's own read of the repository. It can write nothing and has no network. Denied
    /// paths are not masked for it, because the tool filters them out of its output.
    Inspection,
    /// A server, which runs for as long as it is wanted.
    #[cfg_attr(
        not(feature = "mcp"),
        expect(dead_code, reason = "only MCP has servers")
    )]
    Server(ServerJob),
}

/// What a server has beyond an ordinary command.
#[derive(Clone)]
pub(super) struct ServerJob {
    /// The socket that is its stdin and stdout.
    #[cfg(unix)]
    pub socket: Arc<std::os::fd::OwnedFd>,
    /// Set when the server is to be ended.
    pub should_stop: Arc<AtomicBool>,
    /// Its own files, each with whether it may write there.
    pub paths: Vec<(PathBuf, bool)>,
}

/// The tool call that waits for a command, and the secrets to keep out of its output.
#[derive(Clone)]
pub(super) struct Observer {
    pub redactor: Arc<Redactor>,
    pub call: Option<Call>,
}

impl Job {
    pub fn is_inspection(&self) -> bool {
        matches!(self.kind, JobKind::Inspection)
    }

    pub fn server(&self) -> Option<&ServerJob> {
        match &self.kind {
            JobKind::Server(server) => Some(server),
            JobKind::Ordinary | JobKind::Inspection => None,
        }
    }

    /// Whether this is a server that has been told to stop.
    pub fn is_stopped(&self) -> bool {
        self.server()
            .is_some_and(|server| server.should_stop.load(Ordering::Relaxed))
    }
}

impl Observer {
    pub fn of(call: &Call) -> Self {
        Self {
            redactor: call.redactor().clone(),
            call: Some(call.clone()),
        }
    }

    /// The observer for output that Colossus reads itself. No configured secret is redacted in it.
    pub fn none() -> Self {
        Self {
            redactor: Arc::default(),
            call: None,
        }
    }

    /// Whether the run that waits for the command has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.call
            .as_ref()
            .is_some_and(|call| call.cancellation().is_cancelled())
    }
}

/// The error for a command whose sandbox or process could not be made.
pub(super) fn cannot_start(cause: std::io::Error) -> Error {
    // An older kernel lacks `close_range`, or its flag.
    let remedy = match cause.kind() {
        std::io::ErrorKind::Unsupported | std::io::ErrorKind::InvalidInput => {
            "commands need Linux 5.11 or later; the sandbox doctor shows what works on this machine"
        }
        _ => "the sandbox doctor shows what works on this machine",
    };
    Error::new(ErrorKind::Tool, "the command could not be started")
        .with_source(cause)
        .with_remedy(remedy)
}
