//! Runs an adapter's or a host's code within its time, and survives its panic.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::contracts::{EffectRequest, Error, ErrorKind, Result};

/// How long a change may take to finish once its run is stopped, before its outcome counts as
/// unknown.
pub(super) const CANCEL_GRACE: Duration = Duration::from_secs(30);
/// How long a change may take to finish once its own time limit has passed, and a review of its
/// result once the run is stopped.
pub(super) const SHORT_GRACE: Duration = Duration::from_secs(2);

/// Cancels an effect once `limit` has passed. `cancel` is the effect's own token, which its adapter
/// watches too.
pub(super) async fn within_time_limit<T>(
    running: impl Future<Output = Result<T>>,
    request: &EffectRequest,
    cancel: &CancellationToken,
    limit: Option<Duration>,
) -> Result<T> {
    let mut running = pin!(running);
    let Some(limit) = limit else {
        return running.await;
    };
    if let Ok(outcome) = tokio::time::timeout(limit, &mut running).await {
        return outcome;
    }

    cancel.cancel();
    match running.await {
        Err(error) if error.kind() == ErrorKind::Cancelled => {
            let action = &request.action;
            let cause = format!("policy allows {action} only {} ms", limit.as_millis());
            Err(Error::new(ErrorKind::Timeout, cause))
        }
        outcome => outcome,
    }
}

/// Runs an effect until it is cancelled. One that is safe to repeat is then dropped. Any other gets
/// some time to finish, after which its outcome is unknown.
pub(super) async fn until_cancelled<T>(
    running: impl Future<Output = Result<T>>,
    request: &EffectRequest,
    cancel: &CancellationToken,
    whole_run: &CancellationToken,
) -> Result<T> {
    let mut running = pin!(running);
    if cancel.is_cancelled() {
        return Err(cancelled());
    }
    if let Some(outcome) = cancel.run_until_cancelled(&mut running).await {
        return outcome;
    }
    if request.class.is_repeatable() {
        return Err(cancelled());
    }

    let grace = if whole_run.is_cancelled() {
        CANCEL_GRACE
    } else {
        SHORT_GRACE
    };
    if let Ok(outcome) = tokio::time::timeout(grace, running).await {
        return outcome;
    }
    let cause = format!("{} was cancelled while it was running", request.action);
    Err(Error::new(ErrorKind::OutcomeUnknown, cause))
}

/// Runs some work until a short time after it is cancelled, even if that was before it began.
pub(super) async fn until_just_after_cancelled<T>(
    running: impl Future<Output = Result<T>>,
    cancel: &CancellationToken,
) -> Result<T> {
    let mut running = pin!(running);
    if let Some(outcome) = cancel.run_until_cancelled(&mut running).await {
        return outcome;
    }
    let outcome = tokio::time::timeout(SHORT_GRACE, running).await;
    outcome.unwrap_or_else(|_| Err(cancelled()))
}

/// Turns a panic in the host's code into an error of that one call.
pub(super) async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let panic = match AssertUnwindSafe(work).catch_unwind().await {
        Ok(outcome) => return outcome,
        Err(panic) => panic,
    };
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    let message = formatted.or(literal).unwrap_or("no message");
    let cause = format!("the host's code panicked part-way: {message}");
    Err(Error::new(ErrorKind::Tool, cause))
}

/// The error of work that was stopped because its run was cancelled.
pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was cancelled")
}
