use colossus_sdk::{ApprovalMode, Colossus, GoalBuilder, GoalCheck, GoalId, GoalInfo, GoalStatus, Result, SessionId};

use super::follow::{show_stopped, underway};
use super::records::{Listing, Shown};
use crate::args::Global;
use crate::output::{Exit, Output, brief, or_blank};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work toward an objective, run after run; exits 1 if it ends blocked or out of budget
    Run {
        objective: String,
        /// Work in this session
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
        /// The model role to use [default: primary]
        #[arg(long)]
        role: Option<String>,
        #[command(flatten)]
        bounds: Bounds,
        /// Show text and tool activity on stderr as they happen
        #[arg(long)]
        stream: bool,
    },
    /// Go on with a goal that was stopped, killed or blocked; approvals park it, unless --approval-mode says otherwise
    Resume {
        id: GoalId,
        /// Show text and tool activity on stderr as they happen
        #[arg(long)]
        stream: bool,
    },
    /// List goals, newest first
    List(Listing<GoalId>),
    /// Show one goal
    Show { id: GoalId },
    /// Give a goal up, and cancel its run
    Cancel { id: GoalId },
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Bounds {
    /// How many runs a goal may take, up to 50 [default: 5]
    #[arg(long, value_name = "COUNT")]
    max_iterations: Option<u32>,
    /// A goal is complete when this shell line exits with 0, whatever the model says
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
}

impl Bounds {
    pub fn of(self, goal: GoalBuilder) -> GoalBuilder {
        let goal = self.max_iterations.into_iter().fold(goal, GoalBuilder::max_iterations);
        self.check.map(GoalCheck::Command).into_iter().fold(goal, GoalBuilder::check)
    }
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Run { objective, session, role, bounds, stream } => {
            let colossus = global.act(ApprovalMode::Deny).await?;
            let goal = session.into_iter().fold(bounds.of(colossus.goals().create(objective)), GoalBuilder::session);
            pursue(&colossus, role.into_iter().fold(goal, GoalBuilder::role).await?.id, stream, output).await
        }
        Command::Resume { id, stream } => pursue(&global.act(ApprovalMode::Defer).await?, id, stream, output).await,
        Command::List(listing) => {
            let goals = global.inspect().await?.goals();
            listing.show(goals.list(), |id| goals.in_session(id), output).await
        }
        Command::Show { id } => output.record(&global.inspect().await?.goals().get(id).await?),
        Command::Cancel { id } => output.record(&global.builder().await?.goals().cancel(id).await?),
    }
}

pub async fn pursue(colossus: &Colossus, id: GoalId, stream: bool, output: Output) -> Result<Exit> {
    let exit = match underway(|| colossus.goals().pursue(id), stream, output).await {
        Ok(goal) if goal.status == GoalStatus::Complete => output.record(&goal)?,
        Ok(goal) => output
            .record(&goal)
            .map(|_| if goal.status == GoalStatus::Cancelled { Exit::Cancelled } else { Exit::Failed })?,
        Err(error) => {
            let goal = colossus.goals().get(id).await?;
            let exit = show_stopped(&goal, &error, output, Shown::describe)?;
            (goal.status == GoalStatus::Active)
                .then(|| note(&format!("the goal is still active: `colossus goals resume {id}`")));
            exit
        }
    };
    Ok(super::audit::drain_after(colossus, exit).await)
}

impl Shown for GoalInfo {
    const HEADS: &[&str] = &["status", "iterations", "objective"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            format!("{} of {}", self.iterations, self.max_iterations),
            self.objective.clone(),
        ]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        let check = self
            .check
            .as_ref()
            .map(|check| if let GoalCheck::Command(line) = check { brief(line, 200) } else { "the host's".into() });
        let ids = [
            ("session", self.session_id.to_string()),
            ("last run", or_blank(self.run_id)),
            ("plan", or_blank(self.plan_id)),
        ];
        (
            [&ids[..], &[("check", or_blank(check)), ("summary", brief(&or_blank(self.summary.as_ref()), 600))]]
                .concat(),
            &self.objective,
        )
    }
}
