//! `AgentService` and `WorkerService`: typed methods for some of the table's operations.

use std::str::FromStr;

use async_trait::async_trait;
use colossus_core::agent::new_id;
use colossus_core::contracts::{Attachment, Error, ErrorKind, Result, RunStatus, Scope};
use futures_util::{StreamExt, future};
use serde_json::{Value, json};
use tonic::{Request, Response, Status};

use super::questions::StreamQuestions;
use super::service::{Messages, Service, once_accepted, parse_rules};
use crate::base::run_reply::RunReply;
use crate::call::SentAttachment;
use crate::call::messages::{ClientRequest, ToClient, to_value};
use crate::call::{Local, MAX_PAGE, Target};
use crate::grpc::convert::{convert, event_out};
use crate::grpc::errors::status;
use crate::grpc::pb::{self, live_event};
use crate::ops::run_request::RunRequest;
use crate::ops::{self, table};
use crate::serve::ClientOffer;

type Reply<T> = Result<Response<T>, Status>;

#[async_trait]
impl pb::agent_service_server::AgentService for Service {
    type StartRunStream = Messages<pb::LiveEvent>;
    type ResumeRunStream = Messages<pb::LiveEvent>;
    type WatchRunStream = Messages<pb::WatchedEvent>;

    async fn create_run(&self, request: Request<pb::RunRequest>) -> Reply<pb::Run> {
        self.handle_locally(request, async |mut local, message| {
            local.asked_rules = parse_rules(message.rules.as_deref())?;
            run_message(ops::runs::queue(&Target::Local(local), run_request(message)?).await?)
        })
        .await
    }

