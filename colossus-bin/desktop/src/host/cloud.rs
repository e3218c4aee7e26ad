//! Enrolls a Workspace with a cloud, and keeps its connector running.
//!
//! A connector has a sidecar of its own. So it is never evicted, and the permission that the person
//! has chosen for their own runs never answers for the cloud's.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use colossus_client::Call;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::interval;

use super::sidecars::MAX_RESTARTS;
use super::{Host, Update, lock};
use crate::problem::{Problem, Result};
use crate::settings::Workspace;

/// How often a connector's sidecar is compared with the settings.
const SETTINGS_INTERVAL: Duration = Duration::from_secs(1);
/// How long the cloud's runs get, once the connector has stopped.
const GRACE_MS: u64 = 10_000;

/// What the host knows of a Workspace's connector.
pub enum Connector {
    Running,
    Failed(Problem),
}

/// What to do with an enrollment once its connector has stopped.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Keep,
    Forget,
    Revoke,
}

#[derive(Serialize)]
pub struct CloudState {
    /// The reply of `cloud.status`.
    status: Value,
    /// Why the connector has stopped by itself.
    failure: Option<Problem>,
}

#[derive(Deserialize)]
struct Review {
    server: String,
    grant: Grant,
    consequences: Vec<String>,
}

#[derive(Deserialize)]
struct Grant {
    scopes: Vec<String>,
    tools: Vec<String>,
}

#[derive(Deserialize)]
struct Status {
    server: Option<String>,
}

/// What a connector's sidecar is started with.
#[derive(PartialEq)]
struct Terms {
    document: Value,
    /// A server reads its secrets only when it starts.
    secrets_version: u64,
}

impl Host {
    pub(super) async fn cloud_state(self: &Arc<Self>, workspace: &Workspace) -> Result<CloudState> {
        let status = self
            .sidecar(workspace)
            .await?
            .call("cloud.status", ())
            .await?;
        let failure = match lock(&self.connectors).get(&workspace.id) {
            Some(Connector::Failed(problem)) => Some(problem.clone()),
            _ => None,
        };
        Ok(CloudState { status, failure })
    }

    /// Asks for an invitation, has the person confirm its server and its grant, and connects.
    pub(super) async fn enroll(self: &Arc<Self>, workspace: &Workspace) -> Result<()> {
        let invitation = self
            .show(
                self.dialogs
                    .ask_secret("The invitation from your team's cloud"),
            )
            .await?;
        let request = json!({"invitation": *invitation});
        let review: Review = self
            .sidecar(workspace)
            .await?
            .call("cloud.review", &request)
            .await?;
        let mut details = review.consequences;
        details.push(format!("Its scopes: {}.", review.grant.scopes.join(", ")));
        details.push(format!("Its tools: {}.", review.grant.tools.join(", ")));
        self.confirm(&question(&review.server, workspace), &details)
            .await?;

        let confirmed = json!({"invitation": *invitation, "tools": review.grant.tools});
        self.sidecar(workspace)
            .await?
            .call::<Value>("cloud.enroll", confirmed)
            .await?;
        self.set_connected(workspace, true)
    }

    pub(super) async fn connect_cloud(self: &Arc<Self>, workspace: &Workspace) -> Result<()> {
        let status: Status = self
            .sidecar(workspace)
            .await?
            .call("cloud.status", ())
            .await?;
        let not_enrolled =
            || Problem::invalid("this Workspace is not enrolled", "enter an invitation");
        self.confirm(
            &question(&status.server.ok_or_else(not_enrolled)?, workspace),
            &[],
        )
        .await?;
        self.set_connected(workspace, true)
    }

