use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use colossus_core::gateway::ActionLists;
use colossus_core::ports::Approver;
use zeroize::Zeroizing;

use crate::adapters::blocking;
use crate::compose::{self, Group};
use crate::ports::{Policy, Store, async_trait};
use crate::{
    Answer, Approval, ApprovalMode, Caller, Colossus, Config, Effective, Model, RepositoryConfig, Result, Tool, Trust,
};

/// The choices for opening a workspace. Await it to get the [`Colossus`] handle.
///
/// Unless told to, it reads no configuration and no `AGENTS.md`. It then uses the `development` access profile and
/// `workspace-development` isolation, and offers only the host's tools.
///
/// ```
/// # use colossus_sdk::{Answer, Approval, Caller, Colossus, Model};
/// # async fn example(model: Model) -> colossus_sdk::Result<()> {
/// let colossus = Colossus::open_workspace("/srv/repository", Caller::app("com.example.reviewer"))
///     .model(model)
///     .instructions("Answer in French.")
///     .on_approval(async |asked: Approval| if asked.request.action == "mail.send" { Answer::Approve } else { Answer::Deny })
///     .state_dir("/var/lib/reviewer")
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "await it to open the workspace"]
pub struct Open {
    pub(crate) workspace: PathBuf,
    pub(crate) caller: Caller,
    pub(crate) home: Option<PathBuf>,
    pub(crate) document: Option<Document>,
    pub(crate) discover: bool,
    pub(crate) confirm: Option<Confirm>,
    pub(crate) state: Option<State>,
    pub(crate) read_only: bool,
    pub(crate) models: BTreeMap<String, Model>,
    pub(crate) credentials: BTreeMap<String, Zeroizing<String>>,
    pub(crate) instructions: String,
    pub(crate) tools: Vec<Tool>,
    pub(crate) groups: Vec<Group>,
    pub(crate) actions: ActionLists,
    pub(crate) destinations: Vec<String>,
    pub(crate) servers: BTreeMap<String, crate::config::ServerSettings>,
    pub(crate) uses_installed: bool,
    #[cfg(feature = "postgres")]
    pub(crate) database_url: Option<Zeroizing<String>>,
    #[cfg(feature = "worker")]
    pub(crate) reach: crate::worker::Reach,
    pub(crate) agents: BTreeMap<String, crate::NamedAgent>,
    pub(crate) traces_content: bool,
    pub(crate) policy: Option<Arc<dyn Policy>>,
    pub(crate) approval_mode: Option<ApprovalMode>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) max_turns: Option<u32>,
    pub(crate) budget: Option<crate::Budget>,
    pub(crate) ca_bundle: Option<PathBuf>,
    #[cfg(feature = "keys")]
    pub(crate) keys: Option<crate::Keys>,
}

pub(crate) type Confirm = Box<dyn FnOnce(&RepositoryConfig) -> Trust + Send>;

pub(crate) enum Document {
    Given(Box<Config>),
    File(PathBuf),
}

pub(crate) enum State {
    Folder(PathBuf),
    Store(Arc<dyn Store>),
}

impl Open {
    pub(crate) fn new(workspace: PathBuf, caller: Caller) -> Self {
        Self {
            workspace,
            caller,
            home: None,
            document: None,
            discover: false,
            confirm: None,
            state: None,
            read_only: false,
            models: BTreeMap::new(),
            credentials: BTreeMap::new(),
            instructions: String::new(),
            tools: Vec::new(),
            groups: vec![Group::Configured],
            actions: ActionLists::default(),
            destinations: Vec::new(),
            servers: BTreeMap::new(),
            uses_installed: false,
            #[cfg(feature = "postgres")]
            database_url: None,
            #[cfg(feature = "worker")]
            reach: Default::default(),
            agents: BTreeMap::new(),
            traces_content: false,
            policy: None,
            approval_mode: None,
            approver: None,
            max_turns: None,
            budget: None,
            ca_bundle: None,
            #[cfg(feature = "keys")]
            keys: None,
        }
    }

    /// The model of every run that names no role. It replaces a document's.
    pub fn model(self, model: impl Into<Model>) -> Self {
        self.model_for(colossus_core::agent::PRIMARY_ROLE, model)
    }

