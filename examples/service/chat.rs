//! The customer's routes. The same chats are served in both protocols, and the page uses the AI
//! SDK's.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use colossus_sdk::ui::{Frames, Input, ag_ui, ai_sdk};
use colossus_sdk::{ErrorKind, ModelSettings, RunId, SessionId};
use futures_util::StreamExt;

use crate::agent::{Account, REDIRECT};
use crate::refusal::Refusal;
use crate::sign_in::{Customer, Service};

pub fn routes() -> Router<Service> {
    Router::new()
        .route("/chats", get(list_chats).post(create_chat))
        .route("/ai-sdk", post(ai_sdk_post))
        .route("/ai-sdk/{chat}/messages", get(ai_sdk_messages))
        .route("/ai-sdk/{chat}/stream", get(ai_sdk_stream))
        .route("/ag-ui", post(ag_ui_post))
        .route("/ag-ui/{chat}/messages", get(ag_ui_messages))
        .route("/ag-ui/{chat}/stream", get(ag_ui_stream))
        .route("/runs/{run}/stream", get(run_stream))
        .route("/runs/{run}/cancel", post(cancel))
}

/// Starts or queues the run that a request asks for. It goes on if the browser hangs up.
async fn act(customer: &Customer, chat: &str, input: Input) -> Result<RunId, Refusal> {
    let Customer { person, colossus } = customer;
    match input {
        Input::Prompt(prompt) => {
            let account = Account {
                customer: person.name.into(),
                currency: person.shop.currency.into(),
            };
            let run = prompt.run(colossus).session(chat.parse()?).context(account);
            let settings = ModelSettings::new().reasoning_summaries();
            Ok(run.model_settings(settings).start().await?.detach())
        }
        Input::Answers(answers) => {
            // A customer confirms their own address, but must not approve their own refund.
            for id in answers.approvals() {
                if colossus.approvals().get(id).await?.request.action != REDIRECT {
                    return Err(ErrorKind::Denied.into());
                }
            }
            Ok(answers.queue().record(colossus).await?)
        }
        _ => Err(ErrorKind::InvalidInput.into()),
    }
}

fn respond(frames: Frames) -> Response {
    let headers = AppendHeaders(frames.headers());
    let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
    (headers, body).into_response()
}

fn last_event_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("last-event-id")?.to_str().ok()
}

/// Lists the ids of the customer's chats, newest first.
async fn list_chats(customer: Customer) -> Result<Json<Vec<SessionId>>, Refusal> {
    let chats = customer.colossus.sessions().list().await?;
    Ok(Json(chats.iter().map(|chat| chat.id).collect()))
}

async fn create_chat(customer: Customer) -> Result<Json<SessionId>, Refusal> {
    let title = format!("Chat with {}", customer.person.name);
    let chat = customer.colossus.sessions().create().title(title).await?;
    Ok(Json(chat.id))
}

async fn ai_sdk_post(
    customer: Customer,
    Json(request): Json<ai_sdk::Request>,
) -> Result<Response, Refusal> {
    let run = act(&customer, request.chat_id(), request.input()?).await?;
    Ok(respond(request.respond(&customer.colossus, run).await?))
}

async fn ai_sdk_messages(
    customer: Customer,
    Path(chat): Path<SessionId>,
) -> Result<Json<Vec<ai_sdk::UiMessage>>, Refusal> {
    Ok(Json(ai_sdk::messages(&customer.colossus, chat).await?))
}

/// Follows a chat's latest run. This is where `useChat` asks, to resume.
async fn ai_sdk_stream(
    customer: Customer,
    Path(chat): Path<SessionId>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    match customer.colossus.sessions().get(chat).await?.last_run_id {
        Some(run) => run_stream(customer, Path(run), headers).await,
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Follows any run, such as an earlier one whose refund has just been approved.
async fn run_stream(
    customer: Customer,
    Path(run): Path<RunId>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let frames = ai_sdk::reconnect(&customer.colossus, run, last_event_id(&headers)).await?;
    Ok(respond(frames))
}

async fn ag_ui_post(
    customer: Customer,
    Json(request): Json<ag_ui::Request>,
) -> Result<Response, Refusal> {
    let run = act(&customer, request.thread_id(), request.input()?).await?;
    Ok(respond(request.respond(&customer.colossus, run).await?))
}

async fn ag_ui_messages(
    customer: Customer,
    Path(chat): Path<SessionId>,
) -> Result<Json<Vec<ag_ui::Message>>, Refusal> {
    Ok(Json(ag_ui::messages(&customer.colossus, chat).await?))
}

async fn ag_ui_stream(
    customer: Customer,
    Path(chat): Path<SessionId>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let Some(run) = customer.colossus.sessions().get(chat).await?.last_run_id else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let frames = ag_ui::reconnect(&customer.colossus, run, last_event_id(&headers)).await?;
    Ok(respond(frames))
}

async fn cancel(customer: Customer, Path(run): Path<RunId>) -> Result<StatusCode, Refusal> {
    customer.colossus.runs().cancel(run).await?;
    Ok(StatusCode::NO_CONTENT)
}