    async fn start_run(&self, request: Request<pb::RunRequest>) -> Reply<Self::StartRunStream> {
        self.handle_locally(request, async |mut local, message| {
            local.asked_rules = parse_rules(message.rules.as_deref())?;
            if message.idempotency_key.is_some() {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    "StartRun takes no idempotency key",
                )
                .with_remedy("use CreateRun and WatchRun"));
            }
            let attendance = message.attendance;
            let request = to_value(run_request(message)?)?;
            self.live(local, "runs.start", request, attendance).await
        })
        .await
    }

    async fn resume_run(
        &self,
        request: Request<pb::ResumeRunRequest>,
    ) -> Reply<Self::ResumeRunStream> {
        self.handle_locally(request, async |mut local, message| {
            local.asked_rules = parse_rules(message.rules.as_deref())?;
            let id: colossus_core::contracts::RunId = message.id.parse()?;
            self.live(local, "runs.resume", json!({"id": id}), message.attendance)
                .await
        })
        .await
    }

    async fn watch_run(
        &self,
        request: Request<pb::WatchRunRequest>,
    ) -> Reply<Self::WatchRunStream> {
        self.handle_locally(request, async |local, message| {
            let id: colossus_core::contracts::RunId = message.id.parse()?;
            let request = json!({"id": id, "after": message.after_cursor});
            let row = table::find("runs.watch")?;
            let call = self.start(
                local,
                row,
                request,
                ClientOffer::default(),
                Default::default(),
            )?;
            let messages = once_accepted(call.messages).await?;
            Ok(messages
                .filter_map(|message| future::ready(watched_event(message)))
                .boxed())
        })
        .await
    }

    async fn get_run(&self, request: Request<pb::Id>) -> Reply<pb::Run> {
        self.handle(request, async |target, pb::Id { id }| {
            run_message(ops::runs::get(&target, id.parse()?).await?)
        })
        .await
    }

    async fn list_runs(&self, request: Request<pb::Page>) -> Reply<pb::Runs> {
        self.handle(request, async |target, page| {
            let limit = page_limit(&page);
            let runs = ops::runs::list(&target, limit, parse(page.before)?, false, None).await?;
            let runs = runs.into_iter().map(run_message).collect::<Result<_>>()?;
            Ok(pb::Runs { runs })
        })
        .await
    }

    async fn steer_run(&self, request: Request<pb::TextFor>) -> Reply<pb::Empty> {
        self.handle(request, async |target, pb::TextFor { id, text }| {
            ops::runs::steer(&target, id.parse()?, text).await?;
            Ok(pb::Empty {})
        })
        .await
    }

    async fn cancel_run(&self, request: Request<pb::Id>) -> Reply<pb::Run> {
        self.handle(request, async |target, pb::Id { id }| {
            run_message(ops::runs::cancel(&target, id.parse()?).await?)
        })
        .await
    }

    async fn create_session(&self, request: Request<pb::Empty>) -> Reply<pb::Session> {
        self.handle(request, async |target, _| {
            let created = ops::sessions::create(&target, None, Default::default(), Vec::new());
            convert(created.await?)
        })
        .await
    }

    async fn get_session(&self, request: Request<pb::Id>) -> Reply<pb::Session> {
        self.handle(request, async |target, pb::Id { id }| {
            convert(ops::sessions::show(&target, id.parse()?).await?)
        })
        .await
    }

    async fn list_sessions(&self, request: Request<pb::Page>) -> Reply<pb::Sessions> {
        self.handle(request, async |target, page| {
            let limit = page_limit(&page);
            let before = parse(page.before)?;
            let listed = ops::sessions::list(&target, limit, before, None, Default::default());
            let sessions = convert(listed.await?)?;
            Ok(pb::Sessions { sessions })
        })
        .await
    }

    async fn latest_session(&self, request: Request<pb::Empty>) -> Reply<pb::Sessions> {
        self.handle(request, async |target, _| {
            let sessions = convert(ops::sessions::latest(&target).await?.as_slice())?;
            Ok(pb::Sessions { sessions })
        })
        .await
    }

    async fn list_messages(&self, request: Request<pb::Id>) -> Reply<pb::Messages> {
        self.handle(request, async |target, pb::Id { id }| {
            let messages = convert(ops::sessions::messages(&target, id.parse()?).await?)?;
            Ok(pb::Messages { messages })
        })
        .await
    }

    async fn list_message_page(
        &self,
        request: Request<pb::MessagePageRequest>,
    ) -> Reply<pb::MessagePage> {
        const PAGE_BYTES: usize = 3 << 20;
        self.handle(
            request,
            async |target, pb::MessagePageRequest { id, offset }| {
                let all: Vec<pb::Message> =
                    convert(ops::sessions::messages(&target, id.parse()?).await?)?;
                let mut page = pb::MessagePage::default();
                let mut bytes = 0;
                for (index, message) in (0..).zip(all).skip(offset as usize) {
                    bytes += prost::Message::encoded_len(&message);
                    if bytes > PAGE_BYTES && !page.messages.is_empty() {
                        page.next_offset = index;
                        break;
                    }
                    page.messages.push(message);
                }
                Ok(page)
            },
        )
        .await
    }

    async fn fork_session(&self, request: Request<pb::ForkSessionRequest>) -> Reply<pb::Session> {
        self.handle(request, async |target, message| {
            let id = message.id.parse()?;
            let at = parse(message.at_run_id)?;
            convert(ops::sessions::fork(&target, id, at, message.visible_only).await?)
        })
        .await
    }

    async fn compact_session(&self, request: Request<pb::Id>) -> Reply<pb::Snapshot> {
        self.handle(request, async |target, pb::Id { id }| {
            convert(ops::context::compact(&target, id.parse()?).await?)
        })
        .await
    }

    async fn erase_session(&self, request: Request<pb::Id>) -> Reply<pb::Empty> {
        self.handle(request, async |target, pb::Id { id }| {
            ops::sessions::erase(&target, id.parse()?).await?;
            Ok(pb::Empty {})
        })
        .await
    }

    async fn list_approvals(&self, request: Request<pb::Page>) -> Reply<pb::Approvals> {
        self.handle(request, async |target, page| {
            let limit = page_limit(&page);
            let approvals =
                convert(ops::approvals::list(&target, limit, parse(page.before)?, false).await?)?;
            Ok(pb::Approvals { approvals })
        })
        .await
    }

    async fn answer_approval(
        &self,
        request: Request<pb::AnswerApprovalRequest>,
    ) -> Reply<pb::Approval> {
        self.handle(request, async |target, message| {
            let caller = target.caller();
            caller.require(Scope::ApprovalsRespond)?;
            let answer = message
                .answer
                .parse()
                .map_err(|fault: String| Error::new(ErrorKind::InvalidInput, fault))?;
            match self
                .shared
                .questions
                .approve(caller.id(), &message.id, answer)
            {
                Some(asked) => convert(asked),
                None => {
                    let request = ops::approvals::AnswerRequest::new(message.id.parse()?, answer);
                    convert(ops::approvals::answer(&target, request).await?)
                }
            }
        })
        .await
    }

    async fn answer_prompt(&self, request: Request<pb::TextFor>) -> Reply<pb::Empty> {
        self.handle(request, async |target, pb::TextFor { id, text }| {
            let caller = target.caller();
            caller.require(Scope::PromptsRespond)?;
            if self.shared.questions.answer(caller.id(), &id, text) {
                return Ok(pb::Empty {});
            }
            Err(Error::new(
                ErrorKind::NotFound,
                "no run is waiting for that answer",
            ))
        })
        .await
    }
}

#[async_trait]
impl pb::worker_service_server::WorkerService for Service {
    async fn status(&self, request: Request<pb::Empty>) -> Reply<pb::WorkerStatus> {
        self.handle(request, async |target, _| {
            convert(ops::worker::status(&target).await?.status)
        })
        .await
    }

    async fn shutdown(&self, request: Request<pb::Empty>) -> Reply<pb::WorkerStatus> {
        self.handle(request, async |target, _| {
            convert(ops::worker::shutdown(&target).await?.status)
        })
        .await
    }
}

