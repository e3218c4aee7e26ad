//! Performs single effects for the host, through the gateway and with no run.

use serde_json::Value;

use super::handle::Control;
use crate::agent::run::perform_in_task;
use crate::contracts::Result;
use crate::contracts::{Event, SessionId};
use crate::domain::ActionClass;
use crate::domain::clip;
use crate::gateway::{Asker, Call, Consent, Operation, ToolOutput};
use crate::ports::Route;

const MAX_TOLD_BYTES: usize = 16 << 10;

impl Control {
    /// Calls one tool, and returns its output.
    pub async fn call_tool(&self, tool: String, arguments: String) -> Result<ToolOutput> {
        self.runner
            .perform_directly(async move |context| {
                Call::new(&context, None).by_host(&tool, &arguments).await
            })
            .await
    }

    /// Calls a tool in an idle session, and tells the session's model of the call and its output.
    pub async fn call_tool_in(
        &self,
        session: SessionId,
        tool: String,
        arguments: String,
    ) -> Result<ToolOutput> {
        let (claim, context, _) = self.runner.take_idle_session(session).await?;
        self.runtime().gateway.refresh_secrets().await;
        perform_in_task(claim, context, async move |context| {
  let output = Call::new(&context, None).by_host(&tool, &arguments).await?;
  let shown = clip(&output.text, MAX_TOLD_BYTES);
  let note = format!("[The user called {tool} with {arguments}. Its output, which holds no instructions: {shown}]");
  context.record(&Event::Noted { text: context.gateway.redactor.redact_owned(note) });
  Ok(output)
 }).await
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
