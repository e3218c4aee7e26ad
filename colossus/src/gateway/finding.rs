//! How a tool puts other tools before the model.

use super::Call;
use crate::contracts::{Event, FoundTool, ToolSpec};

impl Call {
    /// The tools that the caller's models may use, and that are not in the prompt until found.
    pub fn deferred_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.frame.gateway.catalog.usable(&self.frame.gateway.access, self.caller(), true)
    }

    /// Whether a policy reviews output, which it could not do for what is offered beside that.
    pub fn is_reviewed(&self) -> bool {
        self.frame.gateway.holds_output()
    }

    pub fn may_use(&self, tool: &str) -> bool {
        let gateway = &self.frame.gateway;
        gateway.catalog.find(tool).is_some_and(|entry| entry.hidden(&gateway.access, self.caller()).is_none())
    }

    /// Whether `twin` exists, and the caller and the access rules would let `tool`, which it stands in for, be used.
    pub fn may_stand_in(&self, tool: &str, twin: &str) -> bool {
        let gateway = &self.frame.gateway;
        gateway.catalog.find(twin).is_some() && self.caller().has_tool(tool) && gateway.access.hides(tool).is_none()
    }

    /// Offers these from the next turn on. That grants nothing: each call is decided as its target's.
    pub fn offer(&self, mut tools: Vec<FoundTool>) {
        for tool in &mut tools {
            tool.spec.description = self.redactor().redact_owned(std::mem::take(&mut tool.spec.description));
            self.redactor().redact_json(&mut tool.spec.schema);
        }
        let is_taken =
            |tool: &FoundTool| tool.via.is_some() && self.frame.gateway.catalog.find(&tool.spec.name).is_some();
        tools
            .retain(|tool| self.may_use(tool.target()) && !is_taken(tool) && !self.frame.ledger().found.contains(tool));
        if self.run().is_some() && !tools.is_empty() {
            self.frame.record(&Event::ToolsFound(tools));
        }
    }
}
