//! Those who decide on effects: a policy, an approver, and the client of a run.

use async_trait::async_trait;

use crate::contracts::{Answer, Approval, EffectRequest, PolicyDecision, Result};

/// A host's own rules. They can tighten the grant and the access profile, never loosen them.
///
/// An error or a panic counts as a denial.
#[async_trait]
pub trait Policy: Send + Sync + 'static {
    /// Decides before the effect.
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision>;

    /// Whether [`review`](Self::review) is to be called. If so, a reply is held until it is whole.
    fn reviews_output(&self) -> bool {
        false
    }

    /// Decides, after the effect, whether its redacted output may be released. Anything but allow
    /// withholds it.
    async fn review(&self, _request: &EffectRequest, _output: &str) -> Result<PolicyDecision> {
        Ok(PolicyDecision::allow())
    }
}

/// Whoever answers in approval mode `ask`.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    async fn answer(&self, approval: Approval) -> Answer;
}

/// The program that follows a run from outside this process, and is asked first about its approvals
/// and questions.
#[async_trait]
pub trait Client: Send + Sync + 'static {
    /// Asks for an approval. Returns `None` if the client is gone or does not answer approvals.
    async fn approve(&self, approval: Approval) -> Option<Answer>;

    /// Whether an approval that it does not answer is parked, even if the host has an approver.
    fn parks_approvals(&self) -> bool {
        false
    }

    /// Puts a model's question to the user. Returns `None` if nobody answers.
    async fn ask(&self, question: String) -> Option<String>;
}
