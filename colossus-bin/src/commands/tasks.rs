//! `colossus tasks`: a session's to-do list.

use colossus_sdk::{Result, TaskId, TaskInfo, TaskStatus};

use super::common::records::{Field, Listing, Record};
use super::common::session::InSession;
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
    let is_read_only = matches!(command, Command::List(_) | Command::Show { .. });
    let colossus = global.open(is_read_only).await?;
    let tasks = colossus.tasks();
    match command {
        Command::Create { text, session } => {
            let session = session.resolve(&colossus).await?;
            output.record(&tasks.create(session, &text).await?)
        }
        Command::List(listing) => {
            let in_session = |id| tasks.in_session(id);
            listing.show(tasks.list(), in_session, output).await
        }
        Command::Show { id } => output.record(&tasks.get(id).await?),
        Command::Update { id, status, text } => {
            output.record(&tasks.update(id, status, text.as_deref()).await?)
        }
    }
}

impl Record for TaskInfo {
    const HEADINGS: &[&str] = &["id", "status", "session", "text"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            self.session_id.to_string(),
            self.text.clone(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        vec![("updated", self.updated_at.to_string())]
    }

    fn body(&self) -> &str {
        &self.text
    }
}
