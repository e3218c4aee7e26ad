//! A sidecar's first message, which says how to open the workspace.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::PathBuf;
use std::time::Duration;

use colossus_core::contracts::{Budget, Caller, Error, ErrorKind, Result};
use colossus_core::domain::{ApprovalMode, clip};
use colossus_core::gateway::LocalTerms;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::scripted::model_of_client;
use crate::adapters::ask;
use crate::api::colossus::Colossus;
use crate::api::open::Open;
use crate::base::Tool;
use crate::call::Target;
use crate::call::messages::{ClientHook, ClientTool};
use crate::call::row::{reply_schema, request_schema};
use crate::compose::ModelChoice;
#[cfg(feature = "mcp")]
use crate::config::ServerSettings;
use crate::config::{Config, NamedAgent};
use crate::serve::{ClientLink, ClientOffer};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How to open the workspace. With no field, it is opened as the command line opens it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Initialize {
    /// The release that the client was made for. A sidecar of another refuses.
    version: Option<String>,
    /// The app's id, such as `com.example.support`. The app then has a state of its own, and no
    /// document or `AGENTS.md` is looked for.
    pub app: Option<String>,
    /// Opens as Colossus Desktop, which has a state and a vault of its own.
    desktop: bool,
    /// The configuration, as the text of its YAML or as an object.
    document: Option<Document>,
    /// The model of each role. Runs that name no role use `primary`.
    models: BTreeMap<String, ModelChoice>,
    /// The roles whose models the client scripts, by answering `model.turn`.
    scripted_roles: Vec<String>,
    /// The value of each credential reference `host:ID`, by its ID. None is stored.
    credentials: BTreeMap<String, String>,
    /// The tools whose code is in the client.
    tools: Vec<ClientTool>,
    /// The names of tools that only some runs have, so that `allow` and `deny` can name them.
    run_tools: Vec<String>,
    /// The hooks whose code is in the client.
    hooks: Vec<ClientHook>,
    /// The built-in tools to offer. A document offers all of them by itself.
    builtin_tools: Vec<BuiltinTools>,
    /// Offers `network.http` and `web.fetch` for these origins, or with `*` for public addresses.
    /// Commands reach the same.
    #[cfg(feature = "network")]
    network_destinations: Option<Vec<String>>,
    /// MCP servers by their names, each as in a document's `mcp.servers`.
    #[cfg(feature = "mcp")]
    mcp_servers: BTreeMap<String, ServerSettings>,
    /// Folders of skills, which are trusted as they are.
    #[cfg(feature = "plugins")]
    skills: Vec<PathBuf>,
    /// The agents that a model can delegate to, by their names.
    agents: BTreeMap<String, NamedAgent>,
    /// The agents that a model can hand its session to, by their names.
    handoffs: BTreeMap<String, NamedAgent>,
    /// The one of those that has each new session.
    first_agent: Option<String>,
    /// Gives each narrower caller a folder of its own below this one, in place of the workspace.
    #[cfg(feature = "files")]
    caller_folders: Option<PathBuf>,
    /// The most model calls in one run. The default is 100.
    max_turns: Option<u32>,
    /// The budget of each run.
    budget: Option<Budget>,
    /// The actions that need no approval.
    allow: Vec<String>,
    /// The actions that are always denied.
    deny: Vec<String>,
    /// The system text of every run.
    instructions: Option<String>,
    /// How approvals are obtained. The default is `ask`, which sends `approval.ask`.
    approval_mode: Option<ApprovalMode>,
    /// An approval counts as denied unless it is answered, and used, within this time.
    approval_timeout_ms: Option<u64>,
    /// Whether the client answers `question.ask`. If not, the model is not offered `user.ask`.
    #[serde(default = "yes")]
    answers_questions: bool,
    /// The folder for the state, instead of the home.
    state_dir: Option<PathBuf>,
    /// Keeps the state only until the sidecar ends.
    in_memory: bool,
    /// Keeps the state in PostgreSQL, at this connection string.
    #[cfg(feature = "postgres")]
    postgres: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "the text of a YAML document, or an object")]
