//! What is known of a plugin, and what the home records of an installed one.

use std::collections::BTreeMap;

use colossus_core::contracts::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::claude_hooks::DeclaredHook;
use crate::config::{NamedAgent, PluginSettings, ServerSettings};

/// A plugin, as its own files describe it.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct PluginInfo {
    /// Its name.
    pub id: String,
    /// Its version.
    pub version: Option<String>,
    /// What it is said to be for.
    pub description: Option<String>,
    /// `sha256:` and the hash of its files.
    pub digest: String,
    /// The Ed25519 key, in hex, that signed that digest.
    pub signed_by: Option<String>,
    /// Whether its skills and servers are offered.
    pub enabled: bool,
    /// Its Agent Skills.
    pub skills: Vec<SkillInfo>,
    /// The prompts that a person can start by name.
    #[serde(default)]
    pub commands: Vec<SkillInfo>,
    /// The agents that a model can delegate to, as `PLUGIN.AGENT`.
    #[serde(default)]
    pub agents: Vec<String>,
    /// Its MCP servers by name, each with its command line or URL.
    pub servers: BTreeMap<String, String>,
    /// Its hooks, each as its point and its command line.
    #[serde(default)]
    pub hooks: Vec<String>,
    /// What was skipped, and why.
    pub warnings: Vec<String>,
}

/// What a model is told of a skill before it loads it.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct SkillInfo {
    /// Its name in its plugin.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// Whether only a person may start it, so that a model is not told of it.
    #[serde(default)]
    pub is_manual: bool,
}

/// The home's record of an installed plugin.
#[derive(Serialize, Deserialize)]
pub(crate) struct Installation {
    pub info: PluginInfo,
    /// The plugin's MCP servers, by `PLUGIN:SERVER`.
    pub declared: BTreeMap<String, DeclaredServer>,
    /// The plugin's agents, by `PLUGIN.AGENT`.
    #[serde(default)]
    pub agents: BTreeMap<String, NamedAgent>,
    #[serde(default)]
    pub hooks: Vec<DeclaredHook>,
}

/// What a plugin's files declare, in either format.
#[derive(Default)]
pub(super) struct Contents {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    pub skills: Vec<SkillInfo>,
    pub commands: Vec<SkillInfo>,
    pub agents: BTreeMap<String, NamedAgent>,
    pub servers: BTreeMap<String, DeclaredServer>,
    pub hooks: Vec<DeclaredHook>,
    pub warnings: Vec<String>,
}

/// An MCP server as a plugin declares it.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeclaredServer {
    pub settings: ServerSettings,
    /// The folder in which its command starts, before the plugin's variables are filled in.
    pub cwd: Option<String>,
}

impl PluginInfo {
    /// Fails if `plugins.trustedKeys` lists any keys, and none of them signed the plugin.
    pub(crate) fn check_signer(&self, settings: &PluginSettings) -> Result<()> {
        let trusted_keys = &settings.trusted_keys;
        let is_trusted = |signer: &str| {
            trusted_keys
                .iter()
                .any(|key| key.eq_ignore_ascii_case(signer))
        };
        let signature = match &self.signed_by {
            _ if trusted_keys.is_empty() => return Ok(()),
            Some(signer) if is_trusted(signer) => return Ok(()),
            Some(signer) => format!("is signed by {signer}"),
            None => "is not signed".into(),
        };
        let cause = format!(
            "the plugin {} {signature}, and plugins.trustedKeys requires another signature",
            self.id
        );
        Err(Error::new(ErrorKind::Denied, cause))
    }
}
