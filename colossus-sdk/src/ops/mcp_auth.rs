//! Operations that sign in to MCP servers.

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;
use colossus_core::gateway::notify;

use super::replies::SignIn;
use crate::adapters::mcp::{Tokens, sign_in, sign_out};
use crate::call::{Local, operations};

const ACTION: &str = "mcp.auth";

operations!(
    /// Signs in to a server with OAuth. Its one event is a notice whose text is the address to open
    /// in a browser on the same machine.
    #[operation("mcp.auth.login", Owner, Administer, Stream)]
    async fn login(
        local: &Local,
        server: String,
        /// The scopes to ask for, beside those that are configured or granted.
        #[serde(default)]
        scopes: Vec<String>,
    ) -> Result<SignIn> {
        local.require_owner()?;
        let configured = local.setup.servers.get(&server)?;
        let _ = local.follower.begin(None);
        let events = local.follower.events.clone();
        let show = move |address| notify(events.as_ref(), address);
        let resource = format!("mcp:{}", configured.name);
        let signing_in = async move { sign_in(&configured, scopes, show).await };
        let effect = local.perform(ACTION, ActionClass::Administration, resource, signing_in);
        local.follower.halt.unless_stopped(effect).await?;
        Self::status(local, server).await
    }

    /// Says whether a server has been signed in to, and which scopes it has granted.
    #[operation("mcp.auth.status", Owner, Read)]
    async fn status(local: &Local, server: String) -> Result<SignIn> {
        let configured = local.setup.servers.get(&server)?;
        let stored = Tokens::of(&configured)?.read().await?;
        let scopes = stored
            .map(|stored| stored.credentials)
            .filter(|credentials| credentials.token_response.is_some())
            .map(|credentials| credentials.granted_scopes);
        Ok(SignIn::new(&server, scopes))
    }

    /// Forgets a server's tokens.
    #[operation("mcp.auth.logout", Owner, Administer)]
    async fn logout(local: &Local, server: String) -> Result<SignIn> {
        local.require_owner()?;
        let configured = local.setup.servers.get(&server)?;
        let resource = format!("mcp:{}", configured.name);
        let signing_out = async move { sign_out(&configured).await };
        local
            .perform(ACTION, ActionClass::Administration, resource, signing_out)
            .await?;
        Ok(SignIn::new(&server, None))
    }
);
