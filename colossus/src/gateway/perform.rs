use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::tool::{Changes, Preview};
use super::{Frame, Redactor};
use crate::contracts::{
    ApprovalId, EffectId, EffectRequest, Ending, Error, ErrorKind, Event, Intent, Obligations, PolicyDecision, Result,
    clip_fields,
};
use crate::domain::{ActionClass, MARKER, Verdict, clip};
use crate::ports::Permit;

/// How long a cancelled change may take to finish before its outcome counts as unknown.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// The bound on what a policy is asked about after an effect, and so on any result.
const MAX_OUTPUT_BYTES: usize = 8 << 20;

pub(crate) struct Effect {
    pub id: EffectId,
    pub key: Option<String>,
    pub changes: Option<Changes>,
    pub warm_up: Option<(super::tool::WarmUp, super::Call)>,
    pub request: EffectRequest,
    pub recorded_arguments: Option<String>,
    pub preview: Option<Preview>,
    pub consent: Consent,
    pub expendable: bool,
    pub atomic: bool,
    pub cancel: CancellationToken,
}

/// How an effect can come by an approval.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Consent {
    /// The run can be parked, and repeat it later.
    Any {
        reviewable: bool,
    },
    AtOnce,
    /// It is itself a part of obtaining one.
    Never,
}

/// What an adapter returns.
pub(crate) trait Output: Sized {
    fn redacted(self, redactor: &Redactor) -> Self;

    /// With a policy's cuts and redactions, unless it cannot take them.
    fn rewritten(self, obligations: &Obligations) -> Option<Self>;

    /// What a policy reviews.
    fn text(&self) -> std::borrow::Cow<'_, str>;
}

impl Output for String {
    fn redacted(self, redactor: &Redactor) -> Self {
        let clean = redactor.redact_owned(self);
        if clean.len() <= MAX_OUTPUT_BYTES {
            return clean;
        }
        clip_fields(&clean, MAX_OUTPUT_BYTES).unwrap_or_else(|| clip(&clean, MAX_OUTPUT_BYTES).into_owned())
    }

    fn rewritten(self, Obligations { max_output_bytes, redact, .. }: &Obligations) -> Option<Self> {
        let clean = redact.iter().fold(self, |text, secret| text.replace(secret, MARKER));
        Some(match max_output_bytes.filter(|&most| clean.len() > most) {
            Some(most) => clip_fields(&clean, most).unwrap_or_else(|| clip(&clean, most).into_owned()),
            None => clean,
        })
    }

    fn text(&self) -> std::borrow::Cow<'_, str> {
        self.into()
    }
}

impl Frame {
    /// Takes one effect from its decision to its recorded ending.
    pub(crate) async fn perform<P, T: Output, F: Future<Output = Result<T>>>(
        &self,
        mut effect: Effect,
        plan: P,
        adapter: impl FnOnce(Permit<P>) -> F,
    ) -> Result<T> {
        let cancel = &effect.cancel.clone();
        let authorised = cancel.run_until_cancelled(self.authorise(&mut effect)).await;
        let obligations = authorised.unwrap_or_else(|| Err(cancelled()))?;
        let (id, request) = (effect.id, &effect.request);
        if let Some(changes) = effect.changes.take() {
            self.declare(id, changes.await.unwrap_or_default())?;
        }
        effect.warm_up.take().into_iter().for_each(|(begin, call)| begin(call));
        // A read's records ride the barrier that precedes the model call that would see its result.
        if !matches!(request.class, ActionClass::None | ActionClass::Read) && !effect.atomic {
            self.barrier().await?;
        }
        let running = guarded(async { adapter(Permit::mint(plan)).await });
        let outcome = run(running, request, cancel, obligations.timeout).await;
        let redactor = &self.gateway.redactor;
        let outcome = outcome.map(|output| output.redacted(redactor)).map_err(|error| redactor.redact_error(error));
        let ending = match outcome.as_ref().map_err(Error::kind) {
            Ok(_) => Ending::Completed,
            Err(ErrorKind::Cancelled) => Ending::Interrupted,
            Err(ErrorKind::OutcomeUnknown) => Ending::OutcomeUnknown,
            Err(_) => Ending::Failed,
        };
        let released = self.review(request, oblige(outcome, &obligations)).await;
        self.record(&Event::EffectEnded {
            id,
            action: request.action.clone(),
            ending,
            error: released.as_ref().err().cloned(),
        });
        if !request.class.is_repeatable() && !effect.atomic {
            *crate::domain::lock(&self.unsettled) = Some(request.action.clone());
        }
        released
    }

    /// Decides, obtains an approval if one is needed, and records the intent.
    async fn authorise(&self, effect: &mut Effect) -> Result<Obligations> {
        let mut decision = match self.caller.remit.forbids(effect.request.class) {
            Some(why) => PolicyDecision::deny(why),
            None => self.gateway.decide(&effect.request).await,
        };
        let obligations = std::mem::take(&mut decision.obligations);
        if effect.request.action == super::MODEL_ACTION && rewrites(&obligations) {
            decision = PolicyDecision::deny(UNMET);
        }
        let (approval, _turn) = match decision.verdict {
            Verdict::Allow => (None, None),
            Verdict::Deny => return Err(self.deny(&effect.request, decision, None)),
            Verdict::RequireApproval if effect.consent == Consent::Never => {
                return Err(self.deny(&effect.request, decision, None));
            }
            Verdict::RequireApproval => {
                let turn = self.asking.lock().await;
                (Some(self.obtain_approval(effect, decision.reason).await?), Some(turn))
            }
        };
        let attempt = effect.request.attempt(effect.recorded_arguments.take());
        self.record(&Event::EffectStarted(Intent {
            id: effect.id,
            attempt,
            approval,
            expendable: effect.expendable,
            atomic: effect.atomic,
            key: effect.key.take(),
        }));
        Ok(obligations)
    }

