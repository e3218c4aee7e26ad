//! `colossus agents`: the jobs of child agents.

use colossus_sdk::{ApprovalMode, Colossus, JobId, JobInfo, Result};

use super::common::evidence::export_evidence;
use super::common::follow::follow_work;
use super::common::records::{Field, Listing, Record};
use crate::args::Global;
use crate::output::{Exit, Output, or_blank, shorten};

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
        Command::Drain => global.open_for_tools(ApprovalMode::Deny).await?,
        Command::List(_) | Command::Show { .. } => global.open_read_only().await?,
        _ => global.builder().await?,
    };
    let jobs = colossus.agents();
    match command {
        Command::Queue { task, agent } => {
            output.record(&jobs.queue(&task, agent.as_deref()).await?)
        }
        Command::List(listing) => {
            let in_session = |id| jobs.in_session(id);
            listing.show(jobs.list(), in_session, output).await
        }
        Command::Show { id } => output.record(&jobs.get(id).await?),
        Command::Drain => drain(&colossus, output).await,
        Command::Cancel { id } => output.record(&jobs.cancel(id).await?),
        Command::Requeue { id } => output.record(&jobs.requeue(id).await?),
    }
}

/// Runs the jobs that wait, and returns the exit code of the one that ended worst.
async fn drain(colossus: &Colossus, output: Output) -> Result<Exit> {
    let jobs = follow_work(|| colossus.agents().drain(), false, output).await?;
    let errors = jobs.iter().filter_map(|job| job.error.as_ref());
    let exit = output.records(&jobs)?.or_worst(errors.map(Exit::from));
    export_evidence(colossus).await;
    Ok(exit)
}

impl Record for JobInfo {
    const HEADINGS: &[&str] = &["id", "status", "agent", "task"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            or_blank(self.agent.as_ref()),
            self.task.clone(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        vec![
            ("parent", or_blank(self.parent_run_id)),
            ("run", or_blank(self.run_id)),
            ("session", or_blank(self.session_id)),
            ("task", shorten(&self.task, 600)),
            ("error", or_blank(self.error.as_ref())),
        ]
    }

    fn body(&self) -> &str {
        &self.output
    }
}
