//! Serves browsers: the page, the sign-in, the API's table of routes, and the probes.

mod oidc;
mod openapi;
mod routes;
mod sessions;
mod sign_in;
mod streams;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use diesel_async::SimpleAsyncConnection;
use tokio::net::TcpListener;

pub use routes::{Call, Route, Routes};
pub use sign_in::SignIn;
pub use streams::Stream;

use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, lock};

const PAGE: &str = include_str!("../../dist/index.html");
const SCRIPT: &str = include_str!("../../dist/main.js");
const STYLES: &str = include_str!("../../dist/main.css");
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn serve(replica: Arc<Replica>, listener: TcpListener) -> Result<()> {
    let api = crate::api::routes();
    let document = Json(api.document());
    let script = (
        [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")],
        SCRIPT,
    );
    let styles = ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], STYLES);
    let router = Router::new()
        .route("/", get(Html(PAGE)))
        .route("/main.js", get(script))
        .route("/main.css", get(styles))
        .route("/health/live", get("live\n"))
        .route("/health/ready", get(check_readiness))
        .route("/metrics", get(show_metrics))
        .route("/api/openapi.json", get(document))
        .merge(sign_in::router())
        .merge(api.into_router())
        .fallback(async || {
            Problem::new(
                Kind::NotFound,
                "there is no such route; see /api/openapi.json",
            )
        })
        .layer(from_fn_with_state(replica.clone(), guard))
        .with_state(replica.clone());

    // An event is small, and must not wait for the next.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    axum::serve(
        listener,
        router.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .with_graceful_shutdown(replica.draining.clone().cancelled_owned())
    .await
    .map_err(Problem::setup)
}

/// Refuses another site's requests, and gives every response the headers that keep it from those.
async fn guard(State(replica): State<Arc<Replica>>, request: Request, next: Next) -> Response {
    let is_own = match request.headers().get(header::ORIGIN) {
        Some(origin) => *origin == replica.origin,
        None => request.method().is_safe(),
    };
    let mut response = if is_own {
        next.run(request).await
    } else {
        let message = format!(
            "the request is from a foreign origin; its Origin must be {}",
            replica.origin
        );
        Problem::new(Kind::ForeignOrigin, message).into_response()
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }

    let metrics = &replica.metrics;
    metrics.requests.add_one();
    if response.status().is_client_error() {
        metrics.refused_requests.add_one();
    } else if response.status().is_server_error() {
        metrics.failed_requests.add_one();
    }
    response
}

async fn check_readiness(State(replica): State<Arc<Replica>>) -> Result<&'static str> {
    if replica.draining.is_cancelled() {
        return Err(Problem::new(Kind::Unavailable, "this replica is stopping"));
    }
    let mut db = replica.database.connection().await?;
    let probe = tokio::time::timeout(
        Duration::from_secs(5),
        db.batch_execute("SELECT FROM installation"),
    );
    probe.await.map_err(Problem::database)??;
    Ok("ready\n")
}

async fn show_metrics(State(replica): State<Arc<Replica>>) -> impl IntoResponse {
    let links = lock(&replica.leases).len();
    let text = replica.metrics.text(links, streams::count(&replica));
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text)
}
