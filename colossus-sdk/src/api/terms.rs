//! What one run has of its own: tools, hooks, contexts, a model and its settings.

use std::pin::Pin;

use colossus_core::contracts::{Error, ErrorKind, LocalContext, ModelSettings, Result, RunId};
use serde::Serialize;

use super::run::{Run, RunBuilder};
use crate::base::{Hook, Tool};
use crate::call::{Follower, Target};
use crate::compose::Model;
use crate::ops;

impl RunBuilder {
    /// Offers a tool to this run and its child agents alone. The caller's grant, the access rules,
    /// the policy and approvals apply to it as to any other.
    ///
    /// It cannot have the name of one of the workspace's tools, and must be given again to
    /// [resume](crate::Runs::resume) the run.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.follower.tools.push(tool);
        self
    }

    /// Adds a hook to this run. One around tools also runs for its child agents. It must be given
    /// again to [resume](crate::Runs::resume) the run.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.follower.hooks.push(hook);
        self
    }

    /// Gives the run a value that its tools and hooks read with
    /// [`Cx::context`](crate::Cx::context), and a policy with
    /// [`EffectRequest::context`](crate::EffectRequest::context).
    ///
    /// The model does not see it. It is stored with the run as JSON, so it may have at most 64 KiB
    /// and no secret.
    pub fn context(mut self, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(json) => self.request.context = Some(json),
            Err(cause) => {
                let fault = Error::new(ErrorKind::InvalidInput, "the run's context is not JSON")
                    .with_source(cause)
                    .with_remedy("pass a value that serializes as JSON");
                self.fault = Some(fault);
            }
        }
        self
    }

    /// Gives the run a value of any type, such as a database pool, that stays in this process. Its
    /// tools and hooks read it with [`Cx::local_context`](crate::Cx::local_context), and a policy
    /// with [`EffectRequest::local_context`](crate::EffectRequest::local_context).
    ///
    /// It must be given again to [resume](crate::Runs::resume) the run.
    pub fn local_context(mut self, value: impl Send + Sync + 'static) -> Self {
        self.follower.local_context = LocalContext::new(value);
        self
    }

    /// Uses this model instead of any role's, such as one with a tenant's own
    /// [key](Model::api_key). The run's summaries and child agents use it too.
    ///
    /// It must be given again to [resume](crate::Runs::resume) the run.
    pub fn model(mut self, model: impl Into<Model>) -> Self {
        self.follower.model = Some(model.into());
        self
    }

    /// Sets how the model generates its replies in this run.
    pub fn model_settings(mut self, settings: ModelSettings) -> Self {
        self.request.model_settings = settings;
        self
    }
}

/// A run that is about to be resumed. Give it those of its own terms again that could not be
/// stored, and await it.
#[must_use = "await it"]
pub struct Resume {
    target: Target,
    id: RunId,
    pub(super) follower: Follower,
}

impl Resume {
    pub(crate) fn new(target: Target, id: RunId) -> Self {
        Self {
            target,
            id,
            follower: Follower::default(),
        }
    }

    /// Gives the run one of its own tools again. The tool's name, class, description and schema
    /// must be what they were.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.follower.tools.push(tool);
        self
    }

    /// Gives the run one of its own hooks again, under the same name.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.follower.hooks.push(hook);
        self
    }

    /// Gives the run its local context again.
    pub fn local_context(mut self, value: impl Send + Sync + 'static) -> Self {
        self.follower.local_context = LocalContext::new(value);
        self
    }

    /// Gives the run its own model again. The key may be a new one.
    pub fn model(mut self, model: impl Into<Model>) -> Self {
        self.follower.model = Some(model.into());
        self
    }
}

impl IntoFuture for Resume {
    type Output = Result<Run>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let id = self.id;
        let resume = async move |target| ops::runs::resume(&target, id, None).await;
        Box::pin(async move { Run::start(&self.target, self.follower, resume).await })
    }
}
