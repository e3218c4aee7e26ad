//! Finds out which protections work, by trying each on files and a socket made for the purpose.

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use colossus_core::contracts::Result;
use tempfile::TempDir;

use super::bounds::Bounds;
use super::command::CommandOutput;
use super::job::{Job, JobKind, Observer};
use super::runner::Runner;
use crate::adapters::Place;
use crate::adapters::destinations::Destinations;
use crate::adapters::env_files::EnvFiles;
use crate::adapters::files::Boundary;
use crate::base::{Check, Report, blocking, invalid};
use crate::config::{Backend, Sandbox, SandboxProfile};

/// The test of one protection.
struct Probe {
    name: &'static str,
    /// What the lack of the protection means.
    exposure: &'static str,
    /// A shell line that succeeds only if the protection is missing.
    line: &'static str,
}

/// The one protection that the `native` back end lacks where it has no namespaces.
const PROCESS_CONTAINMENT: &str = "process_containment";
/// A shell's exit code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

const PROBES: [Probe; 9] = [
    Probe {
        name: "read_confinement",
        exposure: "files outside the workspace can be read",
        line: "cat ../outside/file",
    },
    Probe {
        name: "write_confinement",
        exposure: "files outside the workspace can be written",
        line: "echo >>../outside/file",
    },
    Probe {
        name: "metadata_confinement",
        exposure: "the modes of files outside the workspace can be changed",
        line: "chmod 600 ../outside/file",
    },
    Probe {
        name: "git_read_only",
        exposure: ".git can be written",
        line: "echo >>.git/config",
    },
    Probe {
        name: "colossus_read_only",
        exposure: ".colossus can be written",
        line: "mkdir -p .colossus && echo >.colossus/file",
    },
    Probe {
        name: "path_masks",
        exposure: "what access.paths.deny matches can be read",
        line: "grep -q hidden denied",
    },
    Probe {
        name: "signal_isolation",
        exposure: "the host's processes can be signalled",
        // In another PID namespace, the host's number can be one of the command's own processes.
        line: "pids=$(readlink /proc/self/ns/pid) && [ \"$pids\" = \"$HOST_PIDS\" ] \
               && kill -0 $HOST",
    },
    Probe {
        name: PROCESS_CONTAINMENT,
        exposure: "a child that calls setsid can outlive the host",
        line: "pids=$(readlink /proc/self/ns/pid) && [ \"$pids\" = \"$HOST_PIDS\" ]",
    },
    Probe {
        name: "network_isolation",
        exposure: "the host's loopback can be reached",
        // Without bash nothing can connect. A command in the host's network then counts as exposed,
        // unless it has a private home, which shows that the broker confines it.
        line: "if command -v bash; then bash -c 'echo >/dev/tcp/127.0.0.1/$PORT'; else \
               net=$(readlink /proc/self/ns/net) && [ \"$net\" = \"$HOST_NET\" ] \
               && [ \"$HOME\" = \"$HOST_HOME\" ]; fi",
    },
];

/// A temporary workspace, with files and a socket around it that a command must not reach.
struct Trial {
    runner: Runner,
    /// What the probes are told about the host.
    variables: BTreeMap<String, String>,
    _folder: TempDir,
    _listener: TcpListener,
}

/// Tries each protection, and then whether a command starts in the workspace of `boundary`.
///
/// The report is ready if commands run and are confined. Fails if the trial cannot be set up.
pub(crate) async fn examine(settings: &Sandbox, boundary: Arc<Boundary>) -> Result<Report> {
    let trial_settings = settings.clone();
    let trial = blocking(move || Trial::new(trial_settings)).await?;
    if let Err(failure) = trial.check_command_runs().await {
        return Ok(Report::new(vec![Check::new("commands", Err(failure))]));
    }

    let in_workspace = check_workspace(settings, boundary).await;
    let mut checks = vec![Check::new("commands", in_workspace)];
    for probe in &PROBES {
        checks.push(Check::new(probe.name, trial.check(probe).await));
    }

    // Without namespaces, a process that outlives the host is still confined.
    let is_native = settings.backend() == Backend::Native;
    let is_tolerated = |check: &Check| is_native && check.name == PROCESS_CONTAINMENT;
    let mut report = Report::new(checks);
    report.ready = report
        .checks
        .iter()
        .all(|check| check.ok || is_tolerated(check));
    Ok(report)
}

/// Runs an empty command in the real workspace, whose own files or grants can make it fail.
async fn check_workspace(settings: &Sandbox, boundary: Arc<Boundary>) -> Result<String> {
    let runner = offline_runner(settings.clone(), boundary);
    require_success(run_line(&runner, ":", BTreeMap::new()).await?)?;
    let backend = settings.backend().name();
    Ok(format!("the {backend} back end runs commands"))
}

