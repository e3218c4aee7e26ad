//! How a tool, such as `tool.search`, offers the model further tools.

use super::{Call, EffectContext};
use crate::contracts::{Event, FoundTool, ToolSpec};

impl EffectContext {
    /// Returns the found tool with this name, if the name only stands for another tool.
    pub(crate) fn alias(&self, name: &str) -> Option<FoundTool> {
        let ledger = self.ledger();
        let found = ledger.found_tool(name)?;
        // A later run of the session may have a tool of its own with that name.
        let is_alias = found.via.is_some() && self.tools().spec(name).is_none();
        is_alias.then(|| found.clone())
    }
}

impl Call {
    /// Returns the tools that the caller's models may use, but are not in the prompt until found.
    pub fn deferred_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.context.tools().deferred(self.caller())
    }

    /// Whether a policy reviews output. It could not review tools that are offered beside that.
    pub fn is_reviewed(&self) -> bool {
        self.context.gateway.holds_output()
    }

    /// Whether the caller's models may use this tool.
    pub fn may_use(&self, tool: &str) -> bool {
        let access = &self.context.gateway.access;
        let entry = self.context.tools().find(tool);
        entry.is_some_and(|entry| entry.why_hidden(access, self.caller()).is_none())
    }

    /// Whether `substitute` exists, and the caller and the access rules would let `tool`, which it
    /// stands in for, be used.
    pub fn may_stand_in(&self, tool: &str, substitute: &str) -> bool {
        let gateway = &self.context.gateway;
        gateway.catalog.find(substitute).is_some()
            && self.caller().has_tool(tool)
            && gateway.access.hides(tool).is_none()
    }

    /// Offers these from the next turn on. That grants nothing, since each call is decided as a
    /// call of its target.
    pub fn offer(&self, mut tools: Vec<FoundTool>) {
        let redactor = self.redactor();
        for tool in &mut tools {
            let description = std::mem::take(&mut tool.spec.description);
            tool.spec.description = redactor.redact_owned(description);
            redactor.redact_json(&mut tool.spec.schema);
        }
        tools.retain(|tool| {
            let is_name_taken =
                tool.via.is_some() && self.context.tools().spec(&tool.spec.name).is_some();
            let is_offered = self.context.ledger().found.contains(tool);
            self.may_use(tool.target()) && !is_name_taken && !is_offered
        });
        if self.run().is_some() && !tools.is_empty() {
            self.context.record(&Event::ToolsFound(tools));
        }
    }
}