    /// The model of the runs that ask for `role`.
    pub fn model_for(mut self, role: impl Into<String>, model: impl Into<Model>) -> Self {
        self.models.insert(role.into(), model.into());
        self
    }

    /// The value of the credential reference `host:ID`. It is never stored, and is redacted wherever it turns up.
    pub fn credential(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials.insert(id.into(), secret.into().into());
        self
    }

    /// The system text of every run. It follows any `AGENTS.md`, and so takes precedence.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions = text.into();
        self
    }

    /// Offers one of the host's own tools.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Offers the `filesystem.*` and `patch.*` tools. A configuration document offers every built-in group by itself.
    #[cfg(feature = "files")]
    pub fn file_tools(mut self) -> Self {
        self.groups.push(Group::Files);
        self
    }

    /// Offers `shell.run` and the `git.*` tools.
    #[cfg(feature = "shell")]
    pub fn shell_tools(mut self) -> Self {
        self.groups.push(Group::Shell);
        self
    }

    /// Offers `network.http` and `web.fetch`, and adds to `sandbox.networkDestinations`: exact origins, or `"*"` for
    /// public addresses. Isolated commands reach the same destinations.
    #[cfg(feature = "network")]
    pub fn network_tools(mut self, destinations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.groups.push(Group::Network);
        self.destinations.extend(destinations.into_iter().map(Into::into));
        self
    }

    /// Offers the `agent.*` tools, by which a model has child agents work beside it.
    pub fn child_agents(mut self) -> Self {
        self.groups.push(Group::Children);
        self
    }

    /// The same, and adds an agent to `subagents.agents`, for a model to delegate to by name.
    pub fn agent(mut self, name: impl Into<String>, agent: crate::NamedAgent) -> Self {
        self.agents.insert(name.into(), agent);
        self.child_agents()
    }

    /// Offers the `task.*`, `decision.*`, `plan.*` and `memory.*` tools, which a model finds with `tool.search`.
    pub fn work_tools(mut self) -> Self {
        self.groups.push(Group::Work);
        self
    }

    /// Adds an MCP server to `mcp.servers`, and so offers the `mcp.*` tools and `tool.search`.
    #[cfg(feature = "mcp")]
    pub fn mcp_server(mut self, name: impl Into<String>, server: crate::McpServer) -> Self {
        self.servers.insert(name.into(), server.0);
        self
    }

    /// Offers the home's enabled plugins and connected integrations, as [`discover`](Self::discover) does too.
    #[cfg(any(feature = "plugins", feature = "integrations"))]
    pub fn installed_extensions(mut self) -> Self {
        self.uses_installed = true;
        self
    }

    /// Puts prompts, replies, arguments and results, redacted, into `tracing` spans.
    pub fn trace_content(mut self) -> Self {
        self.traces_content = true;
        self
    }

    /// Offers `user.ask`, whose questions go to `answer`. With `None`, the model is told to go on without an answer.
    pub fn on_question<F, Fut>(mut self, answer: F) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Option<String>> + Send + 'static,
    {
        let answer = Arc::new(answer);
        let tool = crate::adapters::ask::tool(answer.clone());
        #[cfg(feature = "worker")]
        {
            self.reach.answerer = Some(Arc::new(move |question| Box::pin(F::clone(&answer)(question))));
        }
        self.tools.retain(|earlier| earlier.name() != tool.name());
        self.tool(tool)
    }

    /// Adds an action to `access.actions.allow`, so that it needs no approval.
    pub fn allow(mut self, action: impl Into<String>) -> Self {
        self.actions.allow.insert(action.into());
        self
    }

    /// Adds an action to `access.actions.deny`.
    pub fn deny(mut self, action: impl Into<String>) -> Self {
        self.actions.deny.insert(action.into());
        self
    }

    /// Adds the host's own rules.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.policy = Some(Arc::new(policy));
        self
    }

    /// How approvals are obtained. The default is `Ask` with an [`on_approval`](Self::on_approval) callback, else `Deny`.
    pub fn approval_mode(mut self, mode: ApprovalMode) -> Self {
        self.approval_mode = Some(mode);
        self
    }

    /// Answers approvals. A run asks one question at a time, and a panic counts as a denial.
    pub fn on_approval<F, Fut>(mut self, callback: F) -> Self
    where
        F: FnOnce(Approval) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Answer> + Send,
    {
        self.approver = Some(Arc::new(Callback(callback)));
        self
    }

    /// The most model calls in one run, from 1 to 10,000. It replaces `agent.maxTurns`, whose default is 100.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.max_turns = Some(turns);
        self
    }

    /// The budget of each run. It replaces that of a document's `agent` block.
    pub fn budget(mut self, budget: crate::Budget) -> Self {
        self.budget = Some(budget);
        self
    }

    /// Trusts the certificate authorities in this PEM file as well as the system's, as `network.caBundlePath` does.
    pub fn ca_bundle(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_bundle = Some(path.into());
        self
    }

    /// Keeps state in `state.redb` in this folder, which needs no home.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(State::Folder(folder.into()));
        self
    }

    /// Keeps state only until the last handle is dropped.
    pub fn in_memory(self) -> Self {
        self.store(crate::testing::MemoryStore::new())
    }

    /// Keeps state in PostgreSQL, at this connection string. A document's `storage.postgres` still gives the schema, the
    /// TLS and the lease, whose defaults are `colossus`, verified, and 30 seconds.
    #[cfg(feature = "postgres")]
    pub fn postgres(mut self, url: impl Into<String>) -> Self {
        (self.database_url, self.state) = (Some(url.into().into()), None);
        self
    }

    /// If the workspace's worker is up, gives a handle on that, as [`Colossus::connect`] does. Its runs then have the
    /// worker's models, tools and approval mode, and this builder's callbacks answer for them.
    #[cfg(feature = "worker")]
    pub fn prefer_worker(mut self) -> Self {
        self.reach.prefers_worker = true;
        self
    }

    /// Fails with `Busy` if another process has the state file open, and keeps others out, as enrollment needs.
    #[cfg(feature = "worker")]
    pub fn offline(mut self) -> Self {
        self.reach.is_offline = true;
        self
    }

    /// Keeps state in the host's own store.
    pub fn store(mut self, store: impl Store) -> Self {
        self.state = Some(State::Store(Arc::new(store)));
        self
    }

    /// Protects the state with the host's own keys. They replace `storage.keys`.
    #[cfg(feature = "keys")]
    pub fn keys(mut self, keys: crate::Keys) -> Self {
        self.keys = Some(keys);
        self
    }

    /// Opens for inspection: nothing is created, recovered or appended, and no run can start.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Uses this absolute path as the home, instead of `COLOSSUS_HOME` or `~/.colossus`.
    pub fn home(mut self, home: impl Into<PathBuf>) -> Self {
        self.home = Some(home.into());
        self
    }

    /// Uses this document.
    pub fn config(mut self, config: Config) -> Self {
        self.document = Some(Document::Given(Box::new(config)));
        self
    }

    /// Uses the document in this file. A relative path starts at the workspace.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.document = Some(Document::File(path.into()));
        self
    }

    /// Does as the command line does: each run reads the home's and the workspace's `AGENTS.md`, and unless a document
    /// is given, it is the workspace's `.colossus/config.yaml` or else the home's `config.yaml`.
    ///
    /// A workspace's document chooses endpoints and credentials. For a folder that someone else wrote, also use
    /// [`on_repository_config`](Self::on_repository_config).
    pub fn discover(mut self) -> Self {
        self.discover = true;
        self
    }

    /// Is asked before discovery uses a workspace's document that has not been trusted in this exact form. It may block.
    pub fn on_repository_config(mut self, confirm: impl FnOnce(&RepositoryConfig) -> Trust + Send + 'static) -> Self {
        self.confirm = Some(Box::new(confirm));
        self
    }

    /// What opening would put in force, without touching the state.
    pub async fn effective(self) -> Result<Effective> {
        let composed = blocking(|| compose::compose(self)).await?;
        Ok(Effective::new(&composed.setup, &composed.gateway, &composed.caller))
    }
}

impl IntoFuture for Open {
    type Output = Result<Colossus>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(compose::open(self))
    }
}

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
