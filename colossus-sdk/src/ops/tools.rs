//! Operations that list tools, and call them without a model.

use colossus_core::contracts::Result;
use serde_json::{Value, json};

use super::replies::ToolText;
use crate::call::{Local, operations};
use crate::compose::ToolAccess;

operations!(
    /// Lists the tools that the caller's models are offered.
    #[operation("tools.list", Owner, Read)]
    async fn list(
        local: &Local,
        /// Lists the hidden ones too.
        #[serde(default)]
        all: bool,
    ) -> Result<Vec<ToolAccess>> {
        let mut tools = local.effective().tools;
        tools.retain(|tool| all || tool.visible);
        Ok(tools)
    }

    /// Calls a tool. The call is checked, approved and recorded like a model's.
    #[operation("tools.call", Owner, Act)]
    async fn call(local: &Local, name: String, arguments: Value) -> Result<ToolText> {
        let output = local
            .agent
            .control()
            .call_tool(name, arguments.to_string())
            .await?;
        Ok(output.into())
    }

    /// Sends a message through the gateway and back.
    #[operation("echo", Owner, Act)]
    async fn echo(local: &Local, message: String) -> Result<ToolText> {
        Self::call(local, "echo".into(), json!({"message": message})).await
    }
);

/// Calls a built-in tool whose result is the JSON of a `T`.
#[cfg(any(feature = "shell", feature = "network", feature = "search"))]
pub(super) async fn call_for_json<T: serde::de::DeserializeOwned>(
    local: &Local,
    tool: &str,
    arguments: impl serde::Serialize,
) -> Result<T> {
    let output = local
        .agent
        .control()
        .call_tool(tool.into(), crate::base::to_json(&arguments)?)
        .await?;
    parse_result(tool, &output.text)
}

/// Reads the result of a built-in tool as a `T`.
#[cfg(any(feature = "shell", feature = "network", feature = "search"))]
pub(super) fn parse_result<T: serde::de::DeserializeOwned>(tool: &str, text: &str) -> Result<T> {
    use colossus_core::contracts::{Error, ErrorKind};

    serde_json::from_str(text).map_err(|cause| {
        let message = format!("{tool} ran, but its result cannot be read");
        Error::new(ErrorKind::Tool, message).with_source(cause)
    })
}
