//! Tools whose code is in this process.

use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Body = dyn Fn(Value, ToolCall) -> BoxFuture<Result<Value, ToolError>> + Send + Sync;

/// A function of yours that the model can call.
///
/// The sidecar checks the arguments, applies the access rules and records the call before the
/// function runs.
#[derive(Clone, Serialize)]
pub struct Tool {
    pub(crate) name: String,
    description: String,
    class: Class,
    input_schema: Value,
    idempotent: bool,
    #[serde(skip)]
    pub(crate) body: Arc<Body>,
}

/// What a tool can do, which decides whether it needs an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// It reads, and is safe to repeat.
    Read,
    /// It changes files or your data.
    Mutation,
    /// It runs a program.
    Execution,
    /// It reaches another machine.
    Network,
}

impl Tool {
    /// Makes a tool. The description and the JSON Schema of the arguments are for the model.
    ///
    /// The model gets a returned string as it is, and any other value as JSON. If `body` fails or
    /// panics, the model is told, and the run goes on.
    pub fn new<Arguments, Output, Work>(
        name: impl Into<String>,
        description: impl Into<String>,
        class: Class,
        input_schema: Value,
        body: impl FnOnce(Arguments, ToolCall) -> Work + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Arguments: DeserializeOwned,
        Output: Serialize,
        Work: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        let untyped = move |arguments, call| -> BoxFuture<_> {
            let work = serde_json::from_value(arguments).map(|typed| body.clone()(typed, call));
            Box::pin(async move {
                let work = work.map_err(|cause| format!("the arguments are wrong: {cause}"))?;
                serde_json::to_value(work.await?).map_err(ToolError::lost_output)
            })
        };
        Self {
            name: name.into(),
            description: description.into(),
            class,
            input_schema,
            idempotent: false,
            body: Arc::new(untyped),
        }
    }

    /// Declares that a second call with the same [`ToolCall::idempotency_key`] does no harm. The
    /// sidecar may then call the tool again after a crash.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        self.idempotent = true;
        self
    }
}

/// One call of a [`Tool`]: who it is for, and whether it is still wanted.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Names this call. It stays the same if the call is made again after a crash.
    pub idempotency_key: String,
    /// The caller on whose behalf the tool runs.
    pub caller: String,
    /// The run, unless the tool was called directly.
    pub run_id: Option<String>,
    /// The run's session.
    pub session_id: Option<String>,
    /// The `context` that the run was started with.
    pub context: Option<Value>,
    #[serde(skip)]
    pub(crate) cancellation: Cancellation,
}

impl ToolCall {
    /// Completes when the run is cancelled or the sidecar ends. The tool should then stop, and
    /// return what really happened.
    pub async fn cancelled(&self) {
        self.cancellation.wait().await;
    }
}

/// Tells a handler that its request is no longer wanted. The default never does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancellation(Option<watch::Receiver<()>>);

/// Dropping this signals its [`Cancellation`].
pub(crate) type CancelOnDrop = watch::Sender<()>;

impl Cancellation {
    pub fn new() -> (CancelOnDrop, Self) {
        let (sender, receiver) = watch::channel(());
        (sender, Self(Some(receiver)))
    }

    pub async fn wait(&self) {
        match self.0.clone() {
            // Nothing is ever sent, so this ends only when the sender is dropped.
            Some(mut receiver) => drop(receiver.changed().await),
            None => std::future::pending().await,
        }
    }
}

/// Why a tool failed. Any error or text converts to it, so `?` works in a tool.
#[derive(Debug)]
pub struct ToolError {
    pub(crate) kind: &'static str,
    pub(crate) message: String,
}

impl ToolError {
    /// The tool cannot tell whether its change happened, as after a timeout. The call is recorded
    /// so, and is not repeated.
    pub fn outcome_unknown(cause: impl Display) -> Self {
        Self {
            kind: "outcome_unknown",
            message: cause.to_string(),
        }
    }

    /// The tool did its work, and its output cannot reach the sidecar.
    pub(crate) fn lost_output(cause: impl Display) -> Self {
        format!("the tool did its work, but its output is lost: {cause}").into()
    }
}

impl<Cause: Display> From<Cause> for ToolError {
    fn from(cause: Cause) -> Self {
        Self {
            kind: "tool",
            message: cause.to_string(),
        }
    }
}
