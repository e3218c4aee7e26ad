//! Open Policy Agent as the policy, through its Data API.
//!
//! Whatever is not a clear decision is an error, and so a denial.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use colossus_core::contracts::{EffectRequest, Error, PolicyDecision, Result};
use colossus_core::domain::Verdict;
use colossus_core::ports::Policy;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::service_reply::{no_answer, read_body};
use super::tls::{Tls, no_client};
use crate::adapters::{Connector, Credentials};
use crate::base::{invalid, to_json};
use crate::config::PolicyBlock;

/// The gateway's bound on arguments, with room for what goes around them.
const MAX_REQUEST_BYTES: usize = (1 << 20) + (64 << 10);
/// The gateway's bound on output.
const MAX_OUTPUT_BYTES: usize = 8 << 20;
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// A policy that asks an OPA server about each effect.
pub(crate) struct Opa {
    /// The address of the rule that decides.
    url: Url,
    timeout: Duration,
    reviews_output: bool,
    credentials: Arc<Credentials>,
    credential_reference: Option<String>,
    tls: Arc<Tls>,
    client: OnceCell<reqwest::Client>,
    /// The host's own policy, which must agree too.
    host_policy: Option<Arc<dyn Policy>>,
}

/// The value of a rule that gives more than true or false.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ruling {
    decision: Verdict,
    reason: Option<String>,
    #[serde(default)]
    obligations: Obligations,
}

/// The conditions of a decision. An unknown one cannot be met, so it is an error.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Obligations {
    timeout_ms: Option<u64>,
    max_output_bytes: Option<usize>,
    redact: Vec<String>,
}

impl Opa {
    /// Sets the policy up from its settings. The server is not dialled yet.
    pub fn new(
        settings: &PolicyBlock,
        workspace: &Path,
        connector: &Connector,
        host_policy: Option<Arc<dyn Policy>>,
    ) -> Result<Self> {
        let tls = match &settings.ca_pem_path {
            Some(bundle) => Arc::new(Tls::new(Some(workspace.join(bundle)))),
            None => connector.tls.clone(),
        };
        Ok(Self {
            url: rule_url(settings)?,
            timeout: Duration::from_millis(settings.timeout_ms),
            reviews_output: settings.require_post_effect,
            credentials: connector.credentials.clone(),
            credential_reference: settings.credential_reference.clone(),
            tls,
            client: OnceCell::new(),
            host_policy,
        })
    }

    /// Asks about an effect before it runs or, with its `output`, afterwards.
    async fn ask(&self, request: &EffectRequest, output: Option<&str>) -> Result<PolicyDecision> {
        let is_output_too_large = output.is_some_and(|output| output.len() > MAX_OUTPUT_BYTES);
        if to_json(request)?.len() > MAX_REQUEST_BYTES || is_output_too_large {
            return Ok(PolicyDecision::deny(
                "a policy is asked about at most 1 MiB of a request, and 8 MiB of output",
            ));
        }
        let phase = match output {
            Some(_) => "post_effect",
            None => "pre_effect",
        };
        let input = json!({"phase": phase, "request": request, "output": output});
        let action = &request.action;
        match self.evaluate(input).await? {
            Value::Bool(true) => Ok(PolicyDecision::allow()),
            Value::Bool(false) => Ok(PolicyDecision::deny(format!("OPA denies {action}"))),
            value => match serde_json::from_value::<Ruling>(value) {
                Ok(ruling) => Ok(ruling.into_decision(action)),
                Err(cause) => Err(self.unusable(&format!("is no decision: {cause}"))),
            },
        }
    }

    /// Returns the rule's value for an input. It fails if the rule is undefined for that.
    async fn evaluate(&self, input: Value) -> Result<Value> {
        let make_client = || self.tls.client_for(&self.url);
        let client = self.client.get_or_try_init(make_client).await?;
        let mut request = client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .body(json!({"input": input}).to_string())
            .timeout(self.timeout);
        if let Some(reference) = &self.credential_reference {
            request = request.bearer_auth(self.credentials.resolve(reference).await?.as_str());
        }
        let response = request.send().await.map_err(no_answer)?;
        let status = response.status();
        let body = read_body(response, MAX_ANSWER_BYTES).await?;

        let mut answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            let first_error = answer["errors"][0]["message"].as_str();
            let cause = first_error.or(answer["message"].as_str());
            let cause = cause.unwrap_or_default();
            return Err(self.unusable(&format!("failed with {status}: {cause}")));
        }
        let result = answer.get_mut("result").map(Value::take);
        result.ok_or_else(|| self.unusable("is undefined"))
    }

    fn unusable(&self, what: &str) -> Error {
        invalid(format!("OPA's {} {what}", self.url.path()))
            .with_remedy("check policy.decision_path and the rule")
    }
}

fn rule_url(settings: &PolicyBlock) -> Result<Url> {
    let base = settings.base_url.as_deref().unwrap_or_default();
    let path = settings.decision_path.trim_matches('/');
    let path = path.strip_prefix("v1/data/").unwrap_or(path);
    let address = format!("{}/v1/data/{path}", base.trim_end_matches('/'));
    // Without this, a built-in function that fails is only undefined, and OPA skips the deny rule
    // that called it.
    Url::parse_with_params(&address, [("strict-builtin-errors", "true")]).map_err(no_client)
}

impl Ruling {
    fn into_decision(self, action: &str) -> PolicyDecision {
        let verdict = self.decision;
        let default_reason = || format!("OPA's decision on {action} is {verdict}");
        let reason = self.reason.unwrap_or_else(default_reason);
        let mut decision = match verdict {
            Verdict::Allow => PolicyDecision::allow(),
            Verdict::RequireApproval => PolicyDecision::require_approval(reason),
            _ => PolicyDecision::deny(reason),
        };

        if let Some(millis) = self.obligations.timeout_ms {
            decision = decision.timeout(Duration::from_millis(millis));
        }
        if let Some(bytes) = self.obligations.max_output_bytes {
            decision = decision.max_output_bytes(bytes);
        }
        for text in self.obligations.redact {
            decision = decision.redact(text);
        }
        decision
    }
}

#[async_trait]
impl Policy for Opa {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        let decision = self.ask(request, None).await?;
        match &self.host_policy {
            Some(policy) => Ok(decision.and(policy.decide(request).await?)),
            None => Ok(decision),
        }
    }

    fn reviews_output(&self) -> bool {
        let host_policy = self.host_policy.as_ref();
        self.reviews_output || host_policy.is_some_and(|policy| policy.reviews_output())
    }

    async fn review(&self, request: &EffectRequest, output: &str) -> Result<PolicyDecision> {
        let decision = if self.reviews_output {
            self.ask(request, Some(output)).await?
        } else {
            PolicyDecision::allow()
        };
        match &self.host_policy {
            Some(policy) if policy.reviews_output() => {
                Ok(decision.and(policy.review(request, output).await?))
            }
            _ => Ok(decision),
        }
    }
}