impl Service {
    /// Authenticates a request, and has `work` answer it with the caller's workspace.
    async fn handle_locally<R, T, F>(
        &self,
        request: Request<R>,
        work: impl FnOnce(Local, R) -> F,
    ) -> Reply<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (metadata, _, message) = request.into_parts();
        let local = self.authenticate(&metadata).await.map_err(status)?;
        work(local, message)
            .await
            .map(Response::new)
            .map_err(status)
    }

    /// As [`handle_locally`](Self::handle_locally), for work that only calls an operation.
    async fn handle<R, T, F>(
        &self,
        request: Request<R>,
        work: impl FnOnce(Target, R) -> F,
    ) -> Reply<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.handle_locally(request, |local, message| {
            work(Target::Local(local), message)
        })
        .await
    }

    /// Calls an operation that starts a run. The run asks this client, and outlives the stream.
    async fn live(
        &self,
        local: Local,
        operation: &str,
        request: Value,
        attendance: Option<pb::Attendance>,
    ) -> Result<Messages<pb::LiveEvent>> {
        let attendance = attendance.unwrap_or_default();
        let offer = ClientOffer {
            approvals: attendance.approvals,
            questions: attendance.prompts,
            ..ClientOffer::default()
        };
        let mut questions =
            StreamQuestions::new(self.shared.questions.clone(), local.agent.caller.id());
        let call = self.start(
            local,
            table::find(operation)?,
            request,
            offer,
            questions.answers.clone(),
        )?;

        let events = once_accepted(call.messages)
            .await?
            .filter_map(move |message| {
                let kind = live_kind(message, &mut questions)
                    .map_err(status)
                    .transpose();
                future::ready(kind.map(|kind| Ok(pb::LiveEvent { kind: Some(kind?) })))
            });
        Ok(events.boxed())
    }
}

/// What a live stream has for a message, if anything. It notes what the client must answer.
fn live_kind(
    message: ToClient,
    questions: &mut StreamQuestions,
) -> Result<Option<live_event::Kind>> {
    let kind = match message {
        ToClient::Began(Some(ids)) => live_event::Kind::Started(pb::Run {
            id: ids.run.to_string(),
            session_id: ids.session.to_string(),
            status: RunStatus::Running.to_string(),
            ..Default::default()
        }),
        ToClient::Event { event, .. } => return Ok(event_out(event).map(live_event::Kind::Event)),
        ToClient::Request {
            id,
            request: ClientRequest::Approval(approval),
        } => {
            let asked = live_event::Kind::Asked(convert(&approval)?);
            questions.add(approval.id.to_string(), id, Some(approval));
            asked
        }
        ToClient::Request {
            id: request_id,
            request: ClientRequest::Question(asked),
        } => {
            let id = new_id();
            questions.add(id.clone(), request_id, None);
            live_event::Kind::Question(pb::TextFor {
                id,
                text: asked.question,
            })
        }
        ToClient::Reply(Err(error)) => return Err(error),
        _ => return Ok(None),
    };
    Ok(Some(kind))
}

fn watched_event(message: ToClient) -> Option<Result<pb::WatchedEvent, Status>> {
    match message {
        ToClient::Event {
            cursor: Some(cursor),
            event,
        } => Some(Ok(pb::WatchedEvent {
            cursor,
            event: Some(event_out(event)?),
        })),
        ToClient::Reply(Err(error)) => Some(Err(status(error))),
        _ => None,
    }
}

fn run_request(message: pb::RunRequest) -> Result<RunRequest> {
    let invalid = |cause: String| Error::new(ErrorKind::InvalidInput, cause);
    let attachments = message
        .attachments
        .iter()
        .map(|sent| Attachment::new(&sent.name, &sent.data).map(SentAttachment));
    let output_schema = message.output_schema.map(|json| {
        serde_json::from_str(&json)
            .map_err(|cause| invalid(format!("the output schema is not JSON: {cause}")))
    });
    let budget = message
        .budget
        .map(|budget| convert(budget).map_err(|_| invalid("the budget is out of range".into())));
    Ok(RunRequest {
        prompt: message.prompt,
        session_id: parse(message.session_id)?,
        role: message.role,
        instructions: message.instructions,
        attachments: attachments.collect::<Result<_>>()?,
        output_schema: output_schema.transpose()?,
        budget: budget.transpose()?,
        plan: message.plan,
        execute_plan_id: parse(message.execute_plan_id)?,
        idempotency_key: message.idempotency_key,
        ..RunRequest::default()
    })
}

fn run_message(reply: RunReply) -> Result<pb::Run> {
    convert(reply.into_run())
}

/// These methods shorten a page that is too long, where the operations refuse it.
fn page_limit(page: &pb::Page) -> Option<usize> {
    page.limit.map(|limit| MAX_PAGE.min(limit as usize))
}

fn parse<T: FromStr<Err = Error>>(id: Option<String>) -> Result<Option<T>> {
    id.map(|id| id.parse()).transpose()
}
