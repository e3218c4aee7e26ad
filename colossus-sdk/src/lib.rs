//! An agent runtime that your app links in-process.
//!
//! An agent is a language model in a loop with tools. Colossus runs that loop. It checks each thing
//! that the agent tries to do against your rules, and records it in a journal that anyone can
//! verify. After a crash, it continues without doing anything twice.
//!
//! This page is a tour of the API. The repository's `docs` folder has the manual, which starts with
//! `concepts.md` and `tutorial.md`.
//!
//! # A first program
//!
//! This agent has one tool. A scripted model stands in for a real one, so it runs with no API key.
//!
//! ```
//! use colossus_sdk::testing::ScriptedModel;
//! use colossus_sdk::{Caller, Colossus, Tool};
//! use serde_json::json;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct FindOrder {
//!     /// The order's number.
//!     id: u32,
//! }
//!
//! #[tokio::main]
//! async fn main() -> colossus_sdk::Result<()> {
//!     let find = async |order: FindOrder, _cx| Ok(format!("order {} has shipped", order.id));
//!     // For a real model, use `Model::preset("ollama", "qwen3")` or the like.
//!     let model = ScriptedModel::new()
//!         .call("orders.find", json!({"id": 7}))
//!         .say("It is on its way.");
//!
//!     let colossus = Colossus::open_workspace(".", Caller::app("com.example.shop"))
//!         .model(model)
//!         .tool(Tool::read("orders.find", "Find an order", find))
//!         .in_memory()
//!         .await?;
//!
//!     let finished = colossus.run("Where is order 7?").await?;
//!     assert_eq!(finished.text(), "It is on its way.");
//!     assert!(colossus.audit().verify().await?.ok);
//!
//!     colossus.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! # Opening a workspace
//!
//! A *workspace* is the folder that an agent works in. [`Colossus::open_workspace`] returns the
//! builder [`Open`], on which you choose models, tools, rules and the place for stored state. Await
//! it to get a [`Colossus`], the handle from which everything else is reached. The handle is cheap
//! to clone. Call [`Colossus::shutdown`] before the process exits.
//!
//! Settings can also come from a YAML document, a [`Config`]. [`Open::discover`] finds that
//! document as the command line does. [`Effective`] shows the settings that are in force, and a
//! [`Report`] is the result of a health check such as [`Colossus::check_state`].
//!
//! # Models
//!
//! A [`Model`] names a model and the way to reach it. [`Model::preset`] takes the id of a known
//! provider, a [`Preset`]. Pass the model to [`Open::model`]. A *role* is a name for a job that a
//! model does, such as writing summaries, and [`Open::model_for`] gives a role its own model.
//!
//! A [`Budget`] limits tokens, cost or time. [`Prices`] turn a run's [`Usage`] into a cost.
//! [`Providers`] lists and checks the configured models. To bring a provider of your own, implement
//! [`ports::Provider`].
//!
//! # Tools
//!
//! A [`Tool`] is a function of yours that the model may call. Its [`ActionClass`] says what kind of
//! thing it does, such as reading or changing data. It gets its arguments and a [`Cx`], through
//! which it can use files and commands under the run's rules. It fails with a [`ToolError`].
//!
//! [`Open::file_tools`] and [`Open::shell_tools`] offer the built-in tools. More tools can come
//! from MCP servers ([`Mcp`]), plugins ([`Plugins`]) and OpenAPI documents ([`Integrations`]).
//! [`Colossus::call_tool`] calls any tool without a model.
//!
//! # Runs and their events
//!
//! A *run* is all the work that one prompt causes. [`Colossus::run`] returns a [`RunBuilder`], to
//! which you can add an [`Attachment`], a budget or instructions. Then do one of three things:
//!
//! - Await it, to get the [`RunInfo`] of the completed run.
//! - Call [`RunBuilder::output`], to get the answer as a value of your own type.
//! - Call [`RunBuilder::start`], to get a [`Run`]. That is a stream of [`RunEvent`]s, such as
//!   pieces of text, each [`ToolCall`] and each [`ToolResult`]. Dropping it cancels the run.
//!
//! [`Runs`] finds a run by its [`RunId`], whichever process started it. It can resume, cancel,
//! steer, undo or replay the run, or follow it with a [`Watch`].
//!
//! One run can have its own context, tools, [`Model`] and [`ModelSettings`]. A [`Hook`] checks or
//! rewrites its prompt, its tool calls or its answer. The [`ui`] module sends a run to a chat page.
//!
//! # Sessions
//!
//! A *session* is a conversation: a series of runs that share their messages. To continue one, pass
//! its [`SessionId`] to [`RunBuilder::session`].
//!
//! [`Sessions`] lists sessions as [`SessionInfo`]s, reads their [`Message`]s, branches them with a
//! [`Fork`], and erases them. Every listing in this crate is a [`List`], which you can page. A
//! [`SessionBuilder`] gives a new session a title, metadata or a history of [`ChatMessage`]s.
//! [`Open::handoff`] lets a model hand its session to another agent.
//!
//! # Approvals
//!
//! An *effect* is a call to a model or a tool. Before each one, the [`AccessProfile`] decides by
//! its class whether it is allowed, is denied, or needs an approval. By default, reads are allowed
//! and changes need an approval. [`Open::allow`] and [`Open::deny`] make exceptions. A
//! [`ports::Policy`] adds your own rules: it maps an [`EffectRequest`] to a [`PolicyDecision`].
//!
//! [`Open::on_approval`] takes a callback that gets an [`Approval`] and returns an [`Answer`]. With
//! [`ApprovalMode::Defer`], the run stops and waits in the journal instead. Any process can then
//! answer through [`Approvals`], and call [`Runs::resume`]. [`Answering`] adds who answered, a
//! reason or changed arguments.
//!
//! # Callers
//!
//! A [`Caller`] is the identity on whose behalf a handle works. [`Colossus::for_caller`] makes a
//! narrower handle for one user or tenant, which sees only its own sessions and runs. You can limit
//! a caller's tools, model roles and budget. A [`Scope`] is a part of the API that it may use.
//!
//! [`Colossus::usage`] reports what a tenant has spent, and [`Colossus::erase`] removes all of its
//! content. [`Knowledge`] holds documents, which a tenant can share with its users.
//!
//! # Records of work
//!
//! Some work outlasts a prompt. [`Records`] lists and changes the records of one kind:
//!
//! | Method | Record | What it is |
//! | --- | --- | --- |
//! | [`Colossus::agents`] | [`JobInfo`] | A task for a child agent, such as a [`NamedAgent`] |
//! | [`Colossus::plans`] | [`PlanInfo`] | A proposal that a person approves first |
//! | [`Colossus::goals`] | [`GoalInfo`] | An objective to pursue until a [`GoalCheck`] passes |
//! | [`Colossus::tasks`] | [`TaskInfo`] | An item on a session's to-do list |
//! | [`Colossus::decisions`] | [`DecisionInfo`] | A choice that the model should keep to |
//! | [`Colossus::research`] | [`ResearchInfo`] | A report whose quotations are checked |
//!
//! Work that takes several runs is followed through an [`Underway`]. [`Memories`] holds facts to
//! recall in later sessions. The [`workflow`] module runs fixed steps that can wait for a person.
//!
//! # Evidence
//!
//! Every message, decision and effect is a record in the *journal*, and the records form a hash
//! chain. [`Audit`] checks the chain, which gives a [`Verification`]. It also reads each
//! [`AuditRecord`], exports the records, and makes backups.
//!
//! [`Keys`] encrypt and sign the journal. [`check_export`] then checks an export with only the
//! public key. To keep the journal in a store of your own, implement [`ports::Store`].
//!
//! # Workers
//!
//! By default, runs execute in your own process. A *worker* is a long-lived process that executes
//! them for others. [`RunBuilder::queue`] records a run for a worker to take. The [`worker`] module
//! hosts one, and [`Colossus::connect`] gives a handle on one that is already running.
//!
//! A service needs no worker to survive a deploy. The old process calls [`Colossus::drain`], and the
//! new one [`Runs::take_up`].
//!
//! # Errors
//!
//! Every failure is an [`Error`]. It has an [`ErrorKind`] to match on, a message that gives the
//! cause, and often a remedy.
//!
//! Treat [`ErrorKind::OutcomeUnknown`] apart from the rest. It means that an effect may or may not
//! have happened, as when a process dies during a payment. The same call is refused until someone
//! has found out, and has settled that [`UnknownEffect`] through [`Effects`].
//!
//! # Testing
//!
//! [`testing::ScriptedModel`] gives the replies that you list, and keeps what it was sent.
//! [`Open::in_memory`] keeps the journal off the disk. To test a restart, open twice with clones of
//! one [`testing::MemoryStore`]. [`testing::check_store`] tests a store of your own.
//! [`testing::Evaluation`] scores a model on a set of cases.
//!
//! # Cargo features
//!
//! | Feature | Default | What it adds |
//! | --- | --- | --- |
//! | `redb` | yes | The state file |
//! | `openai` | yes | The Chat Completions, Responses and Codex providers |
//! | `anthropic` | yes | The Messages provider |
//! | `files` | yes | The file and patch tools, [`Open::file_tools`] |
//! | `shell` | yes | Commands, Git tools and the sandbox, [`Open::shell_tools`] |
//! | `aws` | no | Bedrock, AWS's credentials, and exports to S3 |
//! | `google` | no | Vertex AI, Google's default credentials, and exports to Cloud Storage |
//! | `azure` | no | Signing in with Entra, and exports to Blob Storage |
//! | `network` | no | The tools `network.http` and `web.fetch`, and the HTTP exporter |
//! | `keys` | no | [`Keys`] and [`check_export`] |
//! | `keyring` | no | Keys from the system's keyring, and the [`Vault`] for secrets |
//! | `memory` | no | [`Memories`] |
//! | `knowledge` | no | [`Knowledge`]. It needs a C++ compiler |
//! | `session-search` | no | Searching a [`List`] of sessions |
//! | `ai-sdk`, `ag-ui` | no | The [`ui`] module |
//! | `workflows` | no | The [`workflow`] module |
//! | `worker` | no | The [`worker`] module, and [`Colossus::connect`] |
//! | `cloud` | no | The module `cloud`, which is the connector to a control plane |
//! | `postgres` | no | The journal on PostgreSQL |
//! | `mcp`, `mcp-oauth` | no | [`Mcp`], and signing in to MCP servers |
//! | `mcp-server` | no | Serving the tools and the agent to MCP clients |
//! | `acp` | no | Serving the agent to editors, by the Agent Client Protocol |
//! | `plugins` | no | [`Plugins`], and skills |
//! | `integrations` | no | [`Integrations`] |
//! | `search` | no | The tool `web.search` |
//! | `opa` | no | Open Policy Agent as a policy |
//!
// A link to an item whose feature is off leads to the table of features instead.
#![cfg_attr(not(feature = "files"), doc = "[`Open::file_tools`]: #cargo-features")]
#![cfg_attr(not(feature = "shell"), doc = "[`Open::shell_tools`]: #cargo-features")]
#![cfg_attr(not(feature = "keys"), doc = "[`Keys`]: #cargo-features")]
#![cfg_attr(not(feature = "keys"), doc = "[`check_export`]: #cargo-features")]
#![cfg_attr(not(feature = "keyring"), doc = "[`Vault`]: #cargo-features")]
#![cfg_attr(not(feature = "memory"), doc = "[`Memories`]: #cargo-features")]
#![cfg_attr(not(feature = "knowledge"), doc = "[`Knowledge`]: #cargo-features")]
#![cfg_attr(not(feature = "workflows"), doc = "[`workflow`]: #cargo-features")]
#![cfg_attr(not(feature = "worker"), doc = "[`worker`]: #cargo-features")]
#![cfg_attr(
    not(feature = "worker"),
    doc = "[`Colossus::connect`]: #cargo-features"
)]
#![cfg_attr(not(feature = "mcp"), doc = "[`Mcp`]: #cargo-features")]
#![cfg_attr(not(feature = "plugins"), doc = "[`Plugins`]: #cargo-features")]
#![cfg_attr(
    not(feature = "integrations"),
    doc = "[`Integrations`]: #cargo-features"
)]
#![cfg_attr(
    not(any(feature = "ag-ui", feature = "ai-sdk")),
    doc = "[`ui`]: #cargo-features"
)]
#![warn(missing_docs, missing_debug_implementations)]

