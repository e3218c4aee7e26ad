//! The tools that one request offers, and whether the model must use one.

use serde_json::Value;

use super::output::Output;
use crate::agent::state::{ANSWER_TOOL, OpenRun};
use crate::contracts::{FoundTool, ModelSettings, ToolChoice, ToolSpec};
use crate::gateway::EffectContext;
use crate::ports::Route;

/// What a request offers the model to call, and to answer with.
pub(super) struct Offer<'a> {
    pub tools: Vec<&'a ToolSpec>,
    /// The answer's schema, if the provider takes that itself. Otherwise it is one of the tools.
    pub output_schema: Option<&'a Value>,
}

impl<'a> Offer<'a> {
    /// `names` are the tools that the run started with, and `found` those it has found since.
    pub fn new(
        context: &'a EffectContext,
        route: &Route,
        names: &[String],
        found: &'a [FoundTool],
        output: Option<&'a Output>,
    ) -> Self {
        let known = context.tools();
        let mut tools = Vec::new();
        if route.takes_tools {
            let agents_own = names.iter().filter(|name| context.agent_has(name));
            tools.extend(agents_own.filter_map(|name| known.spec(name)));
            let is_new = |tool: &&FoundTool| {
                let is_name_taken = match tool.via {
                    Some(_) => known.spec(&tool.spec.name).is_some(),
                    None => names.contains(&tool.spec.name),
                };
                !tool.is_unlisted
                    && !is_name_taken
                    && known.spec(tool.target()).is_some()
                    && context.agent_has(tool.target())
            };
            tools.extend(found.iter().filter(is_new).map(|tool| &tool.spec));
        }

        let mut output_schema = None;
        if let Some(Output { tool, .. }) = output {
            if route
                .provider
                .takes_output_schema(&tool.schema, !tools.is_empty())
            {
                output_schema = Some(&tool.schema);
            } else if route.takes_tools {
                tools.push(tool);
            }
        }
        Self {
            tools,
            output_schema,
        }
    }

    /// Returns a run's settings, with the tool choice that holds for its next turn.
    pub fn settings_for(&self, run: &OpenRun) -> ModelSettings {
        let mut settings = run.start.origin.terms.model_settings.clone();
        let answers_by_tool = self
            .tools
            .last()
            .is_some_and(|tool| tool.name == ANSWER_TOOL)
            && run.start.output_schema.is_some();
        settings.tool_choice = match settings.tool_choice {
            _ if self.tools.is_empty() => None,
            Some(ToolChoice::None) if answers_by_tool => {
                Some(ToolChoice::First(ANSWER_TOOL.into()))
            }
            Some(ToolChoice::None) => Some(ToolChoice::None),
            Some(ToolChoice::First(name)) if !self.tools.iter().any(|tool| tool.name == name) => {
                None
            }
            // A model that ignores the demand and answers in words ends the run as usual.
            demand if !run.has_called => demand,
            _ => None,
        };
        settings
    }
}
