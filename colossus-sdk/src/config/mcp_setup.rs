//! Adds MCP servers to a configuration document, and removes them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colossus_core::contracts::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::checked::Config;
use super::edit::Edit;
use super::init::ConfigInit;
use super::mcp::ServerSettings;
use super::mcp_json::read_servers;
use super::select::HOME_FILE;
use crate::base::is_credential_id;
use crate::home::{Home, canonical_workspace};

const BLOCKS: &[&str] = &["mcp"];

/// Changes the MCP servers of a configuration document. Its methods block the thread.
///
/// A document that does not exist yet is created, unless it would replace the user's. A workspace's
/// own document must be trusted already, and stays so. Only comments within `mcp` are lost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct McpSetup {
    /// Change the workspace's document instead of the user's.
    pub local: bool,
    /// Change this file instead of either.
    pub path: Option<PathBuf>,
    /// The home, instead of `COLOSSUS_HOME` or `~/.colossus`.
    pub home: Option<PathBuf>,
}

/// What an [`McpSetup`] has changed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct McpChange {
    /// The document's file.
    pub path: PathBuf,
    /// The servers that were added or removed, each with its command line or URL.
    pub servers: BTreeMap<String, String>,
    /// What was left out, and what a server will be given.
    pub warnings: Vec<String>,
}

/// Who wrote the servers that are to be added.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Other,
}

impl McpSetup {
    /// Adds servers, given in the form of an `.mcp.json`. One whose name is taken is left out. It
    /// fails, and changes nothing, if none can be added.
    pub fn add(&self, workspace: impl AsRef<Path>, mcp_json: &str) -> Result<McpChange> {
        self.add_servers(workspace.as_ref(), mcp_json, Author::User)
    }

    /// Adds the servers of another client's `.mcp.json`, as [`add`](Self::add) does. A server that
    /// refers to one of Colossus's credentials is left out.
    pub fn import(&self, workspace: impl AsRef<Path>, mcp_json: &str) -> Result<McpChange> {
        self.add_servers(workspace.as_ref(), mcp_json, Author::Other)
    }

    fn add_servers(&self, workspace: &Path, mcp_json: &str, author: Author) -> Result<McpChange> {
        let file: Value = serde_json::from_str(mcp_json.trim_start_matches('\u{feff}'))
            .map_err(|cause| refusal(format!("the servers are not valid JSON: {cause}")))?;
        let mut edit = self.begin(workspace)?;
        let (_, Config(document)) = edit.checked(BLOCKS)?;
        let mut warnings = Vec::new();
        let declared = read_servers(&file, &document.sandbox.network_destinations, &mut warnings);

        let mut servers = BTreeMap::new();
        for (name, mut settings) in declared {
            let mut warn = |what: &str| warnings.push(format!("the server {name:?} {what}"));
            let references: Vec<_> = settings.credential_references().cloned().collect();
            if document.mcp.servers.contains_key(&name) {
                warn("is skipped: there is one of that name");
                continue;
            }
            if !is_credential_id(&name) {
                warn("is skipped: a name has only letters, digits, `.`, `_` and `-`");
                continue;
            }
            if author == Author::Other && !references.is_empty() {
                let references = references.join(", ");
                warn(&format!(
                    "is skipped: it asks for {references}; to grant that, add it by its name"
                ));
                continue;
            }

            let given = [settings.variables.clone(), references].concat();
            if !given.is_empty() {
                warn(&format!("will be given {}", given.join(", ")));
            }
            if !self.local {
                name_files_in_full(&mut settings, &canonical_workspace(workspace)?);
            }
            edit.document["mcp"]["servers"][&name] = without_defaults(&settings);
            servers.insert(name, settings.endpoint());
        }
        if servers.is_empty() {
            return Err(refusal(format!(
                "no server was added: {}",
                warnings.join("; ")
            )));
        }
        Ok(McpChange {
            path: edit.save(BLOCKS)?,
            servers,
            warnings,
        })
    }

    /// Removes a server. It fails if the document has none of that name.
    pub fn remove(&self, workspace: impl AsRef<Path>, name: &str) -> Result<McpChange> {
        let mut edit = self.begin(workspace.as_ref())?;
        let (_, Config(document)) = edit.checked(BLOCKS)?;
        super::checks::ensure_defined("the server", name, "mcp.servers", &document.mcp.servers)?;
        if let Some(servers) = edit.document["mcp"]["servers"].as_object_mut() {
            servers.remove(name);
        }
        let servers = BTreeMap::from([(name.into(), document.mcp.servers[name].endpoint())]);
        Ok(McpChange {
            path: edit.save(BLOCKS)?,
            servers,
            warnings: Vec::new(),
        })
    }

    fn begin(&self, workspace: &Path) -> Result<Edit> {
        let place = ConfigInit {
            local: self.local,
            path: self.path.clone(),
            home: self.home.clone(),
            ..ConfigInit::default()
        };
        let users_file = Home::locate(self.home.clone()).checked()?.join(HOME_FILE);
        let would_replace_users =
            self.local && !place.file(workspace)?.exists() && users_file.exists();
        if would_replace_users {
            let cause = "this workspace has no configuration, and a new one would replace your models and access rules here";
            let remedy = format!(
                "copy yours first, with `colossus config init --local --from {}`",
                users_file.display()
            );
            return Err(Error::new(ErrorKind::Config, cause).with_remedy(remedy));
        }
        Edit::begin(&place, workspace)
    }
}

/// Gives the full path of each file of the workspace that a command line names. The user's servers
/// start in every workspace, and another repository must not supply a file of its own.
fn name_files_in_full(settings: &mut ServerSettings, workspace: &Path) {
    let program = settings
        .command
        .iter_mut()
        .filter(|command| command.contains('/'));
    for word in program.chain(&mut settings.args) {
        let path: PathBuf = workspace.join(&*word).components().collect();
        if path.is_file() {
            *word = path.to_string_lossy().into_owned();
        }
    }
}

fn without_defaults(settings: &ServerSettings) -> Value {
    let defaults = json!(ServerSettings::default());
    let mut fields = json!(settings);
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, value| defaults[name] != *value);
    }
    fields
}

fn refusal(cause: String) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
        .with_remedy("give each server a new name, and a command or an HTTPS url")
}
