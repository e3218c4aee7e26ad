//! The tool `mcp.call`.

use std::sync::{Arc, OnceLock};

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::{ActionClass, clip};
use colossus_core::gateway::{Call, Operation};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::connection::Connection;
use super::discovery::Freshness;
use super::listing::Listing;
use super::result;
use super::server::{Server, Servers};
use crate::base::Tool;

const NAME: &str = "mcp.call";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    server: String,
    tool: String,
    arguments: Option<Map<String, Value>>,
}

pub(super) fn tool(servers: Arc<Servers>) -> Tool {
    let description = "Call a tool of an MCP server.";
    let prepare = async move |arguments| prepare(&servers, arguments);
    Tool::staged(ActionClass::Network, NAME, NAME, description, prepare)
}

/// Prepares a call without reaching the server, so that a call which is denied starts nothing.
fn prepare(servers: &Servers, given: Arguments) -> Result<Operation> {
    let server = servers.get(&given.server)?;
    let tool = given.tool;
    if !server.allows(&tool) {
        let what = format!("does not have {tool:?} in its allowedTools");
        return Err(server.error(ErrorKind::Denied, what));
    }
    let resource = format!("mcp:{}/{tool}", server.name);
    let prepared = Arc::new(PreparedCall {
        server,
        tool,
        arguments: given.arguments.unwrap_or_default().into(),
        approved_schema: OnceLock::new(),
    });

    let previewed = prepared.clone();
    let operation = Operation::new(prepared, async |permit, call| {
        permit.into_request().carry_out(&call).await
    });
    Ok(operation
        .touching([resource])
        .reviewable(true)
        .expendable()
        .with_preview(async move { previewed.preview().await }))
}

struct PreparedCall {
    server: Arc<Server>,
    tool: String,
    arguments: Value,
    /// The hash of the tool's schema, as an approver was shown it.
    approved_schema: OnceLock<String>,
}

impl PreparedCall {
    async fn preview(&self) -> Result<String> {
        let (_, listing) = self.server.listing(Freshness::Fresh).await?;
        let tool = listing.check_call(&self.tool, &self.arguments)?;
        let hash = self
            .approved_schema
            .get_or_init(|| tool.schema_hash.clone());
        // As JSON, so that the server's text stays on one quoted line.
        let description = Value::from(clip(&tool.description, 500));
        Ok(format!(
            "server {name}: {endpoint}\n\
             tool {id:?}, schema sha256:{hash}\n\
             the server claims: {description}\n\
             {arguments:#}\n",
            name = self.server.name,
            endpoint = self.server.settings.endpoint(),
            id = tool.id,
            arguments = self.arguments,
        ))
    }

    async fn carry_out(&self, call: &Call) -> Result<String> {
        let server = &self.server;
        let cancellation = call.cancellation();
        let Some(listed) = cancellation.run_until_cancelled(self.listing()).await else {
            return Err(Error::new(ErrorKind::Cancelled, "the run was cancelled"));
        };
        let (connection, listing) = listed?;
        let tool = listing.check_call(&self.tool, &self.arguments)?;
        if let Some(approved) = self.approved_schema.get()
            && *approved != tool.schema_hash
        {
            let what = format!(
                "changed the schema of {} after the call was approved, so it was not made",
                self.tool
            );
            return Err(server.error(ErrorKind::Tool, what));
        }

        let parameters = json!({"name": self.tool, "arguments": self.arguments});
        let user = server.user_of(call);
        let answer = connection
            .exchange("tools/call", parameters, server.timeout(), Some(&user))
            .await;
        match answer.and_then(|answer| result::to_text(server, answer, call)) {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(error.with_remedy(
                "the call may or may not have taken effect, \
                 and is refused from now on until a person has settled it",
            )),
            text => text,
        }
    }

    /// Returns the server's tools, and asks for them again if this one is not among those known.
    async fn listing(&self) -> Result<(Arc<Connection>, Arc<Listing>)> {
        let (connection, listing) = self.server.listing(Freshness::Cached).await?;
        if listing.has(&self.tool) {
            return Ok((connection, listing));
        }
        self.server.listing(Freshness::Fresh).await
    }
}
