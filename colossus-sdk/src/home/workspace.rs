//! Finds the folder of a workspace.

use std::path::{Path, PathBuf};

use colossus_core::contracts::Result;

use crate::base::invalid;
use crate::platform::RealPath;

/// The real path of a workspace. It fails unless that is a folder.
pub(crate) fn canonical_workspace(given: &Path) -> Result<PathBuf> {
    let unusable = || {
        invalid(format!(
            "the workspace {} cannot be opened",
            given.display()
        ))
        .with_remedy("name a folder that exists")
    };
    let workspace = given
        .real_path()
        .map_err(|cause| unusable().with_source(cause))?;
    if workspace.is_dir() {
        Ok(workspace)
    } else {
        Err(unusable())
    }
}
