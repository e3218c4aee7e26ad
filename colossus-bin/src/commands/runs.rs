//! `colossus runs`: inspects, resumes, cancels, undoes and replays runs.

use std::time::SystemTime;

use colossus_sdk::operations::replies::RunReply;
use colossus_sdk::{
    ApprovalMode, ErrorKind, Replay, Result, RunId, RunInfo, RunStatus, Runs, TimelineEntry,
    Undone, Usage,
};

use super::common::evidence::export_evidence;
use super::common::follow::follow_run;
use crate::args::{Global, WithinPage, one_of};
use crate::output::{Exit, Output, age, fields, or_blank, shorten, table};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List runs, newest first
    List {
        #[command(flatten)]
        listing: WithinPage<RunId>,
        /// Only the runs with this status
        #[arg(long, value_parser = one_of::<RunStatus>(RunStatus::NAMES))]
        status: Option<RunStatus>,
    },
    /// Show one run, with its timeline
    Show { run_id: RunId },
    /// Continue a parked, failed or interrupted run; approvals park it, unless --approval-mode says
    /// otherwise
    Resume {
        run_id: RunId,
        /// Show text and tool activity on stderr as they happen
        #[arg(long)]
        stream: bool,
    },
    /// Cancel a run, in whichever process, and its children
    Cancel { run_id: RunId },
    /// Put back the files that a run's file tools and commands changed
    Undo { run_id: RunId },
    /// Run the loop again against a run's recorded results, with no effect; exits 1 if it goes
    /// another way
    Replay { run_id: RunId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::List { listing, status } => {
            let mut list = listing
                .page
                .apply(global.open_read_only().await?.runs().list());
            if listing.within {
                list = list.within();
            }
            if let Some(status) = status {
                list = list.status(status);
            }
            let runs = list.await?;
            let replies: Vec<_> = runs.into_iter().map(RunReply::from).collect();
            let headings = ["id", "status", "started", "model", "output"];
            output.table(&replies, headings, |reply| run_row(reply.run()))
        }
        Command::Show { run_id } => {
            show(&global.open_read_only().await?.runs(), run_id, output).await
        }
        Command::Resume { run_id, stream } => resume(run_id, stream, global, output).await,
        Command::Cancel { run_id } => {
            let runs = global.builder().await?.runs();
            runs.cancel(run_id).await?;
            show(&runs, run_id, output).await
        }
        Command::Undo { run_id } => {
            let colossus = global.open_for_tools(ApprovalMode::FullAccess).await?;
            output.show(&colossus.runs().undo(run_id).await?, describe_undone)
        }
        Command::Replay { run_id } => {
            let replay = global.open_read_only().await?.runs().replay(run_id).await?;
            let exit = output.show(&replay, describe_replay)?;
            Ok(exit.or_failed_unless(replay.divergence.is_none()))
        }
    }
}

/// Prints a run with its timeline.
async fn show(runs: &Runs, id: RunId, output: Output) -> Result<Exit> {
    let run = runs.get(id).await?;
    let timeline = runs.timeline(id).await?;
    let reply = RunReply::from(run.clone()).with_timeline(timeline.clone());
    output.show(&reply, |_| {
        let steps = describe_timeline(&run, &timeline);
        format!("{}\n{steps}\n{}", describe_run(&run), run.output)
    })
}

/// Continues a run. One that still waits for an answer is only shown.
async fn resume(id: RunId, stream: bool, global: &Global, output: Output) -> Result<Exit> {
    let colossus = global.open_for_run(ApprovalMode::Defer).await?;
    let runs = colossus.runs();
    match follow_run(runs.resume(id), stream, output).await {
        Ok(exit) => {
            export_evidence(&colossus).await;
            Ok(exit)
        }
        Err(error) if error.kind() == ErrorKind::Waiting => {
            note(&error.to_string());
            show(&global.open_read_only().await?.runs(), id, output).await?;
            Ok(Exit::Waiting)
        }
        Err(error) => Err(error),
    }
}

fn run_row(run: &RunInfo) -> [String; 5] {
    [
        run.id.to_string(),
        run.status.to_string(),
        age(run.started_at),
        shorten(&run.model, 30),
        shorten(&run.output, 50),
    ]
}

fn describe_run(run: &RunInfo) -> String {
    let model = format!("{} (role {}, profile {})", run.model, run.role, run.profile);
    let started = format!("{}, for {:.3} s", run.started_at, run.elapsed_seconds);
    let unknown_effects: Vec<_> = run
        .unknown_effects
        .iter()
        .map(ToString::to_string)
        .collect();
    fields([
        ("run", run.id.to_string()),
        ("session", run.session_id.to_string()),
        ("status", run.status.to_string()),
        ("plan", or_blank(run.plan_id)),
        ("goal", or_blank(run.goal_id)),
        ("job", or_blank(run.job_id)),
        ("parent", or_blank(run.parent_run_id)),
        ("error", or_blank(run.error.as_ref())),
        ("model", model),
        ("started", started),
        ("tokens", describe_tokens(run.usage)),
        ("cost", describe_cost(run.usage)),
        ("events", run.event_count.to_string()),
        ("unknown effects", unknown_effects.join(" ")),
    ])
}

fn describe_timeline(run: &RunInfo, steps: &[TimelineEntry]) -> String {
    let rows = steps.iter().map(|step| {
        let since_start = SystemTime::from(step.started_at).duration_since(run.started_at.into());
        [
            format!("{:.3} s", since_start.unwrap_or_default().as_secs_f64()),
            or_blank(step.duration_ms.map(|millis| format!("{millis} ms"))),
            step.action.clone(),
            step.outcome.to_string(),
            or_blank(step.usage.map(describe_tokens)),
            or_blank(step.usage.map(describe_cost)),
            shorten(&step.resources.join(" "), 70),
        ]
    });
    let headings = ["at", "took", "action", "outcome", "tokens", "cost", "on"];
    table(headings, rows)
}

fn describe_tokens(usage: Usage) -> String {
    format!("{} in, {} out", usage.input_tokens, usage.output_tokens)
}

fn describe_cost(usage: Usage) -> String {
    or_blank(usage.cost_usd.map(|dollars| format!("${dollars:.4}")))
}

fn describe_replay(replay: &Replay) -> String {
    let Some(divergence) = &replay.divergence else {
        return format!("all {} steps match", replay.matching_steps);
    };
    let versions = fields([
        ("recorded", shorten(&divergence.recorded, 600)),
        ("replayed", shorten(&divergence.replayed, 600)),
    ]);
    format!("step {} diverges\n{versions}", replay.matching_steps + 1)
}

/// Says what an undo put back, what it could not, and where the other versions are kept.
pub fn describe_undone(undone: &Undone) -> String {
    let mut lines = Vec::new();
    for command in &undone.stopped_commands {
        lines.push(format!("stopped {}", shorten(command, 200)));
    }
    for path in &undone.restored {
        lines.push(format!("undid the changes to {}", shorten(path, 4096)));
    }
    for change in &undone.not_undone {
        let what = shorten(&change.what, 200);
        lines.push(format!("not undone: {what}: {}", change.why));
    }
    if let Some(folder) = &undone.replaced_files {
        let folder = folder.display();
        lines.push(format!("what this replaced is kept in {folder}"));
    }
    if let Some(folder) = &undone.earlier_files {
        let folder = folder.display();
        lines.push(format!("earlier versions of what was left are in {folder}"));
    }
    if lines.is_empty() {
        return "nothing to undo".into();
    }
    lines.join("\n")
}
