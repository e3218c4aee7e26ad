//! Obtains an approval for an effect, as the approval mode says.

use std::time::Duration;

use serde_json::json;

use super::EffectContext;
use super::call::Call;
use super::ledger::Covering;
use super::perform::{Consent, Effect};
use super::supervise::catch_panic;
use crate::contracts::{
    Answer, Approval, ApprovalId, EffectRequest, Error, ErrorKind, Event, PolicyDecision,
    RecordedAnswer, Result, RunEvent, Timestamp, canonical_json, sha256_hex,
};
use crate::domain::ApprovalMode;
use crate::domain::Verdict;

impl EffectContext {
    /// Returns the approval that covers this very request. Fails with a denial, or with the error
    /// that parks the run.
    pub(super) async fn obtain_approval(
        &self,
        effect: &mut Effect,
        reason: String,
        timeout: Option<Duration>,
    ) -> Result<ApprovalId> {
        // Nobody would see the preview, and making one can start a server.
        if self.approval_mode() == ApprovalMode::Deny && !self.ledger().has_answers() {
            effect.properties.preview = None;
        }
        let mut approval = self.approval_for(effect, reason).await?;
        let timeout = timeout
            .into_iter()
            .chain(self.gateway.approval_timeout)
            .min();
        approval.expires_at = timeout.map(|timeout| Timestamp::now().after(timeout));

        let earlier = self.ledger().answer_for(&approval);
        let Covering { id, answer, reason } = match earlier {
            Some(covering) => covering,
            None => {
                self.check_not_waiting(&approval.request).await?;
                self.ask(&approval, effect, timeout).await?
            }
        };
        if answer == Answer::Deny {
            let mut refusal = format!("the approver refused {}", effect.request.action);
            refusal.extend(reason.map(|reason| format!(": {reason}")));
            let refusal = PolicyDecision::require_approval(refusal);
            return Err(self.deny(&effect.request, refusal, Some(id)));
        }
        if answer == Answer::ApproveAlways && !approval.proposed_rules.is_empty() {
            self.add_rules(approval.proposed_rules).await;
        }
        Ok(id)
    }

    /// Returns the standing rules with which the access rules would have allowed an effect.
    fn proposed_rules(&self, effect: &Effect) -> Vec<Vec<String>> {
        let request = &effect.request;
        let by_access = self.gateway.access.decide_call(
            request.tool.as_deref(),
            &request.action,
            request.class,
        );
        let mut proposed = self
            .gateway
            .command_rules
            .propose(&self.caller, &request.commands);
        let is_secret = |word: &String| self.gateway.redactor.redact(word) != *word;
        if by_access.verdict != Verdict::RequireApproval || proposed.iter().flatten().any(is_secret)
        {
            proposed.clear();
        }
        proposed
    }

    /// Saves standing rules. The request that led to them is approved even if that fails.
    async fn add_rules(&self, rules: Vec<Vec<String>>) {
        let lines: Vec<_> = rules
            .iter()
            .map(|words| format!("`{}`", words.join(" ")))
            .collect();
        let notice = match self.gateway.command_rules.add(rules).await {
            Ok(Some(place)) => format!(
                "{} now needs no approval, by a rule in {place}",
                lines.join(" or ")
            ),
            Ok(None) => return,
            Err(error) => format!("The rule was not saved: {error}"),
        };
        self.emit(|| RunEvent::Notice(notice));
    }

    /// Returns this process's mode, unless the run's client chose a stricter one.
    fn approval_mode(&self) -> ApprovalMode {
        let own = self.gateway.approval_mode;
        let asked_rules = self.caller.origin.rules.as_ref();
        match asked_rules.and_then(|rules| rules.approval_mode) {
            Some(asked) => own.stricter(asked),
            None => own,
        }
    }

    /// Describes an effect for an approver.
    async fn approval_for(&self, effect: &mut Effect, reason: String) -> Result<Approval> {
        let redactor = &self.gateway.redactor;
        let preview = match effect.properties.preview.take() {
            Some(preview) => Some(redactor.redact_owned(preview.await?)),
            None => None,
        };
        Ok(Approval {
            id: ApprovalId::generate(),
            request: effect.request.clone(),
            reason: redactor.redact_owned(reason),
            request_hash: request_hash(&effect.request, preview.as_deref()),
            preview,
            proposed_rules: self.proposed_rules(effect),
            expires_at: None,
        })
    }

