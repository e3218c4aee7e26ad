//! The list of the tools that run commands.

use std::sync::Arc;

use super::runner::Runner;
use super::{background_tools, git, shell};
use crate::adapters::Offer;
use crate::base::Group;

/// The `shell.*` and the `git.*` tools.
pub(crate) fn tools(runner: &Arc<Runner>) -> Vec<Offer> {
    [
        shell::tool,
        git::status,
        git::diff,
        git::show,
        background_tools::output,
        background_tools::stop,
    ]
    .iter()
    .map(|make_tool| Offer::in_group(Group::Shell, make_tool(runner.clone())))
    .collect()
}
