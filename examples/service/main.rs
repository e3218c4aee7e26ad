//! A support service for several shops. Customers chat with an agent, and staff approve refunds.
//!
//! Start it with `cargo run --example service --features service`, and open the address that it
//! prints. Ask for a refund as `ada`, and answer it as `eva` in another tab.
//!
//! **Its sign-in is a stand-in: anyone can claim to be anyone.** So it listens only on loopback.
//! Replace `sign_in.rs` before you put it anywhere else.
//!
//! | Variable | What it sets | Default |
//! | --- | --- | --- |
//! | `SERVICE_MODEL` | A real model's name | A scripted model, which needs no key |
//! | `SERVICE_PRESET` | Its provider, whose key is in that provider's usual variable | `openai` |
//! | `SERVICE_BASE_URL` | A Chat Completions server, instead of a preset | |
//! | `SERVICE_PORT` | The port | 8080 |
//! | `SERVICE_STATE` | The folder for its state | `.colossus/service` |
//! | `SERVICE_MONTHLY_TOKENS` | What each shop may use in a month | 1000000 |
//! | `SERVICE_DRAIN_SECONDS` | How long runs may go on after SIGTERM or Ctrl-C | 20 |

mod agent;
mod bank;
mod chat;
mod desk;
mod refusal;
mod script;
mod shops;
mod sign_in;

use std::env;
use std::error::Error;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::{MethodRouter, get};
use colossus_sdk::{Document, Model};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use bank::Bank;
use sign_in::Service;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let state: PathBuf = setting("SERVICE_STATE", ".colossus/service")?;
    let port: u16 = setting("SERVICE_PORT", "8080")?;
    let drain_time = Duration::from_secs(setting("SERVICE_DRAIN_SECONDS", "20")?);
    let monthly_tokens = setting("SERVICE_MONTHLY_TOKENS", "1000000")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let mut terminate = signal(SignalKind::terminate())?;

    let bank = Bank::new(&state);
    // To serve from several machines, open with `.postgres(url)` instead.
    let open = agent::open(bank.clone())?.model(model()).state_dir(&state);
    let colossus = open.await?;
    let service = Service {
        colossus: colossus.clone(),
        bank,
        monthly_tokens,
    };
    for shop in &shops::SHOPS {
        let policy = Document::new("Returns", shop.returns_policy).source("returns.md");
        service.shop(shop).knowledge().add(policy.shared()).await?;
    }
    // Drives the runs that the last process has left, and those whose approvals get answers.
    let mut taking_up = colossus.runs().take_up().await?;
    tokio::spawn(async move {
        while let Some(notice) = taking_up.next().await {
            eprintln!("{notice:?}");
        }
    });

    let api = Router::new()
        .route("/people", get(sign_in::people))
        .merge(chat::routes())
        .nest("/desk", desk::routes());
    let routes = Router::new()
        .route("/", file("text/html", include_str!("page.html")))
        .route("/page.css", file("text/css", include_str!("page.css")))
        .route("/page.js", file("text/javascript", include_str!("page.js")))
        .nest("/api", api)
        .with_state(service);

    // Draining ends the runs' streams, so the server has no response left to wait for.
    let drained = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        colossus.drain(drain_time).await;
    };
    println!("Open http://{}", listener.local_addr()?);
    let serving = axum::serve(listener, routes);
    Ok(serving.with_graceful_shutdown(drained).await?)
}

fn model() -> Model {
    let Ok(name) = env::var("SERVICE_MODEL") else {
        return script::model();
    };
    match (env::var("SERVICE_BASE_URL"), env::var("SERVICE_PRESET")) {
        (Ok(url), _) => Model::openai_compatible(url, name),
        (_, Ok(preset)) => Model::preset(&preset, name),
        _ => Model::preset("openai", name),
    }
}

/// Reads an environment variable.
fn setting<T: FromStr<Err: Error>>(name: &str, default: &str) -> Result<T, String> {
    let text = env::var(name).unwrap_or_else(|_| default.into());
    text.parse().map_err(|cause| format!("{name}: {cause}"))
}

/// Serves one of the page's files.
fn file(media_type: &'static str, text: &'static str) -> MethodRouter<Service> {
    let policy = "default-src 'self'; img-src data:; frame-ancestors 'none'";
    let headers = [
        (CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (CONTENT_SECURITY_POLICY, policy.into()),
    ];
    get(async move || (headers, text))
}
