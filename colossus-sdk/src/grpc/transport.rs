//! Carries a connected handle's calls over `OperationService.Stream`.

use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use colossus_core::contracts::Result;
use futures_util::future;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::convert::convert;
use super::errors::error;
use super::pb::operation_service_client::OperationServiceClient;
use super::pb::{self, client_answer, client_message, worker_message};
use crate::base::to_json;
use crate::call::RunIds;
use crate::call::connection::{OutgoingCall, Transport};
use crate::call::messages::{
    ClientHook, ClientTool, FromClient, ToClient, from_value, misunderstanding,
};

/// A channel to a worker, with what identifies this client.
pub(crate) struct GrpcTransport {
    pub channel: Channel,
    pub metadata: MetadataMap,
    /// The folder that has the socket, if the channel is a private one.
    pub worker_folder: Option<PathBuf>,
}

/// The settings of a channel. Its connector decides where it leads, so the name is only for the
/// HTTP/2 head. Pings find a worker that is stopped.
pub(crate) fn endpoint() -> Endpoint {
    Endpoint::from_static("http://localhost")
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(20))
}

#[async_trait]
impl Transport for GrpcTransport {
    fn worker_folder(&self) -> Option<PathBuf> {
        self.worker_folder.clone()
    }

    async fn open(
        &self,
        call: OutgoingCall,
        mut input: mpsc::UnboundedReceiver<FromClient>,
    ) -> Result<BoxStream<'static, ToClient>> {
        let first = client_message::Kind::Call(call_request(call)?);
        let rest = stream::poll_fn(move |context| input.poll_recv(context)).map(later_message);
        let messages = stream::iter([first])
            .chain(rest)
            .map(|kind| pb::ClientMessage { kind: Some(kind) });
        let mut request = Request::new(ClientMessages(messages.boxed()));
        *request.metadata_mut() = self.metadata.clone();

        let mut client =
            OperationServiceClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        let response = client
            .stream(request)
            .await
            .map_err(|status| match status.code() {
                Code::Unimplemented => {
                    error(Status::unimplemented("the worker is of an older release"))
                        .with_remedy("stop its process, and start it again with this release")
                }
                _ => error(status),
            })?;
        let messages = response.into_inner().filter_map(|message| {
            let read = message.map_err(error).and_then(read_message);
            future::ready(read.unwrap_or_else(|error| Some(ToClient::Reply(Err(error)))))
        });
        Ok(messages.boxed())
    }
}

/// The client's half of a stream. With a bare `BoxStream`, the compiler cannot show that the call's
/// future is `Send`.
struct ClientMessages(BoxStream<'static, pb::ClientMessage>);

impl Stream for ClientMessages {
    type Item = pb::ClientMessage;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

fn call_request(call: OutgoingCall) -> Result<pb::CallRequest> {
    let options = call.options;
    Ok(pb::CallRequest {
        operation: call.operation.into(),
        request: call.request.to_string(),
        attendance: Some(pb::Attendance {
            approvals: options.answers_approvals,
            prompts: options.answers_questions,
        }),
        checks_goals: options.checks_goals,
        tools: call.tools.into_iter().map(client_tool).collect(),
        hooks: call.hooks.into_iter().map(client_hook).collect(),
        rules: options.rules.as_ref().map(to_json).transpose()?,
        consent: options.consent,
        callers: options.callers.iter().map(to_json).collect::<Result<_>>()?,
    })
}

fn client_tool(tool: ClientTool) -> pb::ClientTool {
    pb::ClientTool {
        name: tool.name,
        description: tool.description,
        class: tool.class.to_string(),
        input_schema: tool.input_schema.to_string(),
        idempotent: tool.idempotent,
    }
}

fn client_hook(hook: ClientHook) -> pb::ClientHook {
    pb::ClientHook {
        name: hook.name,
        point: hook.point.to_string(),
        only_for: hook.only_for.map(|names| pb::ToolNames { names }),
    }
}

fn later_message(message: FromClient) -> client_message::Kind {
    match message {
        FromClient::Answer { id, answer } => {
            let outcome = match answer {
                Ok(result) => client_answer::Outcome::Result(result.to_string()),
                Err(error) => client_answer::Outcome::Error(convert(error).unwrap_or_default()),
            };
            client_message::Kind::Answer(pb::ClientAnswer {
                id,
                outcome: Some(outcome),
            })
        }
        FromClient::Progress { id, text } => {
            client_message::Kind::Progress(pb::ClientProgress { id, text })
        }
        FromClient::Steer(text) => client_message::Kind::Steer(text),
        FromClient::Cancel => client_message::Kind::Cancel(pb::Empty {}),
    }
}

/// Returns `None` for a message or an event that this release does not know.
fn read_message(message: pb::WorkerMessage) -> Result<Option<ToClient>> {
    let Some(kind) = message.kind else {
        return Ok(None);
    };
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(misunderstanding);
    let message = match kind {
        worker_message::Kind::Began(began) => match began.run_id.zip(began.session_id) {
            Some((run, session)) => ToClient::Began(Some(RunIds {
                run: run.parse()?,
                session: session.parse()?,
            })),
            None => ToClient::Began(None),
        },
        worker_message::Kind::Event(pb::CallEvent { cursor, event }) => {
            match from_value(parse(&event)?) {
                Ok(event) => ToClient::Event { cursor, event },
                Err(_) => return Ok(None),
            }
        }
        worker_message::Kind::Request(asked) => {
            let request = json!({"method": asked.method, "params": parse(&asked.params)?});
            ToClient::Request {
                id: asked.id,
                request: from_value(request)?,
            }
        }
        worker_message::Kind::Withdrawn(id) => ToClient::Withdrawn(id),
        worker_message::Kind::Reply(reply) => ToClient::Reply(parse(&reply)),
    };
    Ok(Some(message))
}
