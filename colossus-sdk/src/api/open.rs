//! The builder that opens a workspace.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use colossus_core::contracts::{Answer, Approval, Caller, Error, ErrorKind, Result};
use colossus_core::domain::ApprovalMode;
use colossus_core::ports::{Approver, Policy, Store};

use super::colossus::Colossus;
use crate::adapters::ask::Answerer;
use crate::base::{Group, Hook, Token, Tool, blocking};
use crate::call::{Local, Target};
use crate::compose::{self, Effective, Model, Options, State};
use crate::config::{Config, GivenDocument, RepositoryConfig, Trust};

/// The choices for opening a workspace. Await it to get the [`Colossus`] handle.
///
/// Unless told to, it reads no configuration and no `AGENTS.md`. It then uses the `development`
/// access profile and `workspace-development` isolation, and offers only the host's tools.
///
/// ```
/// # use colossus_sdk::{Answer, Approval, Caller, Colossus, Model};
/// # async fn example(model: Model) -> colossus_sdk::Result<()> {
/// let colossus = Colossus::open_workspace("/srv/repository", Caller::app("com.example.reviewer"))
///     .model(model)
///     .instructions("Answer in French.")
///     .on_approval(async |asked: Approval| {
///         if asked.request.action == "mail.send" { Answer::Approve } else { Answer::Deny }
///     })
///     .state_dir("/var/lib/reviewer")
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "await it to open the workspace"]
pub struct Open {
    pub(crate) options: Options,
}

impl Open {
    pub(crate) fn new(workspace: PathBuf, caller: Caller) -> Self {
        Self {
            options: Options::new(workspace, caller),
        }
    }

    /// Sets the model of every run that names no role. It replaces the configuration's primary
    /// model.
    pub fn model(self, model: impl Into<Model>) -> Self {
        self.model_for(colossus_core::agent::PRIMARY_ROLE, model)
    }

    /// Sets the model of the runs that ask for `role`.
    pub fn model_for(mut self, role: impl Into<String>, model: impl Into<Model>) -> Self {
        self.options.models.insert(role.into(), model.into());
        self
    }

    /// Gives the credential reference `host:ID` its value. The secret is never stored, and is
    /// redacted wherever it turns up.
    pub fn credential(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.options
            .credentials
            .insert(id.into(), secret.into().into());
        self
    }

    /// Has a callback give the credential reference `host:ID` its value, such as a short-lived token
    /// from your own identity provider. It is called again shortly before a token expires, and after a
    /// provider refuses one. Every token is redacted.
    pub fn token_source<F, E>(
        mut self,
        id: impl Into<String>,
        source: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = std::result::Result<Token, E>> + Send + 'static,
        E: std::fmt::Display,
    {
        let id = id.into();
        let lead = format!("the host gave no token for host:{id}");
        let callback = move || {
            let lead = lead.clone();
            let failed =
                move |cause: E| Error::new(ErrorKind::Credential, format!("{lead}: {cause}"));
            let fetching = source();
            Box::pin(async move { fetching.await.map_err(failed) }) as _
        };
        self.options.token_sources.insert(id, Arc::new(callback));
        self
    }

    /// Sets the system text of every run. It follows any `AGENTS.md`, and so takes precedence.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.options.instructions = text.into();
        self
    }

