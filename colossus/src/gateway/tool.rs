//! What the gateway needs of a tool: its description, and a prepared operation for each call.

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Call;
use crate::contracts::{Error, ErrorKind, FileChange, Result, ToolSpec, sha256_hex};
use crate::ports::Permit;

/// A tool, whether it is built in or the host's.
#[async_trait]
pub trait ToolAdapter: Send + Sync + 'static {
    fn spec(&self) -> &ToolSpec;

    /// Returns a number that changes with what a model is told of the tool.
    fn digest(&self) -> u32 {
        self.spec().digest()
    }

    /// Works out what a call by the caller with this id would touch, without doing it. A `Denied`
    /// error refuses the call.
    async fn prepare(&self, caller: &str, arguments: &Value) -> Result<Operation>;
}

type Body = Box<dyn FnOnce(Permit<()>, Call) -> BoxFuture<'static, Result<String>> + Send>;
type PredictChanges = Box<dyn FnOnce(Call) -> BoxFuture<'static, Result<Vec<FileChange>>> + Send>;

/// A prepared call, which can run only with a permit.
pub struct Operation {
    pub(super) resources: Vec<String>,
    pub(crate) commands: Vec<Vec<String>>,
    pub(crate) properties: Properties,
    pub(super) body: Body,
}

/// What an effect says about itself before it runs. The methods of [`Operation`] explain each part.
#[derive(Default)]
pub(crate) struct Properties {
    pub preview: Option<BoxFuture<'static, Result<String>>>,
    pub predict_changes: Option<PredictChanges>,
    pub warm_up: Option<Box<dyn FnOnce(Call) + Send>>,
    pub is_client_connected: Option<Box<dyn FnOnce() -> bool + Send>>,
    pub is_reviewable: bool,
    pub is_expendable: bool,
    pub is_atomic: bool,
    pub is_idempotent: bool,
    pub identity: Option<String>,
    pub widening: Option<String>,
    /// For the model call of a turn, the turn's number.
    pub turn: Option<u32>,
}

impl Properties {
    /// Whether the effect may be made although the outcome of the same call is unknown.
    pub(super) fn may_be_repeated(&self) -> bool {
        self.is_atomic || self.is_idempotent
    }
}

impl Operation {
    /// Prepares a call of `body`, which gets `plan` back inside its permit.
    pub fn new<P: Send + 'static, F>(
        plan: P,
        body: impl FnOnce(Permit<P>, Call) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        Self {
            resources: Vec::new(),
            commands: Vec::new(),
            properties: Properties::default(),
            body: Box::new(|permit, call| body(permit.map(|()| plan), call).boxed()),
        }
    }

    /// Names what the call will touch, for policies and approvers.
    pub fn touching(mut self, resources: impl IntoIterator<Item = String>) -> Self {
        self.resources.extend(resources);
        self
    }

    /// Says that all the call does is to run these programs, so that standing rules can cover it.
    pub fn running(mut self, commands: Vec<Vec<String>>) -> Self {
        self.commands = commands;
        self
    }

    /// Says that the call asks to do `what`, which the sandbox does not grant. Only a person can
    /// allow that, and only for the caller that opened the workspace.
    pub fn widening(mut self, what: String) -> Self {
        self.properties.widening = Some(what);
        self
    }

    /// Says whether `risk-auto` may approve a model's own call of this without a person.
    pub fn reviewable(mut self, is_reviewable: bool) -> Self {
        self.properties.is_reviewable = is_reviewable;
        self
    }

    /// Says that the effect only changes files. `predict` returns what it would change now, and the
    /// body must [`Call::declare`] what it then does.
    pub fn changing<F>(mut self, predict: impl FnOnce(Call) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<FileChange>>> + Send + 'static,
    {
        self.properties.predict_changes = Some(Box::new(|call| predict(call).boxed()));
        self
    }

    /// Lets the run go on if the outcome is unknown. The model and the host are still told.
    pub fn expendable(mut self) -> Self {
        self.properties.is_expendable = true;
        self
    }

    /// Says that the effect only changes records in the run's own journal, which it does in one
    /// commit with its intent.
    pub fn atomic(mut self) -> Self {
        self.properties.is_atomic = true;
        self
    }

    /// Says that making the call again with the same idempotency key does no harm, so that an
    /// unknown outcome need not be settled first.
    pub fn idempotent(mut self) -> Self {
        self.properties.is_idempotent = true;
        self
    }

    /// Says what the call does, without the arguments that only say how, such as a time limit. A
    /// call with the same identity counts as a repeat of this one.
    pub fn identified_by(mut self, identity: &str) -> Self {
        self.properties.identity = Some(sha256_hex(identity));
        self
    }

    /// Adds slow set-up that does nothing in the world. It begins once the call is allowed, while
    /// the intent is made durable.
    pub fn warming_up(mut self, begin: impl FnOnce(Call) + Send + 'static) -> Self {
        self.properties.warm_up = Some(Box::new(begin));
        self
    }

    /// Says that a client does the work. `is_connected` is asked just before the intent is
    /// recorded, and the run parks if it says no.
    pub fn needing_client(mut self, is_connected: impl FnOnce() -> bool + Send + 'static) -> Self {
        self.properties.is_client_connected = Some(Box::new(is_connected));
        self
    }

    /// Adds what an approver is shown. It is worked out only if one is asked.
    pub fn with_preview(
        mut self,
        preview: impl Future<Output = Result<String>> + Send + 'static,
    ) -> Self {
        self.properties.preview = Some(preview.boxed());
        self
    }
}

/// The error that parks a run until the client of one of its tools is back.
pub fn client_is_absent(tool: &str) -> Error {
    let cause = format!("{tool} is waiting for its client, which is not connected");
    Error::new(ErrorKind::Waiting, cause).with_remedy("resume the run once the client is back")
}
