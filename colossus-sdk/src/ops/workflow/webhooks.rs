//! The operation that takes a webhook's delivery.

use std::borrow::Cow;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use colossus_core::contracts::{Error, ErrorKind, Result, TriggerId, WorkflowRunInfo};
use colossus_core::workflow::{Delivered, Delivery, Webhook, WebhookFormat};

use super::engine::engine;
use super::replies::WorkflowRunReply;
use crate::adapters::webhook_signatures;
use crate::call::{Local, operations};

/// The largest body, unless it is GitHub's.
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
/// The most that GitHub sends.
const MAX_GITHUB_BYTES: usize = 25 << 20;

/// The bytes that a signature covers. In JSON they are base64.
#[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Body(pub Vec<u8>);

impl From<Body> for String {
    fn from(body: Body) -> Self {
        BASE64_STANDARD.encode(body.0)
    }
}

impl TryFrom<String> for Body {
    type Error = base64::DecodeError;

    fn try_from(encoded: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(encoded).map(Self)
    }
}

operations!(
    /// Checks a delivery to a webhook, and queues its run.
    #[operation("workflow.webhook.ingest", Owner, Write)]
    async fn ingest(
        local: &Local,
        id: TriggerId,
        /// The request's headers, each a name and a value.
        headers: Vec<(String, String)>,
        /// The request's exact body, in base64.
        body: Body,
    ) -> Result<WorkflowRunReply> {
        match receive(local, id, &headers, &body.0).await? {
            Some(Delivered::New(run)) => Ok(run.into()),
            None => {
                let cause = "the delivery is GitHub's ping, which starts no run";
                Err(Error::new(ErrorKind::InvalidInput, cause).with_remedy("answer it with 200"))
            }
            Some(Delivered::Repeat(first)) => {
                let cause = format!("the delivery is a replay: it has started run {}", first.id);
                Err(Error::new(ErrorKind::Conflict, cause))
            }
        }
    }
);

/// Checks a delivery's size and signature, and queues its run unless it is a repeat. Returns
/// `None` for the ping by which GitHub tries a new webhook.
pub(crate) async fn receive(
    local: &Local,
    id: TriggerId,
    headers: &[(impl AsRef<str>, impl AsRef<str>)],
    body: &[u8],
) -> Result<Option<Delivered>> {
    let engine = engine(local);
    let webhook = engine.webhook(id).await?;
    let rule = &webhook.info.rule;
    if body.len() > body_limit(rule) {
        return Err(too_large(body_limit(rule)));
    }

    let credentials = &local.setup.connector.credentials;
    let secret = credentials.resolve_text(&rule.secret_reference).await?;
    let header = |wanted: &str| {
        let mut pairs = headers.iter();
        let pair = pairs.find(|(name, _)| name.as_ref().trim().eq_ignore_ascii_case(wanted));
        pair.map(|(_, value)| value.as_ref().trim())
    };
    let delivery_id = webhook_signatures::verify(rule, &secret, header, body)?;

    if rule.format == WebhookFormat::Github && header("x-github-event") == Some("ping") {
        return Ok(None);
    }
    let delivery = Delivery {
        id: &delivery_id,
        event_name: header("x-github-event"),
        json: &json_in(body)?,
    };
    match engine.deliver(&webhook, delivery).await? {
        Delivered::New(WorkflowRunInfo {
            error: Some(misfit),
            ..
        }) => Err(misfit),
        delivered => Ok(Some(delivered)),
    }
}

/// The largest body that a webhook takes.
pub(crate) fn body_limit(rule: &Webhook) -> usize {
    if rule.format == WebhookFormat::Github {
        MAX_GITHUB_BYTES
    } else {
        MAX_BODY_BYTES
    }
}

/// The error for a body over `limit`.
pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        format!(
            "the delivery's body is over the limit of {} MiB",
            limit >> 20
        ),
    )
    .with_remedy("send less")
}

/// The body itself or, as GitHub sends it by default, the field `payload` of a form.
fn json_in(body: &[u8]) -> Result<Cow<'_, str>> {
    if body.starts_with(b"payload=") {
        return Ok(url::form_urlencoded::parse(body)
            .next()
            .map(|(_, payload)| payload)
            .unwrap_or_default());
    }
    str::from_utf8(body).map(Cow::from).map_err(|cause| {
        Error::new(ErrorKind::InvalidInput, "the delivery's body is not JSON")
            .with_source(cause)
            .with_remedy("send application/json")
    })
}
