//! `colossus mcp add` and `mcp remove`: change the servers in the configuration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colossus_sdk::{Error, ErrorKind, McpChange, McpSetup, Result};
use serde_json::json;

use crate::args::Global;
use crate::output::{Exit, Output};
use crate::terminal::note;
use crate::workspace::warn;

#[derive(clap::Args)]
pub struct Arguments {
    /// The server's name
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// Its command line, after --
    #[arg(last = true, required_unless_present_any = ["url", "from"], conflicts_with = "url")]
    command: Vec<String>,
    /// Its address, instead of a command
    #[arg(long)]
    url: Option<String>,
    /// A variable for its command, such as 'TOKEN=${GITHUB_TOKEN}'; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value, conflicts_with = "url")]
    env: Vec<(String, String)>,
    /// A header, such as 'Authorization=Bearer ${TOKEN}'; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value, conflicts_with = "command")]
    header: Vec<(String, String)>,
    /// Add all the servers of this .mcp.json instead
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "command", "url", "env", "header"])]
    from: Option<PathBuf>,
    /// Change .colossus/config.yaml in the workspace instead of the user's file
    #[arg(long, conflicts_with = "config")]
    local: bool,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once(['=', ':'])
        .ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.trim_start().into()))
}

pub fn add(arguments: Arguments, global: &Global, output: Output) -> Result<Exit> {
    let setup = setup(arguments.local, global);
    let change = match &arguments.from {
        Some(path) => setup.import(&global.workspace, &read_file(path)?)?,
        None => {
            let server = json!({
                "command": arguments.command.first(),
                "args": arguments.command.get(1..).unwrap_or_default(),
                "env": BTreeMap::from_iter(arguments.env),
                "url": arguments.url,
                "headers": BTreeMap::from_iter(arguments.header),
            });
            let servers = json!({"mcpServers": {arguments.name.unwrap_or_default(): server}});
            setup.add(&global.workspace, &servers.to_string())?
        }
    };

    if !arguments.local
        && global.config.is_none()
        && global.workspace.join(".colossus/config.yaml").exists()
    {
        note(
            "warning: this workspace has its own configuration, which is used here instead; --local changes that one",
        );
    }
    show(&change, "added", output)
}

fn read_file(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|cause| {
        let message = format!("cannot read {}", path.display());
        Error::new(ErrorKind::InvalidInput, message).with_source(cause)
    })?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn remove(server: &str, local: bool, global: &Global, output: Output) -> Result<Exit> {
    show(
        &setup(local, global).remove(&global.workspace, server)?,
        "removed",
        output,
    )
}

fn setup(local: bool, global: &Global) -> McpSetup {
    let mut setup = McpSetup::default();
    setup.local = local;
    setup.path = global.config.clone();
    setup
}

fn show(change: &McpChange, done: &str, output: Output) -> Result<Exit> {
    warn(&change.warnings);
    output.show(change, |change| {
        let lines: String = change
            .servers
            .iter()
            .map(|(name, endpoint)| format!("{done} {name}: {endpoint}\n"))
            .collect();
        format!("{lines}in {}", change.path.display())
    })
}
