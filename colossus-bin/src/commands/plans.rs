//! `colossus plans`: drafts, and their approval.

use colossus_sdk::{PlanId, PlanInfo, Result};

use super::common::input::argument_or_stdin;
use super::common::records::{Field, Listing, Record};
use super::common::session::InSession;
use crate::args::Global;
use crate::output::{Exit, Output, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List plans, newest first; `run --plan` drafts one
    List(Listing<PlanId>),
    /// Show one plan
    Show { id: PlanId },
    /// Write a draft yourself; the text is read from stdin if absent
    Create {
        text: Option<String>,
        #[command(flatten)]
        session: InSession,
    },
    /// Replace a plan's text, which takes its approval away; read from stdin if absent
    Edit { id: PlanId, text: Option<String> },
    /// Allow a plan, as it is, to be executed once
    Approve {
        id: PlanId,
        /// Refuse unless the plan is still at this revision
        #[arg(long)]
        revision: Option<u32>,
    },
    /// Keep a plan from being executed
    Discard { id: PlanId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let is_read_only = matches!(command, Command::List(_) | Command::Show { .. });
    let colossus = global.open(is_read_only).await?;
    let plans = colossus.plans();
    match command {
        Command::List(listing) => {
            let in_session = |id| plans.in_session(id);
            listing.show(plans.list(), in_session, output).await
        }
        Command::Show { id } => output.record(&plans.get(id).await?),
        Command::Create { text, session } => {
            let session = session.resolve(&colossus).await?;
            let text = argument_or_stdin(text, "plan")?;
            output.record(&plans.create(session, &text).await?)
        }
        Command::Edit { id, text } => {
            let text = argument_or_stdin(text, "plan")?;
            output.record(&plans.edit(id, &text).await?)
        }
        Command::Approve { id, revision } => {
            let revision = match revision {
                Some(revision) => revision,
                None => plans.get(id).await?.revision,
            };
            output.record(&plans.approve(id, revision).await?)
        }
        Command::Discard { id } => output.record(&plans.discard(id).await?),
    }
}

impl Record for PlanInfo {
    const HEADINGS: &[&str] = &["id", "status", "revision", "text"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            self.revision.to_string(),
            self.text.clone(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        vec![
            ("session", self.session_id.to_string()),
            ("run", or_blank(self.run_id)),
            ("goal", or_blank(self.goal_id)),
        ]
    }

    fn body(&self) -> &str {
        &self.text
    }
}
