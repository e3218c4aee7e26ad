use colossus_sdk::{Answer, Approval, ApprovalId, Colossus, EffectRequest, Result, RunStatus};

use crate::args::{Global, Page};
use crate::output::{Exit, Output, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the approvals without an answer, with the exact command or diff of each
    List(Page<ApprovalId>),
    /// Allow one request, once
    Approve { id: ApprovalId },
    /// Refuse one request
    Deny { id: ApprovalId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let (id, answer) = match command {
        Command::Approve { id } => (id, Answer::Approve),
        Command::Deny { id } => (id, Answer::Deny),
        Command::List(page) => {
            let entry = |approval: &Approval| {
                let request = &approval.request;
                let of = request
                    .workflow_run_id
                    .map(|id| format!("workflow run {id}"))
                    .or(request.run_id.map(|id| format!("run {id}")))
                    .or(request.call_id.clone());
                format!("approval {} of {}\n{}\n", approval.id, or_blank(of), describe(approval))
            };
            let waiting = page.of(global.inspect().await?.approvals().list()).await?;
            return output
                .show(&waiting, |all| if all.is_empty() { "none".into() } else { all.iter().map(entry).collect() });
        }
    };
    let colossus = global.builder().await?;
    let request = colossus.approvals().answer(id, answer).await?.request;
    let (answered, next) = (
        serde_json::json!({"id": id, "answer": answer, "run_id": request.run_id}),
        continuation(&colossus, &request).await?,
    );
    output.show(&answered, |_| format!("answered; continue with `colossus {next}`"))
}

/// A child goes on when its parent does, and a goal's run when the goal does.
async fn continuation(colossus: &Colossus, request: &EffectRequest) -> Result<String> {
    let run = match (request.workflow_run_id, request.run_id) {
        (Some(workflow), _) => return Ok(format!("workflow resume {workflow}")),
        (_, None) => {
            return Ok(format!(
                "goals resume {}",
                request.call_id.as_deref().unwrap_or_default().trim_start_matches("goal:")
            ));
        }
        (_, Some(run)) => run,
    };
    let mut run = colossus.runs().get(run).await?;
    if let Some(parent) = run.parent_run_id {
        run = colossus.runs().get(parent).await?;
    }
    Ok(match (run.goal_id, run.job_id) {
        (Some(goal), _) => format!("goals resume {goal}"),
        (_, Some(_)) => "agents drain".into(),
        _ if run.status == RunStatus::Queued => "worker".into(),
        _ => format!("runs resume {}", run.id),
    })
}

/// All of the request, with a bar before each line of it so that it cannot pass for the question.
pub fn describe(approval: &Approval) -> String {
    let request = &approval.request;
    let detail = approval.preview.clone().unwrap_or_else(|| format!("{:#}", request.arguments));
    let lines: String = detail.lines().map(|line| format!("  | {line}\n")).collect();
    format!("{} needs approval: {}\n{lines}", request.tool.as_ref().unwrap_or(&request.action), approval.reason)
}
