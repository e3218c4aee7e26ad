use serde_json::json;

use super::perform::guarded;
use super::{Consent, Effect, Frame};
use crate::contracts::{
    Answer, Approval, ApprovalId, Error, ErrorKind, Event, PolicyDecision, Result, RunEvent, canonical_json, sha256_hex,
};
use crate::domain::ApprovalMode;

use futures_util::future::OptionFuture;

impl Frame {
    /// Returns the approval that covers this very request, or the reason why there is none.
    pub(super) async fn obtain_approval(&self, effect: &mut Effect, reason: String) -> Result<ApprovalId> {
        // Nobody would see the preview, and making one can start a server.
        if self.gateway.approval_mode == ApprovalMode::Deny && !self.ledger().has_answers() {
            effect.preview = None;
        }
        let approval = self.describe(effect, reason).await?;
        let earlier = self.ledger().answer_for(&approval.request_hash);
        let (id, answer) = match earlier {
            Some(answered) => answered,
            None => (approval.id, self.ask(&approval, effect.consent).await?),
        };
        match answer {
            Answer::Deny => {
                let refused =
                    PolicyDecision::require_approval(format!("the approver refused {}", effect.request.action));
                Err(self.deny(&effect.request, refused, Some(id)))
            }
            _ => Ok(id),
        }
    }

    async fn describe(&self, effect: &mut Effect, reason: String) -> Result<Approval> {
        let redactor = &self.gateway.redactor;
        let preview = match effect.preview.take() {
            Some(preview) => Some(redactor.redact_owned(preview.await?)),
            None => None,
        };
        let request = effect.request.clone();
        // No run or call id, so that an approval for the session can match again. The preview is included, so that
        // an approved diff does not cover a file that has changed since.
        let covered =
            json!([request.caller, request.action, request.tool, request.arguments, request.resources, preview]);
        let request_hash = sha256_hex(format!("colossus.request.v1\n{}", canonical_json(&covered)));
        Ok(Approval {
            id: ApprovalId::generate(),
            request,
            reason: redactor.redact_owned(reason),
            preview,
            request_hash,
        })
    }

    async fn ask(&self, approval: &Approval, consent: Consent) -> Result<Answer> {
        let mode = self.gateway.approval_mode;
        let refuse = |why: &str| {
            Err(self.deny(
                &approval.request,
                PolicyDecision::require_approval(format!("{}, {why}", approval.reason)),
                None,
            ))
        };
        let announce = || self.emit(|| RunEvent::Approval(Box::new(approval.clone())));
        let mut by = mode.as_str();
        let answer = match (mode, &self.gateway.approver) {
            (ApprovalMode::FullAccess, _) => Answer::Approve,
            (ApprovalMode::Deny, _) => return refuse("and the approval mode is deny"),
            (ApprovalMode::RiskAuto, _)
                if consent == (Consent::Any { reviewable: true }) && self.is_low_risk(approval).await =>
            {
                Answer::Approve
            }
            (ApprovalMode::Defer, _) => {
                announce();
                return self.defer(approval, consent, refuse);
            }
            (_, None) if self.attendant.is_none() => return refuse("and there is nobody to ask"),
            (_, approver) => {
                // A person may take hours, and what has already happened must not be lost meanwhile.
                self.barrier().await?;
                by = ApprovalMode::Ask.as_str();
                announce();
                let attended =
                    OptionFuture::from(self.attendant.as_ref().map(|client| client.approve(approval.clone()))).await;
                match (attended.flatten(), approver) {
                    (Some(answer), _) => answer,
                    (None, Some(approver)) => {
                        guarded(async { Ok(approver.answer(approval.clone()).await) }).await.unwrap_or(Answer::Deny)
                    }
                    (None, None) => return self.defer(approval, consent, refuse),
                }
            }
        };
        self.record(&approval.answered(answer, by));
        Ok(answer)
    }

    fn defer(&self, approval: &Approval, consent: Consent, refuse: impl Fn(&str) -> Result<Answer>) -> Result<Answer> {
        if consent == Consent::AtOnce {
            return refuse("and only a model's own tool call can be deferred");
        }
        self.record(&Event::ApprovalDeferred(Box::new(approval.clone())));
        Err(approval.waiting())
    }
}

impl Approval {
    pub(crate) fn answered(&self, answer: Answer, by: &str) -> Event {
        let (action, request_hash) = (self.request.action.clone(), self.request_hash.clone());
        Event::ApprovalAnswered { id: self.id, action, request_hash, answer, by: by.into() }
    }

    pub(crate) fn waiting(&self) -> Error {
        Error::new(ErrorKind::Waiting, format!("{} is waiting for approval {}", self.request.action, self.id))
            .with_remedy("approve or deny it, then resume the run")
    }
}
