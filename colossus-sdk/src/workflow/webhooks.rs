//! Takes webhooks' deliveries, from the host or over HTTP.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind, Result, TriggerId, WorkflowRunInfo};
use colossus_core::workflow::{Delivered, TriggerInfo, Webhook};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::api::underway::Underway;
use crate::api::work_records::Records;
use crate::call::Local;
use crate::ops::workflow::engine::engine;
use crate::ops::workflow::webhooks::{self, MAX_BODY_BYTES, body_limit, too_large};

const MAX_CONNECTIONS: usize = 256;
/// How many bodies of over 1 MiB are read at once.
const MAX_LARGE_BODIES: usize = 4;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

impl Records<TriggerInfo<Webhook>> {
    /// Takes a delivery to a webhook, which may be a narrower caller's, and queues its run. The
    /// body is JSON of up to 1 MiB. GitHub's is JSON or a form, of up to 25 MiB.
    ///
    /// It fails with `Denied` for a bad or stale signature, and with `Conflict` for a delivery that
    /// has been taken before. Inputs that do not fit are `InvalidInput`, and leave a failed run.
    pub async fn ingest(
        &self,
        id: TriggerId,
        headers: &[(impl AsRef<str>, impl AsRef<str>)],
        body: &[u8],
    ) -> Result<WorkflowRunInfo> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.as_ref().into(), value.as_ref().into()))
            .collect();
        let body = webhooks::Body(body.into());
        Ok(webhooks::ingest(&self.target, id, headers, body).await?.run)
    }

    /// Takes deliveries by `POST /ID` on a loopback port, until it is stopped or dropped. It only
    /// queues their runs.
    ///
    /// It fails if `listener` is not bound to loopback, and on a connected handle.
    pub fn serve(&self, listener: std::net::TcpListener) -> Underway<()> {
        Underway::call(&self.target, async move |target| {
            let local = target.local("serve a port")?;
            local.begin_work().await?;
            let listener = loopback_listener(listener)?;
            let accepting = accept(listener, local.clone());
            let _stopped = local.follower.halt.unless_stopped(accepting).await;
            Ok(())
        })
    }
}

/// Makes a listener asynchronous. It fails unless the listener is bound to loopback.
fn loopback_listener(listener: std::net::TcpListener) -> Result<tokio::net::TcpListener> {
    let unusable = |cause| {
        Error::new(ErrorKind::Config, "the webhooks' port cannot be used").with_source(cause)
    };
    let address = listener.local_addr().map_err(unusable)?;
    if !address.ip().is_loopback() {
        let remedy = "put a proxy with TLS in front, or call ingest from your own server";
        return Err(
            Error::new(ErrorKind::Config, "webhooks are served only on loopback")
                .with_remedy(remedy),
        );
    }
    listener.set_nonblocking(true).map_err(unusable)?;
    tokio::net::TcpListener::from_std(listener).map_err(unusable)
}

/// Serves connections until it is dropped, at most [`MAX_CONNECTIONS`] at once.
async fn accept(listener: tokio::net::TcpListener, local: Local) -> Result<()> {
    let mut connections = JoinSet::new();
    let large_bodies = Arc::new(Semaphore::new(MAX_LARGE_BODIES));
    loop {
        // Forget the connections that have ended, and wait for one to end if there is no room.
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
            continue;
        }

        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let local = local.clone();
        let large_bodies = large_bodies.clone();
        let service = hyper::service::service_fn(move |request| {
            respond(local.clone(), large_bodies.clone(), request)
        });
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(READ_TIMEOUT)
                .serve_connection(TokioIo::new(socket), service),
        );
    }
}

/// Answers one request with the run's id, or with the error as JSON.
async fn respond(
    local: Local,
    large_bodies: Arc<Semaphore>,
    request: Request<Incoming>,
) -> Result<Response<String>, std::convert::Infallible> {
    let (status, json) = match take_delivery(&local, &large_bodies, request).await {
        Ok(None) => (StatusCode::OK, json!({})),
        Ok(Some(Delivered::New(run))) => (StatusCode::ACCEPTED, json!({"run_id": run.id})),
        // Senders try again for days after any other status.
        Ok(Some(Delivered::Repeat(run))) => (StatusCode::OK, json!({"run_id": run.id})),
        Err((status, error)) => {
            let message = if status.is_server_error() {
                "the delivery could not be taken"
            } else {
                error.message()
            };
            let json = json!({"error": {"kind": error.kind(), "message": message}});
            (status, json)
        }
    };
    Ok(Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(json.to_string())
        .unwrap_or_default())
}

/// Reads a request, and hands it to the webhook that the last part of its path names.
async fn take_delivery(
    local: &Local,
    large_bodies: &Semaphore,
    request: Request<Incoming>,
) -> Result<Option<Delivered>, (StatusCode, Error)> {
    let (head, body) = request.into_parts();
    let last_segment = head.uri.path().rsplit('/').next().unwrap_or_default();
    let id = last_segment
        .parse()
        .map_err(|error| (StatusCode::NOT_FOUND, error))?;
    if head.method != Method::POST {
        return Err((
            StatusCode::METHOD_NOT_ALLOWED,
            Error::new(ErrorKind::InvalidInput, "a delivery is a POST"),
        ));
    }

    let webhook = engine(local).webhook(id).await.map_err(with_status)?;
    let limit = body_limit(&webhook.info.rule);
    let size = body.size_hint();
    if size.lower() > limit as u64 {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, too_large(limit)));
    }
    let largest_size = size.upper().map_or(limit, |announced| announced as usize);
    let _permit = if largest_size > MAX_BODY_BYTES {
        large_bodies.acquire().await.ok()
    } else {
        None
    };
    let body = read_body(body, limit).await?;

    let headers: Vec<_> = head
        .headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()))
        .collect();
    webhooks::receive(local, id, &headers, &body)
        .await
        .map_err(with_status)
}

/// Reads a body of up to `limit` bytes, which must arrive within [`READ_TIMEOUT`].
async fn read_body(body: Incoming, limit: usize) -> Result<Bytes, (StatusCode, Error)> {
    match tokio::time::timeout(READ_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(_)) => Err((StatusCode::PAYLOAD_TOO_LARGE, too_large(limit))),
        Err(_) => {
            let error = Error::new(ErrorKind::Timeout, "the body did not arrive");
            Err((StatusCode::REQUEST_TIMEOUT, error))
        }
    }
}

/// Pairs an error with the HTTP status that the sender gets for it.
fn with_status(error: Error) -> (StatusCode, Error) {
    let status = match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Denied => StatusCode::UNAUTHORIZED,
        ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error)
}
