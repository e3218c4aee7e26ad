use std::path::PathBuf;

use colossus_sdk::workflow::{
    StepNode, WaitKind, Workflow, WorkflowId, WorkflowRunInfo, WorkflowSource, WorkflowStatus,
};
use colossus_sdk::{ApprovalMode, Colossus, Result, WorkflowRunId};
use serde_json::{Value, json};

use super::follow::{show_stopped, underway};
use crate::args::{Global, Page};
use crate::output::{Exit, Output, brief, fields, or_blank, table};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a definition, without storing it
    Validate { path: PathBuf },
    /// Store a definition for good, under its name and version
    Register { path: PathBuf },
    /// List the registered versions, and the files in the workflow folders that are not
    List(Page<WorkflowId>),
    /// Show a registered version's steps
    Show { name: String, version: String },
    /// Print the JSON Schema of a definition, for editors
    Schema,
    /// Start a run; exits 3 if it waits for a person
    Run {
        name: String,
        version: String,
        #[arg(long, value_name = "JSON", value_parser = any_json, default_value = "{}")]
        inputs: Value,
        /// Only record it, for `workflow drain` or a worker
        #[arg(long)]
        queued: bool,
    },
    /// List runs, newest first
    Runs(Page<WorkflowRunId>),
    /// Show a run, with the state of each step
    Status { run_id: WorkflowRunId },
    /// Go on with a run that is queued, parked or interrupted
    Resume { run_id: WorkflowRunId },
    /// Answer a waiting step, with true or false for an approval, and go on
    Input {
        run_id: WorkflowRunId,
        #[arg(value_name = "JSON", value_parser = any_json, allow_hyphen_values = true)]
        value: Value,
        /// Which step, if several wait
        #[arg(long, value_name = "PATH")]
        step: Option<String>,
    },
    /// Cancel a run, in whichever process
    Cancel { run_id: WorkflowRunId },
    /// Go on with every run that is queued, interrupted or past a step's time
    Drain,
    /// Start runs by the clock
    #[command(subcommand)]
    Schedule(super::triggers::ScheduleCommand),
    /// Start runs on signed deliveries
    #[command(subcommand)]
    Webhook(super::triggers::WebhookCommand),
    /// Start runs on the journal's events
    #[command(subcommand)]
    Subscription(super::triggers::SubscriptionCommand),
}

pub fn any_json(text: &str) -> Result<Value, serde_json::Error> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Validate { path } => {
            let valid = global.inspect().await?.workflows().validate(WorkflowSource::file(path)).await?;
            let json =
                json!({"valid": true, "name": valid.name(), "version": valid.version(), "sha256": valid.sha256()});
            output.show(&json, |_| format!("{} {} is valid", valid.name(), valid.version()))
        }
        Command::Register { path } => {
            let registered = global.builder().await?.workflows().register(WorkflowSource::file(path)).await?;
            output.show(&registered, |one| format!("registered {} {} (sha256 {})", one.name, one.version, one.sha256))
        }
        Command::List(page) => list(&global.inspect().await?, page, output).await,
        Command::Show { name, version } => {
            let workflows = global.inspect().await?.workflows();
            let ((info, definition), steps) =
                (workflows.get(&name, &version).await?, workflows.outline(&name, &version).await?);
            let mut json = json!(info);
            (json["definition"], json["steps"]) = (json!(definition), json!(steps));
            output.show(&json, |_| {
                fields([
                    ("workflow", format!("{name} {version}")),
                    ("about", or_blank(info.description)),
                    ("sha256", info.sha256),
                ]) + "\n"
                    + &tree(&steps, "")
            })
        }
        Command::Schema => output.show(&Workflow::json_schema(), |schema| format!("{schema:#}")),
        Command::Run { name, version, inputs, queued } => {
            let colossus = global.act(ApprovalMode::Deny).await?;
            let run = colossus.workflows().queue(&name, &version, inputs).await?;
            go_on(&colossus, run, queued, output).await
        }
        Command::Runs(page) => runs(&page.of(global.inspect().await?.workflows().runs().list()).await?, output),
        Command::Status { run_id } => {
            let colossus = global.inspect().await?;
            show(&colossus, &colossus.workflows().runs().get(run_id).await?, output).await
        }
        Command::Resume { run_id } => {
            let colossus = global.act(ApprovalMode::Defer).await?;
            go_on(&colossus, colossus.workflows().runs().get(run_id).await?, false, output).await
        }
        Command::Input { run_id, value, step } => {
            let colossus = global.act(ApprovalMode::Defer).await?;
            go_on(&colossus, colossus.workflows().runs().input(run_id, step.as_deref(), value).await?, false, output)
                .await
        }
        Command::Cancel { run_id } => {
            let colossus = global.builder().await?;
            show(&colossus, &colossus.workflows().runs().cancel(run_id).await?, output).await
        }
        Command::Drain => {
            let colossus = global.act(ApprovalMode::Defer).await?;
            let taken = underway(|| colossus.workflows().drain(), false, output).await?;
            Ok(super::audit::drain_after(&colossus, runs(&taken, output)?.or_worst(taken.iter().map(exit))).await)
        }
        Command::Schedule(command) => super::triggers::schedule(command, global, output).await,
        Command::Webhook(command) => super::triggers::webhook(command, global, output).await,
        Command::Subscription(command) => super::triggers::subscription(command, global, output).await,
    }
}

