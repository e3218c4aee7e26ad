//! Turns a repository's configuration into the settings that a Workspace does not have yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::FILE;
use super::document::{AccessProfile, Document, Server};
use super::models::OfferedModel;
use crate::problem::{Problem, Result};
use crate::settings::{Access, Choices, Location, McpServer, Preset, can_be_hidden, is_reference};

/// The most paths, origins and servers together, so that a person can review them.
const MAX_ENTRIES: usize = 256;

/// What an import would change.
#[derive(Default, Serialize)]
pub struct Offer {
    /// The file's SHA-256.
    pub hash: String,
    pub access: Option<Access>,
    pub hidden: Vec<String>,
    pub network: Vec<String>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub models: Vec<OfferedModel>,
    /// The fields that Desktop has no setting for.
    left_out: Vec<String>,
}

/// What to do with an MCP server whose name another has.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Rename(String),
    Replace,
    Skip,
}

impl Offer {
    /// Compares the file's content with a Workspace's choices.
    pub fn new(bytes: &[u8], earlier: &Choices, presets: &[Preset]) -> Result<Self> {
        let document = Document::parse(bytes)?;
        check_size(&document)?;
        let mut offer = Self {
            hash: hex::encode(Sha256::digest(bytes)),

            ..Self::default()
        };
        offer.add_rules(&document, earlier);
        offer.add_servers(&document, earlier);
        offer.models = OfferedModel::all_of(
            &document.providers,
            &document.models,
            presets,
            &mut offer.left_out,
        )?;

        offer.left_out.sort();
        offer.left_out.dedup();
        Ok(offer)
    }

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

    fn add_rules(&mut self, document: &Document, earlier: &Choices) {
        let mut lost_rules = document.others.names("");
        // Every document has this block, and Desktop's threads have a place of their own.
        lost_rules.retain(|name| name != "storage");
        lost_rules.extend(document.access.others.names("access."));
        lost_rules.extend(document.sandbox.others.names("sandbox."));
        if matches!(
            document.sandbox.backend.as_deref(),
            Some("oci" | "external")
        ) {
            lost_rules.push("sandbox.backend".into());
        }
        for glob in &document.access.paths.deny {
            if !can_be_hidden(glob) {
                lost_rules.push(format!("access.paths.deny: {glob}"));
            } else if !earlier.hidden.contains(glob) && !self.hidden.contains(glob) {
                self.hidden.push(glob.clone());
            }
        }
        for origin in &document.sandbox.network_destinations {
            if !earlier.network.contains(origin) && !self.network.contains(origin) {
                self.network.push(origin.clone());
            }
        }

        let level = match level_of(document) {
            // What is left out may have held the agent back, so it must ask.
            Some(Access::Unattended) if !lost_rules.is_empty() => Some(Access::Development),
            level => level,
        };
        self.access = level.filter(|level| *level != earlier.access);
        self.left_out.extend(lost_rules);
    }

    fn add_servers(&mut self, document: &Document, earlier: &Choices) {
        self.left_out.extend(document.mcp.others.names("mcp."));
        // An earlier import may have renamed a server. One that this import can replace does not count.
        let is_kept = |name: &String, server: &McpServer| {
            earlier.mcp_servers.iter().any(|(own_name, own)| {
                own == server && (own_name == name || !document.mcp.servers.contains_key(own_name))
            })
        };
        for (name, written) in &document.mcp.servers {
            let field = format!("mcp.servers.{name}");
            match server_of(written) {
                Ok(server) if is_kept(name, &server) => {}
                Ok(server) => {
                    self.mcp_servers.insert(name.clone(), server);
                    if written.timeout_ms.is_some() {
                        self.left_out.push(format!("{field}.timeoutMs"));
                    }
                }
                Err(needs) => self.left_out.push(format!("{field}, which needs {needs}")),
            }
        }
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

fn check_size(document: &Document) -> Result<()> {
    let entries = document.access.paths.deny.len()
        + document.sandbox.network_destinations.len()
        + document.mcp.servers.len();
    if entries <= MAX_ENTRIES {
        return Ok(());
    }
    let cause = format!("{FILE} has over {MAX_ENTRIES} paths, origins and servers");
    Err(Problem::invalid(cause, "add what you need in Settings"))
}

/// Returns the level that is nearest to what a document names, if it names any.
fn level_of(document: &Document) -> Option<Access> {
    let sandbox = &document.sandbox;
    let is_unsandboxed = sandbox.backend.as_deref() == Some("danger_full_access")
        && sandbox.acknowledge_danger_full_access;
    let cannot_write = match &sandbox.profile {
        Some(profile) => profile != "workspace-development",
        None => sandbox.backend.is_some(),
    };
    match document.access.profile {
        Some(AccessProfile::Minimal | AccessProfile::Pinned) => Some(Access::ReadOnly),
        _ if is_unsandboxed => Some(Access::Unsandboxed),
        _ if cannot_write => Some(Access::ReadOnly),
        Some(AccessProfile::Development) => Some(Access::Development),
        Some(AccessProfile::AllowAll) => Some(Access::Unattended),
        None => None,
    }
}

/// Returns a server, or the names of the fields without which it would be another.
fn server_of(written: &Server) -> Result<McpServer, String> {
    let needs = written.others.names("");
    if !needs.is_empty() {
        return Err(needs
            .join(" and ")
            .replace("variables", "${NAME} filled in"));
    }
    let location = match (written.transport.as_deref(), &written.command, &written.url) {
        (None | Some("stdio"), Some(command), None) => Location::Program {
            command: command.clone(),
            args: written.args.clone(),
        },
        (Some("streamable_http"), None, Some(url)) => Location::Remote { url: url.clone() },
        _ => return Err("a command, or a url with transport: streamable_http".into()),
    };
    let mut server = McpServer {
        location,
        values: BTreeMap::new(),
        secrets: written.credential_headers.keys().cloned().collect(),
        allowed_tools: written
            .allowed_tools
            .clone()
            .filter(|tools| *tools != ["*"]),
    };
    // A reference is not followed. The person enters a secret in its place.
    for (name, value) in written.environment.iter().chain(&written.headers) {
        if is_reference(value) {
            server.secrets.insert(name.clone());
        } else {
            server.values.insert(name.clone(), value.clone());
        }
    }
    Ok(server)
}
