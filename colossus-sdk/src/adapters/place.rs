//! Where built-in tools work.

use std::path::{Path, PathBuf};

use crate::config::Sandbox;
use crate::home::Links;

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
    pub options: PlaceOptions,
    #[cfg(feature = "files")]
    pub env_files: std::sync::Arc<super::env_files::EnvFiles>,
}

/// What tools get beyond the document's grants. The default is nothing.
#[derive(Clone, Default)]
#[allow(dead_code, reason = "which fields are read depends on the features")]
pub(crate) struct PlaceOptions {
    /// The top of the repository around the workspace, which tools may read.
    pub repository: Option<PathBuf>,
    /// How the `AGENTS.md` of a subfolder is read, if it is.
    pub instruction_links: Option<Links>,
    /// True if `/tmp` is, for file tools too, the one that isolated commands have.
    pub shares_tmp: bool,
    /// True if a command may ask a person for more than the sandbox grants.
    pub may_widen: bool,
}
