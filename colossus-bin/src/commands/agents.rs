use colossus_sdk::{ApprovalMode, JobId, JobInfo, Result};

use super::follow::underway;
use super::records::{Listing, Shown};
use crate::args::Global;
use crate::output::{Exit, Output, brief, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Record a job, for `agents drain` to run
    Queue {
        task: String,
        /// One of subagents.agents
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
    /// List jobs, newest first
    List(Listing<JobId>),
    /// Show one job, with its result
    Show { id: JobId },
    /// Run the queued and interrupted jobs that no parent is there to run
    Drain,
    /// Cancel a job, in whichever process
    Cancel { id: JobId },
    /// Have a job that stopped without a result start afresh at the next drain
    Requeue { id: JobId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let colossus = match command {
        Command::Drain => global.act(ApprovalMode::Deny).await?,
        _ => global.open(matches!(command, Command::List(_) | Command::Show { .. })).await?,
    };
    let jobs = colossus.agents();
    output.record(&match command {
        Command::List(listing) => return listing.show(jobs.list(), |id| jobs.in_session(id), output).await,
        Command::Drain => {
            let taken = underway(|| jobs.drain(), false, output).await?;
            let exit = output
                .records(&taken)
                .map(|shown| shown.or_worst(taken.iter().filter_map(|job| job.error.as_ref().map(Exit::from))))?;
            return Ok(super::audit::drain_after(&colossus, exit).await);
        }
        Command::Queue { task, agent } => jobs.queue(&task, agent.as_deref()).await?,
        Command::Show { id } => jobs.get(id).await?,
        Command::Cancel { id } => jobs.cancel(id).await?,
        Command::Requeue { id } => jobs.requeue(id).await?,
    })
}

impl Shown for JobInfo {
    const HEADS: &[&str] = &["status", "agent", "task"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.status.to_string(), or_blank(self.agent.as_ref()), self.task.clone()]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        let ids = [
            ("parent", or_blank(self.parent_run_id)),
            ("run", or_blank(self.run_id)),
            ("session", or_blank(self.session_id)),
        ];
        (
            [&ids[..], &[("task", brief(&self.task, 600)), ("error", or_blank(self.error.as_ref()))]].concat(),
            &self.output,
        )
    }
}
