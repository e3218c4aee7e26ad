//! `colossus workflow`: registers and runs durable workflows.

mod runs;
mod triggers;

use std::path::PathBuf;

use colossus_sdk::operations::replies::{ListedWorkflow, RegisteredWorkflow, ValidWorkflow};
use colossus_sdk::workflow::{Workflow, WorkflowId, WorkflowSource, parse_json};
use colossus_sdk::{ApprovalMode, Colossus, Result, WorkflowRunId};
use serde_json::{Value, json};

use self::runs::{describe_steps, drive_run, finish_driven_runs, show_run, show_runs};
use super::common::follow::follow_work;
use super::common::tool_call::parse_result;
use crate::args::{Global, Page};
use crate::output::{Exit, Output, fields, or_blank, shorten};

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
        #[arg(long, value_name = "JSON", value_parser = parse_json, default_value = "{}")]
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
        #[arg(value_name = "JSON", value_parser = parse_json, allow_hyphen_values = true)]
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
    Schedule(triggers::ScheduleCommand),
    /// Start runs on signed deliveries
    #[command(subcommand)]
    Webhook(triggers::WebhookCommand),
    /// Start runs on the journal's events
    #[command(subcommand)]
    Subscription(triggers::SubscriptionCommand),
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Validate { path } => {
            let workflows = global.open_read_only().await?.workflows();
            let valid = workflows.validate(WorkflowSource::file(path)).await?;
            let text = format!("{} {} is valid", valid.name(), valid.version());
            output.show(&ValidWorkflow::from(valid), |_| text)
        }
        Command::Register { path } => {
            let workflows = global.builder().await?.workflows();
            let info = workflows.register(WorkflowSource::file(path)).await?;
            output.show(&info, |info| {
                format!(
                    "registered {} {} (sha256 {})",
                    info.name, info.version, info.sha256
                )
            })
        }
        Command::List(page) => list(&global.open_read_only().await?, page, output).await,
        Command::Show { name, version } => {
            show(&global.open_read_only().await?, &name, &version, output).await
        }
        Command::Schema => output.show(&Workflow::json_schema(), |schema| format!("{schema:#}")),
        Command::Run {
            name,
            version,
            inputs,
            queued,
        } => {
            let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
            let run = colossus.workflows().queue(&name, &version, inputs).await?;
            drive_run(&colossus, run, queued, output).await
        }
        Command::Runs(page) => {
            let runs = global.open_read_only().await?.workflows().runs();
            show_runs(&page.apply(runs.list()).await?, output)
        }
        Command::Status { run_id } => {
            let colossus = global.open_read_only().await?;
            let run = colossus.workflows().runs().get(run_id).await?;
            show_run(&colossus, &run, output).await
        }
        Command::Resume { run_id } => {
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            let run = colossus.workflows().runs().get(run_id).await?;
            drive_run(&colossus, run, false, output).await
        }
        Command::Input {
            run_id,
            value,
            step,
        } => {
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            let runs = colossus.workflows().runs();
            let run = runs.input(run_id, step.as_deref(), value).await?;
            drive_run(&colossus, run, false, output).await
        }
        Command::Cancel { run_id } => {
            let colossus = global.builder().await?;
            let run = colossus.workflows().runs().cancel(run_id).await?;
            show_run(&colossus, &run, output).await
        }
        Command::Drain => {
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            let driven = follow_work(|| colossus.workflows().drain(), false, output).await?;
            finish_driven_runs(&colossus, &driven, output).await
        }
        Command::Schedule(command) => triggers::schedule(command, global, output).await,
        Command::Webhook(command) => triggers::webhook(command, global, output).await,
        Command::Subscription(command) => triggers::subscription(command, global, output).await,
    }
}

/// Prints the registered versions, and the files that are not registered.
async fn list(colossus: &Colossus, page: Page<WorkflowId>, output: Output) -> Result<Exit> {
    let request = json!({"limit": page.limit, "before": page.before});
    let reply = colossus.call_operation("workflow.list", request)?.await?;
    let listed: Vec<ListedWorkflow> = parse_result(&reply.to_string())?;
    output.table(&listed, ["name", "version", "state", "about"], |entry| {
        workflow_row(entry).map(|cell| shorten(&cell, 120))
    })
}

fn workflow_row(entry: &ListedWorkflow) -> [String; 4] {
    match entry {
        ListedWorkflow::Version { info, .. } => [
            info.name.clone(),
            info.version.clone(),
            "registered".into(),
            or_blank(info.description.as_ref()),
        ],
        ListedWorkflow::File { file, .. } => {
            let name = or_blank(file.name.as_ref());
            let version = or_blank(file.version.as_ref());
            let path = file.path.display().to_string();
            match &file.error {
                Some(error) => [name, version, "invalid".into(), error.message().into()],
                None => [name, version, "not registered".into(), path],
            }
        }
    }
}

/// Prints a registered version with its steps.
async fn show(colossus: &Colossus, name: &str, version: &str, output: Output) -> Result<Exit> {
    let workflows = colossus.workflows();
    let (info, definition) = workflows.get(name, version).await?;
    let steps = workflows.outline(name, version).await?;
    let workflow = RegisteredWorkflow {
        info,
        definition,
        steps,
    };
    output.show(&workflow, |workflow| {
        let summary = fields([
            ("workflow", format!("{name} {version}")),
            ("about", or_blank(workflow.info.description.as_ref())),
            ("sha256", workflow.info.sha256.clone()),
        ]);
        summary + "\n" + &describe_steps(&workflow.steps, "")
    })
}
