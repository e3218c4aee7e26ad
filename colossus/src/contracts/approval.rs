//! A request that needs someone's consent, and the answer to it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApprovalId, Caller, EffectRequest, Timestamp};
use crate::domain::name_methods;

/// A request that needs someone's consent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
    /// The standing rules that the answer `approve_always` adds, each as a command's first words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proposed_rules: Vec<Vec<String>>,
    /// When it counts as denied, unless it has been answered and used by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl Approval {
    /// Names the [proposed rules](Self::proposed_rules) for a person, unless there are none. It is
    /// untrusted text.
    pub fn describe_rules(&self) -> Option<String> {
        let rules: Vec<_> = self
            .proposed_rules
            .iter()
            .map(|words| format!("`{}`", words.join(" ")))
            .collect();
        (!rules.is_empty()).then(|| rules.join(" and "))
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(Timestamp::has_passed)
    }
}

/// What an approver says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(JsonSchema, strum::Display, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Allow it this once.
    Approve,
    /// Allow it, and the very same request again in this session.
    ApproveForSession,
    /// Refuse it. The model is told, and the run goes on.
    Deny,
    /// Allow it, and save its [proposed rules](Approval::proposed_rules), if it has any.
    ApproveAlways,
}

name_methods!(Answer);

/// An answer that was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AnswerInfo {
    /// The approval that it answers.
    pub approval_id: ApprovalId,
    /// What was said.
    pub answer: Answer,
    /// The id of the caller who answered. Otherwise it is the approval mode that did, `expiry`, or
    /// `the end of the run`.
    pub by: String,
    /// When it was given.
    pub answered_at: Timestamp,
    /// Why, if the approver said so.
    pub reason: Option<String>,
    /// The arguments that the approver put in place of the model's, if any.
    pub arguments: Option<Value>,
}

/// An answer to a deferred approval, with all that its approver adds.
#[derive(Clone)]
pub struct NewAnswer {
    pub answer: Answer,
    /// The approver, who is a caller within the one that passes the answer on.
    pub by: Option<Caller>,
    pub reason: Option<String>,
    pub arguments: Option<Value>,
    /// How long the answer may wait to be used.
    pub valid_for: Option<Duration>,
    /// True if the run is to be queued, even if no worker owns it.
    pub queues_run: bool,
}

impl From<Answer> for NewAnswer {
    fn from(answer: Answer) -> Self {
        Self {
            answer,
            by: None,
            reason: None,
            arguments: None,
            valid_for: None,
            queues_run: false,
        }
    }
}
