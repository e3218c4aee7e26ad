//! The commands that call one tool with no model: `echo`, `process`, `network` and `search`.

use colossus_sdk::operations::replies::ToolText;
use colossus_sdk::{Command, CommandOutput, HttpRequest, HttpResponse, Result, SearchResult};
use serde_json::json;

use super::common::tool_call::{call_tool, parse_result};
use crate::args::Global;
use crate::output::{Exit, Output, shorten};
use crate::terminal::{note, note_inline};

#[derive(clap::Subcommand)]
pub enum Process {
    /// Run a program in the sandbox; exits 1 unless it succeeds
    Run {
        executable: String,
        #[arg(last = true, value_name = "ARGS")]
        arguments: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum Network {
    /// Fetch a URL; exits 1 for a status of 400 or more
    Get { url: String },
}

#[derive(clap::Subcommand)]
pub enum Search {
    /// Ask the configured search engine
    Query {
        query: String,
        /// The most results
        #[arg(long, default_value_t = 10)]
        limit: usize,
    },
}

pub async fn echo(message: String, global: &Global, output: Output) -> Result<Exit> {
    let echoed = call_tool(global, "echo", json!({"message": message})).await?;
    output.show(&ToolText::from(echoed), |reply| reply.output.clone())
}

pub async fn process(command: Process, global: &Global, output: Output) -> Result<Exit> {
    let Process::Run {
        executable,
        arguments,
    } = command;
    let argv = [executable].into_iter().chain(arguments);
    let result = call_tool(global, "shell.run", Command::argv(argv)).await?;
    let ended: CommandOutput = parse_result(&result)?;

    let exit = output.show(&ended, |ended| ended.stdout.clone())?;
    if !output.is_json() {
        note_inline(&ended.stderr);
        for line in &ended.notes {
            note(&format!("note: {line}"));
        }
        if let Some(code) = ended.exit_code
            && code != 0
        {
            note(&format!("the command exited with {code}"));
        }
    }
    Ok(exit.or_failed_unless(ended.exit_code == Some(0)))
}

pub async fn network(command: Network, global: &Global, output: Output) -> Result<Exit> {
    let Network::Get { url } = command;
    let result = call_tool(global, "network.http", HttpRequest::new("GET", url)).await?;
    let response: HttpResponse = parse_result(&result)?;

    if !output.is_json() {
        let status = response.status;
        if response.truncated {
            note(&format!("HTTP {status}, cut at sandbox.maxOutputBytes"));
        } else if status >= 300 {
            note(&format!("HTTP {status}"));
        }
    }
    let exit = output.show(&response, |response| response.body.clone())?;
    Ok(exit.or_failed_unless(response.status < 400))
}

pub async fn search(command: Search, global: &Global, output: Output) -> Result<Exit> {
    let Search::Query { query, limit } = command;
    let arguments = json!({"query": query, "limit": limit});
    let result = call_tool(global, "web.search", arguments).await?;
    let results: Vec<SearchResult> = parse_result(&result)?;
    output.show(&results, |results| {
        results.iter().map(describe_search_result).collect()
    })
}

fn describe_search_result(result: &SearchResult) -> String {
    let title = shorten(result.title.as_deref().unwrap_or_default(), 300);
    let url = shorten(&result.url, 2000);
    let snippet = shorten(result.snippet.as_deref().unwrap_or_default(), 300);
    format!("{title}\n  {url}\n  {snippet}\n")
}