    /// Gets an answer from whoever the approval mode names, and records it.
    async fn ask(
        &self,
        approval: &Approval,
        effect: &mut Effect,
        timeout: Option<Duration>,
    ) -> Result<Covering> {
        let consent = effect.consent;
        let call = effect.call.clone();
        let mode = self.approval_mode();
        let needs_person = effect.properties.widening.is_some();
        let is_reviewable = consent == Consent::Any { reviewable: true } && !needs_person;
        let answered = match mode {
            ApprovalMode::Deny => {
                return Err(self.refuse_unasked(approval, "and the approval mode is deny"));
            }
            ApprovalMode::Defer => {
                self.announce(approval, call.as_ref()).await;
                return Err(self.defer(approval, consent));
            }
            ApprovalMode::FullAccess if !needs_person => {
                approval.answered(Answer::Approve, mode.as_str())
            }
            ApprovalMode::RiskAuto if is_reviewable && self.is_low_risk(approval).await => {
                approval.answered(Answer::Approve, mode.as_str())
            }
            _ => {
                let asking = self.ask_person(approval, consent, call.as_ref());
                match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), asking).await {
                    Ok(answer) => approval.answered(answer?, ApprovalMode::Ask.as_str()),
                    Err(_) => approval.expired(),
                }
            }
        };
        let covering = Covering {
            id: answered.id,
            answer: answered.answer,
            reason: answered.reason.clone(),
        };
        self.record_answer(answered);
        Ok(covering)
    }

    /// Records an answer, and shows it.
    pub(crate) fn record_answer(&self, answered: RecordedAnswer) {
        let now = Timestamp::now();
        self.emit(|| RunEvent::Answered(Box::new(answered.info(now))));
        self.record_at(&answered.into(), now);
    }

    /// Asks the run's client or else the host's approver. If only a client could answer and it does
    /// not, the approval is deferred. So it is if the client asks for that.
    async fn ask_person(
        &self,
        approval: &Approval,
        consent: Consent,
        call: Option<&Call>,
    ) -> Result<Answer> {
        if self.terms.client.is_none() && self.gateway.approver.is_none() {
            return Err(self.refuse_unasked(approval, "and there is nobody to ask"));
        }
        // What a person edits while they think it over is not the doing of the earlier commands.
        self.checkpoint_after_commands().await;
        // A person may take hours, and what has already happened must not be lost meanwhile.
        self.barrier().await?;
        self.announce(approval, call).await;
        if let Some(client) = &self.terms.client
            && let Some(answer) = client.approve(approval.clone()).await
        {
            return Ok(answer);
        }
        let is_parked = self
            .terms
            .client
            .as_ref()
            .is_some_and(|client| client.parks_approvals());
        let Some(approver) = self.gateway.approver.as_ref().filter(|_| !is_parked) else {
            return Err(self.defer(approval, consent));
        };
        let answered = catch_panic(async { Ok(approver.answer(approval.clone()).await) }).await;
        Ok(answered.unwrap_or(Answer::Deny))
    }

    /// Tells the hooks and whoever follows the run that it waits for this approval.
    async fn announce(&self, approval: &Approval, call: Option<&Call>) {
        if let Some(call) = call {
            let request = &approval.request;
            let reason = format!(
                "{} needs an approval",
                request.tool.as_ref().unwrap_or(&request.action)
            );
            Box::pin(call.announce_waiting(&reason)).await;
        }
        self.emit(|| RunEvent::Approval(Box::new(approval.clone())));
    }

    /// Records the approval for someone to answer later, and returns the error that parks the run.
    /// An effect that cannot wait is denied.
    fn defer(&self, approval: &Approval, consent: Consent) -> Error {
        if consent == Consent::AtOnce {
            let obstacle = "and only a model's own tool call can be deferred";
            return self.refuse_unasked(approval, obstacle);
        }
        self.record(&Event::ApprovalDeferred(Box::new(approval.clone())));
        approval.waiting()
    }

    /// Denies a request about which nobody can be asked.
    fn refuse_unasked(&self, approval: &Approval, obstacle: &str) -> Error {
        let refusal = PolicyDecision::require_approval(format!("{}, {obstacle}", approval.reason));
        self.deny(&approval.request, refusal, None)
    }
}

/// Hashes all that an approval covers.
///
/// The ids of the run and the call are left out, so that an approval for the session can match
/// again. The preview is included, so that an approved diff does not cover a file that has changed
/// since. So is the run's context, since a tool may act on that.
fn request_hash(request: &EffectRequest, preview: Option<&str>) -> String {
    let mut covered = vec![
        json!(request.caller),
        json!(request.action),
        json!(request.tool),
        request.arguments.clone(),
        json!(request.resources),
        json!(preview),
    ];
    covered.extend(request.context.as_deref().cloned());
    sha256_hex(format!(
        "colossus.request.v1\n{}",
        canonical_json(&covered.into())
    ))
}

impl Approval {
    /// Returns the record of an answer. `by` is a caller's id or an approval mode.
    pub(crate) fn answered(&self, answer: Answer, by: &str) -> RecordedAnswer {
        RecordedAnswer {
            id: self.id,
            action: self.request.action.clone(),
            request_hash: self.request_hash.clone(),
            answer,
            by: by.into(),
            reason: None,
            changed: None,
            expires_at: self.expires_at.filter(|_| answer != Answer::Deny),
        }
    }

    /// Returns the denial that stands for no answer in time.
    pub(crate) fn expired(&self) -> RecordedAnswer {
        RecordedAnswer {
            reason: Some("nobody answered in time".into()),
            ..self.answered(Answer::Deny, "expiry")
        }
    }

    /// Returns the error of a run that is parked for this approval.
    pub(crate) fn waiting(&self) -> Error {
        let cause = format!(
            "{} is waiting for approval {}",
            self.request.action, self.id
        );
        Error::new(ErrorKind::Waiting, cause).with_remedy("approve or deny it, then resume the run")
    }
}
