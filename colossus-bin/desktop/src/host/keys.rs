//! Puts the keys of models and the secrets of MCP servers into Desktop's vault.
//!
//! Each is stored under its purpose, which is the text that the person sees while they type it.

use serde::de::IgnoredAny;

use super::Host;
use crate::problem::Result;
use crate::settings::{McpServer, key_id};

impl Host {
    /// Asks the person for a key, and stores it in place of any earlier one.
    pub(super) async fn set_key(&self, purpose: &str) -> Result<()> {
        let key = self.show(self.dialogs.ask_key(purpose)).await?;
        let arguments = ["credentials", "set", &key_id(purpose)];
        self.program
            .run::<IgnoredAny>(&self.home.own, &arguments, &key)
            .await?;
        self.change_settings(|settings| {
            settings.keys.insert(purpose.into());
        })
    }

    pub(super) async fn remove_key(&self, purpose: &str) -> Result<()> {
        let arguments = ["credentials", "remove", &key_id(purpose)];
        let removal = self
            .program
            .run::<IgnoredAny>(&self.home.own, &arguments, "");
        match removal.await {
            Err(problem) if problem.kind != "not_found" => Err(problem),
            _ => self.change_settings(|settings| {
                settings.keys.remove(purpose);
            }),
        }
    }

    /// Stores a server's secret or, unless `is_kept`, removes it.
    pub(super) async fn set_secret(
        &self,
        server: &McpServer,
        name: &str,
        is_kept: bool,
    ) -> Result<()> {
        let purpose = server.purpose_of(name);
        match is_kept {
            true => self.set_key(&purpose).await?,
            false => self.remove_key(&purpose).await?,
        }
        // A server reads its secrets only when it starts.
        let settings = self.settings();
        for workspace in &settings.workspaces {
            let mut servers = settings.choices_of(workspace).mcp_servers.values();
            if servers.any(|own| own == server) {
                self.reset_sidecar(&workspace.id).await;
            }
        }
        Ok(())
    }

    /// Returns the names of those of a server's secrets that have been entered.
    pub(super) fn stored_secrets(&self, server: &McpServer) -> Vec<String> {
        let keys = self.settings().keys;
        let names = server.secrets.iter();
        let stored = names.filter(|name| keys.contains(&server.purpose_of(name)));
        stored.cloned().collect()
    }
}
