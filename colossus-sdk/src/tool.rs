use std::marker::PhantomData;
use std::sync::Arc;

use colossus_core::gateway::{Call, Operation, ToolAdapter};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ports::async_trait;
use crate::{ActionClass, Caller, Error, ErrorKind, Result, RunId, SessionId, ToolSpec};

/// Whatever a tool fails with. `?` converts any error to it, and `.into()` a string. The model sees its text.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

/// A function of the host that a model may call. `docs/tools.md` has examples.
///
/// The function is trusted: Colossus decides whether it runs, and does not confine what it then does. It takes a
/// struct whose schema is derived, with doc comments as descriptions, and returns a string or anything that serializes.
///
/// ```
/// # use colossus_sdk::{ActionClass, Tool};
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     /// The number on the receipt.
///     id: u64,
/// }
///
/// let find = Tool::read("orders.find", "Find an order", async |order: Order, _| Ok(format!("{} has shipped", order.id)));
/// let refund = Tool::new(ActionClass::Mutation, "orders.refund", "Refund an order", async |order: Order, cx| {
///     Ok(format!("refunded {} under the key {}", order.id, cx.idempotency_key()))
/// });
/// ```
#[derive(Clone)]
pub struct Tool(Arc<dyn ToolAdapter>);

impl Tool {
    /// A tool that changes nothing. Reads of one turn run concurrently, and one may be repeated after a crash.
    pub fn read<A, F, Fut, O>(name: &str, description: &str, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: FnOnce(A, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        Self::new(ActionClass::Read, name, description, function)
    }

    /// A tool of any class. Its action has the tool's name.
    ///
    /// To say that a change may or may not have happened, fail with an [`Error`] of the kind `OutcomeUnknown`.
    pub fn new<A, F, Fut, O>(class: ActionClass, name: &str, description: &str, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: FnOnce(A, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        Self::staged(class, name, name, description, async move |arguments: A| {
            Ok(Operation::new(arguments, async move |permit, call| {
                let output = function(permit.into_request(), Cx(call)).await.map_err(failure)?;
                let json = serde_json::to_string(&output).map_err(|cause| failure(cause.into()))?;
                Ok(serde_json::from_str(&json).unwrap_or(json))
            }))
        })
    }

    /// A tool that first works out what a call would touch, so that policy and approvers can see it.
    pub(crate) fn staged<A, P, Fut>(class: ActionClass, name: &str, action: &str, description: &str, prepare: P) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        P: FnOnce(A) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Operation>> + Send + 'static,
    {
        let mut spec = ToolSpec::new(name, description, class, schema_of::<A>());
        spec.action = action.into();
        Self::described(spec, prepare)
    }

    /// The same, for a tool whose schema is not derived.
    pub(crate) fn described<A, P, Fut>(spec: ToolSpec, prepare: P) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        P: FnOnce(A) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Operation>> + Send + 'static,
    {
        Self(Arc::new(Staged { spec, prepare, arguments: PhantomData }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.spec().name
    }

    pub(crate) fn adapter(&self) -> Arc<dyn ToolAdapter> {
        self.0.clone()
    }
}

/// Only an unknown outcome keeps its kind. A tool that passes on a denial or a cancellation has still run in part.
fn failure(error: ToolError) -> Error {
    match error.downcast::<Error>() {
        Ok(own) if own.kind() == ErrorKind::OutcomeUnknown => *own,
        Ok(own) => Error::new(ErrorKind::Tool, own.to_string()),
        Err(other) => Error::new(ErrorKind::Tool, other.to_string()),
    }
}

/// Inlined and bare, because not every provider follows `$ref` and every byte is paid for on every turn.
pub(crate) fn bare_schema<A: JsonSchema>() -> schemars::Schema {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    schema
}

fn schema_of<A: JsonSchema>() -> Value {
    let mut schema = bare_schema::<A>();
    if schema.get("type").is_some_and(|kind| kind == "object") && schema.get("properties").is_none() {
        schema.insert("properties".into(), serde_json::Map::new().into());
    }
    let mut schema = schema.to_value();
    if schema == true || schema.as_object().is_some_and(serde_json::Map::is_empty) {
        schema = serde_json::json!({"type": "object", "properties": {}});
    }
    schema
}

struct Staged<A, P> {
    spec: ToolSpec,
    prepare: P,
    arguments: PhantomData<fn(A)>,
}

#[async_trait]
impl<A, P, Fut> ToolAdapter for Staged<A, P>
where
    A: DeserializeOwned + Send + 'static,
    P: FnOnce(A) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Operation>> + Send + 'static,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn prepare(&self, arguments: &Value) -> Result<Operation> {
        let arguments = A::deserialize(arguments).map_err(|cause| {
            Error::new(ErrorKind::InvalidToolCall, format!("the arguments of {} are wrong: {cause}", self.spec.name))
        })?;
        self.prepare.clone()(arguments).await
    }
}

/// What a running host tool knows, and its way to act under the run's own rules.
#[derive(Clone)]
pub struct Cx(pub(crate) Call);

impl Cx {
    /// On whose behalf the tool runs.
    pub fn caller(&self) -> &Caller {
        self.0.caller()
    }

    /// The run, unless the host called the tool directly.
    pub fn run_id(&self) -> Option<RunId> {
        self.0.run().map(|(run, _)| run)
    }

    /// The run's session.
    pub fn session_id(&self) -> Option<SessionId> {
        self.0.run().map(|(_, session)| session)
    }

    /// Names this call to a service that drops repeats. It stays the same when the call is made again after a crash.
    pub fn idempotency_key(&self) -> &str {
        self.0.idempotency_key()
    }

    /// Whether the run has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancellation().is_cancelled()
    }

    /// Completes when the run is cancelled. A read is then dropped. Any other tool has two seconds to return, after
    /// which it is dropped and its outcome is unknown.
    pub async fn cancelled(&self) {
        self.0.cancellation().cancelled().await;
    }

    /// Shows a whole line or more to whoever follows the run. It is not stored, and the model does not see it.
    pub fn progress(&self, text: &str) {
        self.0.progress(text);
    }

    /// Reads a whole text file of up to 4 MiB as the action `filesystem.read`. Secrets in it are redacted.
    #[cfg(feature = "files")]
    pub async fn read_file(&self, path: &str) -> Result<String> {
        self.0.nested(crate::adapters::READ_WHOLE, &serde_json::json!({"path": path}).to_string()).await
    }

    /// Runs a command in the sandbox as the action `shell.run`. A status other than 0 is no error.
    #[cfg(feature = "shell")]
    pub async fn run(&self, command: crate::Command) -> Result<crate::CommandOutput> {
        self.typed("shell.run", &command).await
    }

    /// Makes a request to a granted destination as the action `network.http`. An HTTP error status is no error.
    #[cfg(feature = "network")]
    pub async fn http(&self, request: crate::HttpRequest) -> Result<crate::HttpResponse> {
        self.typed("network.http", &request).await
    }

    #[cfg(any(feature = "shell", feature = "network"))]
    async fn typed<T: DeserializeOwned>(&self, tool: &str, arguments: &impl Serialize) -> Result<T> {
        let output = self.0.nested(tool, &crate::adapters::to_json(arguments)?).await?;
        serde_json::from_str(&output).map_err(|cause| {
            Error::new(ErrorKind::Tool, format!("{tool} ran, but its result cannot be read")).with_source(cause)
        })
    }

    /// Writes a file atomically as the action `filesystem.write`.
    #[cfg(feature = "files")]
    pub async fn write_file(&self, path: &str, content: &str) -> Result<()> {
        self.0
            .nested("filesystem.write", &serde_json::json!({"path": path, "content": content}).to_string())
            .await
            .map(drop)
    }
}
