//! `colossus goals`: objectives that take several runs.

use colossus_sdk::{
    ApprovalMode, Colossus, GoalBuilder, GoalCheck, GoalId, GoalInfo, GoalStatus, Result, SessionId,
};

use super::common::evidence::export_evidence;
use super::common::follow::{follow_work, show_stopped};
use super::common::records::{Field, Listing, Record};
use crate::args::Global;
use crate::output::{Exit, Output, or_blank, shorten};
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
        stop_conditions: StopConditions,
        /// Show text and tool activity on stderr as they happen
        #[arg(long)]
        stream: bool,
    },
    /// Go on with a goal that was stopped, killed or blocked; approvals park it, unless
    /// --approval-mode says otherwise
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

/// The options that say when work on a goal ends.
#[derive(clap::Args, Default, PartialEq)]
pub struct StopConditions {
    /// How many runs a goal may take, up to 50 [default: 5]
    #[arg(long, value_name = "COUNT")]
    max_iterations: Option<u32>,
    /// A goal is complete when this shell line exits with 0, whatever the model says
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
}

impl StopConditions {
    /// Adds these conditions to a new goal.
    pub fn apply(self, mut goal: GoalBuilder) -> GoalBuilder {
        if let Some(count) = self.max_iterations {
            goal = goal.max_iterations(count);
        }
        if let Some(line) = self.check {
            goal = goal.check(GoalCheck::Command(line));
        }
        goal
    }
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Run {
            objective,
            session,
            role,
            stop_conditions,
            stream,
        } => {
            let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
            let mut goal = stop_conditions.apply(colossus.goals().create(objective));
            if let Some(session) = session {
                goal = goal.session(session);
            }
            if let Some(role) = role {
                goal = goal.role(role);
            }
            pursue(&colossus, goal.await?.id, stream, output).await
        }
        Command::Resume { id, stream } => {
            let colossus = global.open_for_tools(ApprovalMode::Defer).await?;
            pursue(&colossus, id, stream, output).await
        }
        Command::List(listing) => {
            let goals = global.open_read_only().await?.goals();
            let in_session = |id| goals.in_session(id);
            listing.show(goals.list(), in_session, output).await
        }
        Command::Show { id } => {
            output.record(&global.open_read_only().await?.goals().get(id).await?)
        }
        Command::Cancel { id } => output.record(&global.builder().await?.goals().cancel(id).await?),
    }
}

/// Works toward a goal until it ends or is stopped, prints it, and returns the code to exit with.
pub async fn pursue(colossus: &Colossus, id: GoalId, stream: bool, output: Output) -> Result<Exit> {
    let exit = match follow_work(|| colossus.goals().pursue(id), stream, output).await {
        Ok(goal) => {
            let printed = output.record(&goal)?;
            match goal.status {
                GoalStatus::Complete => printed,
                GoalStatus::Cancelled => Exit::Cancelled,
                _ => Exit::Failed,
            }
        }
        Err(error) => {
            let goal = colossus.goals().get(id).await?;
            let exit = show_stopped(&goal, &error, output, Record::describe)?;
            if goal.status == GoalStatus::Active {
                note(&format!(
                    "the goal is still active: `colossus goals resume {id}`"
                ));
            }
            exit
        }
    };
    export_evidence(colossus).await;
    Ok(exit)
}

impl Record for GoalInfo {
    const HEADINGS: &[&str] = &["id", "status", "iterations", "objective"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            format!("{} of {}", self.iterations, self.max_iterations),
            self.objective.clone(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        let check = match &self.check {
            Some(GoalCheck::Command(line)) => shorten(line, 200),
            Some(_) => "the host's".into(),
            None => String::new(),
        };
        vec![
            ("session", self.session_id.to_string()),
            ("last run", or_blank(self.run_id)),
            ("plan", or_blank(self.plan_id)),
            ("check", check),
            ("summary", shorten(&or_blank(self.summary.as_ref()), 600)),
        ]
    }

    fn body(&self) -> &str {
        &self.objective
    }
}
