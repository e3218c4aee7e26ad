//! `colossus worker`: runs, inspects and stops the workspace's worker, and enrolls applications.

use std::path::PathBuf;
use std::time::Duration;

use colossus_sdk::operations::replies::WorkerReply;
use colossus_sdk::worker::{Enrollment, KeyringEntry, Worker, WorkerStatus};
use colossus_sdk::{ApprovalMode, Colossus, ErrorKind, Result, Scope};

use super::api;
use super::common::follow::follow_work;
use crate::args::{Global, one_of};
use crate::interrupts::Interrupts;
use crate::output::{Exit, Format, Output, fields, or_blank};
use crate::platform::raise_descriptor_limit;
use crate::terminal::note;
use crate::workspace::warn;

/// How long a worker whose store has failed waits before each try to open it again.
const REOPEN_DELAY: Duration = Duration::from_secs(1);

const NO_WORKER: &str = "no worker is running";

/// The scopes that an application can be granted.
pub(super) const SCOPES: &[&str] = &[
    "runs:execute",
    "runs:read",
    "runs:control",
    "prompts:respond",
    "approvals:respond",
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verb"))]
#[command(group = clap::ArgGroup::new("grant").multiple(true).requires("enroll_application")
    .conflicts_with_all(["once", "status", "shutdown", "revoke_credential"]))]
pub struct Arguments {
    /// Do all that is queued or due, and exit
    #[arg(long, group = "verb", conflicts_with = "public_api_dir")]
    once: bool,
    /// Serve one program by JSON-RPC on stdin and stdout, until stdin ends
    #[arg(long, group = "verb", conflicts_with_all = ["public_api_dir", "grant", "max_runs"])]
    stdio: bool,
    /// Describe the running worker; exits 1 if there is none
    #[arg(long, group = "verb")]
    status: bool,
    /// Stop the running worker gracefully, and wait for that
    #[arg(long, group = "verb")]
    shutdown: bool,
    /// The most queued runs to drive at once
    #[arg(long, value_name = "COUNT", default_value_t = 1024)]
    max_runs: usize,
    /// Serve the gRPC API, and publish it in this absolute directory
    #[arg(long, value_name = "PATH")]
    public_api_dir: Option<PathBuf>,
    /// Give an application a bearer, while no worker is running
    #[arg(long, value_name = "app:ID", group = "verb")]
    #[arg(requires_all = ["public_api_dir", "scope", "role"])]
    #[arg(requires_all = ["credential_keyring_service", "credential_keyring_account"])]
    enroll_application: Option<String>,
    /// One of its scopes; may be repeated
    #[arg(long, group = "grant", value_parser = one_of::<Scope>(SCOPES))]
    scope: Vec<Scope>,
    /// One of its model roles; may be repeated
    #[arg(long, group = "grant")]
    role: Vec<String>,
    /// One of its tools, of which it otherwise has none; may be repeated
    #[arg(long, group = "grant", value_name = "EXACT_TOOL_NAME")]
    tool: Vec<String>,
    /// The keyring entry for the bearer, which is never printed
    #[arg(long, group = "grant", value_name = "SERVICE")]
    credential_keyring_service: Option<String>,
    /// That entry's account
    #[arg(long, group = "grant", value_name = "ACCOUNT")]
    credential_keyring_account: Option<String>,
    /// Replace the application's bearer in that entry, and revoke the old one
    #[arg(long, group = "grant")]
    replace_credential: bool,
    /// Revoke a credential, while no worker is running
    #[arg(long, value_name = "ID", group = "verb", requires = "public_api_dir")]
    revoke_credential: Option<String>,
}

impl Arguments {
    /// Whether these options ask for a worker that takes up queued work.
    pub fn drives_queue(&self) -> bool {
        let manages_applications =
            self.enroll_application.is_some() || self.revoke_credential.is_some();
        !(self.stdio || self.status || self.shutdown || manages_applications)
    }

    /// Returns the workspace's worker, set up as these options ask.
    fn worker(&self, colossus: Colossus) -> Worker {
        let worker = colossus.worker().max_runs(self.max_runs);
        match &self.public_api_dir {
            Some(folder) => worker.public_api(folder),
            None => worker,
        }
    }
}

pub async fn execute(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    if arguments.status {
        return show_status(&arguments, global, output).await;
    }
    if arguments.shutdown {
        return shut_down(&arguments, global, output).await;
    }
    if let Some(application) = &arguments.enroll_application {
        return enroll(application, &arguments, global, output).await;
    }
    if let Some(id) = &arguments.revoke_credential {
        let worker = arguments.worker(open_offline(global).await?);
        worker.revoke(id).await?;
        let reply = serde_json::json!({"credential_id": id, "revoked": true});
        return output.show(&reply, |_| format!("revoked {id}"));
    }

    raise_descriptor_limit();
    if arguments.stdio {
        api::serve_stdio(global).await
    } else if arguments.once {
        work_once(&arguments, global, output).await
    } else {
        serve(&arguments, global, output).await
    }
}

