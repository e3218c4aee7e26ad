//! Takes one effect from its decision to its recorded ending.

use tokio::sync::MutexGuard;
use tokio_util::sync::CancellationToken;

use super::decide::widened;
use super::output::{CANNOT_REWRITE_REPLY, Output, apply_obligations};
use super::supervise::{cancelled, catch_panic, until_cancelled, within_time_limit};
use super::tool::{Properties, client_is_absent};
use super::{Call, EffectContext, MODEL_ACTION};
use crate::contracts::{
    ApprovalId, EffectId, EffectRequest, Ending, Error, ErrorKind, Event, Intent, Obligations,
    PolicyDecision, Result,
};
use crate::domain::{ActionClass, Verdict, lock};
use crate::ports::Permit;

/// An effect that is ready to be decided on.
pub(super) struct Effect {
    pub id: EffectId,
    pub request: EffectRequest,
    pub properties: Properties,
    /// The arguments to record with the intent, unless the journal has them already.
    pub recorded_arguments: Option<String>,
    pub consent: Consent,
    /// The tool call that the effect is, unless it is a model call.
    pub call: Option<Call>,
    pub cancel: CancellationToken,
}

/// How an effect can come by an approval.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Consent {
    /// In any way, since its run can be parked and repeat it later.
    Any {
        /// True if `risk-auto` may approve it.
        reviewable: bool,
    },
    /// Only from someone who answers now.
    AtOnce,
    /// Not at all, since it is itself a part of obtaining one.
    Never,
}

/// An approval that covers an effect. No other effect may ask until this one's intent has used it.
struct Approved<'a> {
    id: ApprovalId,
    _asking: MutexGuard<'a, ()>,
}

impl EffectContext {
    /// Authorises an effect, runs `adapter` with a permit for `plan`, and records the ending.
    pub(super) async fn perform<P, T: Output, F: Future<Output = Result<T>>>(
        &self,
        mut effect: Effect,
        plan: P,
        adapter: impl FnOnce(Permit<P>) -> F,
    ) -> Result<T> {
        let cancel = effect.cancel.clone();
        let authorised = cancel
            .run_until_cancelled(self.authorise(&mut effect))
            .await;
        let obligations = authorised.ok_or_else(cancelled)??;
        self.get_ready(&mut effect).await?;

        let request = &effect.request;
        let running = catch_panic(async { adapter(Permit::mint(plan)).await });
        let running = until_cancelled(running, request, &cancel, &self.cancel);
        let outcome = within_time_limit(running, request, &cancel, obligations.timeout).await;

        if request.class == ActionClass::Execution {
            self.gateway.refresh_secrets().await;
        }
        let redactor = &self.gateway.redactor;
        let outcome = match outcome {
            Ok(output) => Ok(output.redacted(redactor)),
            Err(error) => Err(redactor.redact_error(error)),
        };
        let ending = ending_of(&outcome);
        let outcome = apply_obligations(outcome, &obligations);
        let released = self.review(request, outcome).await;

        self.record(&Event::EffectEnded {
            id: effect.id,
            action: request.action.clone(),
            ending,
            error: released.as_ref().err().cloned(),
            shown: effect
                .call
                .as_ref()
                .filter(|_| released.is_ok())
                .and_then(Call::take_shown_file),
        });
        if !request.class.is_repeatable() && !effect.properties.is_atomic {
            *lock(&self.unsettled) = Some(request.action.clone());
        }
        if ending == Ending::OutcomeUnknown {
            // Other runs must see this at once. A failure surfaces at the next barrier, which
            // precedes any other change.
            let _ = self.barrier().await;
        }
        released
    }

    /// Decides, obtains an approval if one is needed, and records the intent.
    async fn authorise(&self, effect: &mut Effect) -> Result<Obligations> {
        let widening = effect.properties.widening.as_deref();
        if widening.is_some() && !self.caller.is_outermost() {
            let reason = "only the caller that opened the workspace can ask for more than the sandbox grants";
            return Err(self.record_denial(&effect.request, None, reason.into(), None));
        }
        let mut decision = widened(self.decide(&effect.request).await, widening);
        let obligations = std::mem::take(&mut decision.obligations);
        if effect.request.action == MODEL_ACTION && obligations.rewrite_output() {
            decision = PolicyDecision::deny(CANNOT_REWRITE_REPLY);
        }
        let approved = self.approve(effect, decision, &obligations).await?;

        // An approval can take hours, in which the same call may have been made elsewhere.
        if approved.is_some() && !effect.properties.may_be_repeated() {
            self.check_repeat(&effect.request, &effect.properties)
                .await?;
        }
        if effect.request.class == ActionClass::Execution {
            self.checkpoint_before_command().await?;
        } else if effect.properties.predict_changes.is_some() {
            self.checkpoint_after_commands().await;
        }
        // This comes last, because a client that leaves after the intent leaves a doubt.
        check_client(effect).await?;

        self.record_intent(effect, approved.as_ref().map(|approved| approved.id));
        Ok(obligations)
    }

