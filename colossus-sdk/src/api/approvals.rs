//! The handle for the approvals that a caller's runs wait for.

use std::pin::Pin;
use std::time::Duration;

use colossus_core::contracts::{
    Answer, Approval, ApprovalId, Caller, Error, ErrorKind, Grant, Result,
};
use serde::Serialize;

use super::list::{Filter, List};
use crate::call::Target;
use crate::ops;
use crate::ops::approvals::{AnswerRequest, Approver};

/// Lists and answers the approvals that one caller's runs are parked for, in the approval mode
/// `Defer`.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// for approval in colossus.approvals().list().await? {
///     colossus.approvals().answer(approval.id, colossus_sdk::Answer::Approve).await?;
///     if let Some(run) = approval.request.run_id {
///         colossus.runs().resume(run).await?.await?;
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Approvals(pub(crate) Target);

impl Approvals {
    /// Lists the approvals that can still be answered, newest first.
    pub fn list(&self) -> List<Approval, ApprovalId> {
        let read_page = |target, limit, before, filter: Filter| async move {
            ops::approvals::list(&target, limit, before, filter.within).await
        };
        List::filtered(&self.0, |approval| approval.id, read_page)
    }

    /// Describes an approval of the caller's, or of one within it. It fails with `NotFound` once
    /// that has its answer.
    pub async fn get(&self, id: ApprovalId) -> Result<Approval> {
        ops::approvals::show(&self.0, id).await
    }

    /// Lists the standing rules, each as the first words of the commands that need no approval.
    pub async fn rules(&self) -> Result<Vec<Vec<String>>> {
        ops::approvals::rules(&self.0).await
    }

    /// Removes a standing rule, and returns the others. With [discovery](crate::Open::discover), it
    /// is removed from the configuration's file too.
    pub async fn remove_rule(&self, words: Vec<String>) -> Result<Vec<Vec<String>>> {
        ops::approvals::remove_rule(&self.0, words).await
    }

    /// Prepares the answer to an approval of the caller's, or of one within it. Await it to give
    /// the answer, for good. A worker's run is then queued again, and any other run waits for
    /// [`Runs::resume`](crate::Runs::resume).
    ///
    /// That fails with `NotFound` if there is no such approval, and with `Expired` if it is too
    /// late. After any failure, the approval is as it was.
    pub fn answer(&self, id: ApprovalId, answer: Answer) -> Answering {
        Answering {
            target: self.0.clone(),
            request: Ok(AnswerRequest::new(id, answer)),
        }
    }
}

impl List<Approval, ApprovalId> {
    /// Adds the approvals of all the callers within this one.
    pub fn within(mut self) -> Self {
        self.filter.within = true;
        self
    }
}

/// An answer that has not been given yet, from [`Approvals::answer`]. Await it to give it.
#[must_use = "await it"]
#[derive(Clone, Debug)]
pub struct Answering {
    target: Target,
    /// The error says why something that the builder was given cannot be used.
    request: Result<AnswerRequest>,
}

impl Answering {
    /// Names who answers, such as a member of staff. The journal records that caller as one within
    /// the handle's, and it must have the scope to answer.
    pub fn by(self, approver: Caller) -> Self {
        self.with(|request| request.by = Some(Approver::Caller(Grant::of(&approver))))
    }

    /// Says why, in up to 4 KiB. The model is told the reason for a denial or a change.
    pub fn reason(self, text: impl Into<String>) -> Self {
        self.with(|request| request.reason = Some(text.into()))
    }

    /// Approves the call with these arguments in place of the model's. They are validated, shown to
    /// the hooks and decided on afresh, and the model is told of the change.
    ///
    /// The answer fails with `InvalidInput` if they do not fit the tool's schema, and with `Denied`
    /// if a rule denies them.
    pub fn arguments(mut self, arguments: impl Serialize) -> Self {
        match serde_json::to_value(arguments) {
            Ok(json) => self.with(|request| request.arguments = Some(json)),
            Err(cause) => {
                let fault = Error::new(ErrorKind::InvalidInput, "the arguments are not JSON");
                self.request = Err(fault.with_source(cause));
                self
            }
        }
    }

    /// Has a yes lapse unless its run uses it within this time. The run then asks again.
    pub fn valid_for(self, duration: Duration) -> Self {
        let millis = duration.as_millis().try_into().unwrap_or(u64::MAX);
        self.with(|request| request.valid_for_ms = Some(millis))
    }

    /// Queues the run in the same commit, so that no crash can come between the answer and the
    /// resuming. [`Runs::take_up`](crate::Runs::take_up) or a worker then goes on with it.
    pub fn queue(self) -> Self {
        self.with(|request| request.queue = true)
    }

    fn with(mut self, change: impl FnOnce(&mut AnswerRequest)) -> Self {
        if let Ok(request) = &mut self.request {
            change(request);
        }
        self
    }
}

impl IntoFuture for Answering {
    type Output = Result<Approval>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { ops::approvals::answer(&self.target, self.request?).await })
    }
}
