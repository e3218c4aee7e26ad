//! The checks that decide whether a goal is reached.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;

use crate::contracts::{Error, GoalId, GoalInfo, Result};
use crate::gateway::{Asker, Call, EffectContext};

/// What a check found: `Ok` if the goal is reached, and otherwise why it is not.
pub(super) type CheckOutcome = Result<(), String>;

/// A host's own check of a goal. It says why the goal is not reached, if it is not.
pub type HostCheck = Arc<dyn Fn(GoalInfo) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// What `shell.run` returns.
#[derive(Deserialize)]
struct CommandOutput {
    exit_code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Runs a goal's command through the gateway. The goal is reached if it exits with 0. Fails if the
/// command could not run, or waits for an approval.
pub(super) async fn run_command(
    context: &Arc<EffectContext>,
    goal: GoalId,
    line: &str,
) -> Result<CheckOutcome> {
    if let Some(unanswered) = context.ledger().deferred().first() {
        return Err(unanswered.waiting());
    }
    let call = Call::new(
        context,
        Some((format!("goal:{goal}"), context.stream.version())),
    );
    let arguments = json!({"command": line}).to_string();
    let output = call
        .dispatch(Asker::Check, "shell.run", &arguments)
        .await
        .map_err(|error| {
            let cause = format!("the goal's check could not run: {}", error.message());
            Error::new(error.kind(), cause)
                .with_remedy("allow or approve shell.run, then resume the goal")
        })?;

    let Ok(CommandOutput {
        exit_code,
        stdout,
        stderr,
    }) = serde_json::from_str(&output)
    else {
        return Ok(Err(output));
    };
    let ending = match exit_code {
        Some(0) => return Ok(Ok(())),
        Some(code) => format!("exited with {code}"),
        None => "was stopped".into(),
    };
    Ok(Err(format!("`{line}` {ending}\n{stdout}{stderr}")))
}
