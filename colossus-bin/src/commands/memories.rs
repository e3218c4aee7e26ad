//! `colossus memories`: facts that are recalled for later prompts.

use colossus_sdk::{
    Colossus, Error, ErrorKind, MemoryId, MemoryInfo, MemoryScope, Result, SessionId,
};

use super::common::records::{Field, Record};
use super::common::session::given_or_latest;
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
    let is_read_only = matches!(command, Command::List(_) | Command::Show { .. });
    let colossus = global.open(is_read_only).await?;
    let memories = colossus.memories();
    match command {
        Command::Create {
            text,
            scope,
            session,
        } => output.record(&create(&colossus, &text, scope, session).await?),
        Command::List(page) => output.records(&page.apply(memories.list()).await?),
        Command::Show { id } => output.record(&memories.get(id).await?),
        Command::Search {
            query,
            session,
            limit,
        } => output.records(&memories.search(&query, session, limit).await?),
        Command::Archive { id } => output.record(&memories.archive(id).await?),
        Command::Supersede { id, text } => output.record(&memories.supersede(id, &text).await?),
        Command::Index(command) => execute_index(command, &colossus, output).await,
    }
}

/// Stores a memory in the scope that the options choose. Fails if they contradict each other.
async fn create(
    colossus: &Colossus,
    text: &str,
    scope: Option<MemoryScope>,
    session: Option<SessionId>,
) -> Result<MemoryInfo> {
    let memories = colossus.memories();
    match (scope, session) {
        (Some(MemoryScope::Session), _) | (None, Some(_)) => {
            let session = given_or_latest(session, colossus).await?;
            memories.create_in_session(session, text).await
        }
        (Some(scope), Some(_)) => {
            let message = format!("a {scope} memory has no session");
            Err(Error::new(ErrorKind::InvalidInput, message)
                .with_remedy("leave one of the two options out"))
        }
        (Some(MemoryScope::Global), None) => memories.create_global(text).await,
        (_, None) => memories.create(text).await,
    }
}

async fn execute_index(command: Index, colossus: &Colossus, output: Output) -> Result<Exit> {
    let indexes = match command {
        Index::Status => colossus.memories().index_status().await?,
        Index::Rebuild => colossus.memories().rebuild_index().await?,
    };
    output.table(&indexes, ["scope", "memories", "place"], |index| {
        let place = match &index.path {
            Some(path) => path.display().to_string(),
            None => "in memory".into(),
        };
        [index.scope.to_string(), index.memories.to_string(), place]
    })
}

impl Record for MemoryInfo {
    const HEADINGS: &[&str] = &["id", "status", "scope", "text"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            self.scope.to_string(),
            self.text.clone(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        vec![
            ("session", or_blank(self.session_id)),
            ("supersedes", or_blank(self.supersedes)),
            ("superseded by", or_blank(self.superseded_by)),
        ]
    }

    fn body(&self) -> &str {
        &self.text
    }
}
