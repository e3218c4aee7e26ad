use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use colossus_sdk::{
    ApprovalMode, Attachment, Error, ErrorKind, GoalBuilder, PlanId, Result, Run, RunBuilder, RunEvent,
};

use super::follow::Screen;
use super::runs::RunJson;
use crate::args::Global;
use crate::interrupts::Interrupts;
use crate::output::{Exit, Output};
use crate::terminal::note;

/// More than the SDK takes, so that it is the one to refuse.
const MAX_INPUT_BYTES: u64 = 16 << 20;

// clap waives `requires` when what is required conflicts with another flag, so those conflicts are repeated.
#[derive(clap::Args)]
pub struct Arguments {
    /// What to do; read from stdin if absent
    prompt: Option<String>,
    /// The model role or profile to use [default: primary]
    #[arg(long)]
    role: Option<String>,
    #[command(flatten)]
    session: super::sessions::Continuing,
    /// Send a text, PNG, JPEG or WebP file with the prompt; may be repeated
    #[arg(long, value_name = "PATH")]
    attach: Vec<PathBuf>,
    /// Show text and tool activity on stderr as they happen; a terminal always gets them
    #[arg(long)]
    stream: bool,
    /// Only record the run, for a worker
    #[arg(long, conflicts_with_all = ["stream", "execute_plan"])]
    queued: bool,
    /// With --queued: the same prompt under the same key gives the same run
    #[arg(long, value_name = "KEY", requires = "queued", conflicts_with_all = ["stream", "execute_plan"])]
    idempotency_key: Option<String>,
    /// Only read, and leave the answer as a draft plan
    #[arg(long, conflicts_with = "execute_plan")]
    plan: bool,
    /// Carry out this approved plan, once, in its session
    #[arg(long, value_name = "PLAN_ID", conflicts_with_all = ["prompt", "session", "resume"])]
    execute_plan: Option<PlanId>,
    /// Execute the plan as a goal
    #[arg(long, requires = "execute_plan", conflicts_with_all = ["attach", "prompt", "session", "resume", "plan", "queued"])]
    goal: bool,
    #[command(flatten)]
    bounds: super::goals::Bounds,
}

pub async fn execute(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    if let Some(plan) = arguments.execute_plan.filter(|_| arguments.goal) {
        let colossus = global.act(ApprovalMode::Deny).await?;
        let goal = arguments
            .role
            .into_iter()
            .fold(arguments.bounds.of(colossus.goals().create_from(plan)), GoalBuilder::role)
            .await?;
        return super::goals::pursue(&colossus, goal.id, arguments.stream, output).await;
    } else if arguments.bounds != Default::default() {
        return Err(Error::new(ErrorKind::InvalidInput, "--check and --max-iterations are for a goal")
            .with_remedy("use `goals run`, or --execute-plan with --goal"));
    }
    let prompt = arguments
        .prompt
        .or(arguments.execute_plan.map(|_| String::new()))
        .map_or_else(|| text_from_stdin("prompt"), Ok)?;
    let attachments = arguments.attach.iter().map(|path| attachment(path)).collect::<Result<Vec<_>>>()?;
    let colossus = global.converse(ApprovalMode::Deny).await?;
    if colossus.providers().models().is_empty() {
        note("warning: no model is configured, so this only echoes the prompt; see `colossus provider setup`");
    }
    let session = arguments.session.in_workspace(&colossus).await?;
    let run = arguments.execute_plan.map_or_else(|| colossus.run(prompt), |plan| colossus.plans().execute(plan));
    let run = attachments.into_iter().fold(if arguments.plan { run.plan() } else { run }, RunBuilder::attach);
    let run = session.into_iter().fold(run, RunBuilder::session);
    let run = arguments.role.into_iter().fold(run, RunBuilder::role);
    if arguments.queued {
        let queued = run.queue(arguments.idempotency_key.as_deref()).await?;
        return output.show(&RunJson::from(&queued), |_| format!("run {} is {}", queued.id, queued.status));
    }
    let exit = follow(run.start(), arguments.stream, output).await?;
    Ok(super::audit::drain_after(&colossus, exit).await)
}

pub fn attachment(path: &Path) -> Result<Attachment> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(MAX_INPUT_BYTES).read_to_end(&mut bytes)).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, format!("cannot read the attachment {}", path.display()))
            .with_source(cause)
            .with_remedy("name a file; a relative path starts at the current folder")
    })?;
    Attachment::new(&path.file_name().unwrap_or_default().to_string_lossy(), bytes)
}

pub fn text_from_stdin(what: &str) -> Result<String> {
    let unusable =
        |cause| Error::new(ErrorKind::InvalidInput, cause).with_remedy("pass it as an argument, or pipe in UTF-8 text");
    if io::stdin().is_terminal() {
        return Err(unusable(format!("there is no {what}")));
    }
    let text = io::read_to_string(io::stdin().take(MAX_INPUT_BYTES))
        .map_err(|cause| unusable(format!("cannot read the {what}")).with_source(cause))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().into())
}

/// Shows a run to its end. Ctrl-C cancels it, and a second one leaves the rest to recovery.
pub async fn follow(starting: impl Future<Output = Result<Run>>, stream: bool, output: Output) -> Result<Exit> {
    let mut interrupts = Interrupts::listen();
    let mut run = starting.await?;
    let (mut screen, mut cancelled) = (Screen::new(stream, output), false);
    let info = loop {
        tokio::select! {
            event = run.next() => match event {
                Some(RunEvent::Finished(info)) => break info,
                Some(event) => screen.show(event),
                None => return Err(Error::new(ErrorKind::Interrupted, "the run stopped without an ending")),
            },
            () = interrupts.next() => {
                if std::mem::replace(&mut cancelled, true) {
                    std::process::exit(Exit::Cancelled as i32);
                }
                run.cancel();
            }
        }
    };
    screen.end_line();
    let printed =
        output.show(&RunJson::from(&*info), |_| if screen.on_stdout { String::new() } else { info.output.clone() })?;
    info.plan_id.inspect(|id| {
        note(&format!(
            "drafted plan {id}; to go ahead, `colossus plans approve {id}` and `colossus run --execute-plan {id}`"
        ))
    });
    if !info.unknown_effects.is_empty() {
        note("warning: some of this run's effects may or may not have happened; see `colossus effects list`");
    }
    let Some(error) = &info.error else { return Ok(printed) };
    match error.kind() {
        ErrorKind::Waiting => note(&format!(
            "{}; see `colossus approvals list`, answer it and, unless a worker goes on with it, `colossus runs resume {}`",
            error.message(),
            info.id
        )),
        ErrorKind::Cancelled => note("cancelled"),
        _ => note(&format!("error: {error}")),
    }
    Ok(error.into())
}
