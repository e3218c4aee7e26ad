//! The handle for research.

use std::pin::Pin;

use colossus_core::contracts::{
    ResearchDepth, ResearchId, ResearchInfo, Result, SourceInfo, SourceKind,
};

use super::underway::Underway;
use super::work_records::Records;
use crate::call::Target;
use crate::ops;

impl Records<ResearchInfo> {
    /// Prepares research into a question. Await it for the report, or
    /// [`start`](ResearchBuilder::start) it to follow it.
    pub fn run(&self, question: impl Into<String>) -> ResearchBuilder {
        ResearchBuilder {
            target: self.target.clone(),
            question: question.into(),
            depth: None,
            kinds: None,
        }
    }

    /// Returns the texts that a piece of research stored, in the order in which its report numbers
    /// them.
    pub async fn sources(&self, id: ResearchId) -> Result<Vec<SourceInfo>> {
        ops::research::sources(&self.target, id).await
    }
}

/// Research that has not started.
#[must_use = "await or start it"]
pub struct ResearchBuilder {
    target: Target,
    question: String,
    depth: Option<ResearchDepth>,
    kinds: Option<Vec<SourceKind>>,
}

impl ResearchBuilder {
    /// Sets how thorough the research is. The default is `Standard`.
    pub fn depth(self, depth: ResearchDepth) -> Self {
        Self {
            depth: Some(depth),
            ..self
        }
    }

    /// Sets where to look, with the tools that the caller may use. The default is the workspace's
    /// files.
    pub fn sources(self, kinds: impl IntoIterator<Item = SourceKind>) -> Self {
        Self {
            kinds: Some(kinds.into_iter().collect()),
            ..self
        }
    }

    /// Starts the research. Its progress comes as [`RunEvent::Notice`](crate::RunEvent::Notice).
    pub fn start(self) -> Underway<ResearchInfo> {
        Underway::call(&self.target, async move |target| {
            ops::research::run(&target, self.question, self.depth, self.kinds).await
        })
    }
}

impl IntoFuture for ResearchBuilder {
    type Output = Result<ResearchInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.start().await })
    }
}