    /// Offers one of the host's own tools.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.options.tools.push(tool);
        self
    }

    /// Names tools that only some runs have [of their own](crate::RunBuilder::tool), so that
    /// [`allow`](Self::allow) and [`deny`](Self::deny) can name them too.
    pub fn run_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options
            .run_tools
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a hook to every run and tool call in the workspace. It runs after a run's own hooks.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.options.hooks.push(hook);
        self
    }

    /// Offers the `filesystem.*` and `patch.*` tools. A configuration document offers every
    /// built-in group by itself.
    #[cfg(feature = "files")]
    pub fn file_tools(mut self) -> Self {
        self.options.groups.push(Group::Files);
        self
    }

    /// Gives each [narrower caller](Colossus::for_caller) a folder of its own below `folder`, as
    /// `sandbox.callerFolders` does. Its file tools, its commands and undo work there, and not in
    /// the workspace. A relative path starts at the workspace.
    #[cfg(feature = "files")]
    pub fn caller_folders(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.caller_folders = Some(folder.into());
        self
    }

    /// Offers `shell.run` and the `git.*` tools.
    #[cfg(feature = "shell")]
    pub fn shell_tools(mut self) -> Self {
        self.options.groups.push(Group::Shell);
        self
    }

    /// Offers `network.http` and `web.fetch`, and adds to `sandbox.networkDestinations`: exact
    /// origins, or `"*"` for public addresses. Isolated commands reach the same destinations.
    #[cfg(feature = "network")]
    pub fn network_tools(
        mut self,
        destinations: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.options.groups.push(Group::Network);
        self.options
            .destinations
            .extend(destinations.into_iter().map(Into::into));
        self
    }

    /// Offers the `agent.*` tools, by which a model has child agents work beside it.
    pub fn child_agents(mut self) -> Self {
        self.options.groups.push(Group::Children);
        self
    }

    /// Offers the skills in a folder, each of which is `NAME/SKILL.md`. A relative path starts at the
    /// workspace. They are trusted as they are, so keep the folder where agents cannot write.
    #[cfg(feature = "plugins")]
    pub fn skills(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
        self.options.skill_folders.push(folder.into());
        self
    }

    /// Adds an agent to `subagents.agents`, for a model to delegate to by name. It also offers the
    /// `agent.*` tools, as [`child_agents`](Self::child_agents) does.
    pub fn agent(mut self, name: impl Into<String>, agent: crate::config::NamedAgent) -> Self {
        self.options.agents.insert(name.into(), agent);
        self.child_agents()
    }

    /// Adds an agent to `handoffs.agents`, and so offers the tool `agent.handoff`. A model can then
    /// hand its session to that agent, which keeps it until it hands it on.
    pub fn handoff(mut self, name: impl Into<String>, agent: crate::config::NamedAgent) -> Self {
        self.options.handoffs.agents.insert(name.into(), agent);
        self
    }

    /// Names the [`handoff`](Self::handoff) agent that has each new session. Otherwise a session
    /// begins with the workspace's own instructions, and all its tools.
    pub fn first_agent(mut self, name: impl Into<String>) -> Self {
        self.options.handoffs.first = Some(name.into());
        self
    }

    /// Offers the `task.*`, `decision.*`, `plan.*` and `memory.*` tools, which a model finds with
    /// `tool.search`.
    pub fn work_tools(mut self) -> Self {
        self.options.groups.push(Group::Work);
        self
    }

    /// Offers `knowledge.search`, by which a model searches the caller's
    /// [documents](crate::Knowledge). A `knowledge` block in the configuration does so too.
    #[cfg(feature = "knowledge")]
    pub fn knowledge_tools(mut self) -> Self {
        self.options.offers_knowledge = true;
        self
    }

    /// Sets the model by which documents are found by their meaning, in place of
    /// `knowledge.embeddings`. It also offers `knowledge.search`, as
    /// [`knowledge_tools`](Self::knowledge_tools) does.
    #[cfg(feature = "knowledge")]
    pub fn embeddings(mut self, model: compose::EmbeddingModel) -> Self {
        self.options.embeddings = Some(model);
        self.knowledge_tools()
    }

    /// Adds an MCP server to `mcp.servers`, and so offers the `mcp.*` tools and `tool.search`.
    #[cfg(feature = "mcp")]
    pub fn mcp_server(
        mut self,
        name: impl Into<String>,
        server: crate::api::mcp::McpServer,
    ) -> Self {
        self.options.servers.insert(name.into(), server.0);
        self
    }

    /// Offers the home's enabled plugins and connected integrations, as
    /// [`discover`](Self::discover) does too.
    #[cfg(any(feature = "plugins", feature = "integrations"))]
    pub fn installed_extensions(mut self) -> Self {
        self.options.uses_installed = true;
        self
    }

    /// Puts prompts, replies, arguments and results, redacted, into `tracing` spans.
    pub fn trace_content(mut self) -> Self {
        self.options.traces_content = true;
        self
    }

    /// Offers the tool `user.ask`, whose questions go to `answer`. If that returns `None`, the
    /// model is told to go on without an answer.
    pub fn on_question<F, Fut>(mut self, answer: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Option<String>> + Send + 'static,
    {
        let answerer: Answerer = Arc::new(move |question| Box::pin(answer.clone()(question)));
        let tool = crate::adapters::ask::tool(answerer.clone());
        self.options.answerer = Some(answerer);
        self.options
            .tools
            .retain(|earlier| earlier.name() != tool.name());
        self.tool(tool)
    }

    /// Adds an action to `access.actions.allow`, so that it needs no approval.
    pub fn allow(mut self, action: impl Into<String>) -> Self {
        self.options.actions.allow.insert(action.into());
        self
    }

    /// Adds an action to `access.actions.deny`.
    pub fn deny(mut self, action: impl Into<String>) -> Self {
        self.options.actions.deny.insert(action.into());
        self
    }

    /// Adds the host's own policy, which decides on each effect beside the access rules. The
    /// strictest decision wins.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.options.policy = Some(Arc::new(policy));
        self
    }

    /// Sets how approvals are obtained. The default is `Ask` if there is an
    /// [`on_approval`](Self::on_approval) callback, and otherwise `Deny`.
    ///
    /// A worker that takes this handle's runs uses this mode too, unless its own is stricter.
    pub fn approval_mode(mut self, mode: ApprovalMode) -> Self {
        self.options.approval_mode = Some(mode);
        self
    }

    /// Sets the approval mode that this process uses if no [`approval_mode`](Self::approval_mode)
    /// is chosen. A worker keeps its own.
    pub fn default_approval_mode(mut self, mode: ApprovalMode) -> Self {
        self.options.default_approval_mode = Some(mode);
        self
    }

    /// Sets the callback that answers approvals. A run asks one question at a time, and a panic
    /// counts as a denial.
    pub fn on_approval<F, Fut>(mut self, callback: F) -> Self
    where
        F: FnOnce(Approval) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Answer> + Send,
    {
        self.options.approver = Some(Arc::new(Callback(callback)));
        self
    }

    /// Has each approval count as denied unless it is answered, and used, within this time. It
    /// replaces `agent.approvalTimeoutMs`. By default an approval waits for ever.
    pub fn approval_timeout(mut self, timeout: std::time::Duration) -> Self {
        self.options.approval_timeout = Some(timeout);
        self
    }

    /// Sets the most model calls in one run, from 1 to 10,000. It replaces `agent.maxTurns`, whose
    /// default is 100.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.options.max_turns = Some(turns);
        self
    }

    /// Sets the budget of each run. It replaces the one in the configuration's `agent` block.
    pub fn budget(mut self, budget: colossus_core::contracts::Budget) -> Self {
        self.options.budget = Some(budget);
        self
    }

    /// Trusts the certificate authorities in this PEM file as well as the system's, as
    /// `network.caBundlePath` does.
    pub fn ca_bundle(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.ca_bundle = Some(path.into());
        self
    }

    /// Keeps state in `state.redb` in this folder, which needs no home.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.state = Some(State::Folder(folder.into()));
        self
    }

    /// Keeps state only until the last handle is dropped.
    pub fn in_memory(self) -> Self {
        self.store(crate::adapters::MemoryStore::new())
    }

    /// Keeps state in PostgreSQL, at this connection string. A document's `storage.postgres` still
    /// gives the schema, the TLS and the lease, whose defaults are `colossus`, verified, and 30
    /// seconds.
    #[cfg(feature = "postgres")]
    pub fn postgres(mut self, url: impl Into<String>) -> Self {
        self.options.database_url = Some(url.into().into());
        self.options.state = None;
        self
    }

    /// Connects to the workspace's worker if that is up, as [`Colossus::connect`] does, and
    /// otherwise opens the workspace here.
    ///
    /// A connected handle's runs have the worker's models and tools, and this builder's callbacks
    /// answer for them. A worker whose rules are looser than this builder's refuses those runs.
    #[cfg(feature = "worker")]
    pub fn prefer_worker(mut self) -> Self {
        self.options.prefers_worker = true;
        self
    }

    /// Keeps other processes out of the state file, as enrollment needs. Opening fails with `Busy`
    /// if another process has the file open.
    #[cfg(feature = "worker")]
    pub fn offline(mut self) -> Self {
        self.options.is_offline = true;
        self
    }

    /// Keeps state in the host's own store.
    pub fn store(mut self, store: impl Store) -> Self {
        self.options.state = Some(State::Store(Arc::new(store)));
        self
    }

    /// Protects the state with the host's own keys. They replace `storage.keys`.
    #[cfg(feature = "keys")]
    pub fn keys(mut self, keys: crate::adapters::keys::Keys) -> Self {
        self.options.keys = Some(keys);
        self
    }

    /// Opens for inspection: nothing is created, recovered or appended, and no run can start.
    pub fn read_only(mut self) -> Self {
        self.options.read_only = true;
        self
    }

    /// Uses this absolute path as the home, instead of `COLOSSUS_HOME` or `~/.colossus`.
    pub fn home(mut self, home: impl Into<PathBuf>) -> Self {
        self.options.home = Some(home.into());
        self
    }

    /// Uses this configuration document.
    pub fn config(mut self, config: Config) -> Self {
        self.options.choice.document = Some(GivenDocument::Parsed(Box::new(config)));
        self
    }

    /// Uses the configuration document in this file. A relative path starts at the workspace.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.choice.document = Some(GivenDocument::File(path.into()));
        self
    }

    /// Does as the command line does: each run reads the home's and the workspace's `AGENTS.md`,
    /// and unless a document is given, it is the workspace's `.colossus/config.yaml` or else the
    /// home's `config.yaml`.
    ///
    /// A workspace's document chooses endpoints, credentials and commands. Opening fails until it
    /// is trusted, by [`trust_repository_config`](Self::trust_repository_config) or
    /// [`on_repository_config`](Self::on_repository_config).
    pub fn discover(mut self) -> Self {
        self.options.choice.discover = true;
        self
    }

    /// Sets the callback that is asked before discovery uses a workspace's document that has not
    /// been trusted in this exact form. The callback may block.
    pub fn on_repository_config(
        mut self,
        confirm: impl FnOnce(&RepositoryConfig) -> Trust + Send + 'static,
    ) -> Self {
        self.options.choice.confirm = Some(Box::new(confirm));
        self
    }

    /// Records in the home that the workspace's document is trusted until it changes. It does not
    /// open the workspace.
    ///
    /// It fails if the workspace has no document, or an invalid one.
    pub async fn trust_repository_config(self) -> Result<RepositoryConfig> {
        let home = crate::home::Home::locate(self.options.home);
        blocking(move || {
            let workspace = crate::home::canonical_workspace(&self.options.workspace)?;
            crate::config::trust_repository(&workspace, &home)
        })
        .await
    }

    /// Describes what opening would put in force, without touching the state. It fails if the
    /// configuration is invalid.
    pub async fn effective(self) -> Result<Effective> {
        let composed = blocking(|| compose::compose(self.options)).await?;
        Ok(Effective::new(
            &composed.setup,
            &composed.gateway,
            &composed.caller,
        ))
    }
}

