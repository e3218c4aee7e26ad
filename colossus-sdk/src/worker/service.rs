//! The API's methods. Each is the SDK's own, on the handle of whoever calls.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use colossus_core::agent::Halt;
use colossus_core::contracts::sha256_hex;
use colossus_core::domain::lock;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status};

use super::desk::{Attached, Desk};
use super::pb::{self, live_event::Kind};
use super::wire::{INSTANCE_KEY, MAX_PAGE, WORKSPACE_KEY, convert, event_out, status};
use crate::ports::async_trait;
use crate::{
    Attachment, Caller, Colossus, Error, ErrorKind, List, Result, Run, RunBuilder, RunEvent, RunStatus, Scope,
};

type Reply<T> = Result<Response<T>, Status>;
type Events<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub(super) struct Service {
    pub door: Door,
    pub host: Arc<Host>,
}

#[derive(Clone)]
pub(super) enum Door {
    /// For the workspace's own programs, with the hash of their token.
    Private(String),
    /// For enrolled applications, with the instance's id.
    Public(String),
}

pub(super) struct Host {
    pub colossus: Colossus,
    pub closing: Halt,
    pub endpoint: Option<String>,
    pub max_streams: usize,
    pub desk: Arc<Desk>,
    /// By caller.
    pub streams: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Service {
    async fn caller(&self, metadata: &MetadataMap) -> Result<Colossus> {
        let (root, text) = (&self.host.colossus, |key| metadata.get(key).and_then(|value| value.to_str().ok()));
        let bearer = text("authorization")
            .and_then(|value| value.strip_prefix("Bearer ").or(value.strip_prefix("bearer ")))
            .unwrap_or_default();
        let unknown = || {
            Error::new(ErrorKind::Authentication, "the worker does not accept that bearer")
                .with_remedy("have the application enrolled with this worker")
        };
        match &self.door {
            Door::Private(hash) if *hash != sha256_hex(bearer) => Err(unknown()),
            Door::Private(_) => {
                let is_ours = metadata
                    .get_bin(WORKSPACE_KEY)
                    .and_then(|value| value.to_bytes().ok())
                    .is_some_and(|named| named == mark(&root.setup.workspace, root.caller()));
                let other = || {
                    Error::new(
                        ErrorKind::Config,
                        format!(
                            "the worker of this state serves {}, as {}",
                            root.setup.workspace.display(),
                            root.caller().id()
                        ),
                    )
                    .with_remedy("select that workspace, or stop the worker")
                };
                is_ours.then(|| root.clone()).ok_or_else(other)
            }
            Door::Public(instance) if text(INSTANCE_KEY).is_some_and(|named| named != instance) => Err(unknown()),
            Door::Public(instance) => {
                let found =
                    super::enrollment::authenticate(&root.agent, instance, bearer).await?.ok_or_else(unknown)?;
                Ok(root.for_caller(
                    Caller::app(&found.application).scopes(found.scopes).roles(found.roles).tools(found.tools),
                ))
            }
        }
    }

    async fn handle<R, T, F>(&self, request: Request<R>, work: impl FnOnce(Colossus, R) -> F) -> Reply<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (metadata, _, message) = request.into_parts();
        work(self.caller(&metadata).await.map_err(status)?, message).await.map(Response::new).map_err(status)
    }

    fn stream_slot(&self, colossus: &Colossus) -> Result<OwnedSemaphorePermit> {
        self.host.closing.check().map_err(|_| stopping())?;
        let most = self.host.max_streams;
        let slots = lock(&self.host.streams)
            .entry(colossus.caller().id().into())
            .or_insert_with(|| Arc::new(Semaphore::new(most)))
            .clone();
        slots.try_acquire_owned().map_err(|_| {
            Error::new(ErrorKind::RateLimited, format!("the application has its limit of {most} streams open"))
                .with_remedy("close one")
        })
    }

    /// Begins a run that asks this client, and that outlives the stream.
    async fn live<F>(
        &self,
        mut colossus: Colossus,
        attendance: Option<pb::Attendance>,
        begin: impl FnOnce(Colossus) -> F,
    ) -> Result<Events<pb::LiveEvent>>
    where
        F: Future<Output = Result<Run>>,
    {
        let (slot, attendance, (events, mut questions)) =
            (self.stream_slot(&colossus)?, attendance.unwrap_or_default(), mpsc::unbounded_channel());
        let needed = [(attendance.approvals, Scope::ApprovalsRespond), (attendance.prompts, Scope::PromptsRespond)];
        needed
            .into_iter()
            .filter(|(is_asked, _)| *is_asked)
            .try_for_each(|(_, scope)| colossus.caller().require(scope))?;
        let caller = colossus.caller().id().into();
        colossus.agent.attendant =
            Some(Arc::new(Attached { desk: self.host.desk.clone(), caller, attendance, events }));
        let mut run = begin(colossus).await?;
        run.detached = true;
        let started = pb::Run {
            id: run.id().to_string(),
            session_id: run.session_id().to_string(),
            status: RunStatus::Running.to_string(),
            ..Default::default()
        };
        let mut is_over = false;
        let rest = stream::poll_fn(move |context| {
            let _held = &slot;
            // The run's own events first, so that a question follows what led to it.
            while !is_over && let Poll::Ready(event) = run.poll_next_unpin(context) {
                is_over = matches!(event, None | Some(RunEvent::Finished(_)));
                if let Some(event) = event.and_then(event_out) {
                    return Poll::Ready(Some(Kind::Event(event)));
                }
            }
            match questions.poll_recv(context) {
                _ if is_over => Poll::Ready(None),
                Poll::Ready(None) => Poll::Pending,
                question => question,
            }
        });
        Ok(stream::iter([Kind::Started(started)])
            .chain(rest)
            .map(|kind| Ok(pb::LiveEvent { kind: Some(kind) }))
            .boxed())
    }
}

