//! One command to be run, and who waits for it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind};
use colossus_core::gateway::{Call, Redactor};

use super::bounds::Bounds;
use super::shared_network::SharedNetwork;
use super::unread::Unread;
use crate::config::Backend;
use crate::platform;

/// A command, with all that is needed to start it.
#[derive(Clone)]
pub(super) struct Job {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// The variables that are set over the inherited ones.
    pub env: BTreeMap<String, String>,
    pub timeout: Duration,
    pub kind: JobKind,
    /// The network that it shares with other commands, if it has none of its own.
    pub network: Option<Arc<SharedNetwork>>,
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
    /// A command that goes on after its call has returned.
    Background(BackgroundJob),
    /// A program of the configuration's or a plugin's that runs as a hook.
    Hook(HookJob),
}

/// What a background command has beyond an ordinary one.
#[derive(Clone, Default)]
pub(super) struct BackgroundJob {
    /// Set when the command is to be ended.
    pub should_stop: Arc<AtomicBool>,
    pub stdout: Arc<Unread>,
    pub stderr: Arc<Unread>,
}

/// What a hook has beyond an ordinary command.
#[derive(Clone)]
pub(super) struct HookJob {
    /// The text on its stdin.
    pub input: Arc<str>,
    /// False if it runs outside the sandbox.
    pub is_confined: bool,
    /// True if it has the home of the caller's commands, with their package caches.
    pub has_callers_home: bool,
    /// Its own files, each with whether it may write there.
    pub paths: Vec<(PathBuf, bool)>,
}

/// What a server has beyond an ordinary command.
#[derive(Clone)]
pub(super) struct ServerJob {
    /// Its stdin and stdout.
    pub streams: Arc<[File; 2]>,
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
    /// The id of the caller for whom the command runs.
    pub caller: Option<String>,
}

impl Job {
    pub fn is_inspection(&self) -> bool {
        matches!(self.kind, JobKind::Inspection)
    }

    pub fn server(&self) -> Option<&ServerJob> {
        match &self.kind {
            JobKind::Server(server) => Some(server),
            _ => None,
        }
    }

    pub fn background(&self) -> Option<&BackgroundJob> {
        match &self.kind {
            JobKind::Background(background) => Some(background),
            _ => None,
        }
    }

    pub fn hook(&self) -> Option<&HookJob> {
        match &self.kind {
            JobKind::Hook(hook) => Some(hook),
            _ => None,
        }
    }

    /// Opens its stdin.
    pub fn open_stdin(&self) -> io::Result<File> {
        match &self.kind {
            JobKind::Server(server) => server.streams[0].try_clone(),
            JobKind::Hook(hook) => hook.input_file(),
            _ => File::open(platform::NULL_DEVICE),
        }
    }

    /// Whether it outlasts the call that starts it.
    pub fn is_long_lived(&self) -> bool {
        matches!(self.kind, JobKind::Server(_) | JobKind::Background(_))
    }

    /// Whether the configuration has it run outside the sandbox.
    pub fn is_exempt(&self) -> bool {
        self.hook().is_some_and(|hook| !hook.is_confined)
    }

    /// The back end that runs it.
    pub fn backend(&self, bounds: &Bounds) -> Backend {
        if self.is_exempt() {
            Backend::DangerFullAccess
        } else {
            bounds.settings.backend()
        }
    }

    /// The paths that it sees beyond what any command does, each with whether it may write there.
    pub fn own_paths(&self) -> &[(PathBuf, bool)] {
        match &self.kind {
            JobKind::Server(server) => &server.paths,
            JobKind::Hook(hook) => &hook.paths,
            _ => &[],
        }
    }

    /// Whether it has been told to stop.
    pub fn is_stopped(&self) -> bool {
        match &self.kind {
            JobKind::Server(ServerJob { should_stop, .. })
            | JobKind::Background(BackgroundJob { should_stop, .. }) => {
                should_stop.load(Ordering::Relaxed)
            }
            _ => false,
        }
    }
}

impl HookJob {
    /// Makes a file with no name that holds the input. Unlike a pipe, it needs nobody to go on
    /// writing.
    fn input_file(&self) -> io::Result<File> {
        let mut file = platform::unnamed_file()?;
        file.write_all(self.input.as_bytes())?;
        file.rewind()?;
        Ok(file)
    }
}

impl Observer {
    pub fn of(call: &Call) -> Self {
        Self {
            call: Some(call.clone()),
            ..Self::detached(call)
        }
    }

    /// The observer for a command that the call neither shows as it runs, nor cancels.
    pub fn detached(call: &Call) -> Self {
        Self {
            redactor: call.redactor().clone(),
            call: None,
            caller: Some(call.caller().id().into()),
        }
    }

    /// The observer for output that Colossus reads itself. No configured secret is redacted in it.
    pub fn none() -> Self {
        Self {
            redactor: Arc::default(),
            call: None,
            caller: None,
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
    Error::new(ErrorKind::Tool, "the command could not be started")
        .with_source(cause)
        .with_remedy("the sandbox doctor shows what works on this machine")
}