async fn show_status(arguments: &Arguments, global: &Global, output: Output) -> Result<Exit> {
    let worker = arguments.worker(connect(global).await?);
    let status = worker.status().await?;
    let is_running = status.is_some();
    let text = status.as_ref().map_or(NO_WORKER.into(), describe_status);
    let exit = output.show(&WorkerReply::new(status, is_running), |_| text)?;
    Ok(exit.or_failed_unless(is_running))
}

fn describe_status(status: &WorkerStatus) -> String {
    fields([
        ("workspace", status.workspace.display().to_string()),
        ("process", status.pid.to_string()),
        ("approvals", status.approval_mode.to_string()),
        ("sandbox", status.sandbox_backend.clone()),
        ("active", status.active.to_string()),
        ("public API", or_blank(status.endpoint.as_ref())),
    ])
}

async fn shut_down(arguments: &Arguments, global: &Global, output: Output) -> Result<Exit> {
    let worker = arguments.worker(connect(global).await?);
    let last_status = worker.shutdown().await?;
    let text = match &last_status {
        Some(status) => format!("worker {} has stopped", status.pid),
        None => NO_WORKER.into(),
    };
    output.show(&WorkerReply::new(last_status, false), |_| text)
}

/// Grants an application what the options list, and puts its bearer in the keyring.
async fn enroll(
    application: &str,
    arguments: &Arguments,
    global: &Global,
    output: Output,
) -> Result<Exit> {
    let mut enrollment = Enrollment::new(application)
        .scopes(arguments.scope.clone())
        .roles(&arguments.role)
        .tools(&arguments.tool);
    if arguments.replace_credential {
        enrollment = enrollment.replacing();
    }
    // The parser requires both with an enrollment.
    let entry = KeyringEntry::new(
        or_blank(arguments.credential_keyring_service.as_ref()),
        or_blank(arguments.credential_keyring_account.as_ref()),
    );

    let worker = arguments.worker(open_offline(global).await?);
    let enrolled = worker.enroll(enrollment, entry).await?;
    output.show(&enrolled, |enrolled| {
        let replaced = or_blank(enrolled.replaced_credential_id.as_ref());
        fields([
            ("application", enrolled.application_id.clone()),
            ("credential", enrolled.credential_id.clone()),
            ("instance", enrolled.instance_id.clone()),
            ("certificate sha256", enrolled.certificate_sha256.clone()),
            ("replaced", replaced),
        ])
    })
}

async fn work_once(arguments: &Arguments, global: &Global, output: Output) -> Result<Exit> {
    let worker = arguments.worker(global.builder().await?);
    let counts = follow_work(|| worker.once(), false, output).await?;
    output.show(&counts, |counts| {
        format!(
            "{} runs, {} jobs, {} workflow runs",
            counts.runs, counts.jobs, counts.workflow_runs
        )
    })
}

/// Serves until it is stopped. When its store fails, it opens the workspace again.
async fn serve(arguments: &Arguments, global: &Global, output: Output) -> Result<Exit> {
    let mut colossus = global.builder_with_mode(ApprovalMode::Ask).await?;
    let mut interrupts = Interrupts::listen();
    warn(&colossus.effective().warnings);
    // This format keeps the runs' text off stdout, even at a terminal.
    let quiet = Output::new(Format::Json);
    loop {
        let worker = arguments.worker(colossus);
        match follow_work(|| worker.serve(), false, quiet).await {
            Ok(()) => return output.show(&WorkerReply::new(None, false), |_| String::new()),
            Err(error) if error.kind() == ErrorKind::Storage => {
                let cause = error.message();
                note(&format!("warning: {cause}; opening the workspace again"));
            }
            Err(error) => return Err(error),
        }
        match reopen(global, &mut interrupts).await? {
            Some(reopened) => colossus = reopened,
            None => return Ok(Exit::Done),
        }
    }
}

/// Tries to open the workspace until its store is back. Returns `None` if it is interrupted first.
async fn reopen(global: &Global, interrupts: &mut Interrupts) -> Result<Option<Colossus>> {
    loop {
        tokio::select! {
            biased;
            () = interrupts.next() => return Ok(None),
            () = tokio::time::sleep(REOPEN_DELAY) => {}
        }
        match global.builder_with_mode(ApprovalMode::Ask).await {
            Ok(colossus) => return Ok(Some(colossus)),
            Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Busy) => {
                note(&format!("warning: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
}

/// Connects to the worker or, if there is none, opens the workspace only to read.
async fn connect(global: &Global) -> Result<Colossus> {
    global.builder().read_only().prefer_worker().await
}

/// Opens the workspace for this process alone. Fails if any other has it open.
async fn open_offline(global: &Global) -> Result<Colossus> {
    match global.builder().offline().await {
        Err(error) if error.kind() == ErrorKind::Busy => {
            Err(error.with_remedy("stop the worker, and every other command, first"))
        }
        opened => opened,
    }
}