    /// Records a denial, and returns it as an error.
    pub(super) fn deny(
        &self,
        request: &EffectRequest,
        PolicyDecision { verdict, reason, .. }: PolicyDecision,
        approval: Option<ApprovalId>,
    ) -> Error {
        let (redactor, mut arguments) = (&self.gateway.redactor, request.arguments.clone());
        redactor.redact_json(&mut arguments);
        let attempt = request.attempt(request.tool.as_ref().map(|_| arguments.to_string()));
        let is_granted = self.caller.remit.forbids(request.class).is_none()
            && (request.nested || request.tool.as_ref().is_none_or(|tool| self.caller.has_tool(tool)));
        let reason = redactor.redact_owned(reason);
        self.record(&Event::EffectDenied {
            attempt,
            verdict: is_granted.then_some(verdict),
            reason: reason.clone(),
            approval,
        });
        Error::new(ErrorKind::Denied, reason)
    }

    /// A tool's error is output too: it may quote what the tool read.
    async fn review<T: Output>(&self, request: &EffectRequest, outcome: Result<T>) -> Result<T> {
        let Some(policy) = self.gateway.policy.as_ref().filter(|policy| policy.reviews_output()) else {
            return outcome;
        };
        let text = match &outcome {
            Ok(output) => output.text().into_owned(),
            Err(error)
                if error.kind() == ErrorKind::Tool
                    || (request.tool.is_some()
                        && !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Waiting)) =>
            {
                error.to_string()
            }
            Err(error) => match error.exchange() {
                Some(exchange) => exchange.into(),
                None => return outcome,
            },
        };
        match guarded(policy.review(request, &text)).await.unwrap_or_else(failed_closed) {
            PolicyDecision { verdict: Verdict::Allow, obligations, .. } => oblige(outcome, &obligations),
            PolicyDecision { reason, .. } => {
                // Not `Denied`, which would say that nothing happened.
                let kind = if request.tool.is_some() { ErrorKind::Tool } else { ErrorKind::Denied };
                let kind = outcome
                    .err()
                    .map(|error| error.kind())
                    .filter(|own| *own == ErrorKind::OutcomeUnknown)
                    .unwrap_or(kind);
                let withheld = format!("{} ran, but policy withheld its output: {reason}", request.action);
                Err(self.gateway.redactor.redact_error(Error::new(kind, withheld)))
            }
        }
    }
}

const UNMET: &str = "policy would cut or redact a model's reply, which only denying it can achieve";

fn rewrites(obligations: &Obligations) -> bool {
    obligations.max_output_bytes.is_some() || !obligations.redact.is_empty()
}

fn oblige<T: Output>(outcome: Result<T>, obligations: &Obligations) -> Result<T> {
    match outcome {
        _ if !rewrites(obligations) => outcome,
        Ok(output) => output.rewritten(obligations).ok_or_else(|| Error::new(ErrorKind::Denied, UNMET)),
        Err(error) => Err(Error::new(error.kind(), error.to_string().rewritten(obligations).unwrap_or_default())),
    }
}

/// `cancel` is the effect's own, which its adapter watches too.
async fn run<T>(
    running: impl Future<Output = Result<T>>,
    request: &EffectRequest,
    cancel: &CancellationToken,
    limit: Option<Duration>,
) -> Result<T> {
    let mut running = pin!(until_cancelled(running, request, cancel));
    let Some(limit) = limit else { return running.await };
    if let Ok(outcome) = tokio::time::timeout(limit, &mut running).await {
        return outcome;
    }
    cancel.cancel();
    running.await.map_err(|error| match error.kind() {
        ErrorKind::Cancelled => {
            Error::new(ErrorKind::Timeout, format!("policy allows {} only {} ms", request.action, limit.as_millis()))
        }
        _ => error,
    })
}

async fn until_cancelled<T>(
    running: impl Future<Output = Result<T>>,
    request: &EffectRequest,
    cancel: &CancellationToken,
) -> Result<T> {
    let mut running = pin!(running);
    if cancel.is_cancelled() {
        return Err(cancelled());
    }
    if let Some(outcome) = cancel.run_until_cancelled(&mut running).await {
        return outcome;
    }
    if request.class.is_repeatable() {
        return Err(cancelled());
    }
    tokio::time::timeout(CANCEL_GRACE, running).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::OutcomeUnknown, format!("{} was cancelled while it was running", request.action)))
    })
}

/// Turns a panic in the host's code into an error of that one call.
pub(super) async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Tool, format!("the host's code panicked part-way: {}", said.unwrap_or("no message"))))
    })
}

pub(super) fn failed_closed(error: Error) -> PolicyDecision {
    PolicyDecision::deny(format!("the policy could not decide: {error}"))
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was cancelled")
}
