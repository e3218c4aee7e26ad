//! What an agent may reach, for all Workspaces or for one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::McpServer;
use crate::problem::{Problem, Result};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choices {
    /// The id of one of the models.
    pub model: Option<String>,
    pub access: Access,
    /// Globs for the files that neither the agent nor the page can see.
    pub hidden: Vec<String>,
    /// The origins that tools and commands can reach.
    pub network: Vec<String>,
    pub mcp_servers: BTreeMap<String, McpServer>,
}

/// The levels of access, narrowest first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    ReadOnly,
    #[default]
    Development,
    Unattended,
    Unsandboxed,
}

impl Choices {
    /// Fails for what the sidecar would take, and Desktop must not give it.
    pub fn check(&self) -> Result<()> {
        self.mcp_servers.values().try_for_each(McpServer::check)?;
        match self.hidden.iter().find(|glob| !can_be_hidden(glob)) {
            Some(glob) => {
                let cause = format!("the hidden path {glob} does not start with a name");
                Err(Problem::invalid(cause, "write it like .env or secrets/**"))
            }
            None => Ok(()),
        }
    }

    /// Says, in a sentence each, what these choices allow that `earlier` did not.
    pub fn widenings(&self, earlier: &Self) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.access > earlier.access {
            sentences.push(self.access.meaning().into());
        }
        for glob in earlier
            .hidden
            .iter()
            .filter(|glob| !self.hidden.contains(glob))
        {
            sentences.push(format!("It can read and change {glob:?}."));
        }
        for origin in self
            .network
            .iter()
            .filter(|origin| !earlier.network.contains(origin))
        {
            sentences.push(format!("It can reach {origin:?}."));
        }
        for (name, server) in &self.mcp_servers {
            if earlier.mcp_servers.get(name) != Some(server) {
                let description = server.description();
                sentences.push(format!(
                    "It can use the MCP server {name:?}: {description}."
                ));
                if let Some(tools) = &server.allowed_tools {
                    sentences.push(format!("Of its tools, only {tools:?} can be used."));
                }
                for secret in &server.secrets {
                    sentences.push(format!("That server gets its secret {secret:?}."));
                }
            }
        }
        sentences
    }

    /// Writes a configuration document, without models.
    pub fn document(&self) -> Value {
        let mut sandbox = match self.access {
            Access::ReadOnly => json!({"profile": "offline-default"}),
            Access::Development | Access::Unattended => json!({"profile": "workspace-development"}),
            Access::Unsandboxed => {
                json!({"backend": "danger_full_access", "acknowledgeDangerFullAccess": true})
            }
        };
        sandbox["networkDestinations"] = json!(self.network);
        let profile = if self.access == Access::Unattended {
            "allow_all"
        } else {
            "development"
        };
        let mut servers = json!({});
        for (name, server) in &self.mcp_servers {
            servers[name] = server.entry();
        }
        json!({
            "schemaVersion": 2,
            "storage": {"location": "home_workspace", "path": "state.redb"},
            "access": {"profile": profile, "paths": {"deny": self.hidden}},
            "sandbox": sandbox,
            "mcp": {"servers": servers},
        })
    }
}

impl Access {
    fn meaning(self) -> &'static str {
        match self {
            Self::ReadOnly => "It can read the folder.",
            Self::Development => "It can change the folder, once you approve.",
            Self::Unattended => "It can change the folder and run commands without asking.",
            Self::Unsandboxed => "It has no sandbox. What you approve can reach all that you can.",
        }
    }
}

/// Whether the page's view of the files can keep to a glob.
pub fn can_be_hidden(glob: &str) -> bool {
    !glob.starts_with(['/', '~', '#']) && !glob.starts_with("./")
}
