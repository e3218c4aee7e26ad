use std::path::PathBuf;

use colossus_core::agent::Limits;
use colossus_core::context::ContextSettings;
use colossus_core::gateway::Access;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Models, Providers};
use crate::Budget;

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
    pub context: ContextSettings,
    #[serde(default)]
    pub subagents: super::SubagentSettings,
    #[serde(default)]
    pub memory: super::MemorySettings,
    #[serde(default)]
    pub research: super::ResearchSettings,
    #[serde(default)]
    pub workflows: super::WorkflowSettings,
    #[serde(default)]
    pub network: Network,
    #[serde(default)]
    pub policy: super::PolicyBlock,
    #[serde(default)]
    pub mcp: super::McpSettings,
    #[serde(default)]
    pub plugins: super::PluginSettings,
    #[serde(default)]
    pub search: super::SearchSettings,
    #[serde(default)]
    pub audit: super::AuditSettings,
}

impl Document {
    pub fn new(location: Location, path: &str) -> Self {
        let storage = Storage { location, path: Some(path.into()), ..Storage::default() };
        let (access, sandbox, providers, models, agent, context, network, policy, audit) = Default::default();
        let (mcp, plugins, search, subagents, memory, research, workflows) = Default::default();
        Self {
            schema_version: SCHEMA_VERSION,
            storage,
            access,
            sandbox,
            providers,
            models,
            agent,
            context,
            network,
            policy,
            mcp,
            plugins,
            search,
            audit,
            subagents,
            memory,
            research,
            workflows,
        }
    }

    /// `budget` is the host's own, which replaces the document's.
    pub fn limits(&self, budget: Option<Budget>) -> Limits {
        let AgentLimits { max_turns, max_tokens, max_cost_usd, deadline_ms } = self.agent;
        let stated = max_tokens.into_iter().fold(Budget::new(), Budget::tokens);
        let stated = max_cost_usd.into_iter().fold(stated, Budget::cost_usd);
        let stated = deadline_ms.map(std::time::Duration::from_millis).into_iter().fold(stated, Budget::deadline);
        Limits {
            max_turns,
            max_children: self.subagents.max_concurrent,
            budget: budget.unwrap_or(stated),
            context: self.context,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Storage {
    pub location: Location,
    pub path: Option<PathBuf>,
    pub adapter: StorageAdapter,
    pub sharing: Sharing,
    pub startup_verification: StartupVerification,
    pub keys: super::KeySettings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub postgres: Option<PostgresSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PostgresSettings {
    pub connection_variable: String,
    pub schema: String,
    pub tls: PostgresTls,
    pub lease_ms: u64,
    pub max_connections: usize,
}

impl Default for PostgresSettings {
    fn default() -> Self {
        Self {
            connection_variable: "COLOSSUS_DATABASE_URL".into(),
            schema: "colossus".into(),
            tls: PostgresTls::default(),
            lease_ms: 30_000,
            max_connections: 8,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PostgresTls {
    pub kind: PostgresTlsKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PostgresTlsKind {
    #[default]
    VerifyFull,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Location {
    #[default]
    Workspace,
    HomeWorkspace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StorageAdapter {
    #[default]
    Redb,
    Ephemeral,
    Postgres,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sharing {
    #[default]
    Shared,
    Exclusive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StartupVerification {
    #[default]
    Incremental,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Sandbox {
    backend: Backend,
    pub acknowledge_danger_full_access: Option<bool>,
    pub profile: SandboxProfile,
    pub filesystem: Vec<Grant>,
    pub executables: Vec<PathBuf>,
    pub environment: Vec<String>,
    pub network_destinations: Vec<String>,
    pub git_write: bool,
    pub timeout_ms: u64,
    pub max_output_bytes: u64,
    pub max_processes: u32,
    pub max_memory_bytes: u64,
    pub max_concurrency: u32,
    pub oci: Oci,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            backend: Backend::DangerFullAccess,
            acknowledge_danger_full_access: None,
            profile: SandboxProfile::OfflineDefault,
            filesystem: Vec::new(),
            executables: Vec::new(),
            environment: Vec::new(),
            network_destinations: Vec::new(),
            git_write: false,
            timeout_ms: 600_000,
            max_output_bytes: 4 << 20,
            max_processes: 512,
            max_memory_bytes: 4 << 30,
            max_concurrency: 8,
            oci: Oci::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Oci {
    pub engine: String,
    pub image: String,
}

impl Default for Oci {
    fn default() -> Self {
        Self { engine: "podman".into(), image: String::new() }
    }
}

impl Sandbox {
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Fills in the default that depends on the back end.
    pub fn settle(&mut self) {
        self.acknowledge_danger_full_access.get_or_insert(self.backend == Backend::DangerFullAccess);
    }

    pub fn isolate(&mut self, profile: SandboxProfile) {
        (self.backend, self.acknowledge_danger_full_access, self.profile) = (Backend::Native, Some(false), profile);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backend {
    DangerFullAccess,
    Native,
    Oci,
    External,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::DangerFullAccess => "danger_full_access",
            Self::Native => "native",
            Self::Oci => "oci",
            Self::External => "external",
        }
    }
}

/// What isolated tools may do in the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxProfile {
    /// Read it.
    OfflineDefault,
    /// Read and write it.
    WorkspaceDevelopment,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub root: PathBuf,
    pub mode: Mode,
}

/// Each mode includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Metadata,
    Read,
    Execute,
    Write,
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
}

impl Default for AgentLimits {
    fn default() -> Self {
        Self { max_turns: 100, max_tokens: None, max_cost_usd: None, deadline_ms: None }
    }
}
