//! Drives and shows the runs of workflows, for the commands of workflows and of their triggers.

use colossus_sdk::operations::replies::WorkflowRunReply;
use colossus_sdk::workflow::{StepNode, WaitKind, WorkflowRunInfo, WorkflowStatus};
use colossus_sdk::{Colossus, Result};

use crate::commands::common::evidence::export_evidence;
use crate::commands::common::follow::{follow_work, show_stopped};
use crate::output::{Exit, Output, fields, or_blank, shorten, table};
use crate::terminal::note;

/// Takes a run as far as it goes, unless it is to stay queued. Then prints it, and returns the code
/// to exit with.
pub async fn drive_run(
    colossus: &Colossus,
    mut run: WorkflowRunInfo,
    stays_queued: bool,
    output: Output,
) -> Result<Exit> {
    if !stays_queued {
        let runs = colossus.workflows().runs();
        let id = run.id;
        run = match follow_work(|| runs.resume(id), false, output).await {
            Ok(run) => run,
            Err(error) => {
                let stopped = WorkflowRunReply::from(runs.get(id).await?);
                return show_stopped(&stopped, &error, output, |_| format!("run {id}"));
            }
        };
    }

    let printed = show_run(colossus, &run, output).await?;
    explain_status(&run);
    export_evidence(colossus).await;
    Ok(printed.or_worst([exit_for(&run)]))
}

/// Prints the runs that a command has driven, exports their evidence, and returns the exit code of
/// the one that ended worst.
pub async fn finish_driven_runs(
    colossus: &Colossus,
    runs: &[WorkflowRunInfo],
    output: Output,
) -> Result<Exit> {
    let printed = show_runs(runs, output)?;
    export_evidence(colossus).await;
    Ok(printed.or_worst(runs.iter().map(exit_for)))
}

/// Says on stderr why a run has stopped, and what to do next.
fn explain_status(run: &WorkflowRunInfo) {
    let id = run.id;
    let waits_only_for_effects = run.waiting.iter().all(|wait| wait.kind == WaitKind::Effect);
    match run.status {
        WorkflowStatus::Waiting if waits_only_for_effects => note(&format!(
            "waiting; see `colossus approvals list`, then `colossus workflow resume {id}`"
        )),
        WorkflowStatus::Waiting => note(&format!(
            "waiting; answer with `colossus workflow input {id} JSON`"
        )),
        WorkflowStatus::OutcomeUnknown => note(&format!(
            "see `colossus effects list`, settle it, then `colossus workflow resume {id}`"
        )),
        _ => {
            if let Some(error) = &run.error {
                note(&format!("error: {error}"));
            }
        }
    }
}

fn exit_for(run: &WorkflowRunInfo) -> Exit {
    match run.status {
        WorkflowStatus::Waiting => Exit::Waiting,
        WorkflowStatus::Failed => Exit::Failed,
        WorkflowStatus::OutcomeUnknown => Exit::OutcomeUnknown,
        WorkflowStatus::Cancelled => Exit::Cancelled,
        _ => Exit::Done,
    }
}

/// Prints a listing of runs.
pub fn show_runs(runs: &[WorkflowRunInfo], output: Output) -> Result<Exit> {
    let replies: Vec<_> = runs.iter().cloned().map(WorkflowRunReply::from).collect();
    output.show(&replies, |_| {
        if runs.is_empty() {
            return "none".into();
        }
        let rows = runs.iter().map(|run| {
            [
                run.id.to_string(),
                run.status.to_string(),
                run.created_at.to_string(),
                format!("{} {}", run.name, run.version),
            ]
        });
        table(["id", "status", "created", "workflow"], rows)
    })
}

/// Prints a run with the state of each step.
pub async fn show_run(colossus: &Colossus, run: &WorkflowRunInfo, output: Output) -> Result<Exit> {
    let steps = colossus.workflows().runs().steps(run.id).await?;
    let mut reply = WorkflowRunReply::from(run.clone());
    reply.steps = Some(steps.clone());
    output.show(&reply, |_| {
        describe_run(run) + "\n" + &describe_steps(&steps, "")
    })
}

fn describe_run(run: &WorkflowRunInfo) -> String {
    let mut details = vec![
        ("run", run.id.to_string()),
        ("workflow", format!("{} {}", run.name, run.version)),
        ("status", run.status.to_string()),
    ];
    for wait in &run.waiting {
        let prompt = shorten(&wait.prompt, 2000);
        details.push(("asks", format!("{}: {prompt}", wait.step)));
    }
    details.push(("error", shorten(&or_blank(run.error.as_ref()), 2000)));
    details.push(("outputs", or_blank(run.outputs.as_ref())));
    fields(details)
}

/// Draws steps as a tree, with `indent` before each line.
pub fn describe_steps(steps: &[StepNode], indent: &str) -> String {
    let mut text = String::new();
    for (index, step) in steps.iter().enumerate() {
        let is_last = index + 1 == steps.len();
        let branch = if is_last { "└─" } else { "├─" };
        let trunk = if is_last { "   " } else { "│  " };

        text += &format!("{indent}{branch} {}", step.id);
        if let Some(kind) = step.kind {
            let action = format!("{kind} {}", or_blank(step.calls.as_ref()));
            text += &format!(" ({})", action.trim());
        }
        if let Some(state) = step.state {
            text += &format!(": {state}");
        }
        text.push('\n');
        text += &describe_steps(&step.steps, &format!("{indent}{trunk}"));
    }
    text
}