impl IntoFuture for Open {
    type Output = Result<Colossus>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            let target = open(self.options).await?;
            Ok(Colossus { target })
        })
    }
}

/// Makes an [`Approver`] of a closure.
pub(crate) struct Callback<F>(pub F);

#[async_trait]
impl<F, Fut> Approver for Callback<F>
where
    F: FnOnce(Approval) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Answer> + Send,
{
    async fn answer(&self, approval: Approval) -> Answer {
        self.0.clone()(approval).await
    }
}

impl Colossus {
    /// Starts to open the folder `workspace`. Choose a model, tools and state on the builder, then
    /// await it.
    pub fn open_workspace(workspace: impl AsRef<Path>, caller: Caller) -> Open {
        Open::new(workspace.as_ref().into(), caller)
    }
}

/// Opens a workspace, or connects to its worker if that is preferred and up.
async fn open(options: Options) -> Result<Target> {
    #[cfg(feature = "worker")]
    let client = options
        .prefers_worker
        .then(|| crate::grpc::OwnerClient::of(&options));
    let composed = blocking(|| compose::compose(options)).await?;
    #[cfg(feature = "worker")]
    if let Some(client) = client
        && let Some(remote) = client.find_worker(&composed).await?
    {
        return Ok(Target::Remote(remote));
    }

    let (agent, setup) = compose::start(composed).await?;
    let local = Local::new(agent, setup);
    #[cfg(feature = "workflows")]
    crate::ops::workflow::engine::notice_webhook_secrets(&local).await?;
    Ok(Target::Local(local))
}
