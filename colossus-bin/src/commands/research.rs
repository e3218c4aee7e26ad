//! `colossus research`: reports whose quotations are checked against their sources.

use colossus_sdk::{ApprovalMode, ResearchDepth, ResearchId, ResearchInfo, Result, SourceKind};

use super::common::evidence::export_evidence;
use super::common::follow::follow_work;
use super::common::records::{Field, Record};
use crate::args::{Global, Page, one_of};
use crate::output::{Exit, Output, or_blank, shorten};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Research a question, and write a report whose quotations are checked
    Run {
        question: String,
        #[arg(long, default_value = "standard")]
        #[arg(value_parser = one_of::<ResearchDepth>(ResearchDepth::NAMES))]
        depth: ResearchDepth,
        /// Where to look, such as repo,web
        #[arg(long, default_value = "repo", value_delimiter = ',')]
        #[arg(value_parser = one_of::<SourceKind>(SourceKind::NAMES))]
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
    let colossus = match command {
        Command::Run { .. } => global.open_for_tools(ApprovalMode::Deny).await?,
        _ => global.open_read_only().await?,
    };
    let research = colossus.research();
    match command {
        Command::Run {
            question,
            depth,
            source,
        } => {
            let request = research.run(question).depth(depth).sources(source);
            let finished = follow_work(|| request.start(), false, output).await?;
            let exit = output.show(&finished, |finished| finished.report.clone())?;
            export_evidence(&colossus).await;
            Ok(exit)
        }
        Command::List(page) => output.records(&page.apply(research.list()).await?),
        Command::Show { id } => output.record(&research.get(id).await?),
        Command::Sources { id } => {
            let sources = research.sources(id).await?;
            output.table(&sources, ["id", "kind", "bytes", "location"], |source| {
                [
                    source.id.to_string(),
                    source.kind.to_string(),
                    source.content.len().to_string(),
                    shorten(&source.location, 200),
                ]
            })
        }
        Command::Claims { id } => {
            let claims = research.get(id).await?.claims;
            output.table(&claims, ["id", "supported", "claim", "quote"], |claim| {
                [
                    claim.id.to_string(),
                    claim.supported.to_string(),
                    shorten(&claim.text, 60),
                    shorten(&claim.quote, 60),
                ]
            })
        }
    }
}

impl Record for ResearchInfo {
    const HEADINGS: &[&str] = &["id", "status", "depth", "question"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.to_string(),
            self.depth.to_string(),
            self.question.clone(),
        ]
    }

    fn details(&self) -> Vec<Field> {
        let mut details = vec![
            ("queries", self.queries.join("; ")),
            ("error", or_blank(self.error.as_ref())),
        ];
        for warning in &self.warnings {
            details.push(("warning", shorten(warning, 300)));
        }
        details
    }

    fn body(&self) -> &str {
        &self.report
    }
}
