use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Call;
use crate::contracts::{FileChange, Result, ToolSpec};
use crate::ports::Permit;

/// A tool: built in, or the host's.
#[async_trait]
pub trait ToolAdapter: Send + Sync + 'static {
    fn spec(&self) -> &ToolSpec;

    /// Works out what a call would touch, without doing it. A `Denied` error refuses the call.
    async fn prepare(&self, arguments: &Value) -> Result<Operation>;
}

pub(super) type Preview = BoxFuture<'static, Result<String>>;
pub(super) type Changes = BoxFuture<'static, Result<Vec<FileChange>>>;
pub(super) type WarmUp = Box<dyn FnOnce(Call) + Send>;
type Body = Box<dyn FnOnce(Permit<()>, Call) -> BoxFuture<'static, Result<String>> + Send>;

/// A prepared call, which can run only with a permit.
pub struct Operation {
    pub(super) resources: Vec<String>,
    pub(super) preview: Option<Preview>,
    pub(super) changes: Option<Box<dyn FnOnce(Call) -> Changes + Send>>,
    pub(super) warm_up: Option<WarmUp>,
    pub(super) reviewable: bool,
    pub(crate) expendable: bool,
    pub(super) atomic: bool,
    pub(super) body: Body,
}

impl Operation {
    /// `body` gets `plan` back inside its permit.
    pub fn new<P: Send + 'static, F>(plan: P, body: impl FnOnce(Permit<P>, Call) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let body: Body = Box::new(|permit, call| body(permit.map(|()| plan), call).boxed());
        Self {
            resources: Vec::new(),
            preview: None,
            changes: None,
            warm_up: None,
            reviewable: false,
            expendable: false,
            atomic: false,
            body,
        }
    }

    pub fn touching(mut self, resources: impl IntoIterator<Item = String>) -> Self {
        self.resources.extend(resources);
        self
    }

    /// Whether `risk-auto` may approve a model's own call of this without a person.
    pub fn reviewable(self, reviewable: bool) -> Self {
        Self { reviewable, ..self }
    }

    /// For an effect that only changes files: what it would change now. Its body must [`Call::declare`] what it does.
    pub fn changing<F>(mut self, foresee: impl FnOnce(Call) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<FileChange>>> + Send + 'static,
    {
        self.changes = Some(Box::new(|call| foresee(call).boxed()));
        self
    }

    /// If it ends with an unknown outcome, the model and the host are told, and the run goes on.
    pub fn expendable(self) -> Self {
        Self { expendable: true, ..self }
    }

    /// For an effect that only changes records in the run's own journal, which it does in one commit with its intent.
    pub fn atomic(self) -> Self {
        Self { atomic: true, ..self }
    }

    /// Slow set-up that does nothing in the world. It begins once the call is allowed, while its intent is made durable.
    pub fn warming_up(self, begin: impl FnOnce(Call) + Send + 'static) -> Self {
        Self { warm_up: Some(Box::new(begin)), ..self }
    }

    /// What an approver is shown. It is worked out only if one is asked.
    pub fn with_preview(mut self, preview: impl Future<Output = Result<String>> + Send + 'static) -> Self {
        self.preview = Some(preview.boxed());
        self
    }
}
