use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Engine, Rule, TriggerInfo, invalid};
use crate::contracts::{Error, ErrorKind, Result, Scope, TriggerId, WorkflowRunInfo, serde_by_name};
use crate::domain::named;
use crate::journal::{Held, Roll, View};

named! {
    /// How a webhook's deliveries are signed.
    pub enum WebhookFormat {
        /// Standard Webhooks: `webhook-id`, `webhook-timestamp` and `webhook-signature`.
        Standard = "standard",
        /// GitHub's `X-Hub-Signature-256`.
        Github = "github",
    }
}

serde_by_name!(WebhookFormat);

/// Fires on a signed delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Webhook {
    /// How deliveries are signed.
    pub format: WebhookFormat,
    /// Where the signing secret is, such as `env:HOOK_SECRET`.
    pub secret_reference: String,
    /// How far a delivery's signed time may be from now.
    pub replay_window_seconds: u64,
}

impl Webhook {
    /// With a replay window of five minutes.
    pub fn new(format: WebhookFormat, secret_reference: impl Into<String>) -> Self {
        Self { format, secret_reference: secret_reference.into(), replay_window_seconds: 300 }
    }

    /// From a second to a day.
    pub fn replay_window(self, window: Duration) -> Self {
        Self { replay_window_seconds: window.as_secs(), ..self }
    }
}

impl Rule for Webhook {
    const KIND: &'static str = "webhook";

    fn arm(&mut self, _: &View<'_>) -> Result<()> {
        // Not quoted, in case it is the secret itself.
        if !self
            .secret_reference
            .split_once(':')
            .is_some_and(|(kind, name)| ["env", "host", "vault"].contains(&kind) && !name.is_empty())
        {
            return Err(invalid(
                "a webhook's secret is given by reference, never by value",
                "write env:VARIABLE, host:ID or vault:ID",
            ));
        }
        let fits = (1..=86_400).contains(&self.replay_window_seconds);
        fits.then_some(()).ok_or_else(|| {
            invalid(
                format!("a replay window cannot be {} seconds", self.replay_window_seconds),
                "use a second to a day",
            )
        })
    }

    fn queue(&self) -> Option<String> {
        Some(Self::KIND.into())
    }
}

impl Engine {
    /// An enabled webhook of this caller's, or of one within it.
    pub async fn webhook(&self, id: TriggerId) -> Result<Held<TriggerInfo<Webhook>>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let found = self
            .agent
            .probing(move |probe| probe.view.listed::<TriggerInfo<Webhook>>(Roll::Open(Webhook::KIND), &id))
            .await?;
        let absent = || {
            Error::new(ErrorKind::NotFound, format!("there is no enabled webhook {id}"))
                .with_remedy("list the webhooks")
        };
        found.filter(|held| self.agent.caller.covers(&held.actor)).ok_or_else(absent)
    }

    /// Queues the run for a delivery whose signature is good, unless it has one.
    pub async fn deliver(
        &self,
        webhook: &Held<TriggerInfo<Webhook>>,
        delivery: &str,
        body: Value,
    ) -> Result<WorkflowRunInfo> {
        let (run, rider) = self.firing(webhook, delivery, (body, None), Vec::new()).await?;
        match self.agent.commit(vec![rider]).await {
            Err(twin) if twin.kind() == ErrorKind::Conflict => {
                let (actor, name) = (webhook.actor.clone(), run.occasion.unwrap_or_default());
                let first = self
                    .agent
                    .probing(move |probe| probe.view.named::<WorkflowRunInfo>(&actor, &name))
                    .await?
                    .map_or(run.id, |first| first.info.id);
                Err(Error::new(
                    ErrorKind::Conflict,
                    format!("the delivery {delivery} is a replay: it has started run {first}"),
                ))
            }
            outcome => outcome.map(|()| run),
        }
    }
}
