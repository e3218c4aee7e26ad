//! `colossus run`: gives the agent a prompt, or has it carry out a plan.

use std::path::PathBuf;

use colossus_sdk::operations::replies::ErrorReply;
use colossus_sdk::operations::replies::RunReply;
use colossus_sdk::{ApprovalMode, Error, ErrorKind, PlanId, Result};

use super::common::evidence::export_evidence;
use super::common::follow::{follow_run, print_events};
use super::common::input::{argument_or_stdin, piped_attachment, read_attachment, read_schema};
use super::common::session::SessionToContinue;
use super::goals::{self, StopConditions};
use crate::args::Global;
use crate::output::print_result;
use crate::output::{Exit, Output};
use crate::terminal::note;

// clap waives `requires` when what is required conflicts with another flag, so those conflicts are
// repeated.
#[derive(clap::Args)]
pub struct Arguments {
    /// What to do; read from stdin if absent. Beside it, stdin is sent as an attachment
    prompt: Option<String>,
    /// Start this skill, command or SERVER:PROMPT; the prompt is then its arguments
    #[arg(long, value_name = "NAME", conflicts_with = "execute_plan")]
    skill: Option<String>,
    /// The model role or profile to use [default: primary]
    #[arg(long)]
    role: Option<String>,
    #[command(flatten)]
    session: SessionToContinue,
    /// Send a text, PDF, PNG, JPEG or WebP file with the prompt; may be repeated
    #[arg(long, value_name = "PATH")]
    attach: Vec<PathBuf>,
    /// Show text and tool activity on stderr as they happen; a terminal always gets them
    #[arg(long)]
    stream: bool,
    /// Print each event as one line of JSON; the last is the finished run
    #[arg(long, conflicts_with_all = ["stream", "queued", "goal"])]
    events: bool,
    /// The most turns that the run may take [default: agent.maxTurns]
    #[arg(long, value_name = "COUNT", conflicts_with = "goal")]
    max_turns: Option<u32>,
    /// Make the answer a JSON value that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["plan", "goal"])]
    output_schema: Option<PathBuf>,
    /// Only record the run, for a worker
    #[arg(long, conflicts_with_all = ["stream", "execute_plan"])]
    queued: bool,
    /// With --queued: the same prompt under the same key gives the same run
    #[arg(long, value_name = "KEY", requires = "queued")]
    #[arg(conflicts_with_all = ["stream", "execute_plan"])]
    idempotency_key: Option<String>,
    /// Only read, and leave the answer as a draft plan
    #[arg(long, conflicts_with = "execute_plan")]
    plan: bool,
    /// Carry out this approved plan, once, in its session
    #[arg(long, value_name = "PLAN_ID", conflicts_with_all = ["prompt", "session", "resume"])]
    execute_plan: Option<PlanId>,
    /// Execute the plan as a goal
    #[arg(long, requires = "execute_plan")]
    #[arg(conflicts_with_all = ["attach", "skill", "prompt", "session", "resume", "plan", "queued"])]
    goal: bool,
    #[command(flatten)]
    stop_conditions: StopConditions,
}

pub async fn execute(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    if let Some(plan) = arguments.execute_plan
        && arguments.goal
    {
        return execute_as_goal(plan, arguments, global, output).await;
    }
    if arguments.stop_conditions != StopConditions::default() {
        let message = "--check and --max-iterations are for a goal";
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_remedy("use `goals run`, or --execute-plan with --goal"));
    }
    let has_events = arguments.events;
    match execute_as_run(arguments, global, output).await {
        Err(error) if has_events => {
            let line = serde_json::json!({"type": "error", "error": ErrorReply::from(&error)});
            print_result(&format!("{line}\n"));
            note(&format!("error: {error}"));
            Ok(Exit::from(&error))
        }
        outcome => outcome,
    }
}

async fn execute_as_goal(
    plan: PlanId,
    arguments: Arguments,
    global: &Global,
    output: Output,
) -> Result<Exit> {
    let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
    let goal = colossus.goals().create_from(plan);
    let mut goal = arguments.stop_conditions.apply(goal);
    if let Some(role) = arguments.role {
        goal = goal.role(role);
    }
    goals::pursue(&colossus, goal.await?.id, arguments.stream, output).await
}

async fn execute_as_run(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    // The input is read first, so that a mistake in it opens nothing.
    let has_own_prompt = arguments.prompt.is_some() || arguments.skill.is_some();
    let prompt = match arguments.execute_plan {
        Some(_) => String::new(),
        None if arguments.skill.is_some() => arguments.prompt.unwrap_or_default(),
        None => argument_or_stdin(arguments.prompt, "prompt")?,
    };
    let mut attachments = Vec::new();
    for path in &arguments.attach {
        attachments.push(read_attachment(path)?);
    }

    if has_own_prompt {
        attachments.extend(piped_attachment()?);
    }
    let output_schema = arguments
        .output_schema
        .as_deref()
        .map(read_schema)
        .transpose()?;

    let colossus = global.open_for_run(ApprovalMode::Deny).await?;
    if colossus.providers().models().is_empty() {
        note(
            "warning: no model is configured, so this only echoes the prompt; see \
             `colossus provider setup`",
        );
    }

    let prompt = match &arguments.skill {
        Some(name) => colossus.skills().prompt(name, &prompt).await?,
        None => prompt,
    };
    let mut run = match arguments.execute_plan {
        Some(plan) => colossus.plans().execute(plan),
        None => colossus.run(prompt),
    };
    if arguments.plan {
        run = run.plan();
    }
    for attachment in attachments {
        run = run.attach(attachment);
    }
    if let Some(session) = arguments.session.resolve(&colossus).await? {
        run = run.session(session);
    }
    if let Some(role) = arguments.role {
        run = run.role(role);
    }

    if let Some(turns) = arguments.max_turns {
        run = run.max_turns(turns);
    }
    if let Some(schema) = output_schema {
        run = run.output_schema(schema);
    }

    if arguments.queued {
        let queued = run.queue(arguments.idempotency_key.as_deref()).await?;
        let text = format!("run {} is {}", queued.id, queued.status);
        return output.show(&RunReply::from(queued), |_| text);
    }
    let exit = if arguments.events {
        print_events(run.start()).await?
    } else {
        follow_run(run.start(), arguments.stream, output).await?
    };
    export_evidence(&colossus).await;
    Ok(exit)
}
