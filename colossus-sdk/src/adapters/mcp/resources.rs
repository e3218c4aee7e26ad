//! A server's resources, and the tools `mcp.resources` and `mcp.read`.

use std::sync::Arc;

use colossus_core::contracts::{ErrorKind, Result};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::{Call, Operation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::result::block_text;
use super::server::{Server, Servers};
use crate::base::{Tool, to_json};

const LIST: &str = "mcp.resources";
const READ: &str = "mcp.read";
pub(super) const TOOLS: [&str; 2] = [LIST, READ];

/// Something that a server offers to read. None of its description is trusted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct McpResource {
    /// Its URI. That of a template has `{NAME}` where a value goes.
    #[serde(alias = "uriTemplate")]
    pub uri: String,
    /// What the server calls it.
    #[serde(default)]
    pub name: String,
    /// What it is said to hold.
    pub description: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListArguments {
    server: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArguments {
    server: String,
    uri: String,
}

pub(super) fn list_tool(servers: Arc<Servers>) -> Tool {
    let prepare = async move |ListArguments { server }| {
        let operation = Operation::new(servers.get(&server)?, async |permit, _| {
            to_json(&permit.into_request().resources().await?)
        });
        Ok(operation.touching([format!("mcp:{server}")]))
    };
    Tool::staged(
        ActionClass::Read,
        LIST,
        LIST,
        "List the resources of an MCP server.",
        prepare,
    )
}

/// The model chooses the URI, which can carry data out. So a read has the class of a call.
pub(super) fn read_tool(servers: Arc<Servers>) -> Tool {
    let prepare = async move |ReadArguments { server, uri }| {
        let server = servers.get(&server)?;
        if !server.allows_resource(&uri) {
            return Err(server.error(
                ErrorKind::Denied,
                format!("does not have {uri:?} in its allowedResources"),
            ));
        }
        let resource = format!("mcp:{}/{uri}", server.name);
        let operation = Operation::new(server, async move |permit, call| {
            permit.into_request().read_resource(&uri, &call).await
        });
        Ok(operation
            .touching([resource])
            .reviewable(true)
            .idempotent()
            .expendable())
    };
    Tool::staged(
        ActionClass::Network,
        READ,
        READ,
        "Read a resource of an MCP server.",
        prepare,
    )
}

impl Server {
    /// Asks for the resources and the templates that `allowedResources` admits.
    pub async fn resources(&self) -> Result<Vec<McpResource>> {
        let connection = self.connection().await?;
        if !connection.offers("resources") {
            return Ok(Vec::new());
        }
        let is_allowed = |entry: &Value| {
            McpResource::deserialize(entry)
                .is_ok_and(|resource| self.allows_resource(&resource.uri))
        };
        let fixed = self
            .fetch_all(&connection, "resources/list", "resources", is_allowed)
            .await?;
        // Many servers that have resources do not know this request.
        let templates = self
            .fetch_all(
                &connection,
                "resources/templates/list",
                "resourceTemplates",
                is_allowed,
            )
            .await
            .unwrap_or_default();
        let entries = fixed.entries.into_iter().chain(templates.entries);
        Ok(entries
            .filter_map(|entry| serde_json::from_value(entry).ok())
            .collect())
    }

    /// Returns a resource's text, and attaches its images and files to the call.
    async fn read_resource(&self, uri: &str, call: &Call) -> Result<String> {
        let connection = self.connection().await?;
        let result = connection
            .read(
                "resources/read",
                json!({"uri": uri}),
                self.timeout(),
                Some(&self.user_of(call)),
            )
            .await?;
        let contents = result["contents"].as_array().into_iter().flatten();
        let parts: Vec<_> = (1..)
            .zip(contents)
            .map(|(number, resource)| {
                block_text(
                    &json!({"type": "resource", "resource": resource}),
                    number,
                    !call.is_for_program(),
                    call,
                )
            })
            .collect();
        Ok(parts.join("\n"))
    }
}
