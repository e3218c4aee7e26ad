//! The configuration document, and those of its blocks that have only a few fields.

use std::path::PathBuf;
use std::time::Duration;

use colossus_core::agent::Limits;
use colossus_core::context::ContextSettings;
use colossus_core::contracts::Budget;
use colossus_core::gateway::Access;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence::AuditSettings;
use super::extensions::{PluginSettings, PolicyBlock, SearchSettings};
use super::hooks::HookSettings;
use super::knowledge::KnowledgeSettings;
use super::mcp::McpSettings;
use super::models::Models;
use super::named_agent::HandoffSettings;
use super::providers::Providers;
use super::sandbox::Sandbox;
use super::storage::{Location, Storage};
use super::work::{MemorySettings, ResearchSettings, SubagentSettings, WorkflowSettings};
use crate::home::Links;

pub(crate) const SCHEMA_VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Document {
    #[schemars(extend("const" = SCHEMA_VERSION))]
    pub schema_version: u32,
    pub storage: Storage,
    #[serde(default)]
    pub access: Access,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub providers: Providers,
    #[serde(default)]
    pub models: Models,
    #[serde(default)]
    pub agent: AgentLimits,
    #[serde(default)]
    pub instructions: InstructionSettings,
    #[serde(default, skip_serializing_if = "HookSettings::is_empty")]
    pub hooks: HookSettings,
    #[serde(default)]
    pub context: ContextSettings,
    #[serde(default)]
    pub checkpoints: Checkpoints,
    #[serde(default)]
    pub subagents: SubagentSettings,
    #[serde(default, skip_serializing_if = "HandoffSettings::is_empty")]
    pub handoffs: HandoffSettings,
    #[serde(default)]
    pub memory: MemorySettings,
    /// With this block, models are offered `knowledge.search`.
    #[serde(default)]
    pub knowledge: Option<KnowledgeSettings>,
    #[serde(default)]
    pub research: ResearchSettings,
    #[serde(default)]
    pub workflows: WorkflowSettings,
    #[serde(default)]
    pub network: Network,
    #[serde(default)]
    pub policy: PolicyBlock,
    #[serde(default)]
    pub mcp: McpSettings,
    #[serde(default)]
    pub plugins: PluginSettings,
    #[serde(default)]
    pub search: SearchSettings,
    #[serde(default)]
    pub audit: AuditSettings,
}

impl Document {
    /// Makes a document that has its state at `path`, and every other setting at its default.
    pub fn new(location: Location, path: &str) -> Self {
        let storage = Storage {
            location,
            path: Some(path.into()),
            ..Storage::default()
        };
        Self {
            schema_version: SCHEMA_VERSION,
            storage,
            access: Access::default(),
            sandbox: Sandbox::default(),
            providers: Providers::default(),
            models: Models::default(),
            agent: AgentLimits::default(),
            instructions: InstructionSettings::default(),
            hooks: HookSettings::default(),
            context: ContextSettings::default(),
            checkpoints: Checkpoints::default(),
            subagents: SubagentSettings::default(),
            handoffs: HandoffSettings::default(),
            memory: MemorySettings::default(),
            knowledge: None,
            research: ResearchSettings::default(),
            workflows: WorkflowSettings::default(),
            network: Network::default(),
            policy: PolicyBlock::default(),
            mcp: McpSettings::default(),
            plugins: PluginSettings::default(),
            search: SearchSettings::default(),
            audit: AuditSettings::default(),
        }
    }

    /// Gives the limits of each run. `budget` is the host's own, which replaces the document's.
    pub fn limits(&self, budget: Option<Budget>) -> Limits {
        Limits {
            max_turns: self.agent.max_turns,
            max_children: self.subagents.max_concurrent,
            budget: budget.unwrap_or_else(|| self.agent.budget()),
            context: self.context,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Network {
    pub ca_bundle_path: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct AgentLimits {
    pub max_turns: u32,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub deadline_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_timeout_ms: Option<u64>,
}

impl AgentLimits {
    fn budget(&self) -> Budget {
        let mut budget = Budget::new();
        if let Some(tokens) = self.max_tokens {
            budget = budget.tokens(tokens);
        }
        if let Some(dollars) = self.max_cost_usd {
            budget = budget.cost_usd(dollars);
        }
        if let Some(millis) = self.deadline_ms {
            budget = budget.deadline(Duration::from_millis(millis));
        }
        budget
    }
}

impl Default for AgentLimits {
    fn default() -> Self {
        Self {
            max_turns: 100,
            max_tokens: None,
            max_cost_usd: None,
            deadline_ms: None,
            approval_timeout_ms: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Checkpoints {
    /// Whether the workspace is saved before a run's commands, so that undo covers them.
    pub enabled: bool,
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct InstructionSettings {
    /// Whether runs are told the date, the folder, the sandbox and a way of working.
    pub built_in: bool,
    /// Whether an `AGENTS.md` that is a link is read.
    pub follow_links: bool,
}

impl Default for InstructionSettings {
    fn default() -> Self {
        Self {
            built_in: true,
            follow_links: false,
        }
    }
}

impl InstructionSettings {
    pub fn links(&self) -> Links {
        if self.follow_links {
            Links::Follow
        } else {
            Links::Refuse
        }
    }
}
