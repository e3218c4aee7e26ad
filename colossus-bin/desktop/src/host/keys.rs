//! Puts the keys of models and the secrets of MCP servers into Desktop's vault.
//!
//! Each is stored under its purpose, which is the text that the person sees while they type it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use serde::de::IgnoredAny;

use super::Host;
use crate::problem::Result;
use crate::settings::{McpServer, key_id};

impl Host {
    pub(super) async fn set_key(&self, base_url: &str) -> Result<()> {
        self.store(&format!("The API key for {base_url}"), base_url)
            .await
    }

    /// Asks the person for a secret, and stores it in place of any earlier one.
    async fn store(&self, question: &str, purpose: &str) -> Result<()> {
        let key = self.show(self.dialogs.ask_secret(question)).await?;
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
            true => {
                self.store(&format!("The secret {purpose}"), &purpose)
                    .await?
            }
            false => self.remove_key(&purpose).await?,
        }
        // A server reads its secrets only when it starts.
        self.secrets_version.fetch_add(1, Ordering::Relaxed);
        let settings = self.settings();
        for workspace in &settings.workspaces {
            let mut servers = settings.choices_of(workspace).mcp_servers.values();
            if servers.any(|own| own == server) {
                self.reset_sidecar(&workspace.id).await;
            }
        }
        Ok(())
    }

    /// Removes those of the `earlier` secrets that no server has now.
    pub(super) async fn remove_unused_secrets(&self, earlier: BTreeSet<String>) -> Result<()> {
        let settings = self.settings();
        for purpose in earlier.difference(&settings.server_purposes()) {
            if settings.keys.contains(purpose) {
                self.remove_key(purpose).await?;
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
