//! Operations on MCP servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::domain::ActionClass;

use serde_json::{Value, json};

use super::replies::ToolText;
use super::tools::call_for_json;
use crate::adapters::mcp::{McpPrompt, McpResource, McpTool, McpTools, Server};
use crate::base::{Check, Report, invalid};
use crate::call::{Local, operations};
use crate::compose::McpServerInfo;

operations!(
    /// Lists the MCP servers, and starts none.
    #[operation("mcp.servers", Owner, Read)]
    async fn list_servers(local: &Local) -> Result<Vec<McpServerInfo>> {
        Ok(local.profiles().mcp_servers)
    }

    /// Asks a server for its tools, and says which were left out and why.
    #[operation("mcp.inspect", Owner, Act)]
    async fn inspect(local: &Local, server: String) -> Result<McpTools> {
        let server = local.setup.servers.get(&server)?;
        let resource = format!("mcp:{}", server.name);
        let listing = async move { server.tools().await };
        local
            .perform("mcp.tools", ActionClass::Read, resource, listing)
            .await
    }

    /// Asks a server for its tools, as the action `mcp.tools`.
    #[operation("mcp.tools", Owner, Act)]
    async fn tools(local: &Local, server: String) -> Result<Vec<McpTool>> {
        Ok(Self::inspect(local, server).await?.tools)
    }

    /// Calls a server's tool, as the action `mcp.call`.
    #[operation("mcp.call", Owner, Act)]
    async fn call(
        local: &Local,
        server: String,
        tool: String,
        arguments: Value,
    ) -> Result<ToolText> {
        let arguments = json!({"server": server, "tool": tool, "arguments": arguments});
        let output = local
            .agent
            .control()
            .call_tool("mcp.call".into(), arguments.to_string())
            .await?;
        Ok(output.into())
    }

    /// Asks a server for its resources and its templates, as the action `mcp.resources`.
    #[operation("mcp.resources", Owner, Act)]
    async fn resources(local: &Local, server: String) -> Result<Vec<McpResource>> {
        call_for_json(local, "mcp.resources", json!({"server": server})).await
    }

    /// Reads a server's resource, as the action `mcp.read`.
    #[operation("mcp.read", Owner, Act)]
    async fn read(local: &Local, server: String, uri: String) -> Result<ToolText> {
        let arguments = json!({"server": server, "uri": uri}).to_string();
        let control = local.agent.control();
        let output = control.call_tool("mcp.read".into(), arguments).await?;
        Ok(output.into())
    }

    /// Asks a server for its prompts, as the action `mcp.prompts`.
    #[operation("mcp.prompts", Owner, Act)]
    async fn prompts(local: &Local, server: String) -> Result<Vec<McpPrompt>> {
        use_prompts(local, &server, async |server| server.prompts().await).await
    }

    /// Has a server fill in one of its prompts, as the action `mcp.prompts`.
    #[operation("mcp.prompt", Owner, Act)]
    async fn prompt(
        local: &Local,
        server: String,
        name: String,
        #[serde(default)] arguments: BTreeMap<String, String>,
    ) -> Result<ToolText> {
        let fill_in = async move |server: Arc<Server>| server.prompt(&name, arguments).await;
        let output = use_prompts(local, &server, fill_in).await?;
        Ok(output.into())
    }

    /// Asks a server for the values of a prompt's argument, as the action `mcp.prompts`.
    #[operation("mcp.complete", Owner, Act)]
    async fn complete(
        local: &Local,
        server: String,
        prompt: String,
        argument: String,
        /// What has been typed of the value.
        #[serde(default)]
        start: String,
    ) -> Result<Vec<String>> {
        let ask =
            async move |server: Arc<Server>| server.complete(&prompt, &argument, &start).await;
        use_prompts(local, &server, ask).await
    }

    /// Starts or reaches a server, and checks its tools against `allowedTools`.
    #[operation("mcp.doctor", Owner, Act)]
    async fn check(local: &Local, server: String) -> Result<Report> {
        let allowed = local
            .setup
            .servers
            .get(&server)?
            .settings
            .allowed_tools
            .clone();
        let McpTools {
            tools,
            mut warnings,
            ..
        } = match Self::inspect(local, server).await {
            Ok(listed) => listed,
            Err(error) => return Ok(Report::new(vec![Check::new("connection", Err(error))])),
        };
        for name in allowed {
            if !name.ends_with('*') && !tools.iter().any(|tool| tool.id == name) {
                warnings.push(format!(
                    "allowedTools lists {name}, which the server does not offer"
                ));
            }
        }
        let usable = format!("{} tools may be used", tools.len());
        let mut checks = vec![Check::new("connection", Ok(usable))];
        checks.extend(
            warnings
                .into_iter()
                .map(|warning| Check::new("tools", Err(invalid(warning)))),
        );
        Ok(Report::new(checks))
    }
);

/// Does work on a server's prompts, as one effect.
pub(super) async fn use_prompts<T, F>(
    local: &Local,
    server: &str,
    work: impl FnOnce(Arc<Server>) -> F,
) -> Result<T>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let working = work(local.setup.servers.get(server)?);
    local
        .perform(
            "mcp.prompts",
            ActionClass::Read,
            format!("mcp:{server}"),
            working,
        )
        .await
}
