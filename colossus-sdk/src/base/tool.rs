//! The host's own tools.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Result, ToolSpec};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::{Operation, ToolAdapter, client_is_absent};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::cx::Cx;
use super::tool_text::to_text;

/// Whatever a tool fails with. `?` converts any error to it, and `.into()` a string. The model sees
/// its text.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

/// A function of the host that a model may call. `docs/tools.md` has examples.
///
/// The function is trusted: Colossus decides whether it runs, and does not confine what it then
/// does. It takes a struct whose schema is derived, with doc comments as descriptions, and returns
/// a string or anything that serializes.
///
/// ```
/// # use colossus_sdk::{ActionClass, Cx, Tool};
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     /// The number on the receipt.
///     id: u64,
/// }
///
/// let find = Tool::read("orders.find", "Find an order", async |order: Order, _| {
///     Ok(format!("{} has shipped", order.id))
/// });
/// let refund = async |order: Order, cx: Cx| {
///     Ok(format!("refunded {} under the key {}", order.id, cx.idempotency_key()))
/// };
/// let refund = Tool::new(ActionClass::Mutation, "orders.refund", "Refund an order", refund);
/// ```
#[derive(Clone)]
#[cfg_attr(not(feature = "worker"), allow(dead_code))]
pub struct Tool {
    /// The tool as the gateway of this process calls it.
    adapter: Arc<dyn ToolAdapter>,
    /// The host's function, to call when a worker asks for it. A built-in tool has none.
    pub(crate) function: Option<ToolFunction>,
    pub(crate) is_idempotent: bool,
    /// Whether its work is done by a client, which may declare it differently each time.
    pub(crate) is_of_client: bool,
}

/// Takes a call's arguments, and returns the text for the model.
type ToolFunction = Arc<dyn Fn(Value, Cx) -> BoxFuture<'static, Result<String>> + Send + Sync>;

