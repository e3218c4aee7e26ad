//! Finds the sources for research, with the tools that a model would use.

use std::collections::BTreeMap;

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Result, SourceKind};
use colossus_core::domain::keywords;
use colossus_core::gateway::Call;
use colossus_core::work::{Finding, Gatherer};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::ResearchTool;

/// The name of the tool, which no model sees, that searches with `search.roles.research`.
pub(crate) const RESEARCH_SEARCH: &str = "web.search_for_research";
const MAX_QUERY_WORDS: usize = 8;
const MAX_WEB_RESULTS: usize = 50;
/// How much of a file is one source.
const PASSAGE_LINES: u64 = 60;

/// Gathers sources from the repository, the web and MCP servers.
pub(crate) struct Sources {
    pub mcp_tools: Vec<ResearchTool>,
}

#[async_trait]
impl Gatherer for Sources {
    async fn gather(
        &self,
        call: &Call,
        kind: SourceKind,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Finding>> {
        match kind {
            SourceKind::Web => search_web(call, query, limit).await,
            SourceKind::Mcp => ask_mcp_tools(call, &self.mcp_tools, query).await,
            _ => search_repository(call, query, limit).await,
        }
    }
}

async fn use_tool(call: &Call, name: &str, arguments: Value) -> Result<String> {
    Ok(call.by_host(name, &arguments.to_string()).await?.text)
}

/// [`PASSAGE_LINES`] lines of a file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Passage {
    path: String,
    first_line: u64,
}

impl Passage {
    /// Returns the passage of a match, which is `path:line:text`. The path may hold a colon too.
    fn of_match(line: &str) -> Option<Self> {
        line.match_indices(':').find_map(|(colon, _)| {
            let (number, _text) = line[colon + 1..].split_once(':')?;
            let lines_before = number.parse::<u64>().ok()?.saturating_sub(1);
            Some(Self {
                path: line[..colon].into(),
                first_line: lines_before / PASSAGE_LINES * PASSAGE_LINES + 1,
            })
        })
    }

    async fn read(&self, call: &Call) -> Result<Finding> {
        let Self { path, first_line } = self;
        let arguments = json!({"path": path, "offset": first_line, "limit": PASSAGE_LINES});
        let text = use_tool(call, "filesystem.read", arguments).await?;
        // The tool may end with a note on how to read on.
        let content = match text.rsplit_once("\n[lines ") {
            Some((content, note)) if !note.contains('\n') => content,
            _ => &text,
        };
        let last_line = first_line + content.lines().count().max(1) as u64 - 1;
        Ok(Finding {
            location: format!("{path}:{first_line}-{last_line}"),
            content: content.into(),
        })
    }
}

/// Finds the passages that hold the most of the query's words. A rare word counts for more.
async fn search_repository(call: &Call, query: &str, limit: usize) -> Result<Vec<Finding>> {
    let mut scores = BTreeMap::<Passage, f64>::new();
    for word in keywords(query).iter().take(MAX_QUERY_WORDS) {
        let arguments = json!({"pattern": format!("(?i){word}"), "max_matches": 2000});
        let matches = use_tool(call, "filesystem.search", arguments).await?;
        let mut match_counts = BTreeMap::<Passage, u32>::new();
        for passage in matches.lines().filter_map(Passage::of_match) {
            *match_counts.entry(passage).or_default() += 1;
        }
        let rarity = (1.0 + 1000.0 / match_counts.len().max(1) as f64).ln();
        for (passage, count) in match_counts {
            let frequency = 1.0 + f64::from(count).ln() / 4.0;
            *scores.entry(passage).or_default() += rarity * frequency;
        }
    }

    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    let mut findings = Vec::new();
    for (passage, _) in ranked.into_iter().take(limit) {
        findings.extend(passage.read(call).await.ok());
    }
    Ok(findings)
}

#[derive(Deserialize)]
struct WebResult {
    url: String,
    snippet: Option<String>,
}

/// Searches the web, and fetches each result. A page that cannot be had is left as its excerpt.
async fn search_web(call: &Call, query: &str, limit: usize) -> Result<Vec<Finding>> {
    if !call.may_stand_in("web.search", RESEARCH_SEARCH) {
        let cause = "there is no search engine that this caller may use";
        return Err(Error::new(ErrorKind::Config, cause)
            .with_remedy("add one to search.profiles, and name it in search.roles.research"));
    }
    let arguments = json!({"query": query, "limit": limit.min(MAX_WEB_RESULTS)});
    let json = call.nested(RESEARCH_SEARCH, &arguments.to_string()).await?;
    let results: Vec<WebResult> = serde_json::from_str(&json).unwrap_or_default();

    let mut findings = Vec::new();
    for WebResult { url, snippet } in results {
        if let Some(content) = fetch_page(call, &url).await {
            findings.push(Finding {
                location: url,
                content,
            });
        } else if let Some(content) = snippet {
            let location = format!("{url} (the search engine's excerpt)");
            findings.push(Finding { location, content });
        }
    }
    Ok(findings)
}

/// Returns a page's text, if the caller may fetch it and the server answers with success.
async fn fetch_page(call: &Call, url: &str) -> Option<String> {
    if !call.may_use("web.fetch") {
        return None;
    }
    let page = use_tool(call, "web.fetch", json!({"url": url})).await;
    let page = page.ok()?;
    let (status_line, text) = page.split_once("\n\n")?;
    status_line.starts_with("HTTP 2").then(|| text.into())
}

/// Puts the query to each tool. It fails only if none of them answers.
async fn ask_mcp_tools(call: &Call, tools: &[ResearchTool], query: &str) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let mut last_error = Error::new(ErrorKind::Config, "research.mcpTools is empty")
        .with_remedy("list the tools that take a query there");
    for ResearchTool {
        server,
        tool,
        argument,
    } in tools
    {
        let arguments = json!({"server": server, "tool": tool, "arguments": {argument: query}});
        match use_tool(call, "mcp.call", arguments).await {
            Ok(content) => {
                let location = format!("mcp:{server}/{tool} {query:?}");
                findings.push(Finding { location, content });
            }
            Err(error) => last_error = error,
        }
    }
    if findings.is_empty() {
        return Err(last_error);
    }
    Ok(findings)
}
