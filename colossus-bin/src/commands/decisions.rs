use colossus_sdk::{DecisionId, DecisionInfo, Result};

use super::records::{InSession, Listing, Shown};
use crate::args::Global;
use crate::output::{Exit, Output, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Record a decision in a session
    Create {
        text: String,
        #[command(flatten)]
        session: InSession,
    },
    /// List decisions, newest first
    List(Listing<DecisionId>),
    /// Show one decision
    Show { id: DecisionId },
    /// Put a new decision in one's place
    Supersede { id: DecisionId, text: String },
    /// Withdraw a decision
    Archive { id: DecisionId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let colossus = global.open(matches!(command, Command::List(_) | Command::Show { .. })).await?;
    let decisions = colossus.decisions();
    output.record(&match command {
        Command::List(listing) => return listing.show(decisions.list(), |id| decisions.in_session(id), output).await,
        Command::Create { text, session } => decisions.create(session.of(&colossus).await?, &text).await?,
        Command::Show { id } => decisions.get(id).await?,
        Command::Supersede { id, text } => decisions.supersede(id, &text).await?,
        Command::Archive { id } => decisions.archive(id).await?,
    })
}

impl Shown for DecisionInfo {
    const HEADS: &[&str] = &["status", "session", "text"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.status.to_string(), self.session_id.to_string(), self.text.clone()]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        (vec![("supersedes", or_blank(self.supersedes)), ("superseded by", or_blank(self.superseded_by))], &self.text)
    }
}
