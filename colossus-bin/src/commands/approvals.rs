//! `colossus approvals`: the requests that parked runs wait for.

use colossus_sdk::operations::replies::Answered;
use colossus_sdk::{
    Answer, Approval, ApprovalId, Caller, Colossus, EffectRequest, Result, RunStatus,
};

use crate::args::{Global, WithinPage, json_object};
use crate::output::{Exit, Output, or_blank};
use crate::prompts::describe_approval;
use crate::prompts::{describe_rule, proposed_rules};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the approvals without an answer, with the exact command or diff of each
    List(WithinPage<ApprovalId>),
    /// Allow one request, once
    Approve {
        #[command(flatten)]
        details: Details,
        /// Make the call with these arguments instead; they are checked and decided afresh
        #[arg(long, value_name = "JSON", value_parser = json_object)]
        arguments: Option<serde_json::Value>,
        /// Also save the standing rules that the request proposes
        #[arg(long, conflicts_with = "arguments")]
        always: bool,
    },
    /// Refuse one request
    Deny(Details),
    /// List the standing rules: the first words of commands that need no approval
    Rules,
    /// Remove a standing rule from the configuration
    RemoveRule {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

/// What both answers have.
#[derive(clap::Args)]
pub struct Details {
    id: ApprovalId,
    /// Why; the model is told the reason for a denial or a change
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Record this user as the one who answered
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::List(WithinPage { page, within }) => {
            let approvals = global.open_read_only().await?.approvals();
            let list = page.apply(approvals.list());
            let waiting = if within { list.within() } else { list }.await?;
            output.show(&waiting, |waiting| {
                if waiting.is_empty() {
                    return "none".into();
                }
                waiting.iter().map(describe_entry).collect()
            })
        }
        Command::Rules => {
            let rules = global.open_settings().await?.approvals().rules().await?;
            output.show(&rules, |rules| describe_rules(rules))
        }
        Command::RemoveRule { words } => {
            let rules = global
                .builder()
                .in_memory()
                .await?
                .approvals()
                .remove_rule(words)
                .await?;
            output.show(&rules, |rules| describe_rules(rules))
        }
        Command::Approve {
            details,
            arguments,
            always,
        } => {
            let yes = if always {
                Answer::ApproveAlways
            } else {
                Answer::Approve
            };
            answer(details, yes, arguments, global, output).await
        }
        Command::Deny(details) => answer(details, Answer::Deny, None, global, output).await,
    }
}

fn describe_rules(rules: &[Vec<String>]) -> String {
    if rules.is_empty() {
        return "none".into();
    }
    rules
        .iter()
        .map(|words| describe_rule(words) + "\n")
        .collect()
}

fn describe_entry(approval: &Approval) -> String {
    let request = &approval.request;
    let asker = match (request.workflow_run_id, request.run_id) {
        (Some(id), _) => format!("workflow run {id}"),
        (None, Some(id)) => format!("run {id}"),
        (None, None) => or_blank(request.call_id.as_ref()),
    };
    let mut details = describe_approval(approval);
    if let Some(rules) = proposed_rules(approval) {
        details += &format!("with --always, {rules} will need no approval\n");
    }
    format!("approval {} of {asker}\n{details}\n", approval.id)
}

async fn answer(
    details: Details,
    answer: Answer,
    arguments: Option<serde_json::Value>,
    global: &Global,
    output: Output,
) -> Result<Exit> {
    let colossus = global.builder().await?;
    let mut answering = colossus.approvals().answer(details.id, answer);
    if let Some(reason) = details.reason {
        answering = answering.reason(reason);
    }
    if let Some(name) = details.by {
        answering = answering.by(Caller::user(&name));
    }
    if let Some(arguments) = arguments {
        answering = answering.arguments(arguments);
    }
    let approval = answering.await?;
    let next_command = command_to_continue(&colossus, &approval.request).await?;
    output.show(&Answered::new(&approval, answer), |_| {
        format!("answered; continue with `colossus {next_command}`")
    })
}

/// Returns the command that continues the work which made this request.
async fn command_to_continue(colossus: &Colossus, request: &EffectRequest) -> Result<String> {
    if let Some(id) = request.workflow_run_id {
        return Ok(format!("workflow resume {id}"));
    }
    let Some(run_id) = request.run_id else {
        // A goal's check belongs to no run. Its call id names the goal.
        let call_id = request.call_id.as_deref().unwrap_or_default();
        return Ok(format!(
            "goals resume {}",
            call_id.trim_start_matches("goal:")
        ));
    };

    // A child goes on when its parent does, and a goal's run when the goal does.
    let mut run = colossus.runs().get(run_id).await?;
    if let Some(parent) = run.parent_run_id {
        run = colossus.runs().get(parent).await?;
    }
    Ok(if let Some(goal) = run.goal_id {
        format!("goals resume {goal}")
    } else if run.job_id.is_some() {
        "agents drain".into()
    } else if run.status == RunStatus::Queued {
        "worker".into()
    } else {
        format!("runs resume {}", run.id)
    })
}
