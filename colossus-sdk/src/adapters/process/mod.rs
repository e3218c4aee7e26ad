//! Runs commands, under whichever back end the configuration names.

mod capture;
mod doctor;
mod git;
#[cfg(target_os = "linux")]
mod hints;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod repository;
#[cfg(feature = "mcp")]
pub(crate) mod server;
mod shell;
mod toolchains;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use colossus_core::gateway::{Call, Redactor};
pub(crate) use doctor::examine;
pub use shell::{Command, CommandOutput, StopReason};
use tokio::sync::Semaphore;
use toolchains::Toolchains;

use super::destinations::Destinations;
use super::files::Boundary;
use super::{Offer, Place};
use crate::compose::Group;
use crate::config::{Mode, Sandbox};
use crate::{Error, ErrorKind, Result};

pub(super) fn tools(runner: &Arc<Runner>) -> Vec<Offer> {
    let tools = [shell::tool, git::status, git::diff, git::show];
    tools.iter().map(|tool| Offer::in_group(Group::Shell, tool(runner.clone()))).collect()
}

/// What all of a workspace's commands share.
pub(crate) struct Runner {
    settings: Sandbox,
    boundary: Arc<Boundary>,
    destinations: Arc<Destinations>,
    /// Where the private home and temporary folder are kept. Without one they last as long as this runner.
    kept_in: Option<PathBuf>,
    scratch: OnceLock<layout::Scratch>,
    toolchains: OnceLock<Toolchains>,
    #[cfg(target_os = "linux")]
    kernel: linux::Kernel,
    slots: Arc<Semaphore>,
}

/// One command.
#[derive(Clone)]
struct Job {
    argv: Vec<String>,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    timeout: Duration,
    /// Our own read of the repository: it gets no write and no network, and filters denied paths itself.
    inspects: bool,
    serves: Option<Serving>,
}

/// What makes a command a server, which runs for as long as it is wanted.
#[derive(Clone)]

struct Serving {
    /// Its stdin and stdout.
    #[cfg(unix)]
    socket: Arc<std::os::fd::OwnedFd>,
    stop: Arc<std::sync::atomic::AtomicBool>,
    /// Its own files, each with whether it may write there.
    paths: Vec<(PathBuf, bool)>,
}

/// Who is waiting for a command.
#[derive(Clone)]
struct Observer {
    redactor: Arc<Redactor>,
    call: Option<Call>,
}

impl Observer {
    fn of(call: &Call) -> Self {
        Self { redactor: call.redactor().clone(), call: Some(call.clone()) }
    }
}

impl Runner {
    pub fn new(place: &Place<'_>, boundary: Arc<Boundary>, destinations: Arc<Destinations>) -> Self {
        let settings = place.sandbox.clone();
        Self {
            slots: Arc::new(Semaphore::new(settings.max_concurrency as usize)),
            settings,
            boundary,
            destinations,
            kept_in: place.scratch.clone(),
            scratch: OnceLock::new(),
            toolchains: OnceLock::new(),
            #[cfg(target_os = "linux")]
            kernel: linux::Kernel::default(),
        }
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(self.settings.timeout_ms)
    }

    async fn run_for(self: &Arc<Self>, job: Job, call: &Call) -> Result<CommandOutput> {
        let not_started = || Error::new(ErrorKind::Cancelled, "the run was cancelled before the command started");
        let slot = call.cancellation().run_until_cancelled(self.slots.acquire()).await;
        let _slot = slot.and_then(Result::ok).ok_or_else(not_started)?;
        self.ready(job, Observer::of(call)).await
    }

    /// Starts to build the command's sandbox at once. The command itself starts only when the future is polled.
    #[cfg(target_os = "linux")]
    fn ready(self: &Arc<Self>, job: Job, observer: Observer) -> impl Future<Output = Result<CommandOutput>> + use<> {
        linux::ready(self.clone(), job, observer)
    }

    #[cfg(not(target_os = "linux"))]
    fn ready(self: &Arc<Self>, _: Job, _: Observer) -> std::future::Ready<Result<CommandOutput>> {
        std::future::ready(Err(Error::new(
            ErrorKind::Denied,
            format!("the {} back end cannot run commands on {}", self.settings.backend().name(), std::env::consts::OS),
        )
        .with_remedy("run Colossus on Linux")))
    }

    /// A cleared environment, plus PATH, HOME, the locale and the declared names.
    fn inherited(&self) -> BTreeMap<OsString, OsString> {
        let passes = |name: &str| {
            matches!(name, "PATH" | "HOME" | "LANG" | "LANGUAGE" | "TZ")
                || name.starts_with("LC_")
                || self.settings.environment.iter().any(|own| own == name)
        };
        let mut variables: BTreeMap<_, _> =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passes)).collect();
        variables.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
        variables.extend(self.toolchains().variables.iter().map(|(name, value)| (name.into(), value.into())));
        variables
    }

    /// PATH without the folders that tools can write, for the programs that Colossus starts for itself.
    fn trusted_path(&self) -> OsString {
        let Boundary { workspace, roots, isolated, .. } = &*self.boundary;
        let granted = roots.iter().filter(|root| *isolated && root.mode == Mode::Write).map(|root| &root.path);
        let writable: Vec<_> = granted.chain([workspace]).filter(|folder| folder.parent().is_some()).collect();
        let is_safe = |path: &Path| !writable.iter().any(|folder| path.starts_with(folder));
        let all = std::env::var_os("PATH").unwrap_or_default();
        // Every folder on the way counts, because a link in a writable one can be pointed elsewhere.
        let trusted = std::env::split_paths(&all).filter(|entry| {
            entry.is_absolute() && entry.ancestors().all(|part| part.canonicalize().is_ok_and(|real| is_safe(&real)))
        });
        std::env::join_paths(trusted.chain(["/usr/bin".into()])).unwrap_or_else(|_| "/usr/bin".into())
    }

    fn toolchains(&self) -> &Toolchains {
        self.toolchains.get_or_init(Toolchains::on_path)
    }
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Tool, "the command could not be started")
        .with_source(cause)
        .with_remedy("the sandbox doctor shows what works on this machine")
}

/// Where a command with a file system of its own finds its private home.
const SANDBOX_HOME: &str = "/colossus/home";
