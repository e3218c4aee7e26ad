use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApprovalId, Attempt, RunId, SessionId, WorkflowRunId};
use crate::domain::{ActionClass, Verdict, named};

/// Something that is about to happen, as policies and approvers see it. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// The run, likewise.
    pub run_id: Option<RunId>,
    /// The workflow run of which it is a part.
    #[serde(default)]
    pub workflow_run_id: Option<WorkflowRunId>,
    /// The model's tool call, or the workflow's step, that led here.
    pub call_id: Option<String>,
    /// The validated arguments. For a model call: the route, the message count and the new messages.
    pub arguments: Value,
    /// What it will touch, resolved: a link appears as its target.
    pub resources: Vec<String>,
    /// A running tool asks.
    #[serde(skip)]
    pub(crate) nested: bool,
}

impl EffectRequest {
    /// As the journal keeps it.
    pub(crate) fn attempt(&self, arguments: Option<String>) -> Attempt {
        let Self { action, class, tool, call_id, resources, nested, .. } = self;
        let (action, tool, call_id, resources) = (action.clone(), tool.clone(), call_id.clone(), resources.clone());
        Attempt { action, class: *class, tool, call_id, resources, arguments, nested: *nested }
    }
}

/// A verdict with its reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PolicyDecision {
    /// What was decided.
    pub verdict: Verdict,
    /// Why, in words for the model and the approver.
    pub reason: String,
    #[serde(skip)]
    pub(crate) obligations: Obligations,
}

/// The terms on which a policy allows an effect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Obligations {
    pub timeout: Option<Duration>,
    pub max_output_bytes: Option<usize>,
    pub redact: Vec<String>,
}

impl Obligations {
    fn and(mut self, more: Self) -> Self {
        self.redact.extend(more.redact);
        let (timeout, max_output_bytes) = (
            self.timeout.into_iter().chain(more.timeout).min(),
            self.max_output_bytes.into_iter().chain(more.max_output_bytes).min(),
        );
        Self { timeout, max_output_bytes, ..self }
    }
}

impl PolicyDecision {
    /// No objection. The grant and the access profile still apply.
    pub fn allow() -> Self {
        Self { verdict: Verdict::Allow, reason: String::new(), obligations: Obligations::default() }
    }

    /// Someone must approve the request first.
    pub fn require_approval(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::RequireApproval, reason: reason.into(), ..Self::allow() }
    }

    /// The request is refused.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self { verdict: Verdict::Deny, reason: reason.into(), ..Self::allow() }
    }

    /// The effect is cancelled after this long.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.obligations.timeout = Some(limit);
        self
    }

    /// A tool's output is cut to this size. A model's reply cannot be, so its call is denied.
    pub fn max_output_bytes(mut self, limit: usize) -> Self {
        self.obligations.max_output_bytes = Some(limit);
        self
    }

    /// This text is replaced in a tool's output. It cannot be in a model's reply, so its call is denied.
    pub fn redact(mut self, text: impl Into<String>) -> Self {
        self.obligations.redact.extend(Some(text.into()).filter(|text| !text.is_empty()));
        self
    }

    /// The stricter verdict, with the obligations of both.
    pub fn and(self, other: Self) -> Self {
        let (stricter, laxer) = if other.verdict > self.verdict { (other, self) } else { (self, other) };
        Self { obligations: stricter.obligations.and(laxer.obligations), ..stricter }
    }
}

/// A request that needs someone's consent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// Names it, for answering later.
    pub id: ApprovalId,
    /// What would happen.
    pub request: EffectRequest,
    /// Why it needs approval.
    pub reason: String,
    /// The exact command or diff, for tools that have one. It is untrusted text.
    pub preview: Option<String>,
    /// The hash of the request and its preview. The answer counts for nothing else.
    pub request_hash: String,
}

named! {
    /// What an approver says.
    pub enum Answer {
        /// Allow it this once.
        Approve = "approve",
        /// Allow it, and the very same request again in this session.
        ApproveForSession = "approve_for_session",
        /// Refuse it. The model is told, and the run goes on.
        Deny = "deny",
    }
}
