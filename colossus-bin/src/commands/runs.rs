use std::time::SystemTime;

use colossus_sdk::{
    ApprovalMode, ErrorKind, GoalId, JobId, PlanId, Result, RunId, RunInfo, RunStatus, Runs, SessionId, TimelineEntry,
    Timestamp, Usage,
};
use serde::Serialize;

use crate::args::{Global, Page};
use crate::output::{ErrorJson, Exit, Output, brief, fields, or_blank, table};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List runs, newest first
    List(Page<RunId>),
    /// Show one run, with its timeline
    Show { run_id: RunId },
    /// Continue a parked, failed or interrupted run; approvals park it, unless --approval-mode says otherwise
    Resume {
        run_id: RunId,
        /// Show text and tool activity on stderr as they happen
        #[arg(long)]
        stream: bool,
    },
    /// Cancel a run, in whichever process, and its children
    Cancel { run_id: RunId },
    /// Put back the files that a run's file and patch tools changed
    Undo { run_id: RunId },
    /// Run the loop again against a run's recorded results, with no effect; exits 1 if it goes another way
    Replay { run_id: RunId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::List(page) => {
            let runs = page.of(global.inspect().await?.runs().list()).await?;
            output.table(
                &runs.iter().map(RunJson::from).collect::<Vec<_>>(),
                ["id", "status", "started", "model", "output"],
                |run| {
                    [
                        run.id.to_string(),
                        run.status.to_string(),
                        crate::output::age(run.started_at),
                        brief(run.model, 30),
                        brief(run.output, 50),
                    ]
                },
            )
        }
        Command::Show { run_id } => show(&global.inspect().await?.runs(), run_id, output).await,
        Command::Cancel { run_id } => {
            let runs = global.builder().await?.runs();
            runs.cancel(run_id).await?;
            show(&runs, run_id, output).await
        }
        Command::Resume { run_id, stream } => {
            let colossus = global.converse(ApprovalMode::Defer).await?;
            let runs = colossus.runs();
            match super::run::follow(runs.resume(run_id), stream, output).await {
                Err(waiting) if waiting.kind() == ErrorKind::Waiting => {
                    note(&waiting.to_string());
                    show(&global.inspect().await?.runs(), run_id, output).await.map(|_| Exit::Waiting)
                }
                followed => Ok(super::audit::drain_after(&colossus, followed?).await),
            }
        }
        Command::Undo { run_id } => {
            output.show(&global.act(ApprovalMode::FullAccess).await?.runs().undo(run_id).await?, describe_undone)
        }
        Command::Replay { run_id } => {
            let replay = global.inspect().await?.runs().replay(run_id).await?;
            let shown = output.show(&replay, |replay| match &replay.divergence {
                None => format!("all {} steps match", replay.matching_steps),
                Some(step) => {
                    format!("step {} diverges\n", replay.matching_steps + 1)
                        + &fields([("recorded", brief(&step.recorded, 600)), ("replayed", brief(&step.replayed, 600))])
                }
            });
            if replay.divergence.is_none() { shown } else { Ok(Exit::Failed) }
        }
    }
}

pub fn describe_undone(undone: &colossus_sdk::Undone) -> String {
    let restored = undone.restored.iter().map(|path| format!("undid the changes to {}\n", brief(path, 4096)));
    let left = undone.not_undone.iter().map(|left| format!("not undone: {}: {}\n", brief(&left.what, 200), left.why));
    restored.chain(left).reduce(|all, line| all + &line).unwrap_or("nothing to undo".into())
}

fn timeline(run: &RunInfo, steps: &[TimelineEntry]) -> String {
    let rows = steps.iter().map(|step| {
        [
            format!(
                "{:.3} s",
                SystemTime::from(step.started_at)
                    .duration_since(run.started_at.into())
                    .unwrap_or_default()
                    .as_secs_f64()
            ),
            or_blank(step.duration_ms.map(|millis| format!("{millis} ms"))),
            step.action.clone(),
            step.outcome.into(),
            or_blank(step.usage.map(|usage| format!("{} in, {} out", usage.input_tokens, usage.output_tokens))),
            or_blank(step.usage.and_then(|usage| usage.cost_usd).map(|dollars| format!("${dollars:.4}"))),
            brief(&step.resources.join(" "), 70),
        ]
    });
    table(["at", "took", "action", "outcome", "tokens", "cost", "on"], rows)
}

async fn show(runs: &Runs, id: RunId, output: Output) -> Result<Exit> {
    let (run, steps) = (&runs.get(id).await?, &runs.timeline(id).await?);
    output.show(&RunJson { timeline: Some(steps), ..run.into() }, |_| {
        fields([
            ("run", run.id.to_string()),
            ("session", run.session_id.to_string()),
            ("status", run.status.to_string()),
            ("plan", or_blank(run.plan_id)),
            ("goal", or_blank(run.goal_id)),
            ("job", or_blank(run.job_id)),
            ("parent", or_blank(run.parent_run_id)),
            ("error", or_blank(run.error.as_ref())),
            ("model", format!("{} (role {}, profile {})", run.model, run.role, run.profile)),
            ("started", format!("{}, for {:.3} s", run.started_at, run.elapsed_seconds)),
            ("tokens", format!("{} in, {} out", run.usage.input_tokens, run.usage.output_tokens)),
            ("cost", or_blank(run.usage.cost_usd.map(|dollars| format!("${dollars:.4}")))),
            ("events", run.event_count.to_string()),
            ("unknown effects", run.unknown_effects.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")),
        ]) + "\n"
            + &timeline(run, steps)
            + "\n"
            + &run.output
    })
}

/// One shape for `run` and every `runs` command, so it has the id under both names.
#[derive(Serialize)]
pub struct RunJson<'a> {
    id: RunId,
    run_id: RunId,
    session_id: SessionId,
    status: RunStatus,
    role: &'a str,
    profile: &'a str,
    model: &'a str,
    output: &'a str,
    usage: Usage,
    event_count: u64,
    started_at: Timestamp,
    elapsed_seconds: f64,
    error: Option<ErrorJson>,
    plan_id: Option<PlanId>,
    goal_id: Option<GoalId>,
    job_id: Option<JobId>,
    parent_run_id: Option<RunId>,
    unknown_effects: &'a [colossus_sdk::EffectId],
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<&'a [TimelineEntry]>,
}

impl<'a> From<&'a RunInfo> for RunJson<'a> {
    fn from(run: &'a RunInfo) -> Self {
        let &RunInfo {
            id,
            session_id,
            status,
            usage,
            event_count,
            started_at,
            elapsed_seconds,
            plan_id,
            goal_id,
            job_id,
            parent_run_id,
            ..
        } = run;
        let RunInfo { role, profile, model, output, error, unknown_effects, .. } = run;
        let error = error.as_ref().map(Into::into);
        Self {
            id,
            run_id: id,
            session_id,
            status,
            role,
            profile,
            model,
            output,
            usage,
            event_count,
            started_at,
            elapsed_seconds,
            error,
            plan_id,
            goal_id,
            job_id,
            parent_run_id,
            unknown_effects,
            timeline: None,
        }
    }
}
