use colossus_sdk::{Error, ErrorKind, MemoryId, MemoryInfo, MemoryScope, Result, SessionId};

use super::records::Shown;
use crate::args::{Global, Page, one_of};
use crate::output::{Exit, Output, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a memory
    Create {
        text: String,
        /// Where it is recalled [default: workspace, or session with --session]
        #[arg(long, value_parser = one_of::<MemoryScope>(MemoryScope::NAMES))]
        scope: Option<MemoryScope>,
        /// For the scope session [default: the latest]
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
    },
    /// List memories, newest first
    List(Page<MemoryId>),
    /// Show one memory
    Show { id: MemoryId },
    /// Find active memories, best first
    Search {
        query: String,
        /// Include this session's
        #[arg(long, value_name = "ID")]
        session: Option<SessionId>,
        /// The most to show
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// Keep a memory from being recalled
    Archive { id: MemoryId },
    /// Put a new memory in one's place
    Supersede { id: MemoryId, text: String },
    /// Inspect the index, or make it again
    #[command(subcommand)]
    Index(Index),
}

#[derive(clap::Subcommand)]
pub enum Index {
    /// Catch the indexes up, and describe them
    Status,
    /// Make them again from the journals
    Rebuild,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let colossus = global.open(matches!(command, Command::List(_) | Command::Show { .. })).await?;
    let memories = colossus.memories();
    output.record(&match command {
        Command::Create { text, scope, session } => match (scope, session) {
            (None | Some(MemoryScope::Session), Some(session)) => memories.create_in_session(session, &text).await?,
            (Some(scope), Some(_)) => {
                return Err(Error::new(ErrorKind::InvalidInput, format!("a {scope} memory has no session"))
                    .with_remedy("leave one of the two options out"));
            }
            (Some(MemoryScope::Session), None) => {
                memories.create_in_session(super::sessions::latest(&colossus).await?, &text).await?
            }
            (Some(MemoryScope::Global), None) => memories.create_global(&text).await?,
            _ => memories.create(&text).await?,
        },
        Command::List(page) => return output.records(&page.of(memories.list()).await?),
        Command::Search { query, session, limit } => {
            return output.records(&memories.search(&query, session, limit).await?);
        }
        Command::Show { id } => memories.get(id).await?,
        Command::Archive { id } => memories.archive(id).await?,
        Command::Supersede { id, text } => memories.supersede(id, &text).await?,
        Command::Index(verb) => {
            let indexes =
                if let Index::Rebuild = verb { memories.rebuild_index().await } else { memories.index_status().await }?;
            return output.table(&indexes, ["scope", "memories", "place"], |index| {
                [
                    index.scope.to_string(),
                    index.memories.to_string(),
                    index.path.as_ref().map_or("in memory".into(), |path| path.display().to_string()),
                ]
            });
        }
    })
}

impl Shown for MemoryInfo {
    const HEADS: &[&str] = &["status", "scope", "text"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.status.to_string(), self.scope.to_string(), self.text.clone()]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        (
            vec![
                ("session", or_blank(self.session_id)),
                ("supersedes", or_blank(self.supersedes)),
                ("superseded by", or_blank(self.superseded_by)),
            ],
            &self.text,
        )
    }
}
