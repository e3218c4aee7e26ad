//! The tools `mcp.servers`, `mcp.tools` and `mcp.call`.

use std::sync::Arc;

use colossus_core::contracts::{FoundTool, Result};
use colossus_core::domain::{ActionClass, clip};
use colossus_core::gateway::{Call, Operation};
use colossus_core::ports::Permit;
use schemars::JsonSchema;
use serde::Deserialize;

use super::listing::McpTools;
use super::server::{Server, Servers};
use super::{call, resources};
use crate::adapters::Offer;
use crate::adapters::finder::{Findings, LIST_WHOLE, first_line, instructions_note, warning_lines};
use crate::base::{Tool, to_json};

/// The tools of a server with more than this many are only named, and found with `tool.search`.
const MAX_OFFERED: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    server: String,
}

/// Makes the tools that a model can use, and the one by which `tool.search` lists a server.
pub(crate) fn offers(servers: &Arc<Servers>) -> Vec<Offer> {
    let names: Vec<_> = servers.0.keys().cloned().collect();
    let lacks = names.is_empty().then_some("no MCP server is configured");
    let description = format!(
        "List the tools of an MCP server: {}.",
        clip(&names.join(", "), 1000)
    );
    let list_for_model = listing_tool(servers, "mcp.tools", &description, show_to_model);
    let list_for_search = listing_tool(
        servers,
        LIST_WHOLE,
        "List a server's tools for a search.",
        |server, listed, _| to_json(&findings(server, listed)),
    );
    vec![
        Offer::extension(servers_tool(names), lacks),
        Offer::extension(list_for_model, lacks),
        Offer::extension(call::tool(servers.clone()), lacks),
        Offer {
            deferred: true,
            ..Offer::extension(resources::list_tool(servers.clone()), lacks)
        },
        Offer {
            deferred: true,
            ..Offer::extension(resources::read_tool(servers.clone()), lacks)
        },
        Offer {
            group: None,
            ..Offer::extension(list_for_search, None)
        },
    ]
}

fn servers_tool(names: Vec<String>) -> Tool {
    let name = "mcp.servers";
    let description = "List the MCP servers.";
    let prepare = async move |_: Nothing| {
        Ok(Operation::new(names, async |permit, _| {
            to_json(&permit.into_request())
        }))
    };
    Tool::staged(ActionClass::None, name, name, description, prepare)
}

/// Makes a tool that asks a server for its tools, and has `present` turn them into its result.
fn listing_tool(
    servers: &Arc<Servers>,
    name: &str,
    description: &str,
    present: fn(&str, McpTools, &Call) -> Result<String>,
) -> Tool {
    let servers = servers.clone();
    let prepare = async move |Named { server }| {
        let resource = format!("mcp:{server}");
        let list = async move |permit: Permit<Arc<Server>>, call| {
            let server = permit.into_request();
            present(&server.name, server.tools().await?, &call)
        };
        Ok(Operation::new(servers.get(&server)?, list).touching([resource]))
    };
    Tool::staged(ActionClass::Read, name, "mcp.tools", description, prepare)
}

fn findings(server: &str, listed: McpTools) -> Findings {
    let tools = listed.tools.iter();
    Findings {
        tools: tools.map(|tool| tool.to_found_tool(server)).collect(),
        warnings: listed.warnings,
        instructions: listed.instructions,
    }
}

/// Lists a server's tools and, if they are few, lets the model call them by name from now on.
fn show_to_model(server: &str, listed: McpTools, call: &Call) -> Result<String> {
    let count = listed.tools.len();
    let offers_all = count <= MAX_OFFERED && !call.is_reviewed();
    let mut text = if offers_all {
        format!("[{count} tools]\n")
    } else {
        format!("[{count} tools; tool.search gives the schemas of those that you need]\n")
    };
    text += &warning_lines(&listed.warnings);
    text.extend(
        listed
            .instructions
            .as_deref()
            .map(|said| instructions_note(server, said)),
    );
    if listed.has_resources {
        let for_resources = call
            .deferred_tools()
            .filter(|spec| resources::TOOLS.contains(&&*spec.name));
        text += &call.offer(
            for_resources
                .map(|spec| FoundTool::new(spec.clone(), None))
                .collect(),
        );
        text += "[it has resources too, which mcp.resources lists]\n";
    }
    for tool in &listed.tools {
        text += &tool.id;
        if offers_all {
            text += &format!(", now offered as {}", tool.call_name);
        }
        text += &format!(": {}\n", first_line(&tool.description));
    }
    if offers_all {
        text += &call.offer(findings(server, listed).tools);
    }
    Ok(text)
}
