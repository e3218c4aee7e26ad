//! Performs single effects for the host, through the gateway and with no run.

use serde_json::Value;

use super::handle::Control;
use crate::contracts::Result;
use crate::domain::ActionClass;
use crate::gateway::{Asker, Call, Consent, Operation, ToolOutput};
use crate::ports::Route;

impl Control {
    /// Calls one tool, and returns its output.
    pub async fn call_tool(&self, tool: String, arguments: String) -> Result<ToolOutput> {
        self.runner
            .perform_directly(async move |context| {
                Call::new(&context, None).by_host(&tool, &arguments).await
            })
            .await
    }

    /// Performs an action that is no tool, and returns its output.
    pub async fn operate(
        &self,
        action: &'static str,
        class: ActionClass,
        arguments: Value,
        operation: Operation,
    ) -> Result<String> {
        self.runner
            .perform_directly(async move |context| {
                let request = context.request(action, class, arguments);
                Call::new(&context, None)
                    .operate(Asker::Host, request, operation)
                    .await
            })
            .await
    }

    /// Asks a model for one word, to see whether it answers.
    pub async fn probe_model(&self, route: Route) -> Result<String> {
        let prompt = "Reply with the word ok.".to_owned();
        self.runner
            .perform_directly(async move |context| {
                context
                    .consult("doctor", &route, "", prompt, Consent::AtOnce)
                    .await
            })
            .await
    }
}