pub(super) fn mark(workspace: &Path, caller: &Caller) -> Vec<u8> {
    [caller.id().as_bytes(), b"\n", workspace.as_os_str().as_encoded_bytes()].concat()
}

fn stopping() -> Error {
    Error::new(ErrorKind::Interrupted, "the worker is stopping").with_retryable(true)
}

fn builder(colossus: &Colossus, request: pb::RunRequest) -> Result<RunBuilder> {
    let mut run = colossus.run(request.prompt);
    (run.instructions, run.executes) = (request.instructions, parse(request.execute_plan_id)?);
    (run.new.session, run.new.role, run.new.remit.is_served) = (parse(request.session_id)?, request.role, true);
    run.new.attachments =
        request.attachments.iter().map(|each| Attachment::new(&each.name, &each.data)).collect::<Result<_>>()?;
    run.new.output = request.output_schema.map(|schema| (schema, (|_| Ok(())) as colossus_core::agent::TypeCheck));
    let unfit = |_| Error::new(ErrorKind::InvalidInput, "the budget is out of range");
    run.new.budget =
        request.budget.map(convert).transpose().map_err(unfit)?.map(|asked| colossus.agent.runtime.at_most(asked));
    Ok(if request.plan { run.plan() } else { run })
}

fn parse<T: FromStr<Err = Error>>(id: Option<String>) -> Result<Option<T>> {
    id.map(|id| id.parse()).transpose()
}

async fn page<T, Id: FromStr<Err = Error> + ToString, M: DeserializeOwned>(
    list: List<T, Id>,
    page: pb::Page,
) -> Result<Vec<M>>
where
    T: Serialize,
{
    let list = parse(page.before)?
        .into_iter()
        .fold(list.limit(page.limit.unwrap_or(100).min(MAX_PAGE) as usize), List::before);
    convert(list.await?)
}

#[async_trait]
impl pb::agent_service_server::AgentService for Service {
    type StartRunStream = Events<pb::LiveEvent>;
    type ResumeRunStream = Events<pb::LiveEvent>;
    type WatchRunStream = Events<pb::WatchedEvent>;

    async fn create_run(&self, request: Request<pb::RunRequest>) -> Reply<pb::Run> {
        self.handle(request, async |colossus, mut request| {
            let key = request.idempotency_key.take();
            convert(builder(&colossus, request)?.queue(key.as_deref()).await?)
        })
        .await
    }

    async fn start_run(&self, request: Request<pb::RunRequest>) -> Reply<Self::StartRunStream> {
        self.handle(request, async |colossus, request| {
            if request.idempotency_key.is_some() {
                return Err(Error::new(ErrorKind::InvalidInput, "StartRun takes no idempotency key")
                    .with_remedy("use CreateRun and WatchRun"));
            }
            self.live(
                colossus,
                request.attendance,
                |colossus| async move { builder(&colossus, request)?.start().await },
            )
            .await
        })
        .await
    }

    async fn resume_run(&self, request: Request<pb::ResumeRunRequest>) -> Reply<Self::ResumeRunStream> {
        self.handle(request, |colossus, request| {
            self.live(colossus, request.attendance, |colossus| async move {
                colossus.runs().resume(request.id.parse()?).await
            })
        })
        .await
    }

    async fn get_run(&self, request: Request<pb::Id>) -> Reply<pb::Run> {
        self.handle(request, async |colossus, pb::Id { id }| convert(colossus.runs().get(id.parse()?).await?)).await
    }

    async fn list_runs(&self, request: Request<pb::Page>) -> Reply<pb::Runs> {
        self.handle(request, async |colossus, which| Ok(pb::Runs { runs: page(colossus.runs().list(), which).await? }))
            .await
    }

    async fn watch_run(&self, request: Request<pb::WatchRunRequest>) -> Reply<Self::WatchRunStream> {
        self.handle(request, async |colossus, request| {
            let (slot, watch) = (
                self.stream_slot(&colossus)?,
                colossus.runs().watch(request.id.parse()?, request.after_cursor.as_deref()).await?,
            );
            let events = watch.map_ok(move |(cursor, event)| {
                let _held = &slot;
                pb::WatchedEvent { cursor, event: event_out(event) }
            });
            Ok(events.map_err(status).boxed())
        })
        .await
    }

