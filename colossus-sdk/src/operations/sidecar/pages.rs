//! Answers a chat page's HTTP requests for a client, in the protocols of [`crate::ui`].
//!
//! Each call streams one whole response, also if it fails. It then replies with the real error,
//! which is for the client's log and not for the browser.

use std::collections::BTreeMap;

use colossus_core::contracts::{Error, ErrorKind, Result, RunId, SessionId};
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::requests::SidecarCall;
use super::workspace::Workspace;
use crate::api::colossus::Colossus;
use crate::call::SentAttachment;
use crate::call::messages::{ToClient, to_value};
use crate::operations::rpc;
use crate::ops::run_request::RunRequest;
use crate::ops::table;
use crate::ui::{Answers, Frames, Input, PageError, Prompt, ag_ui, ai_sdk};

/// A protocol of chat pages.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum PageProtocol {
    /// The Vercel AI SDK's UI message stream.
    AiSdk,
    /// AG-UI.
    AgUi,
}

/// What a page has posted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PagePost {
    protocol: PageProtocol,
    /// The text of the HTTP request's body. The id of its chat is that of a session.
    body: String,
    /// The actions whose approvals the page may answer. An answer to any other is refused.
    #[serde(default)]
    may_answer: Vec<String>,
    /// The terms of a run that the page starts. The page gives its prompt, files and session.
    #[serde(default)]
    run: RunRequest,
}

/// The session that a page asks about.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PageSession {
    protocol: PageProtocol,
    /// The id as the page has sent it.
    session_id: String,
    /// For `page.reconnect`: the header `Last-Event-ID`.
    last_event_id: Option<String>,
}

/// A part of an HTTP response.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum ResponsePart {
    /// The first part.
    Head {
        status: u16,
        headers: BTreeMap<&'static str, &'static str>,
    },
    /// More of the body.
    Body { text: String },
}

enum Response {
    Stream(Frames),
    Json(Value),
    NoContent,
}

/// Why a request has failed, for the browser and for the client.
struct Refusal {
    shown: PageError,
    cause: Error,
}

/// The body that a page has posted.
enum Posted {
    AiSdk(ai_sdk::Request),
    AgUi(ag_ui::Request),
}

pub(super) async fn post(call: SidecarCall, post: PagePost) -> Result<()> {
    let workspace = &call.workspace;
    let response = async {
        let posted = Posted::read(post.protocol, &post.body)?;
        let run = match posted.input()? {
            Input::Prompt(prompt) => start(workspace, posted.session()?, prompt, post.run).await?,
            Input::Answers(answers) => {
                resume(workspace, answers, &post.may_answer, post.run).await?
            }
        };
        Ok(Response::Stream(
            posted.respond(&handle(workspace), run).await?,
        ))
    };
    send(&call, response.await).await
}

pub(super) async fn reconnect(call: SidecarCall, asked: PageSession) -> Result<()> {
    let colossus = handle(&call.workspace);
    let response = async {
        let session = colossus.sessions().get(asked.session_id.parse()?).await?;
        let Some(run) = session.last_run_id else {
            return Ok(Response::NoContent);
        };
        let last_event_id = asked.last_event_id.as_deref();
        Ok(Response::Stream(match asked.protocol {
            PageProtocol::AiSdk => ai_sdk::reconnect(&colossus, run, last_event_id).await?,
            PageProtocol::AgUi => ag_ui::reconnect(&colossus, run, last_event_id).await?,
        }))
    };
    send(&call, response.await).await
}

pub(super) async fn messages(call: SidecarCall, asked: PageSession) -> Result<()> {
    let colossus = handle(&call.workspace);
    let response = async {
        let session = asked.session_id.parse()?;
        Ok(Response::Json(match asked.protocol {
            PageProtocol::AiSdk => to_value(ai_sdk::messages(&colossus, session).await?)?,
            PageProtocol::AgUi => to_value(ag_ui::messages(&colossus, session).await?)?,
        }))
    };
    send(&call, response.await).await
}

fn handle(workspace: &Workspace) -> Colossus {
    Colossus {
        target: workspace.target.clone(),
    }
}

async fn start(
    workspace: &Workspace,
    session: SessionId,
    prompt: Prompt,
    mut run: RunRequest,
) -> Result<RunId> {
    run.prompt = prompt.text().into();
    run.session_id = Some(session);
    run.attachments
        .extend(prompt.attachments().iter().cloned().map(SentAttachment));
    start_detached(workspace, "runs.start", to_value(run)?).await
}

