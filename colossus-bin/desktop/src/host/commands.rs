//! The table of the page's commands. Both fronts call it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::cloud::Ending;
use super::models::Address;
use super::threads::{Work, read_page};
use super::workspaces::Permission;
use super::{Host, Update, lock};
use crate::browse::{Folder, Query};
use crate::import::Resolution;
use crate::problem::{Problem, Result};
use crate::settings::{Choices, McpServer, Theme, Workspace, plain_url};

/// The operations that the page may call as they are. None of them starts a run or a tool of the
/// page's choosing, or changes the rules.
const OPERATIONS: &[&str] = &[
    "approvals.answer",
    "approvals.list",
    "audit.verify",
    "effects.list",
    "effects.settle",
    "mcp.tools",
    "plans.approve",
    "plans.discard",
    "plans.show",
    "runs.get",
    "runs.show",
    "runs.steer",
    "runs.undo",
    "sessions.list",
    "sessions.new",
    "sessions.rename",
    "sessions.set-metadata",
    "sessions.show",
];

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case", deny_unknown_fields)]
enum Command {
    State,
    SetAsideSettings,
    SetTheme {
        theme: Theme,
    },
    SetDefaults {
        choices: Choices,
    },
    AllowPreviews {
        is_allowed: bool,
    },
    AddWorkspace,
    Select {
        workspace: String,
    },
    Presets,
    Discover {
        address: Address,
    },
    AddModel {
        address: Address,
        name: String,
        context_window: Option<u32>,
    },
    RemoveModel {
        id: String,
    },
    SetKey {
        base_url: String,
    },
    RemoveKey {
        base_url: String,
    },
    SetSecret {
        server: McpServer,
        name: String,
        is_kept: bool,
    },
    StoredSecrets {
        server: McpServer,
    },
    OpenPackage,
    SavePackage {
        hash: String,
    },
    Packages,
    RemovePackage {
        hash: String,
    },
    AddPackageModel {
        hash: String,
        index: usize,
    },
    TrustAuthorities {
        hash: Option<String>,
    },
    CodexStatus,
    SignCodex {
        is_in: bool,
    },
    SelfTest,
    /// It can come just after another Workspace has been selected.
    SaveDraft {
        workspace: String,
        session: Option<String>,
        text: String,
    },
    /// It fails unless that is the selected Workspace.
    In {
        workspace: String,
        action: Action,
    },
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    Open,
    Restart,
    Remove,
    SetPermission {
        permission: Permission,
    },
    SetChoices {
        choices: Option<Choices>,
    },
    ReviewImport,
    Import {
        hash: String,
        resolutions: BTreeMap<String, Resolution>,
    },
    Call {
        operation: String,
        request: Map<String, Value>,
    },
    Thread {
        session: String,
    },
    EarlierPage {
        session: String,
        before: u64,
    },
    Draft {
        session: Option<String>,
    },
    Start {
        session: String,
        work: Work,
    },
    Queue {
        session: String,
        work: Work,
    },
    Unqueue {
        session: String,
        index: usize,
    },
    Stop {
        session: String,
    },
    Answer {
        id: u64,
        answer: Option<String>,
    },
    Aside {
        run: String,
    },
    Browse {
        query: Query,
    },
    AllowOuterRepository,
    Cloud,
    Enroll,
    ConnectCloud,
    DisconnectCloud {
        ending: Ending,
    },
    Preview {
        address: String,
    },
}

impl Host {
    /// Carries out one of the page's commands. That goes on even if the page does not wait.
    pub async fn execute(self: &Arc<Self>, command: Value) -> Result<Value> {
        let command = serde_json::from_value(command)?;
        let task = tokio::spawn(self.clone().execute_command(command));
        task.await
            .map_err(|cause| Problem::new("failed", cause, "try again"))?
    }

    async fn execute_command(self: Arc<Self>, command: Command) -> Result<Value> {
        match command {
            Command::State => reply(self.state()),
            Command::SetAsideSettings => {
                lock(&self.settings).set_aside()?;
                self.tell(Update::State);
                Ok(Value::Null)
            }
            Command::SetTheme { theme } => self
                .change_settings(|settings| settings.theme = theme)
                .and_then(reply),
            Command::SetDefaults { choices } => self.set_defaults(choices).await.and_then(reply),
            Command::AllowPreviews { is_allowed } => {
                self.allow_previews(is_allowed).await.and_then(reply)
            }
            Command::AddWorkspace => {
                let folder = self.show(self.dialogs.pick_folder()).await?;
                self.add_workspace(folder).await.and_then(reply)
            }
            Command::Select { workspace } => self.select(workspace).and_then(reply),
            Command::Presets => self.presets().await.and_then(reply),
            Command::Discover { address } => self.discover(&address).await,
            Command::AddModel {
                address,
                name,
                context_window,
            } => self
                .add_model(&address, &name, context_window)
                .await
                .and_then(reply),
            Command::RemoveModel { id } => self
                .change_settings(|settings| settings.models.retain(|model| model.id != id))
                .and_then(reply),
            Command::SetKey { base_url } => {
                self.set_key(plain_url(&base_url)?).await.and_then(reply)
            }
            Command::RemoveKey { base_url } => {
                self.remove_key(plain_url(&base_url)?).await.and_then(reply)
            }
            Command::SetSecret {
                server,
                name,
                is_kept,
            } => self
                .set_secret(&server, &name, is_kept)
                .await
                .and_then(reply),
            Command::StoredSecrets { server } => reply(self.stored_secrets(&server)),
            Command::OpenPackage => self.open_package().await.and_then(reply),
            Command::SavePackage { hash } => self.save_package(&hash).and_then(reply),
            Command::Packages => reply(self.packages().await),
            Command::RemovePackage { hash } => self.remove_package(&hash).and_then(reply),
            Command::AddPackageModel { hash, index } => {
                self.add_package_model(&hash, index).await.and_then(reply)
            }
            Command::TrustAuthorities { hash } => self
                .trust_authorities(hash.as_deref())
                .await
                .and_then(reply),
            Command::CodexStatus => reply(self.codex_status().await),
            Command::SignCodex { is_in } => self.sign_codex(is_in).await.and_then(reply),
            Command::SelfTest => self.self_test().await.and_then(reply),
            Command::SaveDraft {
                workspace,
                session,
                text,
            } => lock(&self.drafts)
                .set(&workspace, session.as_deref(), text)
                .and_then(reply),
            Command::In { workspace, action } => {
                self.act(&self.selected(&workspace)?, action).await
            }
        }
    }

