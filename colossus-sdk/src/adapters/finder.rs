//! The tool `tool.search`, by which a large catalogue stays out of the prompt.

use std::cmp::Reverse;

use colossus_core::contracts::{CALL_TOOL, Error, ErrorKind};
use colossus_core::contracts::{FoundTool, Result, provider_name};
use colossus_core::domain::{ActionClass, clip};
use colossus_core::gateway::{Call, Operation};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::{Map, Value};

use crate::base::Tool;
use crate::base::to_json;

const NAME: &str = "tool.search";
/// The name of the tool, which no model sees, that gives one MCP server's [`Findings`].
pub(crate) const LIST_WHOLE: &str = "mcp.tools_whole";
/// The name of the tool, which no model sees, that is called before a session's first turn.
pub(crate) const OFFER_SMALL: &str = "tool.offer_small";
/// The most that servers may add to every request without being asked for.
const MAX_OPENING_TOOLS: usize = 20;
const MAX_OPENING_BYTES: usize = 16 << 10;

const DEFAULT_LIMIT: usize = 8;
const MAX_SUMMARY_BYTES: usize = 160;
const MAX_WARNINGS: usize = 20;

/// Tools that a model could be offered, and warnings about those that were left out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub tools: Vec<FoundTool>,
    pub warnings: Vec<String>,
    /// What a server says of how to use its tools.
    #[serde(default)]
    pub instructions: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Words for what the tool should do.
    #[schemars(length(min = 1, max = 500))]
    query: String,
    /// Default 8.
    #[schemars(range(min = 1, max = 20))]
    limit: Option<usize>,
}

