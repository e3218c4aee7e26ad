use colossus_sdk::{PlanId, PlanInfo, Result};

use super::records::{InSession, Listing, Shown};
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
    let colossus = global.open(matches!(command, Command::List(_) | Command::Show { .. })).await?;
    let (plans, given) =
        (colossus.plans(), |text: Option<String>| text.map_or_else(|| super::run::text_from_stdin("plan"), Ok));
    output.record(&match command {
        Command::List(listing) => return listing.show(plans.list(), |id| plans.in_session(id), output).await,
        Command::Show { id } => plans.get(id).await?,
        Command::Create { text, session } => plans.create(session.of(&colossus).await?, &given(text)?).await?,
        Command::Edit { id, text } => plans.edit(id, &given(text)?).await?,
        Command::Approve { id, revision: Some(revision) } => plans.approve(id, revision).await?,
        Command::Approve { id, revision: None } => plans.approve(id, plans.get(id).await?.revision).await?,
        Command::Discard { id } => plans.discard(id).await?,
    })
}

impl Shown for PlanInfo {
    const HEADS: &[&str] = &["status", "revision", "text"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.status.to_string(), self.revision.to_string(), self.text.clone()]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        (
            vec![
                ("session", self.session_id.to_string()),
                ("run", or_blank(self.run_id)),
                ("goal", or_blank(self.goal_id)),
            ],
            &self.text,
        )
    }
}
