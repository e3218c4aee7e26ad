//! Decides on a request by the access rules and the policy.

use serde_json::{Value, json};

use super::Gateway;
use super::supervise::catch_panic;
use crate::contracts::{Caller, EffectRequest, Error, ErrorKind, PolicyDecision, Result};
use crate::domain::ActionClass;
use crate::domain::Verdict;

impl Gateway {
    /// Returns what the access rules and the policy say, of which the stricter wins.
    pub(crate) async fn decide(&self, request: &EffectRequest) -> PolicyDecision {
        let tool = request.tool.as_deref();
        let mut by_access = self
            .access
            .decide_call(tool, &request.action, request.class);
        if by_access.verdict == Verdict::RequireApproval
            && self.command_rules.cover(&request.commands)
        {
            by_access = PolicyDecision::allow();
        }
        match &self.policy {
            Some(policy) if !by_access.is_denial() => {
                let by_policy = catch_panic(policy.decide(request)).await;
                by_access.and(by_policy.unwrap_or_else(failed_closed))
            }
            _ => by_access,
        }
    }

    /// Decides on a request that is only imagined. The tool's own bounds apply, but no grant does.
    pub(crate) async fn simulate(&self, mut request: EffectRequest) -> PolicyDecision {
        let mut widening = None;
        let tool = request.tool.as_deref();
        if let Some(entry) = tool.and_then(|tool| self.catalog.find(tool)) {
            if !request.nested
                && let Some(reason) = entry.why_withheld(&self.access)
            {
                return PolicyDecision::deny(format!("it is not on offer: {reason}"));
            }
            match catch_panic(entry.adapter.prepare(&request.caller, &request.arguments)).await {
                Ok(operation) => {
                    request.resources = operation.resources;
                    request.commands = operation.commands;
                    widening = operation.properties.widening;
                }
                Err(refusal) if refusal.kind() == ErrorKind::Denied => {
                    return PolicyDecision::deny(refusal.to_string());
                }
                Err(_) => {}
            }
        }
        widened(self.decide(&request).await, widening.as_deref())
    }

    /// Checks the arguments that an approver wants a request to have. Fails with `InvalidInput` if
    /// they do not fit or hold a secret, and with `Denied` if a rule denies them.
    ///
    /// What this process cannot tell is left to the one that makes the call, which checks it all
    /// again. That is all of a tool that it lacks, and the policy if `asks_policy` is false.
    pub(crate) async fn check_changed_arguments(
        &self,
        request: &EffectRequest,
        arguments: &Value,
        asks_policy: bool,
    ) -> Result<()> {
        let invalid = |cause: &str| {
            Error::new(ErrorKind::InvalidInput, cause).with_remedy("correct them, and answer again")
        };
        if !arguments.is_object() {
            return Err(invalid("the changed arguments are no JSON object"));
        }
        if self.redactor.redact_json(&mut arguments.clone()) {
            return Err(invalid(
                "the changed arguments hold a secret, and would be stored",
            ));
        }
        let Some(entry) = request
            .tool
            .as_ref()
            .and_then(|tool| self.catalog.find(tool))
        else {
            return Ok(());
        };
        let valid = entry.validate(&arguments.to_string());
        let changed = EffectRequest {
            arguments: valid.map_err(|misfit| invalid(misfit.message()))?,
            ..request.clone()
        };
        if !asks_policy && self.policy.is_some() {
            return Ok(());
        }
        let decision = self.simulate(changed).await;
        if decision.is_denial() {
            let cause = format!("the changed arguments are denied: {}", decision.reason);
            return Err(
                Error::new(ErrorKind::Denied, self.redactor.redact_owned(cause))
                    .with_remedy("answer with other arguments, or with none"),
            );
        }
        Ok(())
    }

    /// Asks the policy about a call of `echo` that is not made, to see whether it answers. Returns
    /// `None` if there is no policy.
    pub async fn try_policy(&self, caller: &Caller) -> Option<Result<PolicyDecision>> {
        let policy = self.policy.as_ref()?;
        let request = EffectRequest {
            action: "echo".into(),
            class: ActionClass::None,
            tool: Some("echo".into()),
            caller: caller.id().into(),
            session_id: None,
            run_id: None,
            workflow_run_id: None,
            call_id: None,
            arguments: json!({"message": "doctor"}),
            resources: Vec::new(),
            commands: Vec::new(),
            context: None,
            local_context: Default::default(),
            nested: false,
        };
        Some(catch_panic(policy.decide(&request)).await)
    }
}

/// The denial that stands for a policy's error.
pub(super) fn failed_closed(error: Error) -> PolicyDecision {
    PolicyDecision::deny(format!("the policy could not decide: {error}"))
}

/// Has a decision require an approval, if its request asks for more than the sandbox grants.
pub(super) fn widened(decision: PolicyDecision, widening: Option<&str>) -> PolicyDecision {
    match widening {
        Some(what) => {
            PolicyDecision::require_approval(format!("it asks to {what}, beyond the sandbox"))
                .and(decision)
        }
        None => decision,
    }
}
