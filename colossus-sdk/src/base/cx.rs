//! What a running tool or hook of the host's is given.

use std::sync::Arc;

use colossus_core::contracts::{
    Attachment, Caller, LocalContext, Result, RunId, SessionId, StoredTerms,
};
use colossus_core::gateway::Call;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// What a running tool or hook knows, and its way to act under the run's own rules.
#[derive(Clone)]
pub struct Cx(pub(crate) Arc<dyn RunningCode>);

impl Cx {
    /// Wraps a call that the gateway of this process makes.
    pub(crate) fn local(call: Call) -> Self {
        Self(Arc::new(call))
    }

    /// The caller on whose behalf the tool runs.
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

    /// Reads the value that the run was given as its [context](crate::RunBuilder::context). Fails
    /// if it has none, or one of another type.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        let terms = StoredTerms {
            context: self.0.context().map(Arc::new),
            ..StoredTerms::default()
        };
        terms.context()
    }

    /// Returns the run's [local context](crate::RunBuilder::local_context). Fails if it has none of
    /// this type.
    pub fn local_context<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        self.0.local_context().get()
    }

    /// Names this call to a service that drops repeats. The key stays the same when the call is
    /// made again after a crash.
    pub fn idempotency_key(&self) -> &str {
        self.0.idempotency_key()
    }

    /// Whether the run has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Completes when the run is cancelled. A read is then dropped. Any other tool has 30 seconds
    /// to return, after which it is dropped and its outcome is unknown.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }

    /// Shows a whole line or more to whoever follows the run. It is not stored, and the model does
    /// not see it.
    pub fn progress(&self, text: &str) {
        self.0.progress(text);
    }

    /// Adds an image or a text to the result that the model gets, if the tool succeeds. Fails
    /// beyond 16 attachments, or 20 MiB as sent.
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        self.0.attach(attachment)
    }

    /// Has `task` done when the run stops in this process: whether it completes, fails, is
    /// cancelled or is parked. Tasks run newest first, and each gets 30 seconds.
    pub fn on_run_end(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.on_run_end(Box::pin(task));
    }
}

/// A running tool or hook, whose run is driven by this process or by a worker. [`Cx`] describes
/// the methods.
pub(crate) trait RunningCode: Send + Sync {
    fn caller(&self) -> &Caller;
    fn run(&self) -> Option<(RunId, SessionId)>;
    fn context(&self) -> Option<Value>;
    fn local_context(&self) -> &LocalContext;
    fn idempotency_key(&self) -> &str;
    fn is_cancelled(&self) -> bool;
    fn cancelled(&self) -> BoxFuture<'_, ()>;
    fn progress(&self, text: &str);
    fn attach(&self, attachment: Attachment) -> Result<()>;
    fn on_run_end(&self, task: BoxFuture<'static, ()>);

    /// Returns the way to make further effects. Fails if the gateway is in another process.
    fn gateway_call(&self) -> Result<&Call>;
}

impl RunningCode for Call {
    fn caller(&self) -> &Caller {
        Call::caller(self)
    }

    fn run(&self) -> Option<(RunId, SessionId)> {
        self.known_run()
    }

    fn context(&self) -> Option<Value> {
        self.run_context().ok()
    }

    fn local_context(&self) -> &LocalContext {
        Call::local_context(self)
    }

    fn idempotency_key(&self) -> &str {
        Call::idempotency_key(self)
    }

    fn is_cancelled(&self) -> bool {
        self.cancellation().is_cancelled()
    }

    fn cancelled(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.cancellation().cancelled())
    }

    fn progress(&self, text: &str) {
        Call::progress(self, text);
    }

    fn attach(&self, attachment: Attachment) -> Result<()> {
        Call::attach(self, attachment)
    }

    fn on_run_end(&self, task: BoxFuture<'static, ()>) {
        Call::on_run_end(self, task);
    }

    fn gateway_call(&self) -> Result<&Call> {
        Ok(self)
    }
}