impl Tool {
    /// Makes a tool that changes nothing. The reads of one turn run concurrently, and one may be
    /// repeated after a crash.
    pub fn read<A, F, Fut, O>(name: &str, description: &str, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: FnOnce(A, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        Self::new(ActionClass::Read, name, description, function)
    }

    /// Makes a tool of any class. Its action has the tool's name.
    ///
    /// To say that a change may or may not have happened, fail with an [`Error`] of the kind
    /// `OutcomeUnknown`.
    pub fn new<A, F, Fut, O>(class: ActionClass, name: &str, description: &str, function: F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: FnOnce(A, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        let spec = ToolSpec::new(name, description, class, schema_of::<A>());
        Self::from_spec(spec, function)
    }

    /// Makes a tool whose JSON Schema is given instead of derived, such as one that is known only
    /// at run time. The function can take its arguments as a [`Value`].
    pub fn from_spec<A, F, Fut, O>(spec: ToolSpec, function: F) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        F: FnOnce(A, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<O, ToolError>> + Send + 'static,
        O: Serialize,
    {
        let name = spec.name.clone();
        let body =
            move |arguments: A, cx: Cx| async move { output_text(function(arguments, cx).await) };
        let local_body = body.clone();
        let tool = Self::described(spec, async move |arguments: A| {
            Ok(Operation::new(arguments, move |permit, call| {
                local_body(permit.into_request(), Cx::local(call))
            }))
        });
        tool.with_function(Arc::new(move |arguments, cx| {
            let running = parse_arguments(&name, &arguments).map(|parsed| body.clone()(parsed, cx));
            Box::pin(async move { running?.await })
        }))
    }

    /// Makes a tool whose work is done by a client in another process, which may go away.
    ///
    /// `is_connected` is asked just before a call is recorded. If it says no, nothing has happened,
    /// and the run is parked until it is resumed. `function` returns `None` if the client went away
    /// before it answered. A read then parks the run too. The outcome of any other call is unknown,
    /// and it is never retried.
    pub fn of_client<F, Fut, O>(
        spec: ToolSpec,
        is_connected: impl Fn() -> bool + Clone + Send + Sync + 'static,
        function: F,
    ) -> Self
    where
        F: FnOnce(Value, Cx) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Option<Result<O, ToolError>>> + Send + 'static,
        O: Serialize,
    {
        let client_left = client_left(&spec);
        let body = move |arguments: Value, cx: Cx| async move {
            let answer = function(arguments, cx).await;
            output_text(answer.ok_or(client_left)?)
        };
        let local_body = body.clone();
        let mut tool = Self::described(spec, async move |arguments: Value| {
            let operation = Operation::new(arguments, move |permit, call| {
                local_body(permit.into_request(), Cx::local(call))
            });
            Ok(operation.needing_client(is_connected))
        });
        tool.is_of_client = true;
        tool.with_function(Arc::new(move |arguments, cx| {
            Box::pin(body.clone()(arguments, cx))
        }))
    }

    /// Declares that calling the tool again with the same [`Cx::idempotency_key`] does no harm.
    ///
    /// A call whose outcome is unknown may then be made again, and gets the first one's key. For
    /// any other tool, that call is refused until a person has settled the first.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self {
            adapter: Arc::new(Idempotent(self.adapter)),
            is_idempotent: true,
            ..self
        }
    }

    /// Returns the same tool behind another adapter.
    #[cfg(feature = "files")]
    pub(crate) fn with_adapter(self, adapter: Arc<dyn ToolAdapter>) -> Self {
        Self { adapter, ..self }
    }

    fn with_function(self, function: ToolFunction) -> Self {
        Self {
            function: Some(function),
            ..self
        }
    }

    /// Makes a tool that first works out what a call would touch, so that policy and approvers can
    /// see that. Its schema is derived.
    pub(crate) fn staged<A, P, Fut>(
        class: ActionClass,
        name: &str,
        action: &str,
        description: &str,
        prepare: P,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        P: FnOnce(A) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Operation>> + Send + 'static,
    {
        let mut spec = ToolSpec::new(name, description, class, schema_of::<A>());
        spec.action = action.into();
        Self::described(spec, prepare)
    }

    /// Makes a [staged](Self::staged) tool whose `prepare` is also given the caller's id.
    #[cfg(feature = "files")]
    pub(crate) fn staged_for_caller<A, P, Fut>(
        class: ActionClass,
        name: &str,
        action: &str,
        description: &str,
        prepare: P,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        P: FnOnce(String, A) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Operation>> + Send + 'static,
    {
        let mut spec = ToolSpec::new(name, description, class, schema_of::<A>());
        spec.action = action.into();
        Self::described_for_caller(spec, prepare)
    }

    /// Makes a tool that first works out what a call would touch, and whose schema is given.
    pub(crate) fn described<A, P, Fut>(spec: ToolSpec, prepare: P) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        P: FnOnce(A) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Operation>> + Send + 'static,
    {
        Self::described_for_caller(spec, move |_, arguments| prepare(arguments))
    }

    fn described_for_caller<A, P, Fut>(spec: ToolSpec, prepare: P) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        P: FnOnce(String, A) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Operation>> + Send + 'static,
    {
        let staged = Staged {
            spec,
            prepare,
            arguments: PhantomData,
        };
        Self {
            adapter: Arc::new(staged),
            function: None,
            is_idempotent: false,
            is_of_client: false,
        }
    }

    pub(crate) fn spec(&self) -> &ToolSpec {
        self.adapter.spec()
    }

    pub(crate) fn name(&self) -> &str {
        &self.spec().name
    }

    pub(crate) fn adapter(&self) -> Arc<dyn ToolAdapter> {
        self.adapter.clone()
    }
}

/// Reads the arguments of the tool `name` as an `A`.
fn parse_arguments<A: DeserializeOwned>(name: &str, arguments: &Value) -> Result<A> {
    A::deserialize(arguments).map_err(|cause| {
        let cause = format!("the arguments of {name} are wrong: {cause}");
        Error::new(ErrorKind::InvalidToolCall, cause)
    })
}

/// Returns what a model is to see of the value or the error that a host's function returned.
fn output_text(returned: Result<impl Serialize, ToolError>) -> Result<String> {
    let output = returned.map_err(failure)?;
    to_text(&output).map_err(|cause| failure(cause.into()))
}

/// Converts a tool's error. Only an unknown outcome keeps its kind, since a tool that passes on a
/// denial or a cancellation has still run in part.
fn failure(error: ToolError) -> Error {
    match error.downcast::<Error>() {
        Ok(own) if own.kind() == ErrorKind::OutcomeUnknown => *own,
        Ok(own) => Error::new(ErrorKind::Tool, own.to_string()),
        Err(other) => Error::new(ErrorKind::Tool, other.to_string()),
    }
}

/// Returns the error of a call whose client went away before it answered.
fn client_left(tool: &ToolSpec) -> Error {
    if tool.class.is_repeatable() {
        return client_is_absent(&tool.name);
    }
    let cause = format!("the client went away while it was running {}", tool.name);
    Error::new(ErrorKind::OutcomeUnknown, cause)
}

/// Derives a schema without references or a title, because not every provider follows `$ref` and
/// every byte is paid for on every turn.
pub(crate) fn bare_schema<A: JsonSchema>() -> schemars::Schema {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    schema
}

/// Derives the schema of a tool's arguments, which providers want to be an object with properties.
fn schema_of<A: JsonSchema>() -> Value {
    let mut schema = bare_schema::<A>();
    let is_object = schema.get("type").is_some_and(|kind| kind == "object");
    if is_object && schema.get("properties").is_none() {
        schema.insert("properties".into(), Map::new().into());
    }
    let schema = schema.to_value();
    let takes_anything = schema == true || schema.as_object().is_some_and(Map::is_empty);
    if takes_anything {
        return json!({"type": "object", "properties": {}});
    }
    schema
}

/// A tool that parses its arguments as an `A`, and has `P` prepare the operation.
struct Staged<A, P> {
    spec: ToolSpec,
    prepare: P,
    arguments: PhantomData<fn(A)>,
}

#[async_trait]
impl<A, P, Fut> ToolAdapter for Staged<A, P>
where
    A: DeserializeOwned + Send + 'static,
    P: FnOnce(String, A) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Operation>> + Send + 'static,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn prepare(&self, caller: &str, arguments: &Value) -> Result<Operation> {
        let arguments = parse_arguments(&self.spec.name, arguments)?;
        self.prepare.clone()(caller.into(), arguments).await
    }
}

/// Another tool, all of whose operations are marked as idempotent.
struct Idempotent(Arc<dyn ToolAdapter>);

#[async_trait]
impl ToolAdapter for Idempotent {
    fn spec(&self) -> &ToolSpec {
        self.0.spec()
    }

    async fn prepare(&self, caller: &str, arguments: &Value) -> Result<Operation> {
        self.0
            .prepare(caller, arguments)
            .await
            .map(Operation::idempotent)
    }
}
