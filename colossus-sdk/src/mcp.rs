//! A workspace's MCP servers.

use std::time::Duration;

use serde::Serialize;

#[cfg(feature = "mcp-oauth")]
use crate::adapters::mcp::oauth;
use crate::config::{ServerSettings, Transport};
use crate::{ActionClass, Check, Colossus, McpTools, Report, Result};

/// How to reach an MCP server, for [`Open::mcp_server`](crate::Open::mcp_server).
#[derive(Clone, Debug)]
pub struct McpServer(pub(crate) ServerSettings);

impl McpServer {
    /// A program that is run in the sandbox, at its first use.
    pub fn stdio(command: impl Into<String>, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(ServerSettings {
            command: Some(command.into()),
            args: arguments.into_iter().map(Into::into).collect(),
            ..Default::default()
        })
    }

    /// A server that speaks streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self(ServerSettings { transport: Transport::StreamableHttp, url: Some(url.into()), ..Default::default() })
    }

    /// Gives a program a variable: this text, or the value of a credential reference such as `host:ID`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.environment.insert(name.into(), value.into());
        self
    }

    /// Sends a header that is no secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.insert(name.into(), value.into());
        self
    }

    /// Sends a credential in a header. In `Authorization`, one without a scheme is a bearer token.
    pub fn credential_header(mut self, name: impl Into<String>, reference: impl Into<String>) -> Self {
        self.0.credential_headers.insert(name.into(), reference.into());
        self
    }

    /// Signs in as this registered client, which is sent back to this port on loopback.
    #[cfg(feature = "mcp-oauth")]
    pub fn oauth_client(mut self, id: impl Into<String>, callback_port: u16) -> Self {
        self.0.oauth =
            Some(crate::config::OAuthSettings { client_id: Some(id.into()), callback_port, ..Default::default() });
        self
    }

    /// Admits only these tools. A name may end in `*`.
    pub fn allowed_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.allowed_tools = names.into_iter().map(Into::into).collect();
        self
    }

    /// How long one call may take. The default is a minute.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.timeout_ms = limit.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }
}

/// A configured MCP server.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct McpServerInfo {
    /// Its name. A plugin's is `PLUGIN:SERVER`.
    pub id: String,
    /// Its URL or its command line.
    pub endpoint: String,
    /// The tools that may be used.
    pub allowed_tools: Vec<String>,
}

/// The MCP servers of an open workspace.
#[derive(Clone, Debug)]
pub struct Mcp(pub(crate) Colossus);

impl Mcp {
    /// Lists them, and starts none.
    pub fn servers(&self) -> Vec<McpServerInfo> {
        let servers = self.0.setup.servers.0.iter();
        servers
            .map(|(id, server)| McpServerInfo {
                id: id.clone(),
                endpoint: server.settings.endpoint(),
                allowed_tools: server.settings.allowed_tools.clone(),
            })
            .collect()
    }

    /// Asks one for its tools, as the action `mcp.tools`.
    pub async fn tools(&self, server: &str) -> Result<McpTools> {
        let server = self.0.setup.servers.get(server)?;
        self.0
            .operate(
                ("mcp.tools", ActionClass::Read),
                format!("mcp:{}", server.name),
                async move { server.tools().await },
            )
            .await
    }

    /// Calls a tool, as the action `mcp.call`.
    pub async fn call(&self, server: &str, tool: &str, arguments: serde_json::Value) -> Result<String> {
        self.0.call_tool("mcp.call", serde_json::json!({"server": server, "tool": tool, "arguments": arguments})).await
    }

    /// Starts or reaches one, and checks its tools against `allowedTools`.
    pub async fn check(&self, server: &str) -> Result<Report> {
        let (allowed, listed) =
            (self.0.setup.servers.get(server)?.settings.allowed_tools.clone(), self.tools(server).await);
        let mut checks = vec![Check::new(
            "connection",
            listed.clone().map(|listed| format!("{} tools may be used", listed.tools.len())),
        )];
        if let Ok(McpTools { tools, warnings }) = listed {
            let absent =
                allowed.iter().filter(|name| !name.ends_with('*') && !tools.iter().any(|tool| tool.id == **name));
            let faults = warnings
                .into_iter()
                .chain(absent.map(|name| format!("allowedTools lists {name}, which the server does not offer")));
            checks.extend(faults.map(|fault| Check::new("tools", Err(crate::config::invalid(fault)))));
        }
        Ok(Report::new(checks))
    }

    /// Signs in to one with OAuth, as the action `mcp.auth`, and keeps its tokens in the vault. `show` is given the
    /// address for a browser on this machine. `scopes` are asked for beside those configured and those granted.
    #[cfg(feature = "mcp-oauth")]
    pub async fn sign_in(
        &self,
        server: &str,
        scopes: Vec<String>,
        show: impl FnOnce(String) + Send + 'static,
    ) -> Result<()> {
        let server = self.0.require_owner().and_then(|()| self.0.setup.servers.get(server))?;
        self.0
            .operate(AUTH, format!("mcp:{}", server.name), async move { oauth::sign_in(&server, scopes, show).await })
            .await
    }

    /// The scopes that one has granted, if it has been signed in to.
    #[cfg(feature = "mcp-oauth")]
    pub async fn signed_in(&self, server: &str) -> Result<Option<Vec<String>>> {
        let stored = oauth::Tokens::of(&*self.0.setup.servers.get(server)?)?.read().await?;
        Ok(stored
            .map(|stored| stored.credentials)
            .filter(|stored| stored.token_response.is_some())
            .map(|stored| stored.granted_scopes))
    }

    /// Forgets one's tokens, as the action `mcp.auth`.
    #[cfg(feature = "mcp-oauth")]
    pub async fn sign_out(&self, server: &str) -> Result<()> {
        let server = self.0.require_owner().and_then(|()| self.0.setup.servers.get(server))?;
        self.0.operate(AUTH, format!("mcp:{}", server.name), async move { oauth::sign_out(&server).await }).await
    }
}

#[cfg(feature = "mcp-oauth")]
const AUTH: (&str, ActionClass) = ("mcp.auth", ActionClass::Administration);
