use std::pin::Pin;
use std::sync::Arc;

use colossus_core::work::NewResearch;

use crate::adapters::sources::Sources;
use crate::config::ResearchSettings;
use crate::{Colossus, Records, ResearchDepth, ResearchId, ResearchInfo, Result, SourceInfo, SourceKind, Underway};

impl Records<ResearchInfo> {
    /// Prepares research into a question. Await it for the report, or [`start`](ResearchBuilder::start) it to follow it.
    pub fn run(&self, question: impl Into<String>) -> ResearchBuilder {
        ResearchBuilder {
            colossus: self.colossus.clone(),
            question: question.into(),
            depth: ResearchDepth::Standard,
            kinds: vec![SourceKind::Repo],
        }
    }

    /// The texts that one stored, in the order in which its report numbers them.
    pub async fn sources(&self, id: ResearchId) -> Result<Vec<SourceInfo>> {
        self.get(id).await?;
        let mut sources =
            Records::<SourceInfo>::new(&self.colossus).within(Some(id.to_string())).limit(usize::MAX).await?;
        sources.reverse();
        Ok(sources)
    }
}

/// Research that has not started.
#[must_use = "await or start it"]
pub struct ResearchBuilder {
    colossus: Colossus,
    question: String,
    depth: ResearchDepth,
    kinds: Vec<SourceKind>,
}

impl ResearchBuilder {
    /// The default is `Standard`.
    pub fn depth(self, depth: ResearchDepth) -> Self {
        Self { depth, ..self }
    }

    /// Where to look, with the tools that the caller may use. The default is the workspace's files.
    pub fn sources(self, kinds: impl IntoIterator<Item = SourceKind>) -> Self {
        Self { kinds: kinds.into_iter().collect(), ..self }
    }

    /// Starts it. Its progress comes as [`RunEvent::Notice`](crate::RunEvent::Notice).
    pub fn start(self) -> Underway<ResearchInfo> {
        let Self { colossus, question, depth, kinds } = self;
        let ResearchSettings { max_sources, max_workers, mcp_tools } = colossus.setup.config.0.research.clone();
        let gatherer = Arc::new(Sources { mcp_tools });
        let new = NewResearch { question, depth, kinds, max_sources, max_workers, gatherer };
        Underway::spawn(&colossus, async |agent, halt, watcher| halt.unless_stopped(agent.research(new, watcher)).await)
    }
}

impl IntoFuture for ResearchBuilder {
    type Output = Result<ResearchInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.start().await })
    }
}
