//! A tool that a workspace can offer.

use crate::base::{Group, Tool};

/// A built-in tool or an extension's, with the conditions under which models see it.
pub(crate) struct Offer {
    /// A tool without a group is only for host tools to use.
    pub group: Option<Group>,
    pub tool: Tool,
    /// The missing prerequisite that keeps the tool hidden, if there is one.
    pub lacks: Option<&'static str>,
    /// Whether the tool stays out of the prompt until a model searches for it.
    pub deferred: bool,
}

impl Offer {
    /// Offers a tool wherever its group is wanted.
    pub fn in_group(group: Group, tool: Tool) -> Self {
        Self {
            group: Some(group),
            tool,
            lacks: None,
            deferred: false,
        }
    }

    /// Offers the tool of an extension, which no host needs to ask for by its group.
    pub fn extension(tool: Tool, lacks: Option<&'static str>) -> Self {
        Self {
            lacks,
            ..Self::in_group(Group::Configured, tool)
        }
    }
}
