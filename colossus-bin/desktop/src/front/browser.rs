//! Serves the page on loopback, to the one browser that opens its address first.
//!
//! That browser gets a token, which it sends with each command. It is no cookie, because a cookie
//! would also go to every other port, where an agent's own server may listen.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::terminal::{Terminal, printable};
use crate::home::random_id;
use crate::host::{Host, Update};
use crate::problem::{Problem, Result};
use crate::program::Program;

const PAGE: &str = include_str!("../../dist/index.html");
const SCRIPT: &str = include_str!("../../dist/main.js");
const STYLES: &str = include_str!("../../dist/main.css");
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// As much as a sidecar takes in one message.
const MAX_COMMAND_BYTES: usize = 32 << 20;

struct Server {
    host: Arc<Host>,
    /// Such as `127.0.0.1:4000`.
    authority: String,
    /// The secret in the address, until that has been opened.
    ticket: Mutex<Option<String>>,
    token: String,
}

pub fn serve_browser(folder: Option<PathBuf>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().map_err(cannot_serve)?;
    let ended = runtime.block_on(serve(folder));
    // A dialog may still be reading the terminal.
    runtime.shutdown_background();
    ended
}

async fn serve(folder: Option<PathBuf>) -> Result<()> {
    let host = Host::open(Program::find(true).await, Terminal)?;
    host.start_connectors();
    let added = match folder {
        Some(folder) => host.add_workspace(folder).await,
        None => Ok(()),
    };
    let listener = TcpListener::bind("127.0.0.1:0")
        .await
        .map_err(cannot_serve)?;
    let authority = listener.local_addr().map_err(cannot_serve)?.to_string();
    let ticket = random_id()?;
    println!("http://{authority}/open/{ticket}");
    eprintln!("Open that address in your browser. It works once. Ctrl-C ends Desktop.");
    if let Err(problem) = added {
        eprintln!("warning: {}", printable(&problem.message));
    }

    let server = Arc::new(Server {
        host,
        authority,
        ticket: Mutex::new(Some(ticket)),
        token: random_id()?,
    });
    let script = (
        [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")],
        SCRIPT,
    );
    let styles = ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], STYLES);
    let routes = Router::new()
        .route("/command", post(execute))
        .route("/updates", get(send_updates))
        .route_layer(from_fn_with_state(server.clone(), check_token))
        .route("/", get(Html(PAGE)))
        .route("/open/{ticket}", get(open))
        .route("/main.js", get(script))
        .route("/main.css", get(styles))
        .layer(DefaultBodyLimit::max(MAX_COMMAND_BYTES))
        .layer(from_fn_with_state(server.clone(), check_origin))
        .with_state(server);
    axum::serve(listener, routes).await.map_err(cannot_serve)
}

fn cannot_serve(cause: std::io::Error) -> Problem {
    Problem::new(
        "config",
        format!("the page cannot be served: {cause}"),
        "try again",
    )
}

/// Refuses another site's request, also under a name that leads to loopback.
async fn check_origin(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let own_origin = format!("http://{}", server.authority);
    let is_own = headers
        .get(header::HOST)
        .is_some_and(|host| *host == server.authority)
        && headers
            .get(header::ORIGIN)
            .is_none_or(|origin| *origin == own_origin);
    if !is_own {
        return (StatusCode::FORBIDDEN, "That request is from another site.").into_response();
    }
    let mut response = next.run(request).await;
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
    response
}

async fn check_token(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    request: Request,
    next: Next,
) -> Response {
    let given = headers
        .get(header::AUTHORIZATION)
        .map(HeaderValue::as_bytes);
    let token = given.and_then(|value| value.strip_prefix(b"Bearer "));
    if !token.is_some_and(|token| is_same_secret(token, &server.token)) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    next.run(request).await
}

/// Compares hashes, so that the time which it takes says nothing of the secret.
fn is_same_secret(given: &[u8], secret: &str) -> bool {
    Sha256::digest(given) == Sha256::digest(secret)
}

async fn open(State(server): State<Arc<Server>>, Path(given): Path<String>) -> Response {
    let mut ticket = server
        .ticket
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner);
    if ticket
        .take_if(|ticket| is_same_secret(given.as_bytes(), ticket))
        .is_none()
    {
        let text =
            "This address has been used. Start `colossus-desktop --web` again for a new one.";
        return (StatusCode::FORBIDDEN, text).into_response();
    }
    let with_token = format!("<html data-token=\"{}\"", server.token);
    Html(PAGE.replacen("<html", &with_token, 1)).into_response()
}

async fn execute(State(server): State<Arc<Server>>, Json(command): Json<Value>) -> Json<Value> {
    Json(match server.host.execute(command).await {
        Ok(reply) => json!({"reply": reply}),
        Err(problem) => json!({"problem": problem}),
    })
}

/// Streams one update on each line. The first has the page read what it may have missed.
async fn send_updates(State(server): State<Arc<Server>>) -> Body {
    let later = stream::unfold(server.host.updates(), async |mut updates| {
        Some((updates.next().await?, updates))
    });
    let all = stream::iter([Update::Everything]).chain(later);
    Body::from_stream(all.map(|update| Ok::<_, Infallible>(format!("{}\n", json!(update)))))
}
