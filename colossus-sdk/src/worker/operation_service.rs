//! `OperationService`, which serves every operation of the table.

use std::sync::Arc;

use async_trait::async_trait;
use colossus_core::contracts::{Error, ErrorKind, Grant, Result, RunEvent};
use futures_util::stream::{self, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use super::service::{Messages, Service, parse_rules};
use crate::base::to_json;
use crate::call::messages::{ClientHook, ClientTool, ToClient};
use crate::grpc::errors::status;
use crate::grpc::pb::{self, client_answer, client_message, worker_message};
use crate::ops::table;
use crate::serve::{CallControl, ClientOffer, PendingAnswers, ServedCall};

#[async_trait]
impl pb::operation_service_server::OperationService for Service {
    type StreamStream = Messages<pb::WorkerMessage>;

    async fn call(
        &self,
        request: Request<pb::CallRequest>,
    ) -> Result<Response<pb::CallReply>, Status> {
        let (metadata, _, call) = request.into_parts();
        let reply = self.reply_to(&metadata, call).await.map_err(status)?;
        Ok(Response::new(pb::CallReply {
            reply: reply.to_string(),
        }))
    }

    async fn stream(
        &self,
        request: Request<Streaming<pb::ClientMessage>>,
    ) -> Result<Response<Self::StreamStream>, Status> {
        let (metadata, _, mut incoming) = request.into_parts();
        let local = self.authenticate(&metadata).await.map_err(status)?;
        let first = incoming.message().await?.and_then(|message| message.kind);
        let Some(client_message::Kind::Call(call)) = first else {
            return Err(status(invalid(
                "the first message of a stream must be `call`",
            )));
        };
        let answers = Arc::<PendingAnswers>::default();
        let call = self
            .start_call(local, call, answers.clone())
            .map_err(status)?;

        // A set, because dropping it with the stream ends the task.
        let mut reader = JoinSet::new();
        let (notice_sender, mut notices) = mpsc::channel(16);
        reader.spawn(read_client(incoming, call.control, answers, notice_sender));
        let mut messages = call.messages;
        let merged = stream::poll_fn(move |context| {
            let _held = &reader;
            match notices.poll_recv(context) {
                std::task::Poll::Ready(Some(notice)) => Some(notice).into(),
                _ => messages.poll_next_unpin(context),
            }
        });
        let written = merged.map(|message| write_message(message).map_err(status));
        Ok(Response::new(written.boxed()))
    }
}

impl Service {
    /// Makes a call for a client that can be asked nothing, and drops its events.
    async fn reply_to(&self, metadata: &MetadataMap, call: pb::CallRequest) -> Result<Value> {
        let local = self.authenticate(metadata).await?;
        let answers = Arc::<PendingAnswers>::default();
        answers.close();
        let mut messages = self.start_call(local, call, answers)?.messages;
        while let Some(message) = messages.next().await {
            if let ToClient::Reply(reply) = message {
                return reply;
            }
        }
        Err(Error::new(
            ErrorKind::Interrupted,
            "the call ended without a reply",
        ))
    }

    fn start_call(
        &self,
        mut local: crate::call::Local,
        call: pb::CallRequest,
        answers: Arc<PendingAnswers>,
    ) -> Result<ServedCall> {
        let row = table::find(&call.operation)?;
        let request: Value = if call.request.is_empty() {
            json!({})
        } else {
            parse("request", &call.request)?
        };
        // The host's tools and policy trust a run's context, so only the owner may state one.
        if !request["context"].is_null() {
            self.require_owner("give a run a context")?;
        }
        if !request["model"].is_null() {
            self.require_owner("give a run a model")?;
        }
        for caller in &call.callers {
            self.require_owner("act for a narrower caller")?;
            local = local.for_caller(&parse::<Grant>("caller", caller)?.to_caller());
        }
        local.asked_rules = parse_rules(call.rules.as_deref())?;

        let attendance = call.attendance.unwrap_or_default();
        let offer = ClientOffer {
            approvals: attendance.approvals,
            questions: attendance.prompts,
            goal_checks: call.checks_goals,
            consent: call.consent,
            local_context: None,
            may_cancel: false,
            hooks: call
                .hooks
                .into_iter()
                .map(client_hook)
                .collect::<Result<_>>()?,
            tools: call
                .tools
                .into_iter()
                .map(client_tool)
                .collect::<Result<_>>()?,
        };
        self.start(local, row, request, offer, answers)
    }
}

fn client_tool(declared: pb::ClientTool) -> Result<ClientTool> {
    Ok(ClientTool {
        name: declared.name,
        description: declared.description,
        class: declared
            .class
            .parse()
            .map_err(|fault: String| invalid(fault))?,
        input_schema: parse("schema of a tool", &declared.input_schema)?,
        idempotent: declared.idempotent,
    })
}

fn client_hook(declared: pb::ClientHook) -> Result<ClientHook> {
    Ok(ClientHook {
        name: declared.name,
        point: parse("point of a hook", &json!(declared.point).to_string())?,
        only_for: declared.only_for.map(|tools| tools.names),
    })
}

/// Carries out the client's later messages. It hears of a refusal by a notice.
async fn read_client(
    mut incoming: Streaming<pb::ClientMessage>,
    control: Arc<CallControl>,
    answers: Arc<PendingAnswers>,
    notices: mpsc::Sender<ToClient>,
) {
    while let Ok(Some(message)) = incoming.message().await {
        let outcome = match message.kind {
            Some(client_message::Kind::Answer(answer)) => {
                answers.answer(answer.id, read_answer(answer.outcome));
                Ok(())
            }
            Some(client_message::Kind::Progress(progress)) => {
                if let Some(cx) = answers.cx_of(progress.id) {
                    cx.progress(&progress.text);
                }
                Ok(())
            }
            Some(client_message::Kind::Steer(text)) => control.steer(text),
            Some(client_message::Kind::Cancel(_)) => control.cancel(),
            Some(client_message::Kind::Call(_)) => Err(invalid("a stream has only one call")),
            None => Ok(()),
        };
        if let Err(refusal) = outcome {
            let event = RunEvent::Notice(format!("The worker did not take that: {refusal}"));
            let _ = notices.try_send(ToClient::Event {
                cursor: None,
                event,
            });
        }
    }
    answers.close();
}

/// A result that is not JSON is passed on as its text, which no request takes for an answer.
fn read_answer(outcome: Option<client_answer::Outcome>) -> Result<Value> {
    match outcome {
        Some(client_answer::Outcome::Result(text)) => {
            Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
        }
        Some(client_answer::Outcome::Error(sent)) => {
            let error = Error::new(sent.kind.parse().unwrap_or(ErrorKind::Tool), sent.message);
            Err(match sent.remedy {
                Some(remedy) => error.with_remedy(remedy),
                None => error,
            })
        }
        None => Ok(Value::Null),
    }
}

fn write_message(message: ToClient) -> Result<pb::WorkerMessage> {
    let kind = match message {
        ToClient::Began(ids) => worker_message::Kind::Began(pb::Began {
            run_id: ids.map(|ids| ids.run.to_string()),
            session_id: ids.map(|ids| ids.session.to_string()),
        }),
        ToClient::Event { cursor, event } => worker_message::Kind::Event(pb::CallEvent {
            cursor,
            event: to_json(&event)?,
        }),
        ToClient::Request { id, request } => {
            let (method, params) = request.to_json();
            worker_message::Kind::Request(pb::WorkerRequest {
                id,
                method: method.into(),
                params: params.to_string(),
            })
        }
        ToClient::Withdrawn(id) => worker_message::Kind::Withdrawn(id),
        ToClient::Reply(reply) => worker_message::Kind::Reply(reply?.to_string()),
    };
    Ok(pb::WorkerMessage { kind: Some(kind) })
}

fn parse<T: DeserializeOwned>(field: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| invalid(format!("the {field} is wrong: {cause}")))
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}
