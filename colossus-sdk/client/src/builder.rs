//! Says how to start a sidecar.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::Value;

use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::handlers::{Answer, Approval, Handlers};
use crate::settings::{ApprovalMode, BuiltinTools, Initialize, Model};
use crate::sidecar::Sidecar;
use crate::tool::{Tool, ToolError};

/// The choices for a [`Sidecar`] that has not been started.
///
/// With none, the sidecar opens the current folder as the command line would.
#[derive(Default)]
#[must_use = "call `start`"]
pub struct Builder {
    program: Option<PathBuf>,
    workspace: Option<PathBuf>,
    environment: Vec<(OsString, OsString)>,
    stderr: Option<Stdio>,
    initialize: Initialize,
    handlers: Handlers,
}

impl Sidecar {
    /// Begins to describe a sidecar.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Names the program, instead of the `colossus` on the `PATH`. The variable `COLOSSUS_BIN`
    /// overrides both.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = Some(path.into());
        self
    }

    /// Names the folder to work in, instead of the current one.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// Sets a variable for the sidecar, such as `COLOSSUS_HOME`. It inherits all others.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Names the app, such as `com.example.support`. It then has a state of its own, and the
    /// user's configuration is not read.
    pub fn app(mut self, id: impl Into<String>) -> Self {
        self.initialize.app = Some(id.into());
        self
    }

    /// Gives the configuration document, as YAML or JSON.
    pub fn document(mut self, text: impl Into<String>) -> Self {
        self.initialize.document = Some(text.into());
        self
    }

    /// Sets the model of the role `primary`, which runs use unless they name another.
    pub fn model(self, model: Model) -> Self {
        self.model_for("primary", model)
    }

    /// Sets the model of a role.
    pub fn model_for(mut self, role: impl Into<String>, model: Model) -> Self {
        self.initialize.models.insert(role.into(), model);
        self
    }

    /// Gives the secret that the reference `host:ID` stands for. It is never stored.
    pub fn credential(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.initialize.credentials.insert(id.into(), secret.into());
        self
    }

    /// Offers the model a group of built-in tools. A document offers all of them by itself.
    pub fn builtin_tools(mut self, group: BuiltinTools) -> Self {
        self.initialize.builtin_tools.push(group);
        self
    }

    /// Sets the system text of every run.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.initialize.instructions = Some(text.into());
        self
    }

    /// Says what happens when an effect needs an approval.
    pub fn approval_mode(mut self, mode: ApprovalMode) -> Self {
        self.initialize.approval_mode = Some(mode);
        self
    }

    /// Keeps the state in this folder, instead of the user's home.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.initialize.state_dir = Some(folder.into());
        self
    }

    /// Sets a field of `initialize` that has no method here. `colossus api schema` lists them.
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.initialize.others.insert(name.into(), value.into());
        self
    }

    /// Sends the sidecar's standard error elsewhere than to this process's.
    pub fn stderr(mut self, place: impl Into<Stdio>) -> Self {
        self.stderr = Some(place.into());
        self
    }

    /// Offers the model a tool of yours.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.handlers.tools.insert(tool.name.clone(), tool.clone());
        self.initialize.tools.push(tool);
        self
    }

    /// Answers approvals. Without a handler, or if it panics, the run stops as `waiting`.
    ///
    /// If the run is cancelled meanwhile, the handler's future is dropped.
    pub fn on_approval<Work: Future<Output = Answer> + Send + 'static>(
        mut self,
        handler: impl FnOnce(Approval) -> Work + Clone + Send + Sync + 'static,
    ) -> Self {
        self.handlers.approval = Some(Box::new(move |asked| Box::pin(handler.clone()(asked))));
        self
    }

    /// Answers the model's questions to the user. Without an answer, the model goes on by itself.
    ///
    /// If the run is cancelled meanwhile, the handler's future is dropped.
    pub fn on_question<Work: Future<Output = Option<String>> + Send + 'static>(
        mut self,
        handler: impl FnOnce(String) -> Work + Clone + Send + Sync + 'static,
    ) -> Self {
        self.handlers.question = Some(Box::new(move |asked| Box::pin(handler.clone()(asked))));
        self
    }

    /// Answers each of the sidecar's requests that has no other handler, from its method and its
    /// parameters. Their `$call` is the [`id`](crate::Call::id) of the call that it belongs to.
    ///
    /// If the request is withdrawn meanwhile, the handler's future is dropped.
    pub fn on_request<Work: Future<Output = Result<Value, ToolError>> + Send + 'static>(
        mut self,
        handler: impl FnOnce(String, Value) -> Work + Clone + Send + Sync + 'static,
    ) -> Self {
        let boxed = move |(method, params)| Box::pin(handler.clone()(method, params)) as _;
        self.handlers.other = Some(Box::new(boxed));
        self
    }

    /// Starts the sidecar, and returns once it has opened the workspace. The sidecar shares this
    /// process's standard error, and the handlers run in the current Tokio runtime.
    ///
    /// It fails if the program cannot be started, or cannot open the workspace.
    pub async fn start(self) -> Result<Sidecar> {
        let program = match std::env::var_os("COLOSSUS_BIN") {
            Some(path) if !path.is_empty() => path.into(),
            _ => self.program.unwrap_or_else(|| "colossus".into()),
        };
        let mut command = Command::new(&program);
        command.args(["worker", "--stdio"]).envs(self.environment);
        if let Some(place) = self.stderr {
            command.stderr(place);
        }
        if let Some(folder) = self.workspace {
            // In one word, so that a name which starts with a dash is not taken for a flag.
            let mut option = OsString::from("--workspace=");
            option.push(folder);
            command.arg(option);
        }

        let process = Connection::spawn(&mut command, self.handlers);
        let process = process.map_err(|cause| Error::Start {
            program,
            cause: Arc::new(cause),
        })?;
        Sidecar::initialize(process, self.initialize).await
    }
}