async fn list(colossus: &Colossus, page: Page<WorkflowId>, output: Output) -> Result<Exit> {
    let (workflows, is_first_page) = (colossus.workflows(), page.is_first());
    let mut all: Vec<_> = page.of(workflows.list()).await?.iter().map(|one| json!(one)).collect();
    all.iter_mut().for_each(|one| one["registered"] = true.into());
    for file in workflows.files().await?.into_iter().filter(|_| is_first_page) {
        let registered = workflows.get(&or_blank(file.name.as_ref()), &or_blank(file.version.as_ref())).await.ok();
        if registered.is_none_or(|(info, _)| Some(info.sha256) != file.sha256) {
            let mut json = json!(file);
            (json["id"], json["registered"]) = (json["path"].clone(), false.into());
            all.push(json);
        }
    }
    output.table(&all, ["name", "version", "state", "about"], |one| {
        let text = |value: &Value| brief(value.as_str().unwrap_or_default(), 120);
        let (state, about) = match &one["error"]["message"] {
            _ if one["registered"] == true => ("registered", &one["description"]),
            Value::Null => ("not registered", &one["path"]),
            fault => ("invalid", fault),
        };
        [text(&one["name"]), text(&one["version"]), state.into(), text(about)]
    })
}

/// Takes a run as far as it goes, unless it is only to be queued, and shows it.
pub async fn go_on(colossus: &Colossus, run: WorkflowRunInfo, is_queued: bool, output: Output) -> Result<Exit> {
    let (all, id) = (colossus.workflows().runs(), run.id);
    let run = match if is_queued { Ok(run) } else { underway(|| all.resume(id), false, output).await } {
        Ok(run) => run,
        Err(error) => return show_stopped(&run_json(&all.get(id).await?), &error, output, |_| format!("run {id}")),
    };
    let shown = show(colossus, &run, output).await?;
    match run.status {
        WorkflowStatus::Waiting if run.waiting.iter().all(|wait| wait.kind == WaitKind::Effect) => {
            note(&format!("waiting; see `colossus approvals list`, then `colossus workflow resume {id}`"))
        }
        WorkflowStatus::Waiting => note(&format!("waiting; answer with `colossus workflow input {id} JSON`")),
        WorkflowStatus::OutcomeUnknown => {
            note(&format!("see `colossus effects list`, settle it, then `colossus workflow resume {id}`"))
        }
        _ => run.error.iter().for_each(|error| note(&format!("error: {error}"))),
    }
    Ok(super::audit::drain_after(colossus, shown.or_worst([exit(&run)].into_iter())).await)
}

pub fn exit(run: &WorkflowRunInfo) -> Exit {
    match run.status {
        WorkflowStatus::Waiting => Exit::Waiting,
        WorkflowStatus::Failed => Exit::Failed,
        WorkflowStatus::OutcomeUnknown => Exit::OutcomeUnknown,
        WorkflowStatus::Cancelled => Exit::Cancelled,
        _ => Exit::Done,
    }
}

/// It has the id under both names, as an agent's run has.
fn run_json(run: &WorkflowRunInfo) -> Value {
    let mut json = json!(run);
    json["run_id"] = json["id"].clone();
    json
}

pub fn runs(all: &[WorkflowRunInfo], output: Output) -> Result<Exit> {
    let rows = all.iter().map(|run| {
        [
            run.id.to_string(),
            run.status.to_string(),
            run.created_at.to_string(),
            format!("{} {}", run.name, run.version),
        ]
    });
    output.show(&all.iter().map(run_json).collect::<Vec<_>>(), |all| {
        if all.is_empty() { "none".into() } else { table(["id", "status", "created", "workflow"], rows) }
    })
}

async fn show(colossus: &Colossus, run: &WorkflowRunInfo, output: Output) -> Result<Exit> {
    let (steps, mut json) = (colossus.workflows().runs().steps(run.id).await?, run_json(run));
    json["steps"] = json!(steps);
    output.show(&json, |_| {
        let head = [
            ("run", run.id.to_string()),
            ("workflow", format!("{} {}", run.name, run.version)),
            ("status", run.status.to_string()),
        ];
        let waits = run.waiting.iter().map(|wait| ("asks", format!("{}: {}", wait.step, brief(&wait.prompt, 2000))));
        let rest = [("error", brief(&or_blank(run.error.as_ref()), 2000)), ("outputs", or_blank(run.outputs.as_ref()))];
        fields(head.into_iter().chain(waits).chain(rest).collect::<Vec<_>>()) + "\n" + &tree(&steps, "")
    })
}

fn tree(steps: &[StepNode], indent: &str) -> String {
    let line = |(place, step): (usize, &StepNode)| {
        let (branch, below) = if place + 1 == steps.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let kind = step.kind.map(|kind| format!(" ({})", format!("{kind} {}", or_blank(step.calls.as_ref())).trim()));
        let state = step.state.map(|state| format!(": {state}"));
        format!(
            "{indent}{branch} {}{}{}\n{}",
            step.id,
            or_blank(kind),
            or_blank(state),
            tree(&step.steps, &format!("{indent}{below}"))
        )
    };
    steps.iter().enumerate().map(line).collect()
}
