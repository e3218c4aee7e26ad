use serde::{Deserialize, Serialize};

use super::{Error, Probe, ResearchId, Result, SourceId, Timestamp, Usage, Work};
use crate::domain::named;

named! {
    /// How far research goes.
    pub enum ResearchDepth {
        /// Two queries, and a quarter of `research.maxSources`.
        Quick = "quick",
        /// Four queries, and half.
        Standard = "standard",
        /// Eight queries, and all.
        Deep = "deep",
    }
}

named! {
    /// Where research looks.
    pub enum SourceKind {
        /// The workspace's files.
        Repo = "repo",
        /// The pages that a search engine finds.
        Web = "web",
        /// The MCP tools that `research.mcpTools` lists.
        Mcp = "mcp",
    }
}

named! {
    /// Where research stands.
    pub enum ResearchStatus {
        /// A live process is doing it.
        Running = "running",
        /// It has its report.
        Completed = "completed",
        /// It ended with an error.
        Failed = "failed",
        /// It was cancelled, or its process died. The sources that it had stored remain.
        Interrupted = "interrupted",
    }
}

/// A question, and the report on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResearchInfo {
    /// The research.
    pub id: ResearchId,
    /// What was asked.
    pub question: String,
    /// How far it goes.
    pub depth: ResearchDepth,
    /// Where it looks.
    pub source_kinds: Vec<SourceKind>,
    /// Where it stands.
    pub status: ResearchStatus,
    /// What it searched for.
    pub queries: Vec<String>,
    /// What it found. The report cites them by number.
    pub claims: Vec<ClaimInfo>,
    /// Markdown.
    pub report: String,
    /// What it could not reach or use.
    pub warnings: Vec<String>,
    /// What its model calls used.
    pub usage: Usage,
    /// Why it failed.
    pub error: Option<Error>,
    /// When it began.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Work for ResearchInfo {
    const KIND: &'static str = "research";
    type Id = ResearchId;
    /// The stream of its effects.
    type Terms = String;

    fn id(&self) -> ResearchId {
        self.id
    }

    fn look(&mut self, stream: &String, probe: &dyn Probe) -> Result<()> {
        if self.status == ResearchStatus::Running && !probe.is_driven(stream)? {
            self.status = ResearchStatus::Interrupted;
        }
        Ok(())
    }
}

/// A statement, with the words of a source that it rests on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClaimInfo {
    /// Its number in the report.
    pub id: usize,
    /// The statement.
    pub text: String,
    /// The source.
    pub source_id: SourceId,
    /// The words.
    pub quote: String,
    /// Whether the source has those words, white space aside. That they bear the statement out is the model's view.
    pub supported: bool,
}

/// A text as research found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The source.
    pub id: SourceId,
    /// The research that stored it.
    pub research_id: ResearchId,
    /// What it is.
    pub kind: SourceKind,
    /// A path with its lines, a URL, or an MCP tool with its query.
    pub location: String,
    /// The text.
    pub content: String,
    /// When it was stored.
    pub created_at: Timestamp,
}

impl Work for SourceInfo {
    const KIND: &'static str = "source";
    type Id = SourceId;
    type Terms = ();

    fn id(&self) -> SourceId {
        self.id
    }

    fn scope(&self) -> Option<String> {
        Some(self.research_id.to_string())
    }
}
