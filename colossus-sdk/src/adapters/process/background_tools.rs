//! The tools `shell.output` and `shell.stop`.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::domain::ActionClass;
use colossus_core::gateway::Operation;
use schemars::JsonSchema;
use serde::Deserialize;

use super::runner::Runner;
use crate::base::{Tool, to_json};

const MAX_WAIT_MS: u64 = 600_000;

// A doc comment on these types or their fields is sent to the model, as part of the schema.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Output {
    /// Default: the latest.
    id: Option<u64>,
    /// Wait up to this long for more.
    wait_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// Default: the latest.
    id: Option<u64>,
}

pub(super) fn output(runner: Arc<Runner>) -> Tool {
    let stage = async move |arguments: Output| {
        Ok(Operation::new(arguments, async move |permit, call| {
            let Output { id, wait_ms } = permit.into_request();
            let command = runner.background.find(id, &call)?;
            let wait = Duration::from_millis(wait_ms.unwrap_or(0).min(MAX_WAIT_MS));
            let _ = tokio::time::timeout(wait, command.wait_for_news()).await;
            to_json(&command.read()?)
        }))
    };
    let description = "Read a background command's new output.";
    Tool::staged(
        ActionClass::Read,
        "shell.output",
        "shell.output",
        description,
        stage,
    )
}

pub(super) fn stop(runner: Arc<Runner>) -> Tool {
    let stage = async move |arguments: Stop| {
        Ok(Operation::new(arguments, async move |permit, call| {
            let command = runner.background.find(permit.into_request().id, &call)?;
            command.stop().await;
            to_json(&command.read()?)
        }))
    };
    // It takes back only what the session itself has started, and so needs no approval.
    Tool::staged(
        ActionClass::None,
        "shell.stop",
        "shell.stop",
        "Stop a background command.",
        stage,
    )
}
