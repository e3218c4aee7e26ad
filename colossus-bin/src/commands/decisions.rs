//! `colossus decisions`: what has been settled in a session.

use colossus_sdk::{DecisionId, DecisionInfo, Result};

use super::common::records::{Field, Listing, Record};
use super::common::session::InSession;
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
    let is_read_only = matches!(command, Command::List(_) | Command::Show { .. });
    let colossus = global.open(is_read_only).await?;
    let decisions = colossus.decisions();
    match command {
        Command::Create { text, session } => {
            let session = session.resolve(&colossus).await?;
            output.record(&decisions.create(session, &text).await?)
        }
        Command::List(listing) => {
            let in_session = |id| decisions.in_session(id);
            listing.show(decisions.list(), in_session, output).await
        }
        Command::Show { id } => output.record(&decisions.get(id).await?),
        Command::Supersede { id, text } => output.record(&decisions.supersede(id, &text).await?),
        Command::Archive { id } => output.record(&decisions.archive(id).await?),
    }
}

impl Record for DecisionInfo {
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
        vec![
            ("supersedes", or_blank(self.supersedes)),
            ("superseded by", or_blank(self.superseded_by)),
        ]
    }

    fn body(&self) -> &str {
        &self.text
    }
}
