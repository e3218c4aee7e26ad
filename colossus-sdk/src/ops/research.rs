//! Operations on research.

use std::sync::Arc;

use colossus_core::agent::Page;
use colossus_core::contracts::{
    ClaimInfo, ResearchDepth, ResearchId, ResearchInfo, Result, SourceInfo, SourceKind,
};
use colossus_core::work::NewResearch;

use super::records::listing_operations;
use crate::adapters::sources::Sources;
use crate::call::{Local, operations};
use colossus_core::work::Research;

listing_operations!("research", colossus_core::contracts::ResearchInfo);

operations!(
    /// Researches a question, and replies with the report.
    #[operation("research.run", Owner, Act, Stream)]
    async fn run(
        local: &Local,
        question: String,
        /// The default is `standard`.
        depth: Option<ResearchDepth>,
        /// Where to look. The default is the workspace's files.
        sources: Option<Vec<SourceKind>>,
    ) -> Result<ResearchInfo> {
        local.begin_work().await?;
        let settings = local.setup.config.0.research.clone();
        let new = NewResearch {
            question,
            depth: depth.unwrap_or(ResearchDepth::Standard),
            kinds: sources.unwrap_or_else(|| vec![SourceKind::Repo]),
            max_sources: settings.max_sources,
            max_workers: settings.max_workers,
            gatherer: Arc::new(Sources {
                mcp_tools: settings.mcp_tools,
            }),
        };
        let researcher = Research::new(&local.agent);
        let research = researcher.run(new, local.follower.events.clone());
        local.follower.halt.unless_stopped(research).await
    }

    /// Lists the texts that a research stored, in the order in which its report numbers them.
    #[operation("research.sources", Owner, Read)]
    async fn sources(local: &Local, id: ResearchId) -> Result<Vec<SourceInfo>> {
        local.agent.records().get::<ResearchInfo>(&id).await?;
        let whole = Page::newest(usize::MAX);
        let mut sources: Vec<SourceInfo> = local
            .agent
            .records()
            .list(Some(id.to_string()), whole)
            .await?;
        sources.reverse();
        Ok(sources)
    }

    /// Lists the claims of a research's report, each with whether its source supports it.
    #[operation("research.claims", Owner, Read)]
    async fn claims(local: &Local, id: ResearchId) -> Result<Vec<ClaimInfo>> {
        Ok(local.agent.records().get::<ResearchInfo>(&id).await?.claims)
    }
);
