//! Commands that call one tool, with no model.

use colossus_sdk::{ApprovalMode, Command, CommandOutput, Error, ErrorKind, HttpRequest, HttpResponse, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::args::Global;
use crate::interrupts::Interrupts;
use crate::output::{Exit, Output};
use crate::terminal::{note, note_piece};

pub async fn echo(message: String, global: &Global, output: Output) -> Result<Exit> {
    let echoed = call(global, "echo", serde_json::json!({"message": message})).await?;
    output.show(&serde_json::json!({"output": echoed}), |_| echoed.clone())
}

pub async fn process(argv: impl Iterator<Item = String>, global: &Global, output: Output) -> Result<Exit> {
    let done: CommandOutput = parse(&call(global, "shell.run", Command::argv(argv)).await?)?;
    let shown = output.show(&done, |done| done.stdout.clone());
    if !output.is_json() {
        note_piece(&done.stderr);
        done.notes.iter().for_each(|line| note(&format!("note: {line}")));
        done.exit_code.filter(|&code| code != 0).inspect(|code| note(&format!("the command exited with {code}")));
    }
    if done.exit_code == Some(0) { shown } else { Ok(Exit::Failed) }
}

pub async fn get(url: String, global: &Global, output: Output) -> Result<Exit> {
    let response: HttpResponse = parse(&call(global, "network.http", HttpRequest::new("GET", url)).await?)?;
    if !output.is_json() && (response.status >= 300 || response.truncated) {
        note(&format!(
            "HTTP {}{}",
            response.status,
            if response.truncated { ", cut at sandbox.maxOutputBytes" } else { "" }
        ));
    }
    let shown = output.show(&response, |response| response.body.clone());
    if response.status < 400 { shown } else { Ok(Exit::Failed) }
}

pub async fn search(query: String, limit: usize, global: &Global, output: Output) -> Result<Exit> {
    let results: Vec<colossus_sdk::SearchResult> =
        parse(&call(global, "web.search", serde_json::json!({"query": query, "limit": limit})).await?)?;
    let line = |text: &Option<String>| crate::output::brief(text.as_deref().unwrap_or_default(), 300);
    output.show(&results, |results| {
        results
            .iter()
            .map(|one| {
                format!("{}\n  {}\n  {}\n", line(&one.title), crate::output::brief(&one.url, 2000), line(&one.snippet))
            })
            .collect()
    })
}

pub async fn call(global: &Global, tool: &str, arguments: impl Serialize) -> Result<String> {
    let colossus = global.act(ApprovalMode::Deny).await?;
    until_interrupted(&colossus, colossus.call_tool(tool, arguments)).await
}

/// An interrupt cancels the work, and waits for that to be recorded.
pub async fn until_interrupted<T>(
    colossus: &colossus_sdk::Colossus,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut interrupts = Interrupts::listen();
    tokio::select! { output = work => return output,
        () = interrupts.next() => {}
    }
    colossus.clone().shutdown().await;
    Err(Error::new(ErrorKind::Cancelled, "cancelled"))
}

pub fn parse<T: DeserializeOwned>(result: &str) -> Result<T> {
    serde_json::from_str(result)
        .map_err(|cause| Error::new(ErrorKind::Tool, "the result cannot be read").with_source(cause))
}