    async fn act(self: &Arc<Self>, workspace: &Workspace, action: Action) -> Result<Value> {
        let id = &workspace.id;
        match action {
            Action::Open => reply(&self.sidecar(workspace).await?.opened().warnings),
            Action::Restart => {
                self.reset_sidecar(id).await;
                Ok(Value::Null)
            }
            Action::Remove => self.remove_workspace(workspace).await.and_then(reply),
            Action::SetPermission { permission } => self
                .set_permission(workspace, permission)
                .await
                .and_then(reply),
            Action::SetChoices {
                choices: Some(choices),
            } => self
                .set_own_choices(workspace, choices)
                .await
                .and_then(reply),
            Action::SetChoices { choices: None } => {
                self.discard_own_choices(workspace).await.and_then(reply)
            }
            Action::ReviewImport => self.review_import(workspace).await.and_then(reply),
            Action::Import { hash, resolutions } => self
                .import(workspace, &hash, &resolutions)
                .await
                .and_then(reply),
            Action::Call { operation, request } => {
                if !OPERATIONS.contains(&operation.as_str()) || request.contains_key("$options") {
                    let cause = format!("the page may not call {operation} so");
                    return Err(Problem::new("denied", cause, "use the command line"));
                }
                Ok(self
                    .sidecar(workspace)
                    .await?
                    .call(&operation, request)
                    .await?)
            }
            Action::Thread { session } => {
                self.open_thread(workspace, &session).await.and_then(reply)
            }
            Action::EarlierPage { session, before } => {
                read_page(&*self.sidecar(workspace).await?, &session, Some(before)).await
            }
            Action::Draft { session } => reply(lock(&self.drafts).get(id, session.as_deref())),
            Action::Start { session, work } => self
                .start_run(workspace, &session, work)
                .await
                .and_then(reply),
            Action::Queue { session, work } => {
                self.queue(workspace, &session, work).await.and_then(reply)
            }
            Action::Unqueue { session, index } => reply(self.take_queued(id, &session, index)),
            Action::Stop { session } => {
                self.stop(id, &session);
                Ok(Value::Null)
            }
            Action::Answer {
                id: question,
                answer,
            } => self.answer(id, question, answer).and_then(reply),
            Action::Aside { run } => self.start_aside(workspace, &run).await,
            Action::Browse { query } => self.browse(workspace, query).await,
            Action::Preview { address } => self.preview(workspace, &address).await.and_then(reply),
            Action::Cloud => self.cloud_state(workspace).await.and_then(reply),
            Action::Enroll => self.enroll(workspace).await.and_then(reply),
            Action::ConnectCloud => self.connect_cloud(workspace).await.and_then(reply),
            Action::DisconnectCloud { ending } => self
                .disconnect_cloud(workspace, ending)
                .await
                .and_then(reply),
            Action::AllowOuterRepository => {
                let question = format!(
                    "Read the Git repository that is outside {:?}?",
                    workspace.name()
                );
                let details =
                    ["Only this folder's files are shown, with the commits' messages.".into()];
                self.confirm(&question, &details).await?;
                reply(lock(&self.outer_repositories).insert(id.clone()))
            }
        }
    }

    /// Forks a thread at the end of a run, with only what was said in it.
    async fn start_aside(self: &Arc<Self>, workspace: &Workspace, run: &str) -> Result<Value> {
        let sidecar = self.sidecar(workspace).await?;
        let source: Value = sidecar.call("runs.get", json!({"id": run})).await?;
        let thread = &source["session_id"];
        let fork = json!({"id": thread, "at": run, "visible_only": true});
        let aside: Value = sidecar.call("sessions.fork", fork).await?;
        let label = json!({"id": aside["id"], "metadata": {"aside_of": thread}});
        Ok(sidecar.call("sessions.set-metadata", label).await?)
    }

    /// Reads files or the repository, one query at a time.
    async fn browse(self: &Arc<Self>, workspace: &Workspace, query: Query) -> Result<Value> {
        // That checks that the folder is the one which was picked.
        self.sidecar(workspace).await?;
        let may_read_outside = lock(&self.outer_repositories).contains(&workspace.id);
        let hidden = self.settings().choices_of(workspace).hidden.clone();
        let folder = Folder::open(&workspace.path, &hidden, may_read_outside)?;
        folder.answer_in_turn(query, self.scan_turn.clone()).await
    }
}

fn reply(value: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(value)?)
}
