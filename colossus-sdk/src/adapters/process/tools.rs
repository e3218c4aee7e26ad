//! The list of the tools that run commands.

use std::sync::Arc;

use super::runner::Runner;
use super::{git, shell};
use crate::adapters::Offer;
use crate::base::Group;

/// `shell.run` and the `git.*` tools.
pub(crate) fn tools(runner: &Arc<Runner>) -> Vec<Offer> {
    [shell::tool, git::status, git::diff, git::show]
        .iter()
        .map(|make_tool| Offer::in_group(Group::Shell, make_tool(runner.clone())))
        .collect()
}
