//! Answers the sidecar's requests with the closures that the program gave.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool::{BoxFuture, Cancellation, Tool, ToolCall, ToolError};

/// A request for consent to an effect.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The approval's id.
    pub id: String,
    /// What would happen.
    pub request: EffectRequest,
    /// Why it needs an approval.
    pub reason: String,
    /// The exact command or diff, for tools that have one. It is untrusted text.
    pub preview: Option<String>,
}

/// What an [`Approval`] would allow.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct EffectRequest {
    /// The action, such as `filesystem.write`.
    pub action: String,
    /// The tool that asks, unless this is a call of the model.
    pub tool: Option<String>,
    /// The tool's arguments.
    pub arguments: Value,
    /// The files or addresses that it will touch.
    pub resources: Vec<String>,
    /// The run, unless the tool was called directly.
    pub run_id: Option<String>,
    /// The run's session.
    pub session_id: Option<String>,
}

/// The answer to an [`Approval`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Allow it this once.
    Approve,
    /// Allow it, and the very same request again in this session.
    ApproveForSession,
    /// Refuse it. The model is told, and the run goes on.
    Deny,
    /// Allow it, and save the standing rules that it proposes, if any.
    ApproveAlways,
}

type Handler<Request, Reply> = Box<dyn Fn(Request) -> BoxFuture<Reply> + Send + Sync>;

/// All that a program can answer.
#[derive(Default)]
pub(crate) struct Handlers {
    pub tools: HashMap<String, Tool>,
    pub approval: Option<Handler<Approval, Answer>>,
    pub question: Option<Handler<String, Option<String>>>,
    pub other: Option<Handler<(String, Value), Result<Value, ToolError>>>,
}

impl Handlers {
    /// Works out the answer to a request. A handler that panics fails only this request.
    pub async fn answer(
        self: Arc<Self>,
        method: String,
        params: Value,
        cancellation: Cancellation,
    ) -> Result<Value, ToolError> {
        let task = tokio::spawn(async move {
            // A tool is left to finish, because the sidecar records what it really did.
            if method == "tool.call" {
                return self.call_tool(params, cancellation).await;
            }
            tokio::select! {
                answer = self.ask_person(&method, params) => answer,
                () = cancellation.wait() => Err("the request was withdrawn".into()),
            }
        });
        let panicked = |cause| format!("the client's code stopped part-way: {cause}");
        task.await.map_err(panicked)?
    }

    async fn call_tool(
        &self,
        params: Value,
        cancellation: Cancellation,
    ) -> Result<Value, ToolError> {
        #[derive(Deserialize)]
        struct Params {
            name: String,
            arguments: Value,
            #[serde(flatten)]
            call: ToolCall,
        }
        let Params {
            name,
            arguments,
            mut call,
        } = serde_json::from_value(params)?;
        let Some(tool) = self.tools.get(&name) else {
            return Err(format!("the client has no tool named {name}").into());
        };
        call.cancellation = cancellation;
        let output = (tool.body)(arguments, call).await?;
        Ok(json!({"output": output}))
    }

    async fn ask_person(&self, method: &str, params: Value) -> Result<Value, ToolError> {
        match (method, &self.approval, &self.question) {
            ("approval.ask", Some(handler), _) => {
                let answer = handler(serde_json::from_value(params)?).await;
                Ok(json!({"answer": answer}))
            }
            ("question.ask", _, Some(handler)) => {
                let answer = handler(String::deserialize(&params["question"])?).await;
                Ok(json!({"answer": answer}))
            }
            _ => match &self.other {
                Some(handler) => handler((method.into(), params)).await,
                None => Err(format!("the client has no handler for {method}").into()),
            },
        }
    }
}
