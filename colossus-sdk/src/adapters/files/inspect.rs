//! What the tools that only read or list files have in common.

use std::sync::Arc;

use colossus_core::contracts::Result;
use colossus_core::gateway::{Call, Operation};

use super::boundary::Boundary;
use super::target::Target;
use crate::base::blocking;
use crate::config::Mode;

/// The most that one call shows a model. It is under the 64 KiB that a model sees of a result, so
/// a tool's closing note on how to go on is never cut.
pub(super) const MAX_OUTPUT_BYTES: usize = 60 * 1024;

/// Prepares an operation that reads `path`, or the workspace if there is none.
///
/// `body` runs on a blocking thread once the call is permitted. Preparing fails if the boundary
/// does not allow `mode` for the path.
pub(super) async fn operation(
    boundary: Arc<Boundary>,
    caller: String,
    path: Option<String>,
    mode: Mode,
    body: impl FnOnce(Target, &Call) -> Result<String> + Send + 'static,
) -> Result<Operation> {
    let target =
        blocking(move || boundary.resolve_for(&caller, path.as_deref().unwrap_or("."), mode))
            .await?;
    let resource = target.resource();
    let operation = Operation::new(target, |permit, call| {
        blocking(move || {
            let target = permit.into_request();
            target.tell_instructions(&call);
            body(target, &call)
        })
    });
    Ok(operation.touching([resource]))
}
