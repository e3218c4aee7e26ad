//! A sidecar's first message, which says how to open the workspace.

use std::collections::BTreeMap;
use std::path::PathBuf;

use colossus_core::contracts::Result;
use colossus_core::domain::ApprovalMode;
use colossus_core::gateway::LocalTerms;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::open::Open;
use crate::base::{Group, Tool};
use crate::call::Local;
use crate::call::messages::{ClientHook, ClientTool};
use crate::call::row::{reply_schema, request_schema};
use crate::compose::{ModelChoice, State};
use crate::config::Config;
use crate::serve::ClientLink;

/// How to open the workspace. With no field, it is opened as the command line opens it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Initialize {
    /// The app's id, such as `com.example.support`. The app then has a state of its own, and no
    /// document or `AGENTS.md` is looked for.
    pub app: Option<String>,
    /// The configuration, as the text of its YAML or as an object.
    document: Option<Document>,
    /// The model of each role. Runs that name no role use `primary`.
    models: BTreeMap<String, ModelChoice>,
    /// The value of each credential reference `host:ID`, by its ID. None is stored.
    credentials: BTreeMap<String, String>,
    /// The tools whose code is in the client.
    tools: Vec<ClientTool>,
    /// The hooks whose code is in the client.
    hooks: Vec<ClientHook>,
    /// The built-in tools to offer. A document offers all of them by itself.
    builtin_tools: Vec<BuiltinTools>,
    /// The system text of every run.
    instructions: Option<String>,
    /// How approvals are obtained. The default is `ask`, which sends `approval.ask`.
    approval_mode: Option<ApprovalMode>,
    /// The folder for the state, instead of the home.
    state_dir: Option<PathBuf>,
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
}

/// The workspace is open.
#[derive(Serialize, JsonSchema)]
pub(super) struct Initialized {
    /// The release of Colossus.
    version: &'static str,
    /// The workspace's folder.
    workspace: String,
    /// The caller on whose behalf all is done.
    caller: String,
    /// What a person should know, such as that the sandbox is off.
    warnings: Vec<String>,
}

impl Initialize {
    /// Adds these choices to a builder. The client's tools are called through `link`.
    pub fn apply(self, mut open: Open, link: &ClientLink) -> Result<Open> {
        if let Some(document) = self.document {
            let text = match document {
                Document::Text(text) => text,
                Document::Object(object) => Value::Object(object).to_string(),
            };
            open = open.config(Config::from_yaml(&text)?);
        }
        for (role, choice) in self.models {
            open = open.model_for(role, choice.into_model());
        }
        for (id, secret) in self.credentials {
            open = open.credential(id, secret);
        }
        let tools: Vec<_> = self
            .tools
            .into_iter()
            .map(|declared| link.tool(declared))
            .collect();
        check_schemas(&tools)?;
        for tool in tools {
            open = open.tool(tool);
        }
        for declared in self.hooks {
            open = open.hook(link.hook(declared));
        }
        if let Some(text) = self.instructions {
            open = open.instructions(text);
        }

        let options = &mut open.options;
        options
            .groups
            .extend(self.builtin_tools.into_iter().map(BuiltinTools::group));
        options.approval_mode = self.approval_mode.or(options.approval_mode);
        options.default_approval_mode = Some(ApprovalMode::Ask);
        if let Some(folder) = self.state_dir {
            options.state = Some(State::Folder(folder));
        }
        Ok(open)
    }
}

/// Fails if a tool's schema is unusable. Opening would not notice, since a host's schemas are
/// derived from its types, and are compiled only at their first use.
fn check_schemas(tools: &[Tool]) -> Result<()> {
    let adapters = tools.iter().map(Tool::adapter).collect();
    LocalTerms::new(adapters, Vec::new()).map(drop)
}

impl BuiltinTools {
    fn group(self) -> Group {
        match self {
            #[cfg(feature = "files")]
            Self::Files => Group::Files,
            #[cfg(feature = "shell")]
            Self::Shell => Group::Shell,
            Self::ChildAgents => Group::Children,
            Self::Work => Group::Work,
        }
    }
}

impl Initialized {
    pub fn of(local: &Local) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            workspace: local.setup.workspace.to_string_lossy().into(),
            caller: local.agent.caller.id().into(),
            warnings: local.setup.warnings.clone(),
        }
    }
}

/// The schemas of the request `initialize` and of its reply.
pub(in crate::operations) fn initialize_schema() -> Value {
    json!({
        "description": "Opens the workspace. It is a sidecar's first request.",
        "request": request_schema::<Initialize>(),
        "reply": reply_schema::<Initialized>(),
    })
}
