//! The tool `shell.run`.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::{Call, Operation};
use tokio::sync::oneshot;

use super::bounds::Bounds;
use super::command::{Command, CommandOutput};
use super::job::{Job, JobKind, Observer};
use super::runner::Runner;
use crate::base::{Tool, blocking, is_variable_name, to_json};
use crate::config::{Backend, Mode, Sandbox, SandboxProfile};

const DESCRIPTION: &str = "Run a command, with no stdin or terminal. \
                           Whatever it leaves running is ended when it exits.";

/// A command whose arguments have been checked.
struct CheckedCommand {
    job: Job,
    /// The whole command and its bounds, as an approver is shown them.
    preview: String,
}

pub(super) fn tool(runner: Arc<Runner>) -> Tool {
    let stage = move |command: Command| {
        blocking(move || {
            let checked = check(&runner.bounds, command)?;
            Ok(operation(runner, checked))
        })
    };
    Tool::staged(
        ActionClass::Execution,
        "shell.run",
        "shell.run",
        DESCRIPTION,
        stage,
    )
}

/// The effect that runs a command once the gateway permits it.
fn operation(runner: Arc<Runner>, command: CheckedCommand) -> Operation {
    let CheckedCommand { job, preview } = command;
    let resource = job.cwd.to_string_lossy().into_owned();
    let identity = identity(&job);

    // If a slot is free, the sandbox is built while the intent is committed. The command waits
    // inside it for the permit.
    let (send_prepared, prepared) = oneshot::channel();
    let warm_up = {
        let runner = runner.clone();
        let job = job.clone();
        move |call: Call| {
            if let Some(slot) = runner.try_take_slot() {
                let _ = send_prepared.send((slot, runner.prepare(job, Observer::of(&call))));
            }
        }
    };
    let operation = Operation::new(job, async move |permit, call| {
        let job = permit.into_request();
        let output = match prepared.await {
            Ok((_slot, command)) => command.await?,
            Err(_) => runner.run(job, &call, Observer::of(&call)).await?,
        };
        report_failure(&output, &call);
        to_json(&output)
    });
    operation
        .identified_by(&identity)
        .warming_up(warm_up)
        .touching([resource])
        .reviewable(true)
        .with_preview(async { Ok(preview) })
}

/// The text by which the gateway recognises the same command again, whatever its timeout.
fn identity(job: &Job) -> String {
    let words: Vec<_> = job.argv.iter().map(|word| word.trim()).collect();
    format!("{:?}", (words, &job.cwd, &job.env))
}

fn report_failure(output: &CommandOutput, call: &Call) {
    match output.exit_code {
        Some(0) => {}
        Some(code) => call.report_failure(format!("the command exited with {code}")),
        None => call.report_failure("the command was stopped"),
    }
}

/// Turns the tool's arguments into a job. Fails if they are malformed, or `cwd` is out of bounds.
fn check(bounds: &Bounds, command: Command) -> Result<CheckedCommand> {
    let line = command.command.filter(|line| !line.trim().is_empty());
    let words = command.argv.filter(|words| !words.is_empty());
    let shown_line = match (&line, &words) {
        (Some(line), None) => line.clone(),
        (None, Some(words)) => join_quoted(words),
        _ => return Err(wrong_arguments("give either command or argv")),
    };
    let argv = words.unwrap_or_else(|| vec!["/bin/sh".into(), "-c".into(), shown_line.clone()]);

    let env = command.env.unwrap_or_default();
    let has_plain_names = env.keys().all(|name| is_variable_name(name));
    let has_nul = argv
        .iter()
        .chain(env.values())
        .any(|text| text.contains('\0'));
    if !has_plain_names || has_nul {
        let cause = "a variable's name is not a plain word, or some text holds a NUL";
        return Err(wrong_arguments(cause));
    }

    let given_cwd = command.cwd.as_deref().unwrap_or(".");
    let cwd = bounds.boundary.clone().resolve(given_cwd, Mode::Read)?.path;
    if !cwd.is_dir() {
        let cause = format!("{} is not a folder", bounds.boundary.display(&cwd));
        return Err(Error::new(ErrorKind::Tool, cause));
    }

    let asked_timeout = command
        .timeout_ms
        .map_or(Duration::MAX, Duration::from_millis);
    let job = Job {
        argv,
        cwd,
        env,
        timeout: asked_timeout.min(bounds.timeout()),
        kind: JobKind::Ordinary,
    };
    let preview = preview(&bounds.settings, &job, &shown_line);
    Ok(CheckedCommand { job, preview })
}

fn wrong_arguments(cause: &str) -> Error {
    let message = format!("the arguments of shell.run are wrong: {cause}");
    Error::new(ErrorKind::InvalidToolCall, message)
}

/// Writes a job as a shell script, below a comment that states its bounds.
fn preview(sandbox: &Sandbox, job: &Job, line: &str) -> String {
    let confinement = describe_confinement(sandbox);
    let cwd = quote(&job.cwd.to_string_lossy());
    let exports: String = job
        .env
        .iter()
        .map(|(name, value)| format!("export {name}={}\n", quote(value)))
        .collect();
    format!("# {confinement}\ncd {cwd}\n{exports}{line}\n")
}

/// Says what a command can write and reach. An approval covers this text, and so does not hold
/// for the same command under wider bounds.
fn describe_confinement(sandbox: &Sandbox) -> String {
    let backend = sandbox.backend();
    if matches!(backend, Backend::DangerFullAccess | Backend::External) {
        return format!("sandbox {}: not confined", backend.name());
    }
    let mut writable = Vec::new();
    if sandbox.profile == SandboxProfile::WorkspaceDevelopment {
        writable.push("the workspace".into());
    }
    if sandbox.git_write {
        writable.push(".git".into());
    }
    for grant in &sandbox.filesystem {
        if grant.mode == Mode::Write {
            writable.push(format!("{:?}", grant.root));
        }
    }
    format!(
        "sandbox {}: writes {}; reaches {}",
        backend.name(),
        list_or_nothing(&writable),
        list_or_nothing(&sandbox.network_destinations)
    )
}

fn list_or_nothing(items: &[String]) -> String {
    if items.is_empty() {
        return "nothing".into();
    }
    items.join(", ")
}

fn join_quoted(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
    quoted.join(" ")
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}
