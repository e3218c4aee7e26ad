//! How research finds its sources: with the tools that a model would use.

use std::collections::BTreeMap;

use colossus_core::domain::keywords;
use colossus_core::gateway::Call;
use colossus_core::work::{Finding, Gatherer};
use serde::Deserialize;
use serde_json::json;

use crate::config::ResearchTool;
use crate::ports::async_trait;
use crate::{Error, ErrorKind, Result, SourceKind};

/// The tool, which no model sees, that searches with the profile of `search.roles.research`.
pub(crate) const RESEARCH_SEARCH: &str = "web.search_for_research";
const MAX_WORDS: usize = 8;
/// How much of a file is one source.
const PASSAGE_LINES: u64 = 60;

pub(crate) struct Sources {
    pub mcp_tools: Vec<ResearchTool>,
}

#[async_trait]
impl Gatherer for Sources {
    async fn gather(&self, call: &Call, kind: SourceKind, query: &str, most: usize) -> Result<Vec<Finding>> {
        match kind {
            SourceKind::Web => web(call, query, most).await,
            SourceKind::Mcp => self.mcp(call, query).await,
            _ => repository(call, query, most).await,
        }
    }
}

/// The passages that hold the most of the query's words. A rare word counts for more than a common one.
async fn repository(call: &Call, query: &str, most: usize) -> Result<Vec<Finding>> {
    let mut scores = BTreeMap::<(String, u64), f64>::new();
    for word in keywords(query).iter().take(MAX_WORDS) {
        let lines = call
            .by_host("filesystem.search", &json!({"pattern": format!("(?i){word}"), "max_matches": 2000}).to_string())
            .await?;
        let mut hits = BTreeMap::<_, u32>::new();
        lines.lines().filter_map(place).for_each(|(path, line)| {
            *hits.entry((path.to_owned(), line.saturating_sub(1) / PASSAGE_LINES)).or_default() += 1
        });
        let rarity = (1.0 + 1000.0 / hits.len().max(1) as f64).ln();
        hits.into_iter().for_each(|(passage, count)| {
            *scores.entry(passage).or_default() += rarity * (1.0 + f64::from(count).ln() / 4.0)
        });
    }
    let mut best: Vec<_> = scores.into_iter().collect();
    best.sort_by(|one, other| other.1.total_cmp(&one.1));

    let mut found = Vec::new();
    for ((path, passage), _) in best.into_iter().take(most) {
        let first = passage * PASSAGE_LINES + 1;
        if let Ok(text) = call
            .by_host("filesystem.read", &json!({"path": path, "offset": first, "limit": PASSAGE_LINES}).to_string())
            .await
        {
            let content = text
                .rsplit_once("\n[lines ")
                .filter(|(_, note)| !note.contains('\n'))
                .map_or(&*text, |(content, _)| content);
            found.push(Finding {
                location: format!("{path}:{first}-{}", first + content.lines().count().max(1) as u64 - 1),
                content: content.into(),
            });
        }
    }
    Ok(found)
}

/// Of `path:line:text`, where the path may hold a colon too.
fn place(hit: &str) -> Option<(&str, u64)> {
    hit.match_indices(':').find_map(|(at, _)| Some((&hit[..at], hit[at + 1..].split_once(':')?.0.parse().ok()?)))
}

/// A page that cannot be fetched is represented by what the search engine shows of it.
async fn web(call: &Call, query: &str, most: usize) -> Result<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Hit {
        url: String,
        snippet: Option<String>,
    }
    let arguments = json!({"query": query, "limit": most.min(50)}).to_string();
    if !call.may_stand_in("web.search", RESEARCH_SEARCH) {
        return Err(Error::new(ErrorKind::Config, "there is no search engine that this caller may use")
            .with_remedy("add one to search.profiles, and name it in search.roles.research"));
    }
    let hits: Vec<Hit> = serde_json::from_str(&call.nested(RESEARCH_SEARCH, &arguments).await?).unwrap_or_default();
    let mut found = Vec::new();
    for Hit { url, snippet } in hits {
        let page = if call.may_use("web.fetch") {
            call.by_host("web.fetch", &json!({"url": url}).to_string()).await.ok()
        } else {
            None
        };
        found.extend(
            match page.as_deref().filter(|page| page.starts_with("HTTP 2")).and_then(|page| page.split_once("\n\n")) {
                Some((_, text)) => Some(Finding { location: url, content: text.into() }),
                None => {
                    snippet.map(|content| Finding { location: format!("{url} (the search engine's excerpt)"), content })
                }
            },
        );
    }
    Ok(found)
}

impl Sources {
    async fn mcp(&self, call: &Call, query: &str) -> Result<Vec<Finding>> {
        let mut outcome = Err(Error::new(ErrorKind::Config, "research.mcpTools is empty")
            .with_remedy("list the tools that take a query there"));
        let mut found = Vec::new();
        for ResearchTool { server, tool, argument } in &self.mcp_tools {
            let result = call
                .by_host(
                    "mcp.call",
                    &json!({"server": server, "tool": tool, "arguments": {argument: query}}).to_string(),
                )
                .await;
            outcome = result
                .map(|content| found.push(Finding { location: format!("mcp:{server}/{tool} {query:?}"), content }));
        }
        if found.is_empty() { outcome.map(|()| found) } else { Ok(found) }
    }
}
