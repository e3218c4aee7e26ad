//! `colossus mcp`: adds, inspects, calls and signs in to MCP servers, and is one.

use std::process::Stdio;

use colossus_sdk::operations::replies::{SignIn, ToolText};
use colossus_sdk::{ApprovalMode, Colossus, Result};
use serde_json::{Value, json};

use super::common::report::show_report;
use super::common::tool_call::{call_tool, until_interrupted};
use crate::args::{Global, json_object};
use crate::output::{Exit, Output, shorten};
use crate::terminal::note;
use crate::workspace::warn;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a server to the configuration, or those of an .mcp.json
    Add(super::mcp_add::Arguments),
    /// Remove a server from the configuration
    Remove {
        server: String,
        /// Change .colossus/config.yaml in the workspace instead of the user's file
        #[arg(long, conflicts_with = "config")]
        local: bool,
    },
    /// Offer the tools and the agent to the MCP client on stdin and stdout
    Serve,
    /// List the servers, without starting any
    Servers,
    /// List a server's tools
    Tools { server: String },
    /// Start or reach a server, and report what works
    Doctor { server: String },
    /// Call a tool as the agent would
    Call {
        server: String,
        tool: String,
        /// Its arguments
        #[arg(value_name = "JSON", default_value = "{}", value_parser = json_object)]
        arguments: Value,
    },
    /// List a server's resources
    Resources { server: String },
    /// Read a resource
    Read { server: String, uri: String },
    /// List a server's prompts, which `run --skill SERVER:PROMPT` uses
    Prompts { server: String },
    /// Sign in to a server with OAuth
    #[command(subcommand)]
    Auth(Auth),
}

#[derive(clap::Subcommand)]
pub enum Auth {
    /// Show the address for a browser, or open it with $BROWSER, and keep the tokens in the vault
    Login {
        server: String,
        /// Ask for this scope too; may be repeated
        #[arg(long, value_delimiter = ' ')]
        scope: Vec<String>,
    },
    /// Show whether the server has been signed in to
    Status { server: String },
    /// Forget its tokens
    Logout { server: String },
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Command::Servers => {
            let servers = global.open_settings().await?.mcp().servers();
            let headings = ["server", "endpoint", "allowed tools"];
            output.table(&servers, headings, |server| {
                [
                    shorten(&server.id, 80),
                    shorten(&server.endpoint, 100),
                    server.allowed_tools.join(" "),
                ]
            })
        }
        Command::Tools { server } => {
            let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
            let listing = colossus.mcp().tools(&server).await?;
            warn(&listing.warnings);
            output.table(&listing.tools, ["tool", "description"], |tool| {
                [shorten(&tool.id, 80), shorten(&tool.description, 90)]
            })
        }
        Command::Doctor { server } => {
            let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
            show_report(&colossus.mcp().check(&server).await?, output)
        }
        Command::Call {
            server,
            tool,
            arguments,
        } => {
            let call = json!({"server": server, "tool": tool, "arguments": arguments});
            let text = call_tool(global, "mcp.call", call).await?;
            output.show(&ToolText::from(text), |reply| reply.output.clone())
        }
        Command::Add(arguments) => super::mcp_add::add(arguments, global, output),
        Command::Remove { server, local } => super::mcp_add::remove(&server, local, global, output),
        Command::Serve => {
            colossus_sdk::mcp_server::serve_stdio(global.builder()).await?;
            Ok(Exit::Done)
        }
        Command::Resources { server } => {
            let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
            output.table(
                &colossus.mcp().resources(&server).await?,
                ["uri", "name"],
                |resource| [shorten(&resource.uri, 120), shorten(&resource.name, 60)],
            )
        }
        Command::Read { server, uri } => {
            let text = call_tool(global, "mcp.read", json!({"server": server, "uri": uri})).await?;
            output.show(&ToolText::from(text), |reply| reply.output.clone())
        }
        Command::Prompts { server } => {
            let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
            output.table(
                &colossus.mcp().prompts(&server).await?,
                ["prompt", "arguments", "description"],
                |prompt| {
                    let arguments: Vec<_> = prompt
                        .arguments
                        .iter()
                        .map(|argument| &*argument.name)
                        .collect();
                    [
                        shorten(&prompt.name, 60),
                        shorten(&arguments.join(" "), 40),
                        shorten(prompt.description.as_deref().unwrap_or_default(), 80),
                    ]
                },
            )
        }
        Command::Auth(command) => execute_auth(command, global, output).await,
    }
}

async fn execute_auth(command: Auth, global: &Global, output: Output) -> Result<Exit> {
    match command {
        Auth::Login { server, scope } => {
            let colossus = global.open_for_admin().await?;
            let mcp = colossus.mcp();
            until_interrupted(&colossus, mcp.sign_in(&server, scope, open_in_browser)).await?;
            show_sign_in(&colossus, &server, output).await
        }
        Auth::Status { server } => {
            let colossus = global.open_settings().await?;
            show_sign_in(&colossus, &server, output).await
        }
        Auth::Logout { server } => {
            let colossus = global.open_for_admin().await?;
            colossus.mcp().sign_out(&server).await?;
            show_sign_in(&colossus, &server, output).await
        }
    }
}

/// Prints whether a server has been signed in to, and with which scopes.
async fn show_sign_in(colossus: &Colossus, server: &str, output: Output) -> Result<Exit> {
    let scopes = colossus.mcp().signed_in(server).await?;
    let text = match &scopes {
        Some(scopes) => format!("signed in to {server} {}", scopes.join(" ")),
        None => format!("not signed in to {server}"),
    };
    output.show(&SignIn::new(server, scopes), |_| text)
}

/// Shows the address to sign in at, and opens it if `$BROWSER` names a program.
fn open_in_browser(address: String) {
    note(&format!(
        "To sign in, open this in a browser on this machine:\n{address}"
    ));
    let browser = std::env::var_os("BROWSER").unwrap_or_default();
    if browser.is_empty() {
        return;
    }
    let started = std::process::Command::new(browser)
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .spawn();
    if let Err(cause) = started {
        note(&format!("warning: cannot start $BROWSER: {cause}"));
    }
}