enum Document {
    Text(String),
    Object(serde_json::Map<String, Value>),
}

/// A group of built-in tools.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum BuiltinTools {
    /// `filesystem.*` and `patch.*`.
    #[cfg(feature = "files")]
    Files,
    /// `shell.run` and `git.*`.
    #[cfg(feature = "shell")]
    Shell,
    /// `agent.*`.
    ChildAgents,
    /// `task.*`, `decision.*`, `plan.*` and `memory.*`.
    Work,
    /// `knowledge.search`.
    #[cfg(feature = "knowledge")]
    Knowledge,
}

/// The workspace is open.
#[derive(Serialize, JsonSchema)]
pub(super) struct Initialized {
    /// The release of Colossus.
    version: &'static str,
    /// The workspace's folder. It is empty for a connection to a worker.
    workspace: String,
    /// The caller on whose behalf all is done.
    caller: String,
    /// What a person should know, such as that the sandbox is off.
    warnings: Vec<String>,
}

impl Initialize {
    /// Opens the workspace with these choices, and returns it with what the client offers in each
    /// call. The client's own code is called through `link`.
    pub async fn open(mut self, open: Open, link: &ClientLink) -> Result<(Target, ClientOffer)> {
        let open = self.choose_models(open, link);
        let open = self.choose_tools(open, link)?;
        let open = self.choose_rules(open)?;
        let open = self.choose_state(open)?;
        let colossus = open.await?;
        colossus.target.local("be a sidecar")?;
        // The client owns the workspace.
        let offer = ClientOffer {
            approvals: true,
            questions: self.answers_questions,
            goal_checks: true,
            consent: true,
            may_cancel: true,
            ..ClientOffer::default()
        };
        Ok((colossus.target, offer))
    }

    fn choose_models(&mut self, mut open: Open, link: &ClientLink) -> Open {
        for (role, choice) in take(&mut self.models) {
            open = open.model_for(role, choice.into_model());
        }
        for role in &self.scripted_roles {
            open = open.model_for(role, model_of_client(role.clone(), link.clone()));
        }
        for (id, secret) in take(&mut self.credentials) {
            open = open.credential(id, secret);
        }
        if let Some(text) = &self.instructions {
            open = open.instructions(text);
        }
        for (name, agent) in take(&mut self.agents) {
            open = open.agent(name, agent);
        }
        for (name, agent) in take(&mut self.handoffs) {
            open = open.handoff(name, agent);
        }
        match &self.first_agent {
            Some(name) => open.first_agent(name),
            None => open,
        }
    }

    fn choose_tools(&mut self, mut open: Open, link: &ClientLink) -> Result<Open> {
        if !self.answers_questions {
            open.options.answerer = None;
            open.options.tools.retain(|tool| tool.name() != ask::NAME);
        }
        let tools: Vec<_> = self.tools.drain(..).map(|tool| link.tool(tool)).collect();
        check_schemas(&tools)?;
        open = tools.into_iter().fold(open, Open::tool);
        open = open.run_tools(&self.run_tools);
        for group in &self.builtin_tools {
            open = group.offer(open);
        }
        for declared in self.hooks.drain(..) {
            open = open.hook(link.hook(declared));
        }
        #[cfg(feature = "network")]
        if let Some(destinations) = &self.network_destinations {
            open = open.network_tools(destinations);
        }
        #[cfg(feature = "mcp")]
        open.options.servers.append(&mut self.mcp_servers);
        #[cfg(feature = "plugins")]
        for folder in &self.skills {
            open = open.skills(folder);
        }
        #[cfg(feature = "files")]
        if let Some(folder) = &self.caller_folders {
            open = open.caller_folders(folder);
        }
        Ok(open)
    }

