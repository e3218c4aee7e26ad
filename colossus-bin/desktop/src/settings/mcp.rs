//! An MCP server, with its variables or headers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::key_id;
use crate::problem::{Problem, Result};

/// The words before the colon of a credential reference, such as `env:NAME`.
const REFERENCE_KINDS: [&str; 7] = ["env", "host", "vault", "codex", "aws", "google", "azure"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    #[serde(flatten)]
    pub location: Location,
    /// A program's variables, or a remote server's headers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
    /// The names of further ones, whose values are in the vault.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
    /// Globs for the tools that the agent can use. Without any, it can use all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_tools: Option<Vec<String>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Location {
    Program { command: String, args: Vec<String> },
    Remote { url: String },
}

/// Whether a sidecar would take this value for the name of a credential.
pub fn is_reference(value: &str) -> bool {
    let parts = value.split_once(':');
    parts.is_some_and(|(kind, _)| REFERENCE_KINDS.contains(&kind))
}

impl McpServer {
    /// Fails if a value would give the server a credential that was not entered for it.
    pub fn check(&self) -> Result<()> {
        match self.values.iter().find(|(_, value)| is_reference(value)) {
            Some((name, _)) => {
                let cause = format!("the value of {name} refers to a credential");
                Err(Problem::invalid(
                    cause,
                    "list it as a secret, and enter that",
                ))
            }
            None => Ok(()),
        }
    }

    /// Says where it is, and what it is given in the open.
    pub fn description(&self) -> String {
        let location = match &self.location {
            Location::Program { command, args } => format!("{command:?} with {}", json!(args)),
            Location::Remote { url } => format!("{url:?}"),
        };
        if self.values.is_empty() {
            return location;
        }
        format!("{location} and {}", json!(self.values))
    }

    /// Names one of its secrets, for the person and for the vault. A server with another command,
    /// address or value has other names, so it does not get this one's secrets.
    pub fn purpose_of(&self, secret: &str) -> String {
        format!("{secret:?} of {}", self.description())
    }

    pub fn purposes(&self) -> impl Iterator<Item = String> {
        self.secrets.iter().map(|secret| self.purpose_of(secret))
    }

    /// Writes its entry for a configuration document.
    pub fn entry(&self) -> Value {
        let reference_to = |secret| format!("vault:{}", key_id(&self.purpose_of(secret)));
        let mut references: BTreeMap<_, _> = self
            .secrets
            .iter()
            .map(|secret| (secret.clone(), reference_to(secret)))
            .collect();
        let mut entry = match &self.location {
            Location::Program { command, args } => {
                references.extend(self.values.clone());
                json!({"command": command, "args": args, "environment": references})
            }
            Location::Remote { url } => json!({
                "transport": "streamable_http",
                "url": url,
                "headers": self.values,
                "credentialHeaders": references,
            }),
        };
        if let Some(tools) = &self.allowed_tools {
            entry["allowedTools"] = json!(tools);
        }
        entry
    }
}
