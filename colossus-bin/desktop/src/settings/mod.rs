//! What the person has chosen. It is kept in `desktop/settings.json`, which has no secret.

mod choices;
mod file;
mod mcp;
mod models;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use choices::{Access, Choices, can_be_hidden};
pub use file::SettingsFile;
pub use mcp::{Location, McpServer, is_reference};
pub use models::{CODEX_KIND, Endpoint, Model, Preset, key_id, plain_url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub models: Vec<Model>,
    /// The purposes for which the vault has a key. That of a model's key is its address.
    pub keys: BTreeSet<String>,
    /// The addresses that the person has confirmed.
    pub confirmed: BTreeSet<String>,
    /// What holds in each Workspace that has no choices of its own.
    pub defaults: Choices,
    pub workspaces: Vec<Workspace>,
    /// The id of the Workspace on which commands act.
    pub selected: Option<String>,
    pub theme: Theme,
    pub allows_previews: bool,
    pub packages: Vec<SavedPackage>,
    /// The file of the certificate authorities that are trusted beside the system's.
    pub ca_bundle: Option<PathBuf>,
}

/// A setup package, whose file is in `desktop/packages`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPackage {
    pub name: String,
    /// The SHA-256 of its file.
    pub hash: String,
}

/// A folder that the person has picked.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    /// All that the page can name it by.
    pub id: String,
    pub path: PathBuf,
    /// The id of the folder's partition when it was picked. A replaced folder has another.
    pub partition: String,
    pub choices: Option<Choices>,
    /// The hash of the repository's configuration, as it was last imported.
    pub imported_hash: Option<String>,
    /// Its connector to a cloud runs while Desktop does.
    #[serde(default)]
    pub is_connected: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Theme {
    #[default]
    System,
    Light,
    Dark,
}

impl Settings {
    pub fn choices_of<'a>(&'a self, workspace: &'a Workspace) -> &'a Choices {
        workspace.choices.as_ref().unwrap_or(&self.defaults)
    }

    /// The purposes of the secrets that any MCP server has.
    pub fn server_purposes(&self) -> BTreeSet<String> {
        let own = self
            .workspaces
            .iter()
            .filter_map(|workspace| workspace.choices.as_ref());
        let servers = own
            .chain([&self.defaults])
            .flat_map(|choices| choices.mcp_servers.values());
        servers.flat_map(McpServer::purposes).collect()
    }

    pub fn workspace_mut(&mut self, id: &str) -> Option<&mut Workspace> {
        self.workspaces.iter_mut().find(|known| known.id == id)
    }

    /// Returns the chosen model or, if that is gone, the first.
    pub fn model_of(&self, choices: &Choices) -> Option<&Model> {
        let chosen = self
            .models
            .iter()
            .find(|model| Some(&model.id) == choices.model.as_ref());
        chosen.or(self.models.first())
    }

    pub fn document_without_models(&self, choices: &Choices) -> Value {
        let mut choices = choices.clone();
        // A server is not offered until its secrets have been entered.
        choices.mcp_servers.retain(|_, server| {
            server
                .purposes()
                .all(|purpose| self.keys.contains(&purpose))
        });
        let mut document = choices.document();
        document["network"] = json!({"caBundlePath": self.ca_bundle});
        document
    }

    /// Writes the configuration document for these choices.
    pub fn document(&self, choices: &Choices) -> Value {
        let mut document = self.document_without_models(choices);
        if let Some(model) = self.model_of(choices) {
            document["providers"]["profiles"]["main"] = model.endpoint.profile(&self.keys);
            document["models"] = json!({
                "profiles": {"main": model.profile("main")},
                "roles": {"primary": "main"},
            });
        }
        document
    }
}

impl Workspace {
    pub fn name(&self) -> String {
        let name = self.path.file_name().unwrap_or(self.path.as_os_str());
        name.to_string_lossy().into()
    }
}