mod adapters;
mod api;
mod base;
mod call;
mod compose;
mod config;
mod debug;
#[cfg(feature = "worker")]
mod grpc;
mod home;
mod ops;
#[allow(
    dead_code,
    unused_imports,
    reason = "which items are used depends on the features"
)]
mod platform;
#[cfg(feature = "operations")]
mod serve;
#[allow(unsafe_code)]
mod sys;

#[cfg(feature = "cloud")]
pub mod cloud;
#[cfg(feature = "mcp-server")]
pub mod mcp_server;
#[cfg(feature = "operations")]
pub mod operations;
pub mod ports;
pub mod testing;
#[cfg(any(feature = "ag-ui", feature = "ai-sdk"))]
pub mod ui;
#[cfg(feature = "worker")]
pub mod worker;
#[cfg(feature = "workflows")]
pub mod workflow;

#[cfg(feature = "integrations")]
pub use adapters::integrations::{IntegrationInfo, OperationInfo};
#[cfg(feature = "keys")]
pub use adapters::keys::{Keys, check_export};
#[cfg(feature = "mcp")]
pub use adapters::mcp::{McpPrompt, McpPromptArgument, McpResource, McpTool, McpTools};
#[cfg(feature = "network")]
pub use adapters::network::{HttpRequest, HttpResponse};
#[cfg(feature = "plugins")]
pub use adapters::plugins::{PluginInfo, SkillInfo};
#[cfg(feature = "shell")]
pub use adapters::process::{BackgroundCommand, Command, CommandOutput, StopReason};
#[cfg(feature = "search")]
pub use adapters::search::SearchResult;
#[cfg(feature = "plugins")]
pub use adapters::skills::{SkillEntry, SkillOrigin};
#[cfg(feature = "keyring")]
pub use adapters::vault::{HostSecret, Vault, VaultRecord};
pub use api::approvals::{Answering, Approvals};
pub use api::audit::Audit;
pub use api::colossus::Colossus;
pub use api::effects::Effects;
pub use api::goals::GoalBuilder;
#[cfg(feature = "integrations")]
pub use api::integrations::{Integrations, OpenApiImport};
#[cfg(feature = "knowledge")]
pub use api::knowledge::{Document, Knowledge, KnowledgeSearch};
pub use api::list::List;
#[cfg(feature = "mcp")]
pub use api::mcp::{Mcp, McpServer};
#[cfg(feature = "memory")]
pub use api::memories::Memories;
pub use api::open::Open;
#[cfg(feature = "plugins")]
pub use api::plugins::Plugins;
#[cfg(feature = "shell")]
pub use api::processes::Processes;
pub use api::providers::Providers;
pub use api::research::ResearchBuilder;
pub use api::run::{Run, RunBuilder};
pub use api::runs::Runs;
pub use api::sessions::{Fork, SessionBuilder, Sessions};
#[cfg(feature = "plugins")]
pub use api::skills::Skills;
pub use api::take_up::TakeUp;
pub use api::terms::Resume;
pub use api::underway::Underway;
pub use api::usage::UsageReport;
pub use api::watch::Watch;
pub use api::work_records::Records;
pub use base::{Check, Cx, Hook, ModelCard, ProviderResponse, Report, Token, Tool, ToolError};
pub use colossus_core::contracts::{
    AnchorState, AnchorStatus, Answer, AnswerInfo, Approval, ApprovalId, Attachment, AuditRecord,
    Budget, Caller, ChatMessage, Citation, ClaimInfo, ContextStatus, DecisionId, DecisionInfo,
    EffectId, EffectRequest, Error, ErrorKind, ExportStatus, GoalCheck, GoalId, GoalInfo,
    GoalStatus, HostedCall, HostedTool, JobId, JobInfo, JobStatus, MemoryId, MemoryInfo,
    MemoryScope, Message, ModelSettings, NotUndone, NoteStatus, PlanId, PlanInfo, PlanStatus,
    PolicyDecision, PolicyDifference, Prices, Pruned, Reclaimed, Replay, ReplayDivergence,
    ResearchDepth, ResearchId, ResearchInfo, ResearchStatus, Result, RunEvent, RunId, RunInfo,
    RunStatus, Scope, SessionId, SessionInfo, Simulation, SnapshotId, SnapshotInfo, SnapshotMethod,
    SourceId, SourceInfo, SourceKind, Spent, StepState, TaskId, TaskInfo, TaskStatus,
    TimelineEntry, Timestamp, ToolCall, ToolChoice, ToolResult, ToolSpec, ToolStatus, Undone,
    UnknownEffect, Usage, UsageRow, Verification, WorkflowRunId,
};
#[cfg(feature = "knowledge")]
pub use colossus_core::contracts::{DocumentId, DocumentInfo, EmbeddedWith, Passage};
pub use colossus_core::domain::{AccessProfile, ActionClass, ApprovalMode, Verdict};
pub use colossus_core::gateway::{HookDecision, ToolUse};
#[cfg(feature = "knowledge")]
pub use compose::EmbeddingModel;
#[cfg(feature = "mcp")]
pub use compose::McpServerInfo;
pub use compose::{Effective, Model, ModelInfo, ProviderInfo, Resolution, RouteInfo, ToolAccess};
pub use config::{
    Config, ConfigInit, NamedAgent, Preset, ProviderKind, ProviderSetup, RepositoryConfig,
    SandboxProfile, StorageKeys, Trust,
};
#[cfg(feature = "mcp")]
pub use config::{McpChange, McpSetup};
#[cfg(feature = "memory")]
pub use ops::memories::IndexStatus;
#[cfg(feature = "plugins")]
pub use ops::plugin_source::PluginSource;
#[cfg(feature = "plugins")]
pub use ops::skills::TrustedSkills;