    fn choose_rules(&mut self, mut open: Open) -> Result<Open> {
        if let Some(document) = self.document.take() {
            let text = match document {
                Document::Text(text) => text,
                Document::Object(object) => Value::Object(object).to_string(),
            };
            open = open.config(Config::from_yaml(&text)?);
        }
        open = self.allow.iter().fold(open, Open::allow);
        open = self.deny.iter().fold(open, Open::deny);
        if let Some(turns) = self.max_turns {
            open = open.max_turns(turns);
        }
        if let Some(budget) = self.budget.take() {
            open = open.budget(budget);
        }
        if let Some(mode) = self.approval_mode {
            open = open.approval_mode(mode);
        }
        if let Some(milliseconds) = self.approval_timeout_ms {
            open = open.approval_timeout(Duration::from_millis(milliseconds));
        }
        Ok(open.default_approval_mode(ApprovalMode::Ask))
    }

    fn choose_state(&self, mut open: Open) -> Result<Open> {
        if self.desktop {
            open.options.caller = Caller::desktop();
        }
        let mut places = 0;
        if let Some(folder) = &self.state_dir {
            open = open.state_dir(folder);
            places += 1;
        }
        if self.in_memory {
            open = open.in_memory();
            places += 1;
        }
        #[cfg(feature = "postgres")]
        if let Some(url) = &self.postgres {
            open = open.postgres(url);
            places += 1;
        }
        if places > 1 {
            let cause = "more than one place is given for the state";
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("choose a folder, memory or PostgreSQL"));
        }
        Ok(open)
    }
}

/// The default of a field that is true unless it is given.
pub(super) fn yes() -> bool {
    true
}

/// Fails if a first message names another release. Its other fields may then mean something else,
/// and this release could upgrade a state that the client's own can no longer open.
pub(super) fn check_version(request: &Value) -> Result<()> {
    match request["version"].as_str() {
        Some(wanted) if wanted != VERSION => {
            let wanted = clip(wanted, 100);
            let cause =
                format!("the client is for Colossus {wanted}, and this program is {VERSION}");
            Err(Error::new(ErrorKind::Config, cause)
                .with_remedy("use the same release for both, and check COLOSSUS_BIN"))
        }
        _ => Ok(()),
    }
}

/// Fails if a tool's schema is unusable. Opening would not notice, since a host's schemas are
/// derived from its types, and are compiled only at their first use.
pub(super) fn check_schemas(tools: &[Tool]) -> Result<()> {
    let adapters = tools.iter().map(Tool::adapter).collect();
    LocalTerms::new(adapters, Vec::new()).map(drop)
}

impl BuiltinTools {
    fn offer(&self, open: Open) -> Open {
        match self {
            #[cfg(feature = "files")]
            Self::Files => open.file_tools(),
            #[cfg(feature = "shell")]
            Self::Shell => open.shell_tools(),
            Self::ChildAgents => open.child_agents(),
            Self::Work => open.work_tools(),
            #[cfg(feature = "knowledge")]
            Self::Knowledge => open.knowledge_tools(),
        }
    }
}

impl Initialized {
    pub async fn of(target: &Target) -> Self {
        let mut opened = Self {
            version: VERSION,
            workspace: String::new(),
            caller: target.caller().id().into(),
            warnings: Vec::new(),
        };
        if let Ok(local) = target.local("have a folder") {
            opened.workspace = local.setup.workspace.to_string_lossy().into();
            opened.warnings.clone_from(&local.setup.warnings);
            opened.warnings.extend(unknown_outcome(target).await);
        }
        opened
    }
}

/// The warning about the latest effect that may or may not have happened, if there is one.
async fn unknown_outcome(target: &Target) -> Option<String> {
    let colossus = Colossus {
        target: target.clone(),
    };
    let latest = colossus
        .effects()
        .list()
        .within()
        .limit(1)
        .await
        .ok()?
        .pop()?;
    Some(format!(
        "the outcome of {} is unknown, and it will not be repeated; check what it did, and settle \
         the effect {}. `effects.list` has all such effects",
        latest.action, latest.id
    ))
}

/// The schemas of the request `initialize` and of its reply.
pub(in crate::operations) fn initialize_schema() -> Value {
    json!({
        "description": "Opens the workspace. It is a sidecar's first request.",
        "request": request_schema::<Initialize>(),
        "reply": reply_schema::<Initialized>(),
    })
}
