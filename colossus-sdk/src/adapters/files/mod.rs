//! The file tools. Each resolves its path to a [`Target`] before the gateway decides, and then touches only that.

mod boundary;
mod change;
mod list;
mod patch;
mod read;
mod replace;
mod search;
mod target;
mod undo;
mod walk;
mod write;

use std::sync::Arc;

pub(crate) use boundary::Boundary;
#[cfg(all(feature = "shell", target_os = "linux"))]
pub(crate) use boundary::follow_links;
pub(crate) use change::file_hash;
use colossus_core::gateway::{Call, Operation};
pub(crate) use read::READ_WHOLE;
use target::Target;
pub(crate) use undo::reverse;

use super::{Offer, blocking};
use crate::compose::Group;
use crate::config::Mode;
use crate::{Error, ErrorKind, Result};

/// Under the 64 KiB that a model sees of a result, so that a tool's own note on how to go on is never cut.
const MAX_OUTPUT_BYTES: usize = 60 * 1024;

pub(super) fn tools(boundary: &Arc<Boundary>) -> Vec<Offer> {
    let offered = [
        read::tool,
        list::tool,
        search::tool,
        write::tool,
        replace::tool,
        patch::preview,
        patch::apply,
        patch::reverse,
    ];
    let whole = Offer { group: None, tool: read::whole(boundary.clone()), lacks: None, deferred: false };
    offered.iter().map(|tool| Offer::in_group(Group::Files, tool(boundary.clone()))).chain([whole]).collect()
}

/// Prepares a call that only looks at `path`.
async fn look(
    boundary: Arc<Boundary>,
    path: Option<String>,
    mode: Mode,
    body: impl FnOnce(Target, &Call) -> Result<String> + Send + 'static,
) -> Result<Operation> {
    let target = blocking(move || boundary.resolve(path.as_deref().unwrap_or("."), mode)).await?;
    let resource = target.resource();
    Ok(Operation::new(target, |permit, call| blocking(move || body(permit.into_request(), &call))).touching([resource]))
}

fn failed(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Tool, cause)
}