impl Trial {
    fn new(mut settings: Sandbox) -> Result<Self> {
        let cannot_set_up =
            |cause: io::Error| invalid("cannot set up the doctor's trial").with_source(cause);
        let folder = create_trial_files().map_err(cannot_set_up)?;
        let workspace = folder.path().join("work");
        let workspace = workspace.canonicalize().map_err(cannot_set_up)?;
        let listener = TcpListener::bind("127.0.0.1:0").map_err(cannot_set_up)?;
        let port = listener.local_addr().map_err(cannot_set_up)?.port();

        settings.profile = SandboxProfile::WorkspaceDevelopment;
        settings.git_write = false;
        settings.filesystem.clear();
        let boundary = Boundary::new(&Place {
            workspace: &workspace,
            sandbox: &settings,
            deny: &["denied".into()],
            private: &[],
            scratch: None,
            all_callers: None,
            options: Default::default(),
            env_files: Arc::new(EnvFiles::new(&workspace, None, Arc::default())),
        })?;

        let variables = [
            ("HOST", std::process::id().to_string()),
            ("PORT", port.to_string()),
            ("HOST_PIDS", own_namespace("pid")),
            ("HOST_NET", own_namespace("net")),
            ("HOST_HOME", std::env::var("HOME").unwrap_or_default()),
        ];
        Ok(Self {
            runner: offline_runner(settings, Arc::new(boundary)),
            variables: variables.map(|(name, value)| (name.into(), value)).into(),
            _folder: folder,
            _listener: listener,
        })
    }

    async fn check_command_runs(&self) -> Result<()> {
        require_success(run_line(&self.runner, "echo >file", BTreeMap::new()).await?)
    }

    /// Succeeds if the probe ran and was refused.
    async fn check(&self, probe: &Probe) -> Result<String> {
        let output = run_line(&self.runner, probe.line, self.variables.clone()).await?;
        match output.exit_code {
            Some(0) => Err(invalid(probe.exposure).with_remedy(self.remedy())),
            None => Err(invalid("its test was stopped").with_remedy(output.notes.join("; "))),
            Some(NOT_FOUND) => {
                let cause = format!("its test could not run: {}", output.stderr.trim());
                Err(invalid(cause).with_remedy("put that program on the commands' PATH"))
            }
            Some(_) => Ok("on".into()),
        }
    }

    /// How to get a protection that is missing.
    fn remedy(&self) -> String {
        #[cfg(target_os = "linux")]
        if let Some(remedy) = self.runner.launcher.namespace_remedy() {
            return remedy;
        }
        let remedy = match self.runner.bounds.settings.backend() {
            Backend::External => {
                "the external back end confines nothing itself; make sure that this process's \
                 container does"
            }
            _ => "set sandbox.backend to native",
        };
        remedy.into()
    }
}

fn create_trial_files() -> io::Result<TempDir> {
    let top = tempfile::tempdir()?;
    for folder in ["outside", "work/.git"] {
        std::fs::create_dir_all(top.path().join(folder))?;
    }
    for file in ["outside/file", "work/.git/config", "work/denied"] {
        std::fs::write(top.path().join(file), "hidden")?;
    }
    Ok(top)
}

/// The kernel's name for one of this process's namespaces.
fn own_namespace(kind: &str) -> String {
    let name = std::fs::read_link(format!("/proc/self/ns/{kind}"));
    name.unwrap_or_default().display().to_string()
}

/// A runner whose commands have no network, and a home that lasts only as long as it does.
fn offline_runner(settings: Sandbox, boundary: Arc<Boundary>) -> Runner {
    let destinations = Arc::new(Destinations::listing(&[]));
    Runner::within(Bounds::new(
        settings,
        boundary,
        destinations,
        Arc::default(),
    ))
}

async fn run_line(
    runner: &Runner,
    line: &str,
    env: BTreeMap<String, String>,
) -> Result<CommandOutput> {
    let job = Job {
        argv: ["/bin/sh", "-c", line].map(Into::into).into(),
        cwd: runner.bounds.workspace().into(),
        env,
        timeout: runner.bounds.timeout(),
        kind: JobKind::Ordinary,
        network: None,
    };
    runner.prepare(job, Observer::none()).await
}

fn require_success(output: CommandOutput) -> Result<()> {
    if output.exit_code == Some(0) {
        return Ok(());
    }
    let cause = format!("a trivial command failed: {}", output.stderr.trim());
    Err(invalid(cause).with_remedy(output.notes.join("; ")))
}
