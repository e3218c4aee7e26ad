//! Where built-in tools work.

use std::path::{Path, PathBuf};

use crate::config::Sandbox;

/// Where built-in tools work, and within which bounds.
#[allow(dead_code, reason = "which fields are read depends on the features")]
pub(crate) struct Place<'a> {
    pub workspace: &'a Path,
    pub sandbox: &'a Sandbox,
    /// The rules of `access.paths.deny`.
    pub deny: &'a [String],
    /// The home and the state, which no tool may touch.
    pub private: &'a [PathBuf],
    /// Where isolated commands keep their own home.
    pub scratch: Option<PathBuf>,
    /// The folder that holds every caller's own, if the workspace is one of those.
    pub all_callers: Option<&'a Path>,
    #[cfg(feature = "files")]
    pub env_files: std::sync::Arc<super::env_files::EnvFiles>,
}
