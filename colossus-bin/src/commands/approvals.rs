use colossus_sdk::{Answer, Approval, ApprovalId, Colossus, Result, RunId};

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
                format!(
                    "approval {} of run {}\n{}\n",
                    approval.id,
                    or_blank(approval.request.run_id),
                    describe(approval)
                )
            };
            let waiting = page.of(global.inspect().await?.approvals().list()).await?;
            return output
                .show(&waiting, |all| if all.is_empty() { "none".into() } else { all.iter().map(entry).collect() });
        }
    };
    let colossus = global.builder().await?;
    let run = colossus.approvals().answer(id, answer).await?.request.run_id;
    let (answered, next) =
        (serde_json::json!({"id": id, "answer": answer, "run_id": run}), continuation(&colossus, run).await?);
    output.show(&answered, |_| format!("answered; continue with `colossus {next}`"))
}

/// A child goes on when its parent does, and a goal's run when the goal does.
async fn continuation(colossus: &Colossus, run: Option<RunId>) -> Result<String> {
    let Some(run) = run else { return Ok("runs resume".into()) };
    let mut run = colossus.runs().get(run).await?;
    if let Some(parent) = run.parent_run_id {
        run = colossus.runs().get(parent).await?;
    }
    Ok(match (run.goal_id, run.job_id) {
        (Some(goal), _) => format!("goals resume {goal}"),
        (_, Some(_)) => "agents drain".into(),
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