/// Makes the tool. `sources` names what can be searched, and `servers` the MCP servers among that.
pub(crate) fn tool(sources: &[String], servers: Vec<String>) -> Tool {
    let description = format!(
        "Find more tools, of: {}. Those found can then be called by name.",
        clip(&sources.join(", "), 1000)
    );
    let prepare = async move |arguments: Arguments| {
        Ok(Operation::new(arguments, async move |permit, call| {
            search(permit.into_request(), &servers, &call).await
        }))
    };
    Tool::staged(ActionClass::None, NAME, NAME, &description, prepare)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forwarded {
    name: String,
    #[expect(dead_code, reason = "the gateway reads them")]
    arguments: Option<Map<String, Value>>,
}

/// Makes the tool [`CALL_TOOL`]. The gateway forwards each call that names a found tool, so only
/// the others get here.
pub(crate) fn call_tool() -> Tool {
    let description = "Call a found tool that is not in your list.";
    let refuse = async |Forwarded { name, .. }| {
        let error = Error::new(
            ErrorKind::InvalidToolCall,
            format!("no tool named {name:?} was found"),
        );
        Err(error
            .with_remedy("call it directly if it is in your list, and otherwise search for it"))
    };
    Tool::staged(ActionClass::None, CALL_TOOL, CALL_TOOL, description, refuse)
}

/// Makes the tool [`OFFER_SMALL`], which offers a model all the tools of these servers if they are
/// few.
pub(crate) fn opening_tool(servers: Vec<String>) -> Tool {
    let prepare = async move |_: Map<String, Value>| {
        Ok(Operation::new(servers, async |permit, call| {
            let servers = permit.into_request();
            let (mut findings, instructions) = all_tools(&servers, &call).await;
            findings.tools.retain(|tool| tool.via.is_some());
            let bytes = to_json(&findings.tools)?.len();
            if findings.tools.len() <= MAX_OPENING_TOOLS
                && bytes <= MAX_OPENING_BYTES
                && !call.is_reviewed()
            {
                call.offer(findings.tools);
                for (server, said) in instructions {
                    call.tell(instructions_note(server, &said));
                }
            }
            Ok(String::new())
        }))
    };
    Tool::staged(
        ActionClass::None,
        OFFER_SMALL,
        NAME,
        "Offer the tools of small servers.",
        prepare,
    )
}

/// Offers the model the tools that match best, and returns what to tell it.
async fn search(arguments: Arguments, servers: &[String], call: &Call) -> Result<String> {
    let (
        Findings {
            mut tools,
            warnings,
            ..
        },
        instructions,
    ) = all_tools(servers, call).await;
    let query = arguments.query.to_lowercase();
    let words = search_words(&query);
    tools.retain(|tool| score(tool, &words) > 0);
    tools.sort_by_cached_key(|tool| (Reverse(score(tool, &words)), tool.spec.name.len()));
    tools.truncate(arguments.limit.unwrap_or(DEFAULT_LIMIT));

    let mut text = String::new();
    for FoundTool { spec, .. } in &tools {
        let name = provider_name(&spec.name);
        text += &format!("{name}: {}\n", first_line(&spec.description));
    }
    if tools.is_empty() {
        text += "[no tools were found]\n";
    }
    for (server, said) in instructions {
        let is_its_tool = |tool: &FoundTool| {
            tool.via
                .as_ref()
                .is_some_and(|(_, fixed)| fixed.get("server") == Some(&server.into()))
        };
        if tools.iter().any(is_its_tool) {
            text += &instructions_note(server, &said);
        }
    }
    text += &call.offer(tools);
    Ok(text + &warning_lines(&warnings))
}

/// Gathers the deferred tools of the catalogue, and those of every server that the run may call.
/// With them come the instructions of each server that has any.
async fn all_tools<'a>(servers: &'a [String], call: &Call) -> (Findings, Vec<(&'a str, String)>) {
    let mut all = Findings::default();
    let mut instructions = Vec::new();
    for spec in call.deferred_tools() {
        all.tools.push(FoundTool::new(spec.clone(), None));
    }
    if !call.may_use("mcp.call") {
        return (all, instructions);
    }
    let listings = join_all(servers.iter().map(|server| list_server(server, call))).await;
    for (server, listed) in servers.iter().zip(listings) {
        match listed {
            Ok(findings) => {
                all.tools.extend(findings.tools);
                instructions.extend(findings.instructions.map(|said| (server.as_str(), said)));
                all.warnings.extend(findings.warnings);
            }
            Err(warning) => all.warnings.push(warning),
        }
    }
    (all, instructions)
}

/// Lists one server's tools as an effect of its own, or returns a warning.
async fn list_server(server: &str, call: &Call) -> Result<Findings, String> {
    let arguments = json!({"server": server}).to_string();
    let listed = call.nested(LIST_WHOLE, &arguments).await;
    let json = listed.map_err(|error| error.to_string())?;
    serde_json::from_str(&json).map_err(|_| "policy cut a list of tools".into())
}

/// Splits a query into words, without the `s` of a plural.
fn search_words(query: &str) -> Vec<&str> {
    query
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| match word.strip_suffix('s') {
            Some(stem) if stem.len() > 2 => stem,
            _ => word,
        })
        .collect()
}

/// Counts three for each word in a tool's name, and one for each in its description.
fn score(tool: &FoundTool, words: &[&str]) -> usize {
    let count_in = |text: &str| {
        let text = text.to_lowercase();
        words.iter().filter(|word| text.contains(**word)).count()
    };
    3 * count_in(&tool.spec.name) + count_in(&tool.spec.description)
}

/// Returns the start of a description, for a list with one tool on each line.
pub(crate) fn first_line(description: &str) -> &str {
    let line = description.trim_start().lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(MAX_SUMMARY_BYTES)]
}

/// Shows the first of some warnings, one on each line.
pub(crate) fn warning_lines(warnings: &[String]) -> String {
    warnings
        .iter()
        .take(MAX_WARNINGS)
        .map(|warning| format!("[warning: {warning}]\n"))
        .collect()
}

/// Quotes a server's instructions, as its own words and no more.
pub(crate) fn instructions_note(server: &str, said: &str) -> String {
    format!("[the server {server} says of its tools: {}]\n", json!(said))
}
