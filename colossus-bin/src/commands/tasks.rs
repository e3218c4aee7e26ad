use colossus_sdk::{Result, TaskId, TaskInfo, TaskStatus};

use super::records::{InSession, Listing, Shown};
use crate::args::{Global, one_of};
use crate::output::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a task to a session
    Create {
        text: String,
        #[command(flatten)]
        session: InSession,
    },
    /// List tasks, newest first
    List(Listing<TaskId>),
    /// Show one task
    Show { id: TaskId },
    /// Change a task's status or text
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Update {
        id: TaskId,
        #[arg(long, group = "change", value_parser = one_of::<TaskStatus>(TaskStatus::NAMES))]
        status: Option<TaskStatus>,
        #[arg(long, group = "change")]
        text: Option<String>,
    },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let colossus = global.open(matches!(command, Command::List(_) | Command::Show { .. })).await?;
    let tasks = colossus.tasks();
    output.record(&match command {
        Command::List(listing) => return listing.show(tasks.list(), |id| tasks.in_session(id), output).await,
        Command::Create { text, session } => tasks.create(session.of(&colossus).await?, &text).await?,
        Command::Show { id } => tasks.get(id).await?,
        Command::Update { id, status, text } => tasks.update(id, status, text.as_deref()).await?,
    })
}

impl Shown for TaskInfo {
    const HEADS: &[&str] = &["status", "session", "text"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.status.to_string(), self.session_id.to_string(), self.text.clone()]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        (vec![("updated", self.updated_at.to_string())], &self.text)
    }
}
