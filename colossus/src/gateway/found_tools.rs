//! How a tool, such as `tool.search`, offers the model further tools.

use serde_json::{Value, json};

use super::arguments::mended;
use super::{Call, EffectContext};
use crate::contracts::{CALL_TOOL, provider_name};
use crate::contracts::{Event, FoundTool, ToolSpec};

/// The weight of a request above which found tools stay out of the list of tools. Providers cache
/// that list first, so a change to it has the whole conversation paid for again.
const MAX_WEIGHT_TO_LIST: u64 = 32 << 10;

/// A model's call, as the gateway is to make it.
pub(crate) struct MeantCall {
    pub tool: String,
    /// The arguments, unless the call is just as the model wrote it.
    pub arguments: Option<String>,
}

impl EffectContext {
    /// Works out which tool of the catalogue a model's call is for, and with which arguments.
    pub(crate) fn meant_call(&self, tool: &str, arguments: &str) -> MeantCall {
        let forwarded = self.forwarded_call(tool, arguments);
        let (name, written) = match &forwarded {
            Some((name, arguments)) => (name.as_str(), arguments.as_str()),
            None => (tool, arguments),
        };

        let alias = self.alias(name);
        let spec = alias
            .as_ref()
            .map(|alias| &alias.spec)
            .or(self.tools().spec(name));
        let mut changed = spec.and_then(|spec| mended(written, &spec.schema));
        if let Some(alias) = &alias {
            changed = Some(alias.arguments(changed.as_deref().unwrap_or(written)));
        }
        MeantCall {
            tool: alias.as_ref().map_or(name, FoundTool::target).into(),
            arguments: changed.or(forwarded.map(|(_, arguments)| arguments)),
        }
    }

    /// Returns the found tool that a call of [`CALL_TOOL`] names, with its arguments.
    fn forwarded_call(&self, tool: &str, arguments: &str) -> Option<(String, String)> {
        if tool != CALL_TOOL {
            return None;
        }
        let call: Value = serde_json::from_str(arguments).ok()?;
        let found = self
            .ledger()
            .found_tool(call["name"].as_str()?)?
            .spec
            .name
            .clone();
        let arguments = match &call["arguments"] {
            Value::Null => "{}".into(),
            Value::String(json) => json.clone(),
            object => object.to_string(),
        };
        Some((found, arguments))
    }

    /// Returns the found tool with this name, if the name only stands for another tool.
    fn alias(&self, name: &str) -> Option<FoundTool> {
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
    ///
    /// Returns what to tell the model of them. That is nothing if they join its list of tools.
    pub fn offer(&self, mut tools: Vec<FoundTool>) -> String {
        let is_long = self.context.ledger().request_weight > MAX_WEIGHT_TO_LIST;
        let can_forward = self.may_use(CALL_TOOL) && self.context.agent_has(CALL_TOOL);
        let redactor = self.redactor();
        for tool in &mut tools {
            let description = std::mem::take(&mut tool.spec.description);
            tool.spec.description = redactor.redact_owned(description);
            redactor.redact_json(&mut tool.spec.schema);
            let ledger = self.context.ledger();
            let earlier = ledger.found_tool(&tool.spec.name);
            let is_listed = earlier.is_some_and(|earlier| !earlier.is_unlisted);
            tool.is_unlisted = is_long && can_forward && !is_listed;
        }
        tools.retain(|tool| {
            let is_name_taken =
                tool.via.is_some() && self.context.tools().spec(&tool.spec.name).is_some();
            self.may_use(tool.target()) && !is_name_taken
        });
        let told = describe_unlisted(&tools);

        tools.retain(|tool| !self.context.ledger().found.contains(tool));
        if self.run().is_some() && !tools.is_empty() {
            self.context.record(&Event::ToolsFound(tools));
        }
        told
    }
}

/// Gives the schemas of the tools that a model will not have in its list.
fn describe_unlisted(tools: &[FoundTool]) -> String {
    let mut text = String::new();
    for FoundTool { spec, .. } in tools.iter().filter(|tool| tool.is_unlisted) {
        let name = provider_name(&spec.name);
        let described =
            json!({"name": name, "description": spec.description, "schema": spec.schema});
        text += &format!("{described}\n");
    }
    if !text.is_empty() {
        text += &format!("[call these through {}]\n", provider_name(CALL_TOOL));
    }
    text
}