async fn resume(
    workspace: &Workspace,
    answers: Answers,
    may_answer: &[String],
    terms: RunRequest,
) -> Result<RunId> {
    let colossus = handle(workspace);
    for id in answers.approvals() {
        let action = colossus.approvals().get(id).await?.request.action;
        if !may_answer.contains(&action) {
            let cause = format!("a page answered an approval of {action}");
            return Err(Error::new(ErrorKind::Denied, cause).with_remedy(
                "if its user may do that, list the action as one that it may answer",
            ));
        }
    }
    let run = answers.record(&colossus).await?;
    start_detached(
        workspace,
        "runs.resume",
        json!({"id": run, "model": terms.model}),
    )
    .await
}

/// Starts or resumes a run that goes on when the browser hangs up, and still asks the client.
async fn start_detached(workspace: &Workspace, operation: &str, request: Value) -> Result<RunId> {
    let mut messages = workspace.start(table::find(operation)?, request)?.messages;
    let link = workspace.link.clone();
    let (report, began) = oneshot::channel();
    tokio::spawn(async move {
        let mut report = Some(report);
        while let Some(message) = messages.next().await {
            let beginning = match message {
                ToClient::Began(Some(ids)) => Ok(ids.run),
                ToClient::Reply(Err(error)) => Err(error),
                ToClient::Request { .. } | ToClient::Withdrawn(_) => {
                    link.forward(message);
                    continue;
                }
                _ => continue,
            };
            if let Some(report) = report.take() {
                let _ = report.send(beginning);
            }
        }
    });
    let not_started = |_| Error::new(ErrorKind::Interrupted, "the run did not start");
    began.await.map_err(not_started)?
}

/// Streams a response, until it ends or the client cancels the call.
async fn send(call: &SidecarCall, response: Result<Response, Refusal>) -> Result<()> {
    match response {
        Ok(Response::Stream(mut frames)) => {
            let headers = frames.headers().collect();
            send_part(
                call,
                ResponsePart::Head {
                    status: 200,
                    headers,
                },
            )
            .await;
            let body = async {
                while let Some(text) = frames.next().await {
                    send_part(call, ResponsePart::Body { text }).await;
                }
            };
            tokio::select! {
                () = body => {}
                () = call.halt.stopped() => {}
            }
        }
        Ok(Response::Json(body)) => send_json(call, 200, body).await,
        Ok(Response::NoContent) => {
            let headers = BTreeMap::new();
            send_part(
                call,
                ResponsePart::Head {
                    status: 204,
                    headers,
                },
            )
            .await;
        }
        Err(Refusal { shown, cause }) => {
            send_json(call, shown.status(), json!(shown)).await;
            return Err(cause);
        }
    }
    Ok(())
}

async fn send_json(call: &SidecarCall, status: u16, body: Value) {
    let headers = [
        ("content-type", "application/json"),
        ("cache-control", "no-store"),
    ]
    .into();
    send_part(call, ResponsePart::Head { status, headers }).await;
    send_part(
        call,
        ResponsePart::Body {
            text: body.to_string(),
        },
    )
    .await;
}

async fn send_part(call: &SidecarCall, part: ResponsePart) {
    let event = json!({"cursor": null, "event": part});
    // If the client has gone, the sidecar is ending.
    let _ = call.output.send(rpc::event(&call.id, event)).await;
}

impl Posted {
    fn read(protocol: PageProtocol, body: &str) -> Result<Self, PageError> {
        let posted = match protocol {
            PageProtocol::AiSdk => serde_json::from_str(body).map(Self::AiSdk),
            PageProtocol::AgUi => serde_json::from_str(body).map(Self::AgUi),
        };
        posted.map_err(|cause| PageError::bad_request(format!("the body cannot be read: {cause}")))
    }

    fn input(&self) -> Result<Input, PageError> {
        match self {
            Self::AiSdk(request) => request.input(),
            Self::AgUi(request) => request.input(),
        }
    }

    fn session(&self) -> Result<SessionId> {
        match self {
            Self::AiSdk(request) => request.chat_id().parse(),
            Self::AgUi(request) => request.thread_id().parse(),
        }
    }

    async fn respond(&self, colossus: &Colossus, run: RunId) -> Result<Frames, PageError> {
        match self {
            Self::AiSdk(request) => request.respond(colossus, run).await,
            Self::AgUi(request) => request.respond(colossus, run).await,
        }
    }
}

impl From<Error> for Refusal {
    fn from(cause: Error) -> Self {
        Self {
            shown: cause.kind().into(),
            cause,
        }
    }
}

impl From<PageError> for Refusal {
    fn from(shown: PageError) -> Self {
        let kind = shown.code().parse().unwrap_or(ErrorKind::InvalidInput);
        Self {
            cause: Error::new(kind, shown.message()),
            shown,
        }
    }
}