    /// Returns what the run's mode, the access rules and the policy say of a request.
    async fn decide(&self, request: &EffectRequest) -> PolicyDecision {
        let early = lock(&self.first_decision).take();
        if let Some(reason) = self.caller.origin.forbids(request.class) {
            return PolicyDecision::deny(reason);
        }
        match early {
            Some(early) if early.arguments == request.arguments => early.decision,
            _ => self.gateway.decide(request).await,
        }
    }

    /// Carries a decision out. Returns the approval if it needed one, and fails if it is a denial.
    async fn approve(
        &self,
        effect: &mut Effect,
        decision: PolicyDecision,
        obligations: &Obligations,
    ) -> Result<Option<Approved<'_>>> {
        match decision.verdict {
            Verdict::Allow => Ok(None),
            Verdict::RequireApproval if effect.consent != Consent::Never => {
                let _asking = self.asking.lock().await;
                let timeout = obligations.approval_timeout;
                let id = self
                    .obtain_approval(effect, decision.reason, timeout)
                    .await?;
                Ok(Some(Approved { id, _asking }))
            }
            _ => Err(self.deny(&effect.request, decision, None)),
        }
    }

    fn record_intent(&self, effect: &mut Effect, approval: Option<ApprovalId>) {
        let key = match &effect.call {
            Some(call) if !effect.request.class.is_repeatable() => {
                Some(call.idempotency_key().to_owned())
            }
            _ => None,
        };
        self.record(&Event::EffectStarted(Intent {
            id: effect.id,
            attempt: effect.request.attempt(effect.recorded_arguments.take()),
            approval,
            expendable: effect.properties.is_expendable,
            atomic: effect.properties.is_atomic,
            key,
            identity: effect.properties.identity.take(),
            turn: effect.properties.turn,
        }));
    }

    /// Records which files an authorised effect will change, lets it warm up, and makes its intent
    /// durable.
    async fn get_ready(&self, effect: &mut Effect) -> Result<()> {
        if let Some(call) = effect.call.clone() {
            if let Some(predict) = effect.properties.predict_changes.take() {
                let changes = predict(call.clone()).await.unwrap_or_default();
                self.declare(effect.id, changes)?;
            }
            if let Some(warm_up) = effect.properties.warm_up.take() {
                warm_up(call);
            }
        }
        // A read's records are committed before the model call that would see its result.
        let only_reads = matches!(effect.request.class, ActionClass::None | ActionClass::Read);
        if !only_reads && !effect.properties.is_atomic {
            self.barrier().await?;
        }
        Ok(())
    }

    /// Records a denial, and returns it as an error.
    pub(crate) fn deny(
        &self,
        request: &EffectRequest,
        decision: PolicyDecision,
        approval: Option<ApprovalId>,
    ) -> Error {
        let has_tool = |tool: &String| request.nested || self.caller.has_tool(tool);
        let is_granted = self.caller.origin.forbids(request.class).is_none()
            && request.tool.as_ref().is_none_or(has_tool);
        let verdict = is_granted.then_some(decision.verdict);
        self.record_denial(request, verdict, decision.reason, approval)
    }

    /// Records that a request was refused, and returns that as an error. `verdict` is what the
    /// rules said, if it was they who refused.
    pub(super) fn record_denial(
        &self,
        request: &EffectRequest,
        verdict: Option<Verdict>,
        reason: String,
        approval: Option<ApprovalId>,
    ) -> Error {
        let redactor = &self.gateway.redactor;
        let mut arguments = request.arguments.clone();
        redactor.redact_json(&mut arguments);
        let recorded_arguments = request.tool.is_some().then(|| arguments.to_string());
        let reason = redactor.redact_owned(reason);
        self.record(&Event::EffectDenied {
            attempt: request.attempt(recorded_arguments),
            verdict,
            reason: reason.clone(),
            approval,
        });
        Error::new(ErrorKind::Denied, reason)
    }
}

/// Fails if the effect needs a client that is not there. That parks a run which can be parked.
async fn check_client(effect: &mut Effect) -> Result<()> {
    let Some(is_connected) = effect.properties.is_client_connected.take() else {
        return Ok(());
    };
    if catch_panic(async { Ok(is_connected()) }).await? {
        return Ok(());
    }
    let request = &effect.request;
    let absent = client_is_absent(request.tool.as_ref().unwrap_or(&request.action));
    match effect.consent {
        Consent::Any { .. } => Err(absent),
        Consent::AtOnce | Consent::Never => Err(Error::new(ErrorKind::Tool, absent.message())
            .with_remedy("call it again once the client is back")),
    }
}

/// Returns the ending to record for what an adapter returned.
pub(super) fn ending_of<T>(outcome: &Result<T>) -> Ending {
    match outcome.as_ref().map_err(Error::kind) {
        Ok(_) => Ending::Completed,
        Err(ErrorKind::Cancelled) => Ending::Interrupted,
        Err(ErrorKind::OutcomeUnknown) => Ending::OutcomeUnknown,
        Err(_) => Ending::Failed,
    }
}
