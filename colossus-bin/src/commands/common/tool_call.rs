//! Calls one tool through the gateway, with no model.

use colossus_sdk::{ApprovalMode, Colossus, Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::args::Global;
use crate::interrupts::Interrupts;

/// Opens the workspace, calls a tool, and returns its text.
pub async fn call_tool(global: &Global, tool: &str, arguments: impl Serialize) -> Result<String> {
    let colossus = global.open_for_tools(ApprovalMode::Deny).await?;
    until_interrupted(&colossus, colossus.call_tool(tool, arguments)).await
}

/// Awaits work. An interrupt shuts the runtime down, waits for that to be recorded, and fails.
pub async fn until_interrupted<T>(
    colossus: &Colossus,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut interrupts = Interrupts::listen();
    tokio::select! {
        outcome = work => return outcome,
        () = interrupts.next() => {}
    }
    colossus.clone().shutdown().await;
    Err(Error::new(ErrorKind::Cancelled, "cancelled"))
}

/// Reads a result that is JSON.
pub fn parse_result<T: DeserializeOwned>(result: &str) -> Result<T> {
    serde_json::from_str(result).map_err(|cause| {
        Error::new(ErrorKind::Tool, "the result cannot be read").with_source(cause)
    })
}
