//! An agent runtime that an app links in-process. The agent acts only under explicit authority, survives a crash
//! without repeating an effect, and leaves evidence that anyone can verify.
//!
//! Start at [`Colossus::open_workspace`]. [`Tool`] gives the agent the app's own functions, [`ports`] lets an app
//! bring its own provider, store or policy, and [`testing`] scripts a model for the app's tests.

#![warn(missing_docs, missing_debug_implementations)]

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "commands run only on Linux"))]
mod adapters;
mod audit;
mod colossus;
mod compose;
mod config;
mod debug;
mod effective;
mod extend;
mod goals;
mod home;
mod instructions;
#[cfg(feature = "integrations")]
mod integrations;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "memory")]
mod memories;
mod model;
mod open;
#[cfg(feature = "plugins")]
mod plugins;
mod presets;
mod providers;
mod records;
mod research;
mod run;
mod tool;
mod underway;
mod watch;
mod work;
#[cfg(feature = "worker")]
pub mod worker;
#[cfg(feature = "workflows")]
pub mod workflow;

pub mod ports;
pub mod testing;

#[cfg(feature = "integrations")]
pub use adapters::integrations::{IntegrationInfo, OperationInfo};
#[cfg(feature = "keys")]
pub use adapters::keys::{Keys, check_export};
#[cfg(feature = "mcp")]
pub use adapters::mcp::{McpTool, McpTools};
#[cfg(feature = "network")]
pub use adapters::network::{HttpRequest, HttpResponse};
#[cfg(feature = "plugins")]
pub use adapters::plugins::{PluginInfo, SkillInfo};
#[cfg(feature = "shell")]
pub use adapters::process::{Command, CommandOutput, StopReason};
#[cfg(feature = "search")]
pub use adapters::search::SearchResult;
#[cfg(feature = "keyring")]
pub use adapters::vault::{HostSecret, Vault, VaultRecord};
pub use audit::Audit;
pub use colossus::Colossus;
pub use colossus_core::contracts::{
    AnchorState, AnchorStatus, Answer, Approval, ApprovalId, Attachment, AuditRecord, Budget, Caller, ContextStatus,
    EffectId, EffectRequest, Error, ErrorKind, ExportStatus, Message, NotUndone, PolicyDecision, PolicyDifference,
    Prices, Replay, ReplayDivergence, Result, RunEvent, RunId, RunInfo, RunStatus, Scope, SessionId, SessionInfo,
    Simulation, SnapshotId, SnapshotInfo, SnapshotMethod, Spent, TimelineEntry, Timestamp, ToolCall, ToolResult,
    ToolSpec, ToolStatus, Undone, UnknownEffect, Usage, Verification,
};
pub use colossus_core::contracts::{
    ClaimInfo, DecisionId, DecisionInfo, GoalCheck, GoalId, GoalInfo, GoalStatus, JobId, JobInfo, JobStatus, MemoryId,
    MemoryInfo, MemoryScope, NoteStatus, PlanId, PlanInfo, PlanStatus, ResearchDepth, ResearchId, ResearchInfo,
    ResearchStatus, SourceId, SourceInfo, SourceKind, TaskId, TaskInfo, TaskStatus,
};
pub use colossus_core::contracts::{StepState, WorkflowRunId};
pub use colossus_core::domain::{AccessProfile, ActionClass, ApprovalMode, Verdict};
pub use config::{
    Config, ConfigInit, ProviderKind, ProviderSetup, RepositoryConfig, SandboxProfile, StorageKeys, Trust,
};
pub use effective::{Check, Effective, Report, Resolution, ToolAccess};
pub use goals::GoalBuilder;
#[cfg(feature = "integrations")]
pub use integrations::{Integrations, OpenApiImport};
#[cfg(feature = "mcp")]
pub use mcp::{Mcp, McpServer, McpServerInfo};
#[cfg(feature = "memory")]
pub use memories::{IndexStatus, Memories};
pub use model::Model;
pub use open::Open;
#[cfg(feature = "plugins")]
pub use plugins::{PluginSource, Plugins};
pub use presets::Preset;
pub use providers::{ModelCard, ModelInfo, ProviderInfo, ProviderResponse, Providers, RouteInfo};
pub use records::{Approvals, Effects, Fork, List, Runs, Sessions};
pub use research::ResearchBuilder;
pub use run::{Run, RunBuilder};
pub use tool::{Cx, Tool, ToolError};
pub use underway::Underway;
pub use watch::Watch;
pub use work::{NamedAgent, Records};

/// The manual's Rust programs, compiled as tests.
#[cfg(all(doctest, feature = "openai", feature = "shell", feature = "network"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/tools.md")]
    struct Tools;
    #[doc = include_str!("../../docs/providers.md")]
    struct Providers;
    #[cfg(feature = "mcp")]
    #[doc = include_str!("../../docs/extensions.md")]
    struct Extensions;
    #[cfg(feature = "memory")]
    #[doc = include_str!("../../docs/work.md")]
    struct Work;
    #[cfg(all(feature = "worker", feature = "postgres"))]
    #[doc = include_str!("../../docs/scaling.md")]
    struct Scaling;
    #[cfg(feature = "workflows")]
    #[doc = include_str!("../../docs/workflows.md")]
    struct Workflows;
}
