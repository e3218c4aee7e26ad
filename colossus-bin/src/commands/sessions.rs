use colossus_sdk::{Colossus, Error, ErrorKind, Message, Result, SessionId};

use crate::args::{Global, Page};
use crate::output::{Exit, Output, brief, fields, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List sessions, newest first
    List(Page<SessionId>),
    /// Show one session
    Show { session_id: SessionId },
    /// Show a session's messages, oldest first
    Messages { session_id: SessionId },
    /// Create an empty session
    New,
    /// Branch a session, without copying it
    Fork {
        session_id: SessionId,
        /// Branch at the end of this run [default: the last that has ended]
        #[arg(long, value_name = "RUN_ID")]
        at: Option<colossus_sdk::RunId>,
        /// Keep only what the user and the assistant said
        #[arg(long)]
        visible_only: bool,
    },
    /// Remove a session's content for good; its audit records stay
    Erase { session_id: SessionId },
}

#[derive(clap::Args)]
pub struct Continuing {
    /// Continue this session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Continue the latest session
    #[arg(long, conflicts_with = "session")]
    resume: bool,
}

impl Continuing {
    pub async fn in_workspace(&self, colossus: &Colossus) -> Result<Option<SessionId>> {
        if self.resume { latest(colossus).await.map(Some) } else { Ok(self.session) }
    }
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::List(page) => output.table(
            &page.of(global.inspect().await?.sessions().list()).await?,
            ["id", "updated", "title"],
            |session| {
                [
                    session.id.to_string(),
                    crate::output::age(session.updated_at),
                    brief(&or_blank(session.title.as_ref()), 60),
                ]
            },
        ),
        Command::Show { session_id } => {
            output.show(&global.inspect().await?.sessions().get(session_id).await?, |session| {
                fields([
                    ("session", session.id.to_string()),
                    ("title", or_blank(session.title.as_ref())),
                    ("created", session.created_at.to_string()),
                    ("updated", session.updated_at.to_string()),
                    ("last run", or_blank(session.last_run_id)),
                    ("forked from", or_blank(session.forked_from)),
                ])
            })
        }
        Command::Messages { session_id } => output
            .show(&global.inspect().await?.sessions().messages(session_id).await?, |messages| {
                messages.iter().map(render).collect()
            }),
        Command::Fork { session_id, at, visible_only } => {
            let fork = at.into_iter().fold(global.builder().await?.sessions().fork(session_id), colossus_sdk::Fork::at);
            output.show(&if visible_only { fork.visible_only() } else { fork }.await?, |session| session.id.to_string())
        }
        Command::Erase { session_id } => {
            global.builder().await?.sessions().erase(session_id).await?;
            output.show(&serde_json::json!({"id": session_id, "erased": true}), |_| format!("erased {session_id}"))
        }
        Command::New => {
            output.show(&global.builder().await?.sessions().create().await?, |session| session.id.to_string())
        }
    }
}

pub async fn latest(colossus: &Colossus) -> Result<SessionId> {
    let none =
        || Error::new(ErrorKind::NotFound, "this workspace has no session yet").with_remedy("start one with a prompt");
    Ok(colossus.sessions().latest().await?.ok_or_else(none)?.id)
}

/// Bodies are indented, so that no text can pass for the head of another message.
fn render(message: &Message) -> String {
    let (head, calls) = match message {
        Message::Assistant { tool_calls, .. } => ("assistant".into(), &tool_calls[..]),
        Message::Tool(result) => (format!("{} ({})", brief(&result.name, 64), result.status), &[][..]),
        _ => ("user".to_owned(), &[][..]),
    };
    let calls = calls.iter().map(|call| format!("\n> {} {}", call.name, call.arguments));
    let body = message.content().to_owned() + &calls.collect::<String>();
    format!("{head}\n{}\n", body.trim_matches('\n').lines().map(|line| format!("  {line}\n")).collect::<String>())
}
