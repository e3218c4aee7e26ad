//! Open Policy Agent, through its Data API. Whatever is not a clear decision is an error, and so a denial.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::tls::{Tls, no_answer, no_client, read_body};
use super::{Connector, to_json};
use crate::config::{PolicyBlock, invalid};
use crate::ports::{Policy, async_trait};
use crate::{EffectRequest, Error, PolicyDecision, Result, Verdict};

/// The gateway's bounds on arguments and on output, with room for what goes around them.
const MAX_REQUEST_BYTES: usize = (1 << 20) + (64 << 10);
const MAX_OUTPUT_BYTES: usize = 8 << 20;

pub(crate) struct Opa {
    url: Url,
    timeout: Duration,
    reviews_output: bool,
    tls: Arc<Tls>,
    client: OnceCell<reqwest::Client>,
    /// The host's own policy, which must agree too.
    other: Option<Arc<dyn Policy>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ruling {
    decision: Verdict,
    reason: Option<String>,
    #[serde(default)]
    obligations: Obligations,
}

/// One that is not known cannot be met.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Obligations {
    timeout_ms: Option<u64>,
    max_output_bytes: Option<usize>,
    redact: Vec<String>,
}

impl Opa {
    pub fn new(
        settings: &PolicyBlock,
        workspace: &std::path::Path,
        connector: &Connector,
        other: Option<Arc<dyn Policy>>,
    ) -> Result<Self> {
        let (base, path) = (settings.base_url.as_deref().unwrap_or_default(), settings.decision_path.trim_matches('/'));
        Ok(Self {
            url: format!("{}/v1/data/{}", base.trim_end_matches('/'), path.strip_prefix("v1/data/").unwrap_or(path))
                .parse()
                .map_err(no_client)?,
            timeout: Duration::from_millis(settings.timeout_ms),
            reviews_output: settings.require_post_effect,
            tls: settings
                .ca_pem_path
                .as_ref()
                .map_or_else(|| connector.tls.clone(), |path| Arc::new(Tls::new(Some(workspace.join(path))))),
            client: OnceCell::new(),
            other,
        })
    }

    async fn ask(&self, request: &EffectRequest, output: Option<&str>) -> Result<PolicyDecision> {
        if to_json(request)?.len() > MAX_REQUEST_BYTES || output.is_some_and(|output| output.len() > MAX_OUTPUT_BYTES) {
            return Ok(PolicyDecision::deny("a policy is asked about at most 1 MiB of a request, and 8 MiB of output"));
        }
        let input = json!({"input": {"phase": if output.is_some() { "post_effect" } else { "pre_effect" }, "request": request, "output": output}});
        let client = self.client.get_or_try_init(|| self.tls.client_for(&self.url)).await?;
        let sending = client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .body(input.to_string())
            .timeout(self.timeout)
            .send();
        let response = sending.await.map_err(no_answer)?;
        let (status, mut answer) = (
            response.status(),
            serde_json::from_slice::<Value>(&read_body(response, 1 << 20).await?).unwrap_or_default(),
        );
        let unusable = |what: String| -> Error {
            invalid(format!("OPA's {} {what}", self.url.path())).with_remedy("check policy.decision_path and the rule")
        };
        let Ruling { decision, reason, obligations } = match answer.get_mut("result").map(Value::take) {
            _ if !status.is_success() => {
                return Err(unusable(format!(
                    "failed with {status}: {}",
                    answer["message"].as_str().unwrap_or_default()
                )));
            }
            None => return Err(unusable("is undefined".into())),
            Some(Value::Bool(allowed)) => {
                return Ok(if allowed {
                    PolicyDecision::allow()
                } else {
                    PolicyDecision::deny(format!("OPA denies {}", request.action))
                });
            }
            Some(ruling) => {
                serde_json::from_value(ruling).map_err(|cause| unusable(format!("is no decision: {cause}")))?
            }
        };
        let reason = reason.unwrap_or_else(|| format!("OPA's decision on {} is {decision}", request.action));
        let decision = match decision {
            Verdict::Allow => PolicyDecision::allow(),
            Verdict::RequireApproval => PolicyDecision::require_approval(reason),
            _ => PolicyDecision::deny(reason),
        };
        let decision =
            obligations.timeout_ms.map(Duration::from_millis).into_iter().fold(decision, PolicyDecision::timeout);
        let decision = obligations.max_output_bytes.into_iter().fold(decision, PolicyDecision::max_output_bytes);
        Ok(obligations.redact.into_iter().fold(decision, PolicyDecision::redact))
    }
}

#[async_trait]
impl Policy for Opa {
    async fn decide(&self, request: &EffectRequest) -> Result<PolicyDecision> {
        let own = self.ask(request, None).await?;
        Ok(match &self.other {
            Some(other) => own.and(other.decide(request).await?),
            None => own,
        })
    }

    fn reviews_output(&self) -> bool {
        self.reviews_output || self.other.as_ref().is_some_and(|other| other.reviews_output())
    }

    async fn review(&self, request: &EffectRequest, output: &str) -> Result<PolicyDecision> {
        let own = if self.reviews_output { self.ask(request, Some(output)).await? } else { PolicyDecision::allow() };
        Ok(match self.other.as_ref().filter(|other| other.reviews_output()) {
            Some(other) => own.and(other.review(request, output).await?),
            None => own,
        })
    }
}