/// The manual's Rust programs, compiled as tests.
#[cfg(all(doctest, feature = "openai", feature = "shell", feature = "network"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/tools.md")]
    struct Tools;
    #[doc = include_str!("../../docs/run-terms.md")]
    struct RunTerms;
    #[doc = include_str!("../../docs/providers.md")]
    struct Providers;
    #[doc = include_str!("../../docs/replay.md")]
    struct Replay;
    #[doc = include_str!("../../docs/approvals.md")]
    struct Approvals;
    #[doc = include_str!("../../docs/tenants.md")]
    struct Tenants;
    #[doc = include_str!("../../docs/deploys.md")]
    struct Deploys;
    #[doc = include_str!("../../docs/streaming.md")]
    struct Streaming;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[cfg(feature = "session-search")]
    #[doc = include_str!("../../docs/sessions.md")]
    struct Sessions;
    #[cfg(feature = "ai-sdk")]
    #[doc = include_str!("../../docs/web.md")]
    struct Web;
    #[cfg(feature = "keys")]
    #[doc = include_str!("../../docs/keys.md")]
    struct Keys;

    #[cfg(feature = "mcp")]
    #[doc = include_str!("../../docs/mcp.md")]
    struct Mcp;
    #[doc = include_str!("../../docs/clouds.md")]
    struct Clouds;
    #[cfg(feature = "memory")]
    #[doc = include_str!("../../docs/work.md")]
    struct Work;
    #[cfg(feature = "knowledge")]
    #[doc = include_str!("../../docs/knowledge.md")]
    struct Knowledge;
    #[cfg(all(feature = "worker", feature = "postgres"))]
    #[doc = include_str!("../../docs/scaling.md")]
    struct Scaling;
    #[cfg(feature = "workflows")]
    #[doc = include_str!("../../docs/workflows.md")]
    struct Workflows;
}