    async fn steer_run(&self, request: Request<pb::TextFor>) -> Reply<pb::Empty> {
        self.handle(request, async |colossus, pb::TextFor { id, text }| {
            colossus.runs().steer(id.parse()?, text).await.map(|()| pb::Empty {})
        })
        .await
    }

    async fn cancel_run(&self, request: Request<pb::Id>) -> Reply<pb::Run> {
        self.handle(request, async |colossus, pb::Id { id }| convert(colossus.runs().cancel(id.parse()?).await?)).await
    }

    async fn create_session(&self, request: Request<pb::Empty>) -> Reply<pb::Session> {
        self.handle(request, async |colossus, _| convert(colossus.sessions().create().await?)).await
    }

    async fn get_session(&self, request: Request<pb::Id>) -> Reply<pb::Session> {
        self.handle(request, async |colossus, pb::Id { id }| convert(colossus.sessions().get(id.parse()?).await?)).await
    }

    async fn list_sessions(&self, request: Request<pb::Page>) -> Reply<pb::Sessions> {
        self.handle(request, async |colossus, which| {
            Ok(pb::Sessions { sessions: page(colossus.sessions().list(), which).await? })
        })
        .await
    }

    async fn latest_session(&self, request: Request<pb::Empty>) -> Reply<pb::Sessions> {
        self.handle(request, async |colossus, _| {
            Ok(pb::Sessions { sessions: convert(colossus.sessions().latest().await?.as_slice())? })
        })
        .await
    }

    async fn list_messages(&self, request: Request<pb::Id>) -> Reply<pb::Messages> {
        self.handle(request, async |colossus, pb::Id { id }| {
            Ok(pb::Messages { messages: convert(colossus.sessions().messages(id.parse()?).await?)? })
        })
        .await
    }

    async fn fork_session(&self, request: Request<pb::ForkSessionRequest>) -> Reply<pb::Session> {
        self.handle(request, async |colossus, request| {
            convert(colossus.agent.fork(request.id.parse()?, parse(request.at_run_id)?, request.visible_only).await?)
        })
        .await
    }

    async fn compact_session(&self, request: Request<pb::Id>) -> Reply<pb::Snapshot> {
        self.handle(request, async |colossus, pb::Id { id }| convert(colossus.sessions().compact(id.parse()?).await?))
            .await
    }

    async fn erase_session(&self, request: Request<pb::Id>) -> Reply<pb::Empty> {
        self.handle(request, async |colossus, pb::Id { id }| {
            colossus.sessions().erase(id.parse()?).await.map(|()| pb::Empty {})
        })
        .await
    }

    async fn list_approvals(&self, request: Request<pb::Page>) -> Reply<pb::Approvals> {
        self.handle(request, async |colossus, which| {
            Ok(pb::Approvals { approvals: page(colossus.approvals().list(), which).await? })
        })
        .await
    }

    async fn answer_approval(&self, request: Request<pb::AnswerApprovalRequest>) -> Reply<pb::Approval> {
        self.handle(request, async |colossus, request| {
            colossus.caller().require(Scope::ApprovalsRespond)?;
            let answer = request.answer.parse().map_err(|fault: String| Error::new(ErrorKind::InvalidInput, fault))?;
            match self.host.desk.approve(colossus.caller().id(), &request.id, answer) {
                Some(asked) => convert(asked),
                None => convert(colossus.approvals().answer(request.id.parse()?, answer).await?),
            }
        })
        .await
    }

    async fn answer_prompt(&self, request: Request<pb::TextFor>) -> Reply<pb::Empty> {
        self.handle(request, async |colossus, pb::TextFor { id, text }| {
            colossus.caller().require(Scope::PromptsRespond)?;
            self.host
                .desk
                .answer(colossus.caller().id(), &id, text)
                .map(|()| pb::Empty {})
                .ok_or_else(|| Error::new(ErrorKind::NotFound, "no run is waiting for that answer"))
        })
        .await
    }
}

#[async_trait]
impl pb::worker_service_server::WorkerService for Service {
    async fn status(&self, request: Request<pb::Empty>) -> Reply<pb::WorkerStatus> {
        self.handle(request, async |colossus, _| {
            let (runtime, workspace) = (&colossus.agent.runtime, colossus.setup.workspace.display().to_string());
            let (approval_mode, endpoint) = (runtime.gateway.approval_mode.to_string(), self.host.endpoint.clone());
            Ok(pb::WorkerStatus {
                workspace,
                pid: std::process::id(),
                approval_mode,
                sandbox_backend: colossus.setup.config.0.sandbox.backend().name().into(),
                active: runtime.active() as u64,
                endpoint,
            })
        })
        .await
    }

    async fn shutdown(&self, request: Request<pb::Empty>) -> Reply<pb::WorkerStatus> {
        self.status(request).await.inspect(|_| self.host.closing.suspend())
    }
}
