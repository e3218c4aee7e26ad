//! `colossus sessions`: inspects, imports, branches and erases conversations.

use std::path::{Path, PathBuf};

use colossus_sdk::operations::replies::Erased;
use colossus_sdk::{ChatMessage, Error, ErrorKind, Message, Result, RunId, SessionId, SessionInfo};

use crate::args::{Global, Page};
use crate::output::{Exit, Output, age, fields, or_blank, shorten};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List sessions, newest first
    List {
        #[command(flatten)]
        page: Page<SessionId>,
        /// Only those that have all of these words, in their title or their messages
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
    },
    /// Show one session
    Show { session_id: SessionId },
    /// Show a session's messages, oldest first
    Messages { session_id: SessionId },
    /// Create an empty session
    New,
    /// Create a session from a JSON array of Chat Completions messages; no model is called
    Import {
        file: PathBuf,
        /// The session's title [default: the start of its first prompt]
        #[arg(long)]
        title: Option<String>,
    },
    /// Give a session another title
    Rename {
        session_id: SessionId,
        title: String,
    },
    /// Branch a session, without copying it
    Fork {
        session_id: SessionId,
        /// Branch at the end of this run [default: the last that has ended]
        #[arg(long, value_name = "RUN_ID")]
        at: Option<RunId>,
        /// Keep only what the user and the assistant said
        #[arg(long)]
        visible_only: bool,
    },
    /// Remove a session's content for good; its audit records stay
    Erase { session_id: SessionId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    // A search keeps its index up to date on the disk.
    let is_read_only = matches!(
        command,
        Command::List { search: None, .. } | Command::Show { .. } | Command::Messages { .. }
    );
    let sessions = global.open(is_read_only).await?.sessions();
    match command {
        Command::List { page, search } => {
            let mut list = page.apply(sessions.list());
            if let Some(words) = search {
                list = list.search(words);
            }
            let listed = list.await?;
            output.table(&listed, ["id", "updated", "title"], |session| {
                let title = shorten(&or_blank(session.title.as_ref()), 60);
                [session.id.to_string(), age(session.updated_at), title]
            })
        }
        Command::Show { session_id } => {
            output.show(&sessions.get(session_id).await?, describe_session)
        }
        Command::Messages { session_id } => {
            let messages = sessions.messages(session_id).await?;
            output.show(&messages, |messages| {
                messages.iter().map(describe_message).collect()
            })
        }
        Command::New => output.show(&sessions.create().await?, |session| session.id.to_string()),
        Command::Import { file, title } => {
            let mut session = sessions.create().history(read_history(&file)?);
            if let Some(title) = title {
                session = session.title(title);
            }
            output.show(&session.await?, |session| session.id.to_string())
        }
        Command::Rename { session_id, title } => {
            output.show(&sessions.rename(session_id, title).await?, describe_session)
        }
        Command::Fork {
            session_id,
            at,
            visible_only,
        } => {
            let mut fork = sessions.fork(session_id);
            if let Some(run) = at {
                fork = fork.at(run);
            }
            if visible_only {
                fork = fork.visible_only();
            }
            output.show(&fork.await?, |session| session.id.to_string())
        }
        Command::Erase { session_id } => {
            sessions.erase(session_id).await?;
            output.show(&Erased::new(session_id), |_| format!("erased {session_id}"))
        }
    }
}

/// Reads a file that holds an array of Chat Completions messages.
fn read_history(file: &Path) -> Result<Vec<ChatMessage>> {
    let invalid = |cause: String| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("{}: {cause}", file.display()),
        )
        .with_remedy("give a JSON array of Chat Completions messages")
    };
    let bytes = std::fs::read(file).map_err(|cause| invalid(cause.to_string()))?;
    // A byte order mark overrides the encoding.
    let (text, _, has_faults) = encoding_rs::UTF_8.decode(&bytes);
    if has_faults {
        return Err(invalid("it is not UTF-8".into()));
    }
    serde_json::from_str(&text).map_err(|cause| invalid(cause.to_string()))
}

fn describe_session(session: &SessionInfo) -> String {
    fields([
        ("session", session.id.to_string()),
        ("title", or_blank(session.title.as_ref())),
        ("created", session.created_at.to_string()),
        ("updated", session.updated_at.to_string()),
        ("last run", or_blank(session.last_run_id)),
        ("forked from", or_blank(session.forked_from)),
    ])
}

/// Describes a message under its author. Its body is indented, so that no text can pass for the
/// heading of another message.
fn describe_message(message: &Message) -> String {
    let author = match message {
        Message::Assistant { .. } => "assistant".into(),
        Message::Tool(result) => format!("{} ({})", shorten(&result.name, 64), result.status),
        Message::User {
            from_runtime: true, ..
        } => "runtime".into(),
        _ => "user".into(),
    };
    let mut body = message.content().to_owned();
    if let Message::Assistant { tool_calls, .. } = message {
        for call in tool_calls {
            body += &format!("\n> {} {}", call.name, call.arguments);
        }
    }
    let lines = body.trim_matches('\n').lines();
    let indented: String = lines.map(|line| format!("  {line}\n")).collect();
    format!("{author}\n{indented}\n")
}
