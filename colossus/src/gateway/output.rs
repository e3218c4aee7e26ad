//! Releases an effect's output: redacted, cut as a policy demands, and reviewed by that policy.

use std::borrow::Cow;

use super::decide::failed_closed;
use super::supervise::{SHORT_GRACE, cancelled, catch_panic};
use super::{EffectContext, Redactor};
use crate::contracts::{
    Attachment, EffectRequest, Error, ErrorKind, Obligations, PolicyDecision, Result, clip_fields,
};
use crate::domain::{MARKER, Verdict, clip};

/// The bound on what a policy is asked about after an effect, and so on the text of any result.
pub(super) const MAX_OUTPUT_BYTES: usize = 8 << 20;
/// Why a model call is denied when a policy's obligations would change its reply.
pub(super) const CANNOT_REWRITE_REPLY: &str =
    "policy would cut or redact a model's reply, which only denying it can achieve";

/// What an adapter returns.
pub(super) trait Output: Sized {
    /// Removes the secrets.
    fn redacted(self, redactor: &Redactor) -> Self;

    /// Applies a policy's cuts and redactions. Returns `None` for output that cannot take them.
    fn rewritten(self, obligations: &Obligations) -> Option<Self>;

    /// Returns what a policy reviews.
    fn text(&self) -> Cow<'_, str>;
}

/// What a tool returns: a text, and whatever the tool attached.
pub struct ToolOutput {
    /// What a model is shown as the result.
    pub text: String,
    /// The images, PDFs and texts that go with it.
    pub attachments: Vec<Attachment>,
}

impl Output for ToolOutput {
    fn redacted(self, redactor: &Redactor) -> Self {
        let redact = |text| redactor.redact_owned(text);
        let attachments = self.attachments.into_iter();
        Self {
            text: cut_to(redact(self.text), MAX_OUTPUT_BYTES),
            attachments: attachments.map(|file| file.rewritten(redact)).collect(),
        }
    }

    /// An attachment is not cut. It is left out if it does not fit in what the text leaves.
    fn rewritten(self, obligations: &Obligations) -> Option<Self> {
        let text = rewrite(self.text, obligations);
        let limit = obligations.max_output_bytes.unwrap_or(usize::MAX);
        let mut room = limit.saturating_sub(text.len());
        let mut attachments = Vec::new();
        for attachment in self.attachments {
            let attachment = attachment.rewritten(|text| mask(text, obligations));
            if let Some(left) = room.checked_sub(attachment.data().len()) {
                room = left;
                attachments.push(attachment);
            }
        }
        Some(Self { text, attachments })
    }

    fn text(&self) -> Cow<'_, str> {
        let mut text = Cow::from(&self.text);
        for attachment in &self.attachments {
            text.to_mut().extend(["\n\n", attachment.text_or_name()]);
        }
        text
    }
}

/// Cuts a text to a size. JSON stays JSON, if cutting its long fields is enough.
fn cut_to(text: String, limit: usize) -> String {
    if text.len() <= limit {
        return text;
    }
    clip_fields(&text, limit).unwrap_or_else(|| clip(&text, limit).into_owned())
}

/// Replaces the texts that a policy wants redacted.
fn mask(mut text: String, obligations: &Obligations) -> String {
    for secret in &obligations.redact {
        text = text.replace(secret, MARKER);
    }
    text
}

fn rewrite(text: String, obligations: &Obligations) -> String {
    let limit = obligations.max_output_bytes.unwrap_or(usize::MAX);
    cut_to(mask(text, obligations), limit)
}

/// Applies a policy's cuts and redactions to an output, or to the text of an error.
pub(super) fn apply_obligations<T: Output>(
    outcome: Result<T>,
    obligations: &Obligations,
) -> Result<T> {
    if !obligations.rewrite_output() {
        return outcome;
    }
    match outcome {
        Ok(output) => output
            .rewritten(obligations)
            .ok_or_else(|| Error::new(ErrorKind::Denied, CANNOT_REWRITE_REPLY)),
        Err(error) => Err(Error::new(
            error.kind(),
            rewrite(error.to_string(), obligations),
        )),
    }
}

impl EffectContext {
    /// Has the policy review an effect's outcome, if it reviews any, and returns what it releases.
    pub(super) async fn review<T: Output>(
        &self,
        request: &EffectRequest,
        outcome: Result<T>,
    ) -> Result<T> {
        let Some(policy) = self.gateway.reviewing_policy() else {
            return outcome;
        };
        let Some(text) = text_to_review(request, &outcome) else {
            return outcome;
        };

        let given_up = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(SHORT_GRACE).await;
        };
        let reviewing = catch_panic(policy.review(request, &text));
        let decision = tokio::select! {
            biased;
            reviewed = reviewing => reviewed.unwrap_or_else(failed_closed),
            () = given_up => {
                if request.class.is_repeatable() {
                    return Err(cancelled());
                }
                PolicyDecision::deny("the run was stopped before the review ended")
            }
        };
        if decision.verdict == Verdict::Allow {
            return apply_obligations(outcome, &decision.obligations);
        }

        let kind = match outcome {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => ErrorKind::OutcomeUnknown,
            // For a tool, `Denied` would say that nothing happened.
            _ if request.tool.is_some() => ErrorKind::Tool,
            _ => ErrorKind::Denied,
        };
        let action = &request.action;
        let cause = format!(
            "{action} ran, but policy withheld its output: {}",
            decision.reason
        );
        Err(self.gateway.redactor.redact_error(Error::new(kind, cause)))
    }
}

/// Returns the part of an outcome that a policy must see. A tool's error counts as output, because
/// it may quote what the tool read.
fn text_to_review<T: Output>(request: &EffectRequest, outcome: &Result<T>) -> Option<String> {
    let error = match outcome {
        Ok(output) => return Some(output.text().into_owned()),
        Err(error) => error,
    };
    let is_from_tool = match error.kind() {
        ErrorKind::Tool => true,
        ErrorKind::Cancelled | ErrorKind::Waiting => false,
        _ => request.tool.is_some(),
    };
    if is_from_tool {
        return Some(error.to_string());
    }
    error.exchange().map(Into::into)
}
