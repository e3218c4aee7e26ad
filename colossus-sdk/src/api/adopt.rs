//! Takes over the state that a folder had before it was renamed.

use std::path::PathBuf;

use colossus_core::contracts::Result;

use super::open::Open;
use crate::base::{blocking, invalid};
use crate::home::{Home, Partition, canonical_workspace};
use crate::platform::RealPath;

impl Open {
    /// Has a renamed workspace use the state that it had in the home under its earlier path, and
    /// returns that path. `from` names the path, if it is not the latest that the home knows.
    ///
    /// It fails with `Conflict` if the workspace has a state of its own by now, unless `replace`
    /// is true. That state is kept, and adopting from the workspace's own path brings it back.
    pub async fn adopt_state(self, from: Option<PathBuf>, replace: bool) -> Result<PathBuf> {
        let options = self.options;
        blocking(move || {
            let workspace = canonical_workspace(&options.workspace)?;
            let home = Home::locate(options.home).checked()?;
            let from = from.map(|path| real_path(&path)).transpose()?;
            Partition::of(&home, &workspace, &options.caller)?.adopt(from.as_deref(), replace)
        })
        .await
    }
}

/// Resolves as much of a path as still exists.
fn real_path(path: &std::path::Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)
        .map_err(|cause| invalid("the earlier path is empty").with_source(cause))?;
    let resolved = absolute.ancestors().find_map(|start| {
        Some(
            start
                .real_path()
                .ok()?
                .join(absolute.strip_prefix(start).ok()?),
        )
    });
    Ok(resolved
        .as_ref()
        .unwrap_or(&absolute)
        .components()
        .collect())
}
