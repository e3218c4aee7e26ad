//! Research, its claims and its sources.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Probe, ResearchId, Result, SourceId, Timestamp, Usage, Work};
use crate::domain::name_methods;

/// How far research goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ResearchDepth {
    /// Two queries, and a quarter of `research.maxSources`.
    Quick,
    /// Four queries, and half of `research.maxSources`.
    Standard,
    /// Eight queries, and all of `research.maxSources`.
    Deep,
}

name_methods!(ResearchDepth);

/// Where research looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SourceKind {
    /// The workspace's files.
    Repo,
    /// The pages that a search engine finds.
    Web,
    /// The MCP tools that `research.mcpTools` lists.
    Mcp,
}

name_methods!(SourceKind);

/// Where research stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ResearchStatus {
    /// A live process is doing it.
    Running,
    /// It has its report.
    Completed,
    /// It ended with an error.
    Failed,
    /// It was cancelled, or its process died. The sources that it had stored remain.
    Interrupted,
}

name_methods!(ResearchStatus);

/// A question, and the report on it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ResearchInfo {
    /// The research's id.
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
    /// The report, in Markdown.
    pub report: String,
    /// What it could not reach or use.
    pub warnings: Vec<String>,
    /// What its model calls used.
    pub usage: Usage,
    /// Why it failed.
    #[serde(serialize_with = "super::stored_error")]
    pub error: Option<Error>,
    /// When it began.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
}

impl Work for ResearchInfo {
    const KIND: &'static str = "research";
    type Id = ResearchId;
    /// The name of the stream that holds its effects.
    type Terms = String;

    fn id(&self) -> ResearchId {
        self.id
    }

    fn fill_in(&mut self, stream: &String, probe: &dyn Probe) -> Result<()> {
        if self.status == ResearchStatus::Running && !probe.is_driven(stream)? {
            self.status = ResearchStatus::Interrupted;
        }
        Ok(())
    }
}

/// A statement, with the words of a source that it rests on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClaimInfo {
    /// Its number in the report.
    pub id: usize,
    /// The statement.
    pub text: String,
    /// The source on which it rests.
    pub source_id: SourceId,
    /// The words of the source on which the statement rests.
    pub quote: String,
    /// Whether the source has those words, white space aside. Whether they bear the statement out
    /// is only the model's view.
    pub supported: bool,
}

/// A text as research found it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The source's id.
    pub id: SourceId,
    /// The research that stored it.
    pub research_id: ResearchId,
    /// Where it was found.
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