    pub(super) async fn disconnect_cloud(
        self: &Arc<Self>,
        workspace: &Workspace,
        ending: Ending,
    ) -> Result<()> {
        if ending != Ending::Keep {
            let question = format!("Take {:?} out of its cloud project?", workspace.name());
            self.confirm(
                &question,
                &["To come back, it needs a new invitation.".into()],
            )
            .await?;
        }
        self.set_connected(workspace, false)?;
        let request =
            json!({"forget": ending == Ending::Forget, "revoke": ending == Ending::Revoke});
        self.sidecar(workspace)
            .await?
            .call::<Value>("cloud.disconnect", request)
            .await?;
        self.tell(Update::State);
        Ok(())
    }

    fn set_connected(self: &Arc<Self>, workspace: &Workspace, is_connected: bool) -> Result<()> {
        self.change_settings(|settings| {
            if let Some(own) = settings.workspace_mut(&workspace.id) {
                own.is_connected = is_connected;
            }
        })?;
        self.start_connectors();
        Ok(())
    }

    /// Starts the connector of each Workspace that should have one, and has none.
    pub fn start_connectors(self: &Arc<Self>) {
        let mut connectors = lock(&self.connectors);
        for workspace in self.settings().workspaces {
            if workspace.is_connected
                && !matches!(connectors.get(&workspace.id), Some(Connector::Running))
            {
                connectors.insert(workspace.id.clone(), Connector::Running);
                tokio::spawn(self.clone().keep_connector(workspace.id));
            }
        }
    }

    /// Returns a Workspace as it is now, unless it is gone or should have no connector.
    fn connected(&self, id: &str) -> Option<Workspace> {
        let mut workspaces = self.settings().workspaces.into_iter();
        workspaces.find(|workspace| workspace.id == id && workspace.is_connected)
    }

    async fn keep_connector(self: Arc<Self>, id: String) {
        let mut crashes = 0;
        loop {
            // Under this lock, a new request to connect finds either this task or none.
            let workspace = {
                let mut connectors = lock(&self.connectors);
                let Some(workspace) = self.connected(&id) else {
                    connectors.remove(&id);
                    break;
                };
                workspace
            };
            match self.run_connector(&workspace).await {
                Err(problem) if problem.kind == "sidecar" && crashes < MAX_RESTARTS => crashes += 1,
                Err(problem) => {
                    lock(&self.connectors).insert(id, Connector::Failed(problem));
                    break;
                }
                Ok(()) => {}
            }
        }
        self.tell(Update::State);
    }

    async fn run_connector(self: &Arc<Self>, workspace: &Workspace) -> Result<()> {
        // That checks that the folder is the one which was picked.
        self.sidecar(workspace).await?;
        let terms = self.terms_of(workspace);
        let sidecar = self
            .program
            .sidecar(&self.home.top, &workspace.path, &terms.document)
            .start()
            .await?;
        let mut call = sidecar.stream("cloud.connect", ())?;
        self.follow_connector(&workspace.id, &terms, &mut call)
            .await;
        call.cancel();
        let reply = call.reply::<Value>().await;
        sidecar
            .call::<Value>("runs.drain", json!({"grace_ms": GRACE_MS}))
            .await?;
        sidecar.close().await?;
        Ok(reply.map(drop)?)
    }

    /// Passes a connector's changes on, until it stops or is outdated. New settings do not wait for
    /// its runs, since the server decides how long those take.
    async fn follow_connector(&self, id: &str, terms: &Terms, call: &mut Call) {
        let mut ticks = interval(SETTINGS_INTERVAL);
        while self
            .connected(id)
            .is_some_and(|current| self.terms_of(&current) == *terms)
        {
            tokio::select! {
                notice = call.next() => match notice {
                    Some(_) => self.tell(Update::State),
                    None => return,
                },
                _ = ticks.tick() => {}
            }
        }
    }

    fn terms_of(&self, workspace: &Workspace) -> Terms {
        let settings = self.settings();
        Terms {
            document: settings.document(settings.choices_of(workspace)),
            secrets_version: self.secrets_version.load(Ordering::Relaxed),
        }
    }
}

fn question(server: &str, workspace: &Workspace) -> String {
    format!(
        "Let the cloud at {server} start and approve runs in {:?}?",
        workspace.name()
    )
}
