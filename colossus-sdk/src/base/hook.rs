//! The host's own code around prompts, tools and answers.

use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, HookPoint, Result, ToolResult};

use colossus_core::gateway::{self, HookDecision, ToolUse};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use serde_json::Value;

use super::cx::Cx;
use super::tool::ToolError;

/// A function of the host that sees a prompt, a tool call or an answer, and allows, refuses or
/// rewrites it. `docs/run-terms.md` has examples.
///
/// A hook that fails or panics counts as one that refuses. Its name is what the journal and the
/// model are told of it.
///
/// ```
/// # use colossus_sdk::{Hook, HookDecision};
/// let limit = Hook::before_tool("refund-limit", async |call, _| {
///     if call.arguments["cents"].as_u64() > Some(10_000) {
///         return Ok(HookDecision::Refuse("refunds over $100 go to a person".into()));
///     }
///     Ok(HookDecision::Allow)
/// })
/// .only_for(["orders.refund"]);
/// ```
#[derive(Clone)]
pub struct Hook {
    pub(crate) name: String,
    /// The tools that it runs for. `None` stands for all.
    pub(crate) only_for: Option<Vec<String>>,
    pub(crate) function: HookFunction,
}

/// A hook's code, which a gateway calls in this process or asks for from a worker.
#[derive(Clone)]
pub(crate) enum HookFunction {
    /// A function of a prompt or of an answer.
    Text(
        HookPoint,
        Arc<dyn Fn(String, Cx) -> Deciding<String> + Send + Sync>,
    ),
    BeforeTool(Arc<dyn Fn(ToolUse, Cx) -> Deciding<Value> + Send + Sync>),
    AfterTool(Arc<dyn Fn(ToolUse, ToolResult, Cx) -> Deciding<String> + Send + Sync>),
}

type Deciding<T> = BoxFuture<'static, Result<HookDecision<T>>>;

impl Hook {
    /// Makes a hook that sees a call's arguments before any policy or approver does. Arguments that
    /// it rewrites are validated and decided on as if the model had written them.
    pub fn before_tool<F, Fut>(name: &str, function: F) -> Self
    where
        F: FnOnce(ToolUse, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HookDecision<Value>, ToolError>> + Send + 'static,
    {
        let function = move |tool_use: ToolUse, cx: Cx| {
            function.clone()(tool_use, cx).map_err(failure).boxed()
        };
        Self::new(name, HookFunction::BeforeTool(Arc::new(function)))
    }

    /// Makes a hook that sees the result of a tool that completed or failed, before that is stored
    /// and before the model does. It can rewrite the result's text.
    pub fn after_tool<F, Fut>(name: &str, function: F) -> Self
    where
        F: FnOnce(ToolUse, ToolResult, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HookDecision<String>, ToolError>> + Send + 'static,
    {
        let function = move |tool_use: ToolUse, result: ToolResult, cx: Cx| {
            function.clone()(tool_use, result, cx)
                .map_err(failure)
                .boxed()
        };
        Self::new(name, HookFunction::AfterTool(Arc::new(function)))
    }

    /// Makes a hook that sees each prompt, attached text and steering message before it is stored.
    /// If it refuses a prompt, the run does not start, and the error is `Denied`.
    pub fn before_prompt<F, Fut>(name: &str, function: F) -> Self
    where
        F: FnOnce(String, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HookDecision<String>, ToolError>> + Send + 'static,
    {
        Self::on_text(name, HookPoint::BeforePrompt, function)
    }

    /// Makes a hook that sees all that the model says, before it is shown or stored. A typed answer
    /// is its JSON. If the hook refuses, the run fails with `Denied`.
    ///
    /// A run with such a hook shows each reply only once it is whole, and shows no reasoning.
    pub fn on_answer<F, Fut>(name: &str, function: F) -> Self
    where
        F: FnOnce(String, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HookDecision<String>, ToolError>> + Send + 'static,
    {
        Self::on_text(name, HookPoint::OnAnswer, function)
    }

    pub(crate) fn on_text<F, Fut>(name: &str, point: HookPoint, function: F) -> Self
    where
        F: FnOnce(String, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HookDecision<String>, ToolError>> + Send + 'static,
    {
        let function =
            move |text: String, cx: Cx| function.clone()(text, cx).map_err(failure).boxed();
        Self::new(name, HookFunction::Text(point, Arc::new(function)))
    }

    fn new(name: &str, function: HookFunction) -> Self {
        Self {
            name: name.into(),
            only_for: None,
            function,
        }
    }

    /// Has a hook around tools run only for these, by exact name.
    #[must_use]
    pub fn only_for(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            only_for: Some(tools.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Returns the hook as the gateway of this process calls it.
    pub(crate) fn for_gateway(&self) -> gateway::Hook {
        let hook = match self.function.clone() {
            HookFunction::Text(point, function) => {
                gateway::Hook::on_text(&self.name, point, move |text, call| {
                    function(text, Cx::local(call))
                })
            }
            HookFunction::BeforeTool(function) => {
                gateway::Hook::before_tool(&self.name, move |tool_use, call| {
                    function(tool_use, Cx::local(call))
                })
            }
            HookFunction::AfterTool(function) => {
                gateway::Hook::after_tool(&self.name, move |tool_use, result, call| {
                    function(tool_use, result, Cx::local(call))
                })
            }
        };
        match &self.only_for {
            Some(tools) => hook.only_for(tools.clone()),
            None => hook,
        }
    }
}

fn failure(error: ToolError) -> Error {
    Error::new(ErrorKind::Tool, error.to_string())
}
