//! The request for an effect, the decision on it, and its approval.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::terms::read_context;
use super::{Attempt, LocalContext, Result, RunId, SessionId, WorkflowRunId};
use crate::domain::{ActionClass, Verdict};

/// Something that is about to happen, as policies and approvers see it. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct EffectRequest {
    /// Such as `filesystem.write` or `provider.generate`.
    pub action: String,
    /// What the action can do.
    pub class: ActionClass,
    /// The tool that asks, unless this is a model call.
    pub tool: Option<String>,
    /// The id of the caller on whose behalf it happens.
    pub caller: String,
    /// The session, unless the host calls a tool directly.
    pub session_id: Option<SessionId>,
    /// The run, unless the host calls a tool directly.
    pub run_id: Option<RunId>,
    /// The workflow run of which it is a part.
    #[serde(default)]
    pub workflow_run_id: Option<WorkflowRunId>,
    /// The model's tool call, or the workflow's step, that led here.
    pub call_id: Option<String>,
    /// The validated arguments. Those of a model call are its route, the number of messages and
    /// the new messages.
    pub arguments: Value,
    /// What it will touch, resolved: a link appears as its target.
    pub resources: Vec<String>,
    /// The words of each program that it runs, if that is all that it does.
    #[serde(skip)]
    pub(crate) commands: Vec<Vec<String>>,
    /// The context that the run was given, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<Arc<Value>>,
    #[serde(skip)]
    pub(crate) local_context: LocalContext,
    /// True if a running tool asks.
    #[serde(skip)]
    pub(crate) nested: bool,
}

impl EffectRequest {
    /// Reads the context that the run was given. Fails if it has none, or one of another type.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        read_context(self.context.as_deref())
    }

    /// Returns the local context that the run was given. Fails if it has none of this type.
    pub fn local_context<T: Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        self.local_context.get()
    }

    /// Returns the request as the journal keeps it.
    pub(crate) fn attempt(&self, arguments: Option<String>) -> Attempt {
        Attempt {
            action: self.action.clone(),
            class: self.class,
            tool: self.tool.clone(),
            call_id: self.call_id.clone(),
            resources: self.resources.clone(),
            arguments,
            nested: self.nested,
        }
    }
}

/// A verdict with its reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PolicyDecision {
    /// What was decided.
    pub verdict: Verdict,
    /// Why, in words for the model and the approver.
    pub reason: String,
    #[serde(skip)]
    pub(crate) obligations: Obligations,
}

/// The conditions on which a policy allows an effect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Obligations {
    pub timeout: Option<Duration>,
    pub max_output_bytes: Option<usize>,
    pub redact: Vec<String>,
    pub approval_timeout: Option<Duration>,
}

impl Obligations {
    /// Returns the obligations that meet both.
    fn and(mut self, more: Self) -> Self {
        self.redact.extend(more.redact);
        self.timeout = self.timeout.into_iter().chain(more.timeout).min();
        let output_limits = self
            .max_output_bytes
            .into_iter()
            .chain(more.max_output_bytes);
        self.max_output_bytes = output_limits.min();
        let approval_timeouts = self
            .approval_timeout
            .into_iter()
            .chain(more.approval_timeout);
        self.approval_timeout = approval_timeouts.min();
        self
    }

    /// Whether output is to be cut or redacted.
    pub(crate) fn rewrite_output(&self) -> bool {
        self.max_output_bytes.is_some() || !self.redact.is_empty()
    }
}

impl PolicyDecision {
    /// No objection. The grant and the access profile still apply.
    pub fn allow() -> Self {
        Self {
            verdict: Verdict::Allow,
            reason: String::new(),
            obligations: Obligations::default(),
        }
    }

    /// Someone must approve the request first.
    pub fn require_approval(reason: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::RequireApproval,
            reason: reason.into(),
            ..Self::allow()
        }
    }

    /// The request is refused.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Deny,
            reason: reason.into(),
            ..Self::allow()
        }
    }

    /// The effect is cancelled after this long.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.obligations.timeout = Some(limit);
        self
    }

    /// An approval that the request needs must be given, and used, within this time.
    pub fn approval_timeout(mut self, limit: Duration) -> Self {
        self.obligations.approval_timeout = Some(limit);
        self
    }

    /// A tool's output is cut to this size. A model's reply cannot be, so its call is denied.
    pub fn max_output_bytes(mut self, limit: usize) -> Self {
        self.obligations.max_output_bytes = Some(limit);
        self
    }

    /// This text is replaced in a tool's output. It cannot be replaced in a model's reply, so a
    /// model call is denied.
    pub fn redact(mut self, text: impl Into<String>) -> Self {
        let text = text.into();
        if !text.is_empty() {
            self.obligations.redact.push(text);
        }
        self
    }

    pub(crate) fn is_denial(&self) -> bool {
        self.verdict == Verdict::Deny
    }

    /// The stricter verdict, with the obligations of both.
    pub fn and(self, other: Self) -> Self {
        let (stricter, laxer) = if other.verdict > self.verdict {
            (other, self)
        } else {
            (self, other)
        };
        Self {
            obligations: stricter.obligations.and(laxer.obligations),
            ..stricter
        }
    }
}
