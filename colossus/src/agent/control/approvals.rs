//! Answers the approvals that parked runs wait for.

use super::handle::Control;
use crate::agent::state::{Tail, invalid_input};
use crate::contracts::{
    Answer, Approval, ApprovalId, Caller, ChangedCall, Error, ErrorKind, Event, NewAnswer,
    RecordedAnswer, Result, RunOrigin, Scope, Timestamp, check_text,
};
use crate::journal::{Kind, Located};

const MAX_CONFLICTS: usize = 16;
const MAX_REASON_KIB: usize = 4;

impl Control {
    /// Answers a deferred approval of this caller's, or of one within it. Its run goes on when
    /// someone resumes it or, if a worker owns it or the answer says so, is queued.
    ///
    /// Fails with `NotFound` if it has its answer already, and with `Expired` if it is too late.
    pub async fn answer(&self, id: ApprovalId, answer: impl Into<NewAnswer>) -> Result<Approval> {
        let answer = answer.into();
        let approver = match &answer.by {
            Some(staff) => self.caller().narrowed(staff),
            None => self.caller().clone(),
        };
        approver.require(Scope::ApprovalsRespond)?;
        let owner = Self::new(self.runner.for_owner_of(Kind::Approval, id).await?);

        let mut conflicts = 0;
        loop {
            let located = owner.locate_approval(id).await?;
            let error = match owner
                .try_to_answer(id, located.clone(), &answer, &approver)
                .await
            {
                Ok(approval) => return Ok(approval),
                Err(error) => error,
            };
            // Its workflow's driver may have changed the record that the answer changes too, or a
            // new prompt may have moved its run to a branch.
            let is_worth_retrying = match error.kind() {
                ErrorKind::Conflict => true,
                ErrorKind::Busy | ErrorKind::NotFound => {
                    owner.locate_approval(id).await?.stream != located.stream
                }
                _ => false,
            };
            conflicts += 1;
            if !is_worth_retrying || conflicts > MAX_CONFLICTS {
                return Err(error);
            }
        }
    }

    async fn locate_approval(&self, id: ApprovalId) -> Result<Located> {
        self.records()
            .find(Kind::Approval, id, |_, located, _| Ok(located))
            .await
    }

    /// Records the answer, in one commit with all that makes the waiting work go on.
    async fn try_to_answer(
        &self,
        id: ApprovalId,
        located: Located,
        answer: &NewAnswer,
        approver: &Caller,
    ) -> Result<Approval> {
        let records = self.records();
        let (claim, position) = self.runner.take_stream(&located.stream).await?;
        let end = position.clone();
        let tail = records
            .journal()
            .read(move |view| Tail::read(view, &end, located.first))
            .await?;
        let open = tail.ledger.deferred();
        let Some(approval) = open.iter().find(|approval| approval.id == id) else {
            let cause = format!("approval {id} has been answered already");
            return Err(Error::new(ErrorKind::NotFound, cause));
        };
        let origin = match approval.request.run_id {
            Some(run) => records.start_of(run).await?.start.origin,
            None => RunOrigin::default(),
        };
        let answered = self
            .check_answer(approval, answer, approver, &origin)
            .await?;

        let stream = tail.writer(records.journal(), position);
        stream.record(&answered.into());
        stream.add_changes(
            records
                .wake_workflow(approval.request.workflow_run_id)
                .await?,
        );
        let is_own_run = approval.request.run_id.is_some() && !origin.is_part_of_work();
        let is_queued = origin.is_served || (answer.queues_run && is_own_run);
        let others: Vec<_> = open.iter().filter(|other| other.id != id).collect();
        if is_queued && others.iter().all(|other| other.has_expired()) {
            stream.record(&Event::RunQueued);
        }
        let wakeup = match origin.parent {
            Some(parent) => self.runner.wakeup_for(parent, answer.queues_run).await?,
            None => None,
        };
        let wakes_parent = wakeup.is_some();
        stream.add_changes(wakeup.into_iter().collect());
        stream.finish().await?;

        // The parent goes on with this child as soon as it is queued, so the child must be free.
        drop(claim);
        if wakes_parent {
            self.runner.deliver_wakeups().await?;
        }
        Ok(approval.clone())
    }

    /// Returns the record of an answer. Fails if it comes too late, or its parts cannot be used.
    async fn check_answer(
        &self,
        approval: &Approval,
        answer: &NewAnswer,
        approver: &Caller,
        origin: &RunOrigin,
    ) -> Result<RecordedAnswer> {
        if let Some(expiry) = approval.expires_at.filter(|expiry| expiry.has_passed()) {
            let cause = format!("approval {} expired at {expiry}", approval.id);
            return Err(Error::new(ErrorKind::Expired, cause)
                .with_remedy("resume its run, whose model is told and may ask again"));
        }
        let gateway = &self.runtime().gateway;
        gateway.refresh_secrets().await;

        let mut answered = approval.answered(answer.answer, approver.id());
        if let Some(reason) = answer
            .reason
            .as_ref()
            .filter(|reason| !reason.trim().is_empty())
        {
            let reason = check_text("reason", reason, MAX_REASON_KIB)?;
            answered.reason = Some(gateway.redactor.redact_owned(reason));
        }
        let is_for_one_use = answer.arguments.is_some() || answer.valid_for.is_some();
        if is_for_one_use && answer.answer != Answer::Approve {
            let cause = "only the answer `approve` can change the arguments, or lapse";
            return Err(invalid_input(cause, "approve it once, or leave those out"));
        }
        if let Some(duration) = answer.valid_for {
            let lapse = Timestamp::now().after(duration);
            answered.expires_at = answered.expires_at.into_iter().chain([lapse]).min();
        }

        let request = &approval.request;
        if let Some(arguments) = answer
            .arguments
            .as_ref()
            .filter(|new| **new != request.arguments)
        {
            let Some((call_id, _)) = request.call_id.clone().zip(request.run_id) else {
                let cause = "only the arguments of a model's tool call can be changed";
                return Err(invalid_input(cause, "approve or deny it as it is"));
            };
            // The policy may need the run's local context, which only its own process has.
            let asks_policy = !origin.terms.has_local_context;
            gateway
                .check_changed_arguments(request, arguments, asks_policy)
                .await?;
            let arguments = arguments.to_string();
            answered.changed = Some(ChangedCall { call_id, arguments });
        }
        Ok(answered)
    }
}
