use std::path::PathBuf;
use std::time::Duration;

use colossus_sdk::worker::{Enrollment, KeyringEntry, Worker, WorkerStatus};
use colossus_sdk::{ApprovalMode, Colossus, ErrorKind, Result, Scope};
use serde_json::json;

use super::follow::underway;
use crate::args::{Format, Global, one_of};
use crate::interrupts::Interrupts;
use crate::output::{Exit, Output, fields, or_blank};
use crate::terminal::note;

const SCOPES: &[&str] = &["runs:execute", "runs:read", "runs:control", "prompts:respond", "approvals:respond"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verb"))]
#[command(group = clap::ArgGroup::new("grant").multiple(true).requires("enroll_application")
    .conflicts_with_all(["once", "status", "shutdown", "revoke_credential"]))]
pub struct Arguments {
    /// Do all that is queued or due, and exit
    #[arg(long, group = "verb", conflicts_with = "public_api_dir")]
    once: bool,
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
    #[arg(long, value_name = "app:ID", group = "verb", requires_all = ["public_api_dir", "scope", "role", "credential_keyring_service", "credential_keyring_account"])]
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

pub async fn execute(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    let worker = |colossus: Colossus| {
        arguments.public_api_dir.iter().fold(colossus.worker().max_runs(arguments.max_runs), Worker::public_api)
    };
    let open = |mode| global.builder_in(mode);
    if arguments.status || arguments.shutdown {
        let found = worker(global.builder().read_only().prefer_worker().await?);
        let status = if arguments.shutdown { found.shutdown().await } else { found.status().await }?;
        return show(status, arguments.shutdown, output);
    } else if let Some(application) = &arguments.enroll_application {
        let enrollment =
            Enrollment::new(application).scopes(arguments.scope.clone()).roles(&arguments.role).tools(&arguments.tool);
        let entry = KeyringEntry::new(
            or_blank(arguments.credential_keyring_service.as_ref()),
            or_blank(arguments.credential_keyring_account.as_ref()),
        );
        let enrolled = worker(offline(global).await?)
            .enroll(if arguments.replace_credential { enrollment.replacing() } else { enrollment }, entry)
            .await?;
        return output.show(&enrolled, |one| {
            let ids = [
                ("application", &one.application_id),
                ("credential", &one.credential_id),
                ("instance", &one.instance_id),
                ("certificate sha256", &one.certificate_sha256),
            ];
            fields(
                [
                    &ids.map(|(name, id)| (name, id.clone()))[..],
                    &[("replaced", or_blank(one.replaced_credential_id.as_ref()))],
                ]
                .concat(),
            )
        });
    } else if let Some(id) = &arguments.revoke_credential {
        worker(offline(global).await?).revoke(id).await?;
        return output.show(&json!({"credential_id": id, "revoked": true}), |_| format!("revoked {id}"));
    } else if arguments.once {
        let worker = worker(open(ApprovalMode::Deny).await?);
        let drained = underway(|| worker.once(), false, output).await?;
        return output.show(&drained, |all| {
            format!("{} runs, {} jobs, {} workflow runs", all.runs, all.jobs, all.workflow_runs)
        });
    }

    let (mut colossus, mut interrupts) = (open(ApprovalMode::Ask).await?, Interrupts::listen());
    crate::workspace::warn(&colossus.effective().warnings);
    loop {
        let serving = worker(colossus);
        match underway(|| serving.serve(), false, Output::new(Format::Json)).await {
            Err(error) if error.kind() == ErrorKind::Storage => {
                note(&format!("warning: {}; opening the workspace again", error.message()))
            }
            ended => return ended.and_then(|()| output.show(&json!({"running": false}), |_| String::new())),
        }
        colossus = loop {
            tokio::select! {
                biased;
                () = interrupts.next() => return Ok(Exit::Done),
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            }
            match open(ApprovalMode::Ask).await {
                Err(error) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Busy) => {
                    note(&format!("warning: {error}"))
                }
                opened => break opened?,
            }
        };
    }
}

async fn offline(global: &Global) -> Result<Colossus> {
    global.builder().offline().await.map_err(|error| {
        if error.kind() == ErrorKind::Busy {
            error.with_remedy("stop the worker, and every other command, first")
        } else {
            error
        }
    })
}

fn show(status: Option<WorkerStatus>, is_stopped: bool, output: Output) -> Result<Exit> {
    let mut json = status.as_ref().map_or_else(|| json!({}), |status| json!(status));
    json["running"] = (status.is_some() && !is_stopped).into();
    let shown = output.show(&json, |_| match &status {
        None => "no worker is running".into(),
        Some(status) if is_stopped => format!("worker {} has stopped", status.pid),
        Some(status) => fields([
            ("workspace", status.workspace.display().to_string()),
            ("process", status.pid.to_string()),
            ("approvals", status.approval_mode.to_string()),
            ("sandbox", status.sandbox_backend.clone()),
            ("active", status.active.to_string()),
            ("public API", or_blank(status.endpoint.as_ref())),
        ]),
    });
    if status.is_none() && !is_stopped { Ok(Exit::Failed) } else { shown }
}
