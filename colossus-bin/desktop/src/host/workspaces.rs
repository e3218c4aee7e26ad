//! Adds and selects Workspaces, and changes what their agents may do.

use std::path::PathBuf;
use std::sync::Arc;

use colossus_client::ApprovalMode;
use serde::{Deserialize, Serialize};

use super::{Host, Update, lock};
use crate::home::random_id;
use crate::problem::{Problem, Result};
use crate::settings::{Choices, Settings, Workspace};

/// What happens when the rules want an approval. It changes neither the rules nor the sandbox.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Deny,
    #[default]
    Ask,
    RiskAuto,
    FullAccess,
}

impl Permission {
    pub fn mode(self) -> ApprovalMode {
        match self {
            Self::Deny => ApprovalMode::Deny,
            Self::Ask => ApprovalMode::Ask,
            Self::RiskAuto => ApprovalMode::RiskAuto,
            Self::FullAccess => ApprovalMode::FullAccess,
        }
    }

    /// What the person must confirm, if anything.
    fn risk(self) -> Option<&'static str> {
        match self {
            Self::Deny | Self::Ask => None,
            Self::RiskAuto => Some("A model approves what it judges to be of low risk."),
            Self::FullAccess => Some("Every edit and command is approved without asking you."),
        }
    }
}

impl Host {
    /// Adds a folder, or takes it as it is now if it was added before, and selects it.
    pub async fn add_workspace(self: &Arc<Self>, folder: PathBuf) -> Result<()> {
        let path = dunce::canonicalize(&folder).map_err(|cause| {
            let cause = format!("{} cannot be opened: {cause}", folder.display());
            Problem::invalid(cause, "pick a folder that exists")
        })?;
        let known = self
            .settings()
            .workspaces
            .into_iter()
            .find(|known| known.path == path);
        let mut workspace = match known {
            Some(known) => known,
            None => Workspace {
                id: random_id()?,
                path,
                partition: String::new(),
                choices: None,
                imported_hash: None,
                is_connected: false,
            },
        };
        self.reset_sidecar(&workspace.id).await;
        (_, workspace.partition) = self.sidecar_and_partition(&workspace).await?;
        self.change_settings(|settings| {
            settings.selected = Some(workspace.id.clone());
            match settings.workspace_mut(&workspace.id) {
                Some(known) => *known = workspace,
                None => settings.workspaces.push(workspace),
            }
        })
    }

    pub(super) fn select(&self, id: String) -> Result<()> {
        if !self
            .settings()
            .workspaces
            .iter()
            .any(|workspace| workspace.id == id)
        {
            return Err(Problem::new(
                "not_found",
                "there is no such Workspace",
                "add it",
            ));
        }
        self.change_settings(|settings| settings.selected = Some(id))
    }

    /// Returns the Workspace with this id. Fails unless it is the selected one.
    pub(super) fn selected(&self, id: &str) -> Result<Workspace> {
        let settings = self.settings();
        let is_selected = settings.selected.as_deref() == Some(id);
        let found = settings
            .workspaces
            .into_iter()
            .find(|workspace| is_selected && workspace.id == id);
        found.ok_or_else(|| {
            Problem::new(
                "not_selected",
                "another Workspace is selected",
                "select this one",
            )
        })
    }

    /// Takes a Workspace off the list. Its folder and its threads stay.
    pub(super) async fn remove_workspace(&self, workspace: &Workspace) -> Result<()> {
        self.check_no_run(workspace)?;
        self.reset_sidecar(&workspace.id).await;
        self.change_settings(|settings| {
            settings.workspaces.retain(|known| known.id != workspace.id);
            settings.selected = settings.workspaces.first().map(|first| first.id.clone());
        })
    }

    pub(super) fn permission(&self, workspace: &str) -> Permission {
        lock(&self.permissions)
            .get(workspace)
            .copied()
            .unwrap_or_default()
    }

