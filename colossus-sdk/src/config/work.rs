//! The `subagents`, `memory`, `research` and `workflows` blocks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use colossus_core::contracts::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::checks::ensure_in_range;
use super::named_agent::{NamedAgent, check_name};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SubagentSettings {
    pub max_concurrent: usize,
    pub agents: BTreeMap<String, NamedAgent>,
}

impl Default for SubagentSettings {
    fn default() -> Self {
        Self {
            max_concurrent: 10,
            agents: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct MemorySettings {
    pub index_enabled: bool,
    pub retrieval_limit: usize,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            index_enabled: true,
            retrieval_limit: 6,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ResearchSettings {
    pub max_sources: usize,
    pub max_workers: usize,
    pub mcp_tools: Vec<ResearchTool>,
}

impl Default for ResearchSettings {
    fn default() -> Self {
        Self {
            max_sources: 20,
            max_workers: 4,
            mcp_tools: Vec::new(),
        }
    }
}

/// An MCP tool that takes a query as one argument.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResearchTool {
    pub server: String,
    pub tool: String,
    pub argument: String,
}

/// The folders of definitions. One starts at the workspace, and the other at the home.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkflowSettings {
    pub repository: PathBuf,
    pub user: PathBuf,
}

impl Default for WorkflowSettings {
    fn default() -> Self {
        Self {
            repository: ".colossus/workflows".into(),
            user: "workflows".into(),
        }
    }
}

/// Checks the limits of these blocks, and the names of the agents.
pub(super) fn check(
    subagents: &SubagentSettings,
    memory: &MemorySettings,
    research: &ResearchSettings,
) -> Result<()> {
    ensure_in_range(
        "subagents.maxConcurrent",
        subagents.max_concurrent,
        1..=1000,
    )?;
    ensure_in_range("memory.retrievalLimit", memory.retrieval_limit, 0..=100)?;
    ensure_in_range("research.maxSources", research.max_sources, 1..=200)?;
    ensure_in_range("research.maxWorkers", research.max_workers, 1..=64)?;
    subagents
        .agents
        .keys()
        .try_for_each(|name| check_name(name))
}
