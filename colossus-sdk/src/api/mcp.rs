//! The handle for a workspace's MCP servers.

use std::collections::BTreeMap;
use std::time::Duration;

use colossus_core::contracts::Result;

use crate::adapters::mcp::{McpPrompt, McpResource, McpTools};
use crate::base::Report;
use crate::call::Target;
use crate::compose::McpServerInfo;
use crate::config::{ServerSettings, Transport};
use crate::ops;

/// How to reach an MCP server, for [`Open::mcp_server`](crate::Open::mcp_server).
#[derive(Clone, Debug)]
pub struct McpServer(pub(crate) ServerSettings);

impl McpServer {
    /// Describes a server that is a program. It is started in the sandbox, at its first use.
    pub fn stdio(
        command: impl Into<String>,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self(ServerSettings {
            command: Some(command.into()),
            args: arguments.into_iter().map(Into::into).collect(),
            ..Default::default()
        })
    }

    /// Describes a server that speaks streamable HTTP at this URL.
    pub fn http(url: impl Into<String>) -> Self {
        Self(ServerSettings {
            transport: Transport::StreamableHttp,
            url: Some(url.into()),
            ..Default::default()
        })
    }

    /// Gives the server's program an environment variable. `value` is either its text, or a
    /// credential reference such as `host:ID`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.environment.insert(name.into(), value.into());
        self
    }

    /// Sends a header with each request. For a secret, use
    /// [`credential_header`](Self::credential_header).
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.insert(name.into(), value.into());
        self
    }

    /// Sends a credential in a header. In `Authorization`, one without a scheme is a bearer token.
    pub fn credential_header(
        mut self,
        name: impl Into<String>,
        reference: impl Into<String>,
    ) -> Self {
        self.0
            .credential_headers
            .insert(name.into(), reference.into());
        self
    }

    /// Signs in as this registered OAuth client. The browser is sent back to `callback_port` on
    /// loopback.
    #[cfg(feature = "mcp-oauth")]
    pub fn oauth_client(mut self, id: impl Into<String>, callback_port: u16) -> Self {
        self.0.oauth = Some(crate::config::OAuthSettings {
            client_id: Some(id.into()),
            callback_port,
            ..Default::default()
        });
        self
    }

    /// Signs in as this OAuth client itself, with no person. `secret` is a credential reference.
    #[cfg(feature = "mcp-oauth")]
    pub fn client_credentials(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.0.oauth = Some(crate::config::OAuthSettings {
            client_id: Some(id.into()),
            client_secret_reference: Some(secret.into()),
            grant: Some(crate::config::MachineGrant::ClientCredentials),
            ..Default::default()
        });
        self
    }

    /// Admits only these resources. A URI may end in `*`.
    pub fn allowed_resources(mut self, uris: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.allowed_resources = Some(uris.into_iter().map(Into::into).collect());
        self
    }

    /// Admits only these tools. A name may end in `*`.
    pub fn allowed_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.allowed_tools = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how long one call may take without reporting progress. The default is a minute.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.timeout_ms = limit.as_millis().try_into().unwrap_or(u64::MAX);
        self
    }
}

/// Lists, checks and calls the MCP servers of an open workspace.
///
/// A method that takes a server's name fails if no server has that name.
#[derive(Clone, Debug)]
pub struct Mcp(pub(crate) Target);

impl Mcp {
    /// Lists the workspace's MCP servers, without starting any.
    pub fn servers(&self) -> Vec<McpServerInfo> {
        self.0.profiles().mcp_servers
    }

    /// Asks a server for its tools, as the action `mcp.tools`. It fails if the server cannot be
    /// started or reached.
    pub async fn tools(&self, server: &str) -> Result<McpTools> {
        ops::mcp::inspect(&self.0, server.into()).await
    }

    /// Calls a server's tool, as the action `mcp.call`, and returns its output.
    pub async fn call(
        &self,
        server: &str,
        tool: &str,
        arguments: serde_json::Value,
    ) -> Result<String> {
        let reply = ops::mcp::call(&self.0, server.into(), tool.into(), arguments).await?;
        Ok(reply.output)
    }

    /// Asks a server for its resources and its templates, as the action `mcp.resources`.
    pub async fn resources(&self, server: &str) -> Result<Vec<McpResource>> {
        ops::mcp::resources(&self.0, server.into()).await
    }

    /// Reads a server's resource as text, as the action `mcp.read`.
    pub async fn read(&self, server: &str, uri: &str) -> Result<String> {
        Ok(ops::mcp::read(&self.0, server.into(), uri.into())
            .await?
            .output)
    }

    /// Asks a server for its prompts, as the action `mcp.prompts`.
    pub async fn prompts(&self, server: &str) -> Result<Vec<McpPrompt>> {
        ops::mcp::prompts(&self.0, server.into()).await
    }

    /// Has a server fill in one of its prompts, and returns the text to start a run with.
    pub async fn prompt(
        &self,
        server: &str,
        name: &str,
        arguments: BTreeMap<String, String>,
    ) -> Result<String> {
        Ok(
            ops::mcp::prompt(&self.0, server.into(), name.into(), arguments)
                .await?
                .output,
        )
    }

    /// Asks a server for the values of a prompt's argument that go with what has been typed of it.
    pub async fn complete(
        &self,
        server: &str,
        prompt: &str,
        argument: &str,
        start: &str,
    ) -> Result<Vec<String>> {
        ops::mcp::complete(
            &self.0,
            server.into(),
            prompt.into(),
            argument.into(),
            start.into(),
        )
        .await
    }

    /// Starts or reaches a server, and checks its tools against `allowedTools`.
    pub async fn check(&self, server: &str) -> Result<Report> {
        ops::mcp::check(&self.0, server.into()).await
    }

    /// Signs in to a server with OAuth, as the action `mcp.auth`, and keeps the tokens in the
    /// vault.
    ///
    /// `show` is given the address to open in a browser on this machine. `scopes` are asked for in
    /// addition to those that are configured or already granted.
    #[cfg(feature = "mcp-oauth")]
    pub async fn sign_in(
        &self,
        server: &str,
        scopes: Vec<String>,
        show: impl FnOnce(String) + Send + 'static,
    ) -> Result<()> {
        let server = server.to_owned();
        let mut signing_in = super::underway::Underway::call(&self.0, async |target| {
            ops::mcp_auth::login(&target, server, scopes).await
        });
        while let Some(event) = signing_in.next().await {
            if let colossus_core::contracts::RunEvent::Notice(address) = event {
                show(address);
                break;
            }
        }
        signing_in.await.map(drop)
    }

    /// Returns the scopes that a server has granted, or `None` if nobody has signed in to it.
    #[cfg(feature = "mcp-oauth")]
    pub async fn signed_in(&self, server: &str) -> Result<Option<Vec<String>>> {
        Ok(ops::mcp_auth::status(&self.0, server.into()).await?.scopes)
    }

    /// Forgets the tokens for a server, as the action `mcp.auth`.
    #[cfg(feature = "mcp-oauth")]
    pub async fn sign_out(&self, server: &str) -> Result<()> {
        ops::mcp_auth::logout(&self.0, server.into())
            .await
            .map(drop)
    }
}
