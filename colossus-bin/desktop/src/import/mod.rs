//! Works out what a repository's `.colossus/config.yaml` would change in Desktop's settings.
//!
//! The file is not trusted. No sidecar reads it, and nothing in it is started or contacted.

mod document;
mod offer;

use std::collections::BTreeMap;

pub use offer::Offer;
use serde::Deserialize;

use crate::problem::{Problem, Result};
use crate::settings::{Choices, McpServer};

/// The file's path in a Workspace.
pub const FILE: &str = ".colossus/config.yaml";

/// What to do with an MCP server whose name another has.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Rename(String),
    Replace,
    Skip,
}

impl Offer {
    /// Returns `earlier` with the level, the paths, the origins and the servers of this offer.
    /// `resolutions` is by the name of a server.
    pub fn added_to(
        &self,
        earlier: &Choices,
        resolutions: &BTreeMap<String, Resolution>,
    ) -> Result<Choices> {
        let mut choices = earlier.clone();
        choices.access = self.access.unwrap_or(earlier.access);
        choices.hidden.extend(self.hidden.iter().cloned());
        choices.network.extend(self.network.iter().cloned());

        let servers = &mut choices.mcp_servers;
        for (name, server) in &self.mcp_servers {
            match resolutions.get(name) {
                Some(Resolution::Skip) => {}
                Some(Resolution::Replace) => {
                    servers.insert(name.clone(), server.clone());
                }
                Some(Resolution::Rename(new_name)) => add_server(servers, new_name, server)?,
                None => add_server(servers, name, server)?,
            }
        }
        Ok(choices)
    }
}

fn add_server(
    servers: &mut BTreeMap<String, McpServer>,
    name: &str,
    server: &McpServer,
) -> Result<()> {
    if servers.contains_key(name) {
        let cause = format!("there is an MCP server named {name:?} already");
        return Err(Problem::invalid(cause, "rename, replace or skip it"));
    }
    servers.insert(name.into(), server.clone());
    Ok(())
}
