//! Linux and macOS.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::{Resource, getrlimit, setrlimit};
use tempfile::TempPath;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// What follows the processor in the target of this system's releases.
pub const RELEASE_SYSTEM: &str = if cfg!(target_os = "macos") {
    "apple-darwin"
} else {
    "unknown-linux-musl"
};

/// How the name of a script on `PATH` ends.
pub const SCRIPT_ENDING: &str = "";

/// The signals that ask a process to stop.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }
}

/// Prepares the terminal and a large enough stack, and runs the whole command.
pub fn run_main<T: Send + 'static>(main: fn() -> T) -> T {
    main()
}

/// Drops what has been typed and not read yet.
pub fn discard_typed_input() {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// Stops the process until its shell continues it.
pub fn suspend() {
    let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
}

/// Raises the soft limit on open files, since the usual 1,024 is too low for as many runs.
///
/// Commands inherit the new limit, and some of them try to close every descriptor below it, so it
/// stays far below the usual hard limit.
pub fn raise_descriptor_limit() {
    const WANTED: u64 = 20_480;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(WANTED, |hard| hard.min(WANTED));
    if limit.current.is_some_and(|soft| soft < wanted) {
        limit.current = Some(wanted);
        // If this is refused, the worker drives fewer runs at once.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

/// Lets every user run a file.
pub fn make_executable(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o755))
}

/// Puts a file in the place of the running program, which is in the same folder.
pub fn replace_program(program: &Path, new: TempPath) -> io::Result<()> {
    new.persist(program)?;
    File::open(program.parent().unwrap_or(program))?.sync_all()
}

/// Removes the running program.
pub fn remove_program(program: &Path) -> io::Result<()> {
    std::fs::remove_file(program)
}
