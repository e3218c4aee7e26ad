use colossus_sdk::{ApprovalMode, ResearchDepth, ResearchId, ResearchInfo, Result, SourceKind};

use super::follow::underway;
use super::records::Shown;
use crate::args::{Global, Page, one_of};
use crate::output::{Exit, Output, brief, or_blank};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Research a question, and write a report whose quotations are checked
    Run {
        question: String,
        #[arg(long, default_value = "standard", value_parser = one_of::<ResearchDepth>(ResearchDepth::NAMES))]
        depth: ResearchDepth,
        /// Where to look, such as repo,web
        #[arg(long, default_value = "repo", value_delimiter = ',', value_parser = one_of::<SourceKind>(SourceKind::NAMES))]
        source: Vec<SourceKind>,
    },
    /// List research, newest first
    List(Page<ResearchId>),
    /// Show one, with its report
    Show { id: ResearchId },
    /// List the texts that it stored
    Sources { id: ResearchId },
    /// List its claims, with their quotations
    Claims { id: ResearchId },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Run { question, depth, source } => {
            let colossus = global.act(ApprovalMode::Deny).await?;
            let found =
                underway(|| colossus.research().run(question).depth(depth).sources(source).start(), false, output)
                    .await?;
            Ok(super::audit::drain_after(&colossus, output.show(&found, |found| found.report.clone())?).await)
        }
        Command::List(page) => output.records(&page.of(global.inspect().await?.research().list()).await?),
        Command::Show { id } => output.record(&global.inspect().await?.research().get(id).await?),
        Command::Sources { id } => output.table(
            &global.inspect().await?.research().sources(id).await?,
            ["id", "kind", "bytes", "location"],
            |source| {
                [
                    source.id.to_string(),
                    source.kind.to_string(),
                    source.content.len().to_string(),
                    brief(&source.location, 200),
                ]
            },
        ),
        Command::Claims { id } => output.table(
            &global.inspect().await?.research().get(id).await?.claims,
            ["id", "supported", "claim", "quote"],
            |claim| {
                [claim.id.to_string(), claim.supported.to_string(), brief(&claim.text, 60), brief(&claim.quote, 60)]
            },
        ),
    }
}

impl Shown for ResearchInfo {
    const HEADS: &[&str] = &["status", "depth", "question"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), self.status.to_string(), self.depth.to_string(), self.question.clone()]
    }

    fn details(&self) -> (Vec<(&'static str, String)>, &str) {
        let warnings = self.warnings.iter().map(|warning| ("warning", brief(warning, 300)));
        (
            [("queries", self.queries.join("; ")), ("error", or_blank(self.error.as_ref()))]
                .into_iter()
                .chain(warnings)
                .collect(),
            &self.report,
        )
    }
}
