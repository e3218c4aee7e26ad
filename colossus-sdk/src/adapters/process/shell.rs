use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::gateway::{Call, Operation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Job, Observer, Runner};
use crate::adapters::{blocking, to_json};
use crate::config::{Backend, Mode, Sandbox, SandboxProfile};
use crate::{ActionClass, Error, ErrorKind, Result, Tool};

/// A command for [`Cx::run`](crate::Cx::run). It serializes as the arguments of `shell.run`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Command {
    /// A line for /bin/sh.
    command: Option<String>,
    /// Instead of command: a program and its arguments, with no shell.
    argv: Option<Vec<String>>,
    /// Default: the workspace.
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    #[schemars(range(min = 1))]
    timeout_ms: Option<u64>,
}

impl Command {
    /// A line for `/bin/sh`. Never splice untrusted text into it: use [`argv`](Self::argv) or [`env`](Self::env).
    pub fn shell(line: impl Into<String>) -> Self {
        Self { command: Some(line.into()), ..Self::default() }
    }

    /// A program and its arguments, which no shell interprets.
    pub fn argv(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: Some(words.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// Runs in this folder instead of the workspace.
    pub fn cwd(mut self, folder: impl Into<String>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.get_or_insert_default().insert(name.into(), value.into());
        self
    }

    /// Allows less time than `sandbox.timeoutMs`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout_ms = Some(timeout.as_millis().try_into().unwrap_or(u64::MAX).max(1));
        self
    }
}

/// What came of a command. It is the JSON result of `shell.run`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandOutput {
    /// As a shell gives it, so 128 plus the number of a fatal signal. `None` if it was stopped.
    pub exit_code: Option<i32>,
    /// Why Colossus ended it, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<StopReason>,
    /// What the runtime has to say, such as that the sandbox refused something and which setting would allow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Its output. Past the limit, both ends are kept and the cut is stated.
    pub stdout: String,
    /// Its error output, likewise.
    pub stderr: String,
}

/// Why a command's whole process tree was ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// Its time ran out.
    Timeout,
    /// Its run was cancelled.
    Cancelled,
    /// It passed `sandbox.maxProcesses`.
    ProcessLimit,
    /// It passed `sandbox.maxMemoryBytes`.
    MemoryLimit,
}

pub(super) fn tool(runner: Arc<Runner>) -> Tool {
    let description = "Run a command, with no stdin or terminal. Whatever it leaves running is ended when it exits.";
    Tool::staged(ActionClass::Execution, "shell.run", "shell.run", description, move |command: Command| {
        blocking(move || {
            let (job, preview) = plan(&runner, command)?;
            let resource = job.cwd.to_string_lossy().into_owned();
            // The sandbox is built while the intent is committed, and the command waits inside it for the permit.
            let (early, warm) = tokio::sync::oneshot::channel();
            let (own_runner, own_job) = (runner.clone(), job.clone());
            let warm_up = move |call: Call| {
                drop(
                    early.send(
                        own_runner
                            .slots
                            .clone()
                            .try_acquire_owned()
                            .ok()
                            .map(|slot| (slot, own_runner.ready(own_job, Observer::of(&call)))),
                    ),
                )
            };
            let operation = Operation::new(job, async move |permit, call| {
                let job = permit.into_request();
                to_json(&match warm.await.ok().flatten() {
                    Some((_slot, ready)) => ready.await?,
                    None => runner.run_for(job, &call).await?,
                })
            });
            Ok(operation.warming_up(warm_up).touching([resource]).reviewable(true).with_preview(async { Ok(preview) }))
        })
    })
}

/// Returns the job, and all of it as an approver is shown it.
fn plan(runner: &Runner, Command { command, argv, cwd, env, timeout_ms }: Command) -> Result<(Job, String)> {
    let invalid =
        |cause: &str| Error::new(ErrorKind::InvalidToolCall, format!("the arguments of shell.run are wrong: {cause}"));
    let (argv, line) = match (command.filter(|line| !line.trim().is_empty()), argv.filter(|argv| !argv.is_empty())) {
        (Some(line), None) => (vec!["/bin/sh".into(), "-c".into(), line.clone()], line),
        (None, Some(argv)) => (argv.clone(), argv.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")),
        _ => return Err(invalid("give either command or argv")),
    };
    let env = env.unwrap_or_default();
    if !env.keys().all(|name| crate::config::is_variable_name(name))
        || argv.iter().chain(env.values()).any(|text| text.contains('\0'))
    {
        return Err(invalid("a variable's name is not a plain word, or some text holds a NUL"));
    }
    let cwd = runner.boundary.clone().resolve(cwd.as_deref().unwrap_or("."), Mode::Read)?.path;
    if !cwd.is_dir() {
        return Err(Error::new(ErrorKind::Tool, format!("{} is not a folder", runner.boundary.display(&cwd))));
    }
    let exports: String = env.iter().map(|(name, value)| format!("export {name}={}\n", quoted(value))).collect();
    let preview =
        format!("# {}\ncd {}\n{exports}{line}\n", confinement(&runner.settings), quoted(&cwd.to_string_lossy()));
    let timeout = timeout_ms.map_or(Duration::MAX, Duration::from_millis).min(runner.timeout());
    Ok((Job { argv, cwd, env, timeout, inspects: false, serves: None }, preview))
}

/// An approval is for a command under these bounds, and for none under wider ones.
fn confinement(sandbox: &Sandbox) -> String {
    if matches!(sandbox.backend(), Backend::DangerFullAccess | Backend::External) {
        return format!("sandbox {}: not confined", sandbox.backend().name());
    }
    let workspace = (sandbox.profile == SandboxProfile::WorkspaceDevelopment).then(|| "the workspace".to_owned());
    let roots =
        sandbox.filesystem.iter().filter(|grant| grant.mode == Mode::Write).map(|grant| format!("{:?}", grant.root));
    let writes: Vec<_> = workspace.into_iter().chain(sandbox.git_write.then(|| ".git".into())).chain(roots).collect();
    let listed = |items: &[String]| if items.is_empty() { "nothing".into() } else { items.join(", ") };
    format!(
        "sandbox {}: writes {}; reaches {}",
        sandbox.backend().name(),
        listed(&writes),
        listed(&sandbox.network_destinations)
    )
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}
