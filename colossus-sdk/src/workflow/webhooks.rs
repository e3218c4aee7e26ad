//! Checks a delivery's signature, and takes deliveries over HTTP.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use colossus_core::contracts::sha256_hex;
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use sha2::Sha256;
use tokio::task::JoinSet;
use zeroize::Zeroizing;

use super::{TriggerId, TriggerInfo, Webhook, WebhookFormat, WorkflowRunInfo, engine};
use crate::{Colossus, Error, ErrorKind, Records, Result, Underway};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);

impl Records<TriggerInfo<Webhook>> {
    /// Queues the run for a delivery to one, also of a narrower caller. The body is JSON of up to 1 MiB.
    ///
    /// A bad or stale signature is `Denied`, and a delivery that has been taken before is a `Conflict`.
    pub async fn ingest(
        &self,
        id: TriggerId,
        headers: &[(impl AsRef<str>, impl AsRef<str>)],
        body: &[u8],
    ) -> Result<WorkflowRunInfo> {
        if body.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        let engine = engine(&self.colossus);
        let webhook = engine.webhook(id).await?;
        let secret =
            self.colossus.setup.connector.credentials.resolve_text(&webhook.info.rule.secret_reference).await?;
        let header = |name: &str| {
            let found = headers.iter().find(|(own, _)| own.as_ref().trim().eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.as_ref().trim()).ok_or_else(|| refused(&format!("it has no {name} header")))
        };
        let delivery = match webhook.info.rule.format {
            WebhookFormat::Github => check_github(header("x-hub-signature-256")?, &secret, body)?,
            _ => check_standard(
                [header("webhook-id")?, header("webhook-timestamp")?, header("webhook-signature")?],
                &webhook.info.rule,
                &secret,
                body,
            )?,
        };
        let body = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
        let body = body.map_err(|cause| {
            Error::new(ErrorKind::InvalidInput, "the delivery's body is not JSON")
                .with_source(cause)
                .with_remedy("send application/json")
        })?;
        engine.deliver(&webhook, &delivery, body).await
    }

    /// Takes deliveries by `POST /ID` on a loopback port, until it is stopped or dropped. It only queues their runs.
    pub fn serve(&self, listener: std::net::TcpListener) -> Underway<()> {
        let colossus = self.colossus.clone();
        Underway::spawn(&self.colossus, async move |_, halt, _| {
            let unusable =
                |cause| Error::new(ErrorKind::Config, "the webhooks' port cannot be used").with_source(cause);
            if !listener.local_addr().map_err(unusable)?.ip().is_loopback() {
                return Err(Error::new(ErrorKind::Config, "webhooks are served only on loopback")
                    .with_remedy("put a proxy with TLS in front, or call ingest from your own server"));
            }
            let listener = listener
                .set_nonblocking(true)
                .and_then(|()| tokio::net::TcpListener::from_std(listener))
                .map_err(unusable)?;
            let _stopped = halt.unless_stopped(accept(listener, colossus)).await;
            Ok(())
        })
    }
}

async fn accept(listener: tokio::net::TcpListener, colossus: Colossus) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some()
            || (connections.len() >= MAX_CONNECTIONS && connections.join_next().await.is_some())
        {}
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let colossus = colossus.clone();
        let service = hyper::service::service_fn(move |request| respond(colossus.clone(), request));
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .serve_connection(TokioIo::new(socket), service),
        );
    }
}

async fn respond(colossus: Colossus, request: Request<Incoming>) -> Result<Response<String>, std::convert::Infallible> {
    let (status, json) = match take(&colossus, request).await {
        Ok(run) => (StatusCode::ACCEPTED, json!({"run_id": run.id})),
        Err((status, error)) if status.is_server_error() => {
            (status, json!({"error": {"kind": error.kind(), "message": "the delivery could not be taken"}}))
        }
        Err((status, error)) => (status, json!({"error": {"kind": error.kind(), "message": error.message()}})),
    };
    Ok(Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(json.to_string())
        .unwrap_or_default())
}

async fn take(colossus: &Colossus, request: Request<Incoming>) -> Result<WorkflowRunInfo, (StatusCode, Error)> {
    let (head, body) = request.into_parts();
    let id = head
        .uri
        .path()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .parse()
        .map_err(|error| (StatusCode::NOT_FOUND, error))?;
    if head.method != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, Error::new(ErrorKind::InvalidInput, "a delivery is a POST")));
    } else if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, too_large()));
    }
    let body = tokio::time::timeout(PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await;
    let body =
        body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, Error::new(ErrorKind::Timeout, "the body did not arrive")))?;
    let body = body.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, too_large()))?.to_bytes();
    let headers: Vec<_> =
        head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default())).collect();
    colossus.workflows().webhooks().ingest(id, &headers, &body).await.map_err(|error| {
        let status = match error.kind() {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Denied => StatusCode::UNAUTHORIZED,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, error)
    })
}

/// Returns the delivery's id.
fn check_standard([id, timestamp, signatures]: [&str; 3], rule: &Webhook, secret: &str, body: &[u8]) -> Result<String> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| Error::new(ErrorKind::Credential, "the webhook's secret is not base64 after whsec_"))?,
        None => secret.into(),
    };
    let mac = mac(&Zeroizing::new(key))?.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
    let mut given = signatures.split(' ').filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    if !given.any(|signature| mac.clone().verify_slice(&signature).is_ok()) {
        Err(refused("its signature is wrong"))
    } else if !timestamp.parse().is_ok_and(|sent| now.abs_diff(sent) <= rule.replay_window_seconds) {
        Err(refused(&format!("its timestamp is outside the replay window of {} seconds", rule.replay_window_seconds)))
    } else if !(1..=256).contains(&id.len()) {
        Err(refused("its id is not 1 to 256 bytes"))
    } else {
        Ok(id.into())
    }
}

/// GitHub signs only the body, so anyone could give a replay a new `X-GitHub-Delivery`. The body's hash is the id.
fn check_github(signature: &str, secret: &str, body: &[u8]) -> Result<String> {
    let given = signature.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    mac(secret.as_bytes())?
        .chain_update(body)
        .verify_slice(&given)
        .map(|()| sha256_hex(body))
        .map_err(|_| refused("its signature is wrong"))
}

fn mac(key: &[u8]) -> Result<Hmac<Sha256>> {
    Hmac::new_from_slice(key)
        .ok()
        .filter(|_| !key.is_empty())
        .ok_or_else(|| Error::new(ErrorKind::Credential, "the webhook's secret is empty"))
}

fn refused(why: &str) -> Error {
    Error::new(ErrorKind::Denied, format!("the delivery is refused: {why}"))
}

fn too_large() -> Error {
    Error::new(ErrorKind::InvalidInput, "the delivery's body is over the limit of 1 MiB").with_remedy("send less")
}

/// The examples of the Standard Webhooks libraries' tests, and of GitHub's "Validating webhook deliveries".
#[test]
fn the_published_examples_verify() {
    let (rule, headers) = (
        Webhook::new(WebhookFormat::Standard, "").replay_window(Duration::MAX),
        ["msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="],
    );
    assert!(
        check_standard(headers, &rule, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", br#"{"test": 2432232314}"#).is_ok()
    );
    assert!(
        check_github(
            "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
            "It's a Secret to Everybody",
            b"Hello, World!"
        )
        .is_ok()
    );
}