    pub(super) async fn set_permission(
        &self,
        workspace: &Workspace,
        permission: Permission,
    ) -> Result<()> {
        self.check_no_run(workspace)?;
        if let Some(risk) = permission.risk() {
            let question = format!(
                "Ask less in {:?}, until Desktop is closed?",
                workspace.name()
            );
            self.confirm(&question, &[risk.into()]).await?;
            self.check_no_run(workspace)?;
        }
        lock(&self.permissions).insert(workspace.id.clone(), permission);
        self.tell(Update::State);
        Ok(())
    }

    /// Sets the choices of each Workspace that has none of its own.
    pub(super) async fn set_defaults(&self, choices: Choices) -> Result<()> {
        let earlier = self.settings().defaults;
        self.check_and_confirm(&choices, &earlier, "every Workspace")
            .await?;
        self.change_choices(None, &earlier, |settings| settings.defaults = choices)
            .await
    }

    pub(super) async fn set_own_choices(
        &self,
        workspace: &Workspace,
        choices: Choices,
    ) -> Result<()> {
        let earlier = self.settings().choices_of(workspace).clone();
        let place = format!("{:?}", workspace.name());
        self.check_and_confirm(&choices, &earlier, &place).await?;
        self.change_choices(Some(workspace), &earlier, |settings| {
            if let Some(own) = settings.workspace_mut(&workspace.id) {
                own.choices = Some(choices);
            }
        })
        .await
    }

    /// Has a Workspace follow the defaults again.
    pub(super) async fn discard_own_choices(&self, workspace: &Workspace) -> Result<()> {
        let Some(earlier) = &workspace.choices else {
            return Ok(());
        };
        let question = format!("Discard the settings that only {:?} has?", workspace.name());
        let mut details = vec![
            "Its model, level, hidden files, origins and MCP servers become the shared ones."
                .into(),
        ];
        details.extend(self.settings().defaults.widenings(earlier));
        self.confirm(&question, &details).await?;
        self.change_choices(Some(workspace), earlier, |settings| {
            if let Some(own) = settings.workspace_mut(&workspace.id) {
                own.choices = None;
                own.imported_hash = None;
            }
        })
        .await
    }

    /// Fails unless new choices are valid, and the person confirms whatever more they allow.
    async fn check_and_confirm(
        &self,
        choices: &Choices,
        earlier: &Choices,
        place: &str,
    ) -> Result<()> {
        choices.check()?;
        self.check_choices(choices).await?;
        let widenings = choices.widenings(earlier);
        if widenings.is_empty() {
            return Ok(());
        }
        let question = format!("Give the agent more access in {place}?");
        self.confirm(&question, &widenings).await
    }

    /// Makes a change, unless the choices of this Workspace, or the defaults, are no longer the
    /// `earlier` ones against which it was checked and confirmed.
    pub(super) async fn change_choices(
        &self,
        workspace: Option<&Workspace>,
        earlier: &Choices,
        change: impl FnOnce(&mut Settings),
    ) -> Result<()> {
        let earlier_secrets = {
            let mut file = lock(&self.settings);
            let settings = &file.settings;
            let own = workspace
                .and_then(|own| settings.workspaces.iter().find(|known| known.id == own.id));
            if own.map_or(&settings.defaults, |own| settings.choices_of(own)) != earlier {
                return Err(Problem::new(
                    "changed",
                    "the settings have changed meanwhile",
                    "try again",
                ));
            }
            let secrets = settings.server_purposes();
            file.change(change)?;
            secrets
        };
        self.tell(Update::State);
        self.remove_unused_secrets(earlier_secrets).await
    }

    fn check_no_run(&self, workspace: &Workspace) -> Result<()> {
        if lock(&self.threads).running_in(&workspace.id).is_empty() {
            return Ok(());
        }
        Err(Problem::new(
            "busy",
            "a run is under way",
            "wait for it, or stop it",
        ))
    }
}
