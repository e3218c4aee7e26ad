//! Finds out which protections work, by trying each on files and a socket made for the purpose.

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use tempfile::TempDir;

use super::bounds::Bounds;
use super::command::CommandOutput;
use super::job::{Job, JobKind, Observer};
use super::probe::{Probe, Protection, REFUSED};
use super::runner::Runner;
use super::system;
use crate::adapters::Place;
use crate::adapters::destinations::Destinations;
use crate::adapters::env_files::EnvFiles;
use crate::adapters::files::Boundary;
use crate::base::{Check, Report, blocking, invalid};
use crate::config::{Backend, Sandbox, SandboxProfile};
use crate::platform::RealPath;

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
    checks.extend(trial.check_all().await);

    let is_native = settings.backend() == Backend::Native;
    let is_tolerated = |check: &Check| is_native && check.name == Protection::CONTAINMENT.name;
    let mut report = Report::new(checks);
    report.ready = report
        .checks
        .iter()
        .all(|check| check.ok || is_tolerated(check));
    Ok(report)
}

/// Fails unless commands run under these settings, and every protection holds.
pub(super) async fn prove(settings: Sandbox) -> Result<()> {
    let refusal = |cause: String| {
        let message = format!("the sandbox cannot confine a command here, so none is run: {cause}");
        Error::new(ErrorKind::Denied, message).with_remedy(
            "see `colossus sandbox doctor`; set sandbox.backend to external only if this machine is \
             confinement enough",
        )
    };
    let trial = blocking(move || Trial::new(settings)).await?;
    let runs = trial.check_command_runs().await;
    runs.map_err(|failure| refusal(failure.to_string()))?;
    let mut failed = trial.check_all().await;
    failed.retain(|check| !check.ok);
    if failed.is_empty() {
        return Ok(());
    }
    let faults: Vec<_> = failed.into_iter().map(|check| check.detail).collect();
    Err(refusal(faults.join("; ")))
}

/// Runs an empty command in the real workspace, whose own files or grants can make it fail.
async fn check_workspace(settings: &Sandbox, boundary: Arc<Boundary>) -> Result<String> {
    let runner = offline_runner(settings.clone(), boundary);
    require_success(run_line(&runner, "exit 0", BTreeMap::new()).await?)?;
    let backend = settings.backend().name();
    Ok(format!("the {backend} back end runs commands"))
}

impl Trial {
    fn new(mut settings: Sandbox) -> Result<Self> {
        let cannot_set_up =
            |cause: io::Error| invalid("cannot set up the doctor's trial").with_source(cause);
        let folder = create_trial_files().map_err(cannot_set_up)?;
        let workspace = folder.path().join("work");
        let workspace = workspace.real_path().map_err(cannot_set_up)?;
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

        let mut variables = system::probe_variables();
        variables.insert("HOST".into(), std::process::id().to_string());
        variables.insert("PORT".into(), port.to_string());
        Ok(Self {
            runner: offline_runner(settings, Arc::new(boundary)),
            variables,
            _folder: folder,
            _listener: listener,
        })
    }

    async fn check_command_runs(&self) -> Result<()> {
        require_success(run_line(&self.runner, system::CONTROL, BTreeMap::new()).await?)
    }

    async fn check_all(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        let probes: Vec<&Probe> = system::PROBES.iter().copied().flatten().collect();
        for probe in probes {
            checks.push(Check::new(probe.protection.name, self.check(probe).await));
        }
        checks
    }

    /// Succeeds if the probe ran and was refused.
    async fn check(&self, probe: &Probe) -> Result<String> {
        let output = run_line(&self.runner, probe.line, self.variables.clone()).await?;
        match output.exit_code {
            Some(0) => Err(invalid(probe.protection.exposure).with_remedy(self.remedy())),
            None => Err(invalid("its test was stopped").with_remedy(output.notes.join("; "))),
            Some(code) if REFUSED.contains(&code) => Ok("on".into()),
            Some(code) => {
                let cause = format!(
                    "its test could not run, and exited with {code}: {}",
                    output.stderr.trim()
                );
                Err(invalid(cause).with_remedy("put that program on the commands' PATH"))
            }
        }
    }

    /// How to get a protection that is missing.
    fn remedy(&self) -> String {
        if let Some(remedy) = self.runner.launcher.remedy() {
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
    for folder in ["outside", "work/.git", "work/folder"] {
        std::fs::create_dir_all(top.path().join(folder))?;
    }
    for file in [
        "outside/file",
        "work/.git/config",
        "work/denied",
        "work/folder/denied",
    ] {
        std::fs::write(top.path().join(file), "hidden")?;
    }
    Ok(top)
}

/// A runner whose commands have no network, and a home that lasts only as long as it does.
fn offline_runner(settings: Sandbox, boundary: Arc<Boundary>) -> Runner {
    let destinations = Arc::new(Destinations::listing(&[]));
    let mut bounds = Bounds::new(settings, boundary, destinations, Arc::default());
    bounds.is_trial = true;
    Runner::within(bounds)
}

async fn run_line(
    runner: &Runner,
    line: &str,
    env: BTreeMap<String, String>,
) -> Result<CommandOutput> {
    let job = Job {
        argv: system::probe_argv(line),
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

#[cfg(all(test, unix))]
#[tokio::test]
async fn a_sandbox_that_confines_nothing_is_not_proved() {
    let settings = serde_json::from_str(r#"{"backend": "external"}"#).unwrap();
    let refusal = prove(settings).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
    for protection in [Protection::READS, Protection::GIT, Protection::MASKS] {
        assert!(refusal.message().contains(protection.exposure), "{refusal}");
    }
}
