use super::Gateway;
use super::perform::{failed_closed, guarded};
use crate::contracts::{EffectRequest, ErrorKind, PolicyDecision};
use crate::domain::Verdict;

impl Gateway {
    /// What the access rules and the policy say, of which the stricter wins.
    pub(super) async fn decide(&self, request: &EffectRequest) -> PolicyDecision {
        let access = self.access.decide(&request.action, request.class);
        let Some(policy) = self.policy.as_ref().filter(|_| access.verdict != Verdict::Deny) else { return access };
        let own = guarded(policy.decide(request)).await.unwrap_or_else(failed_closed);
        access.and(own)
    }

    /// What the policy, if there is one, says of a caller's `echo`, which is not made.
    pub async fn try_policy(
        &self,
        caller: &crate::contracts::Caller,
    ) -> Option<crate::contracts::Result<PolicyDecision>> {
        let (session_id, run_id, call_id, resources, nested) = Default::default();
        let (action, class, arguments) =
            ("echo".to_owned(), crate::domain::ActionClass::None, serde_json::json!({"message": "doctor"}));
        let request = EffectRequest {
            tool: Some(action.clone()),
            action,
            class,
            caller: caller.id().into(),
            arguments,
            session_id,
            run_id,
            workflow_run_id: None,
            call_id,
            resources,
            nested,
        };
        Some(guarded(self.policy.as_ref()?.decide(&request)).await)
    }

    /// The same with the tool's own bounds, for a request that is only imagined. No grant is applied.
    pub(crate) async fn foresee(&self, mut request: EffectRequest) -> PolicyDecision {
        if let Some(entry) = request.tool.as_ref().and_then(|tool| self.catalog.find(tool)) {
            if let Some(why) = entry.withheld(&self.access).filter(|_| !request.nested) {
                return PolicyDecision::deny(format!("it is not on offer: {why}"));
            }
            match guarded(entry.adapter.prepare(&request.arguments)).await {
                Ok(operation) => request.resources = operation.resources,
                Err(refusal) if refusal.kind() == ErrorKind::Denied => {
                    return PolicyDecision::deny(refusal.to_string());
                }
                Err(_) => {}
            }
        }
        self.decide(&request).await
    }
}
