//! A multi-tenant HTTP service that streams runs. Each tenant sees only its own.
//!
//! `curl -N -H 'x-tenant: alice' -d 'Hello' http://127.0.0.1:8080/runs`

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use colossus_sdk::{Budget, Caller, Colossus, Error, ErrorKind, Model, RunInfo};
use futures_util::StreamExt;

type Refusal = (StatusCode, String);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = tempfile::tempdir()?;
    // To run many of these, open with `.postgres(url)` instead.
    let colossus = Colossus::open_workspace(".", Caller::app("com.example.service"))
        .model(Model::echo())
        .state_dir(state.path())
        .await?;
    let routes = Router::new().route("/runs", post(start)).route("/runs/{id}", get(show)).with_state(colossus);
    Ok(axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8080").await?, routes).await?)
}

/// A client that hangs up drops the stream, which cancels the run.
async fn start(Tenant(colossus): Tenant, prompt: String) -> Result<impl IntoResponse, Refusal> {
    let run = colossus.run(prompt).start().await.map_err(refusal)?;
    Ok(Sse::new(run.map(|event| Event::default().json_data(event))))
}

async fn show(Tenant(colossus): Tenant, Path(id): Path<String>) -> Result<Json<RunInfo>, Refusal> {
    colossus.runs().get(id.parse().map_err(refusal)?).await.map(Json).map_err(refusal)
}

struct Tenant(Colossus);

impl FromRequestParts<Colossus> for Tenant {
    type Rejection = StatusCode;

    /// A real service takes the name from its own authentication, not from a header that anyone can send.
    async fn from_request_parts(request: &mut Parts, root: &Colossus) -> Result<Self, StatusCode> {
        let name =
            request.headers.get("x-tenant").and_then(|name| name.to_str().ok()).ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self(root.for_caller(Caller::user(name).budget(Budget::new().tokens(1_000_000)))))
    }
}

fn refusal(error: Error) -> Refusal {
    match error.kind() {
        ErrorKind::NotFound => (StatusCode::NOT_FOUND, error.to_string()),
        ErrorKind::InvalidInput => (StatusCode::BAD_REQUEST, error.to_string()),
        kind => (StatusCode::SERVICE_UNAVAILABLE, kind.to_string()),
    }
}
