//! The SDK's methods, as calls to a worker.

use std::sync::Arc;
use std::time::Duration;

use colossus_core::agent::Page;
use colossus_core::gateway::{Watcher, notify};
use colossus_core::ports::Approver;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Request, Streaming};

use super::WorkerStatus;
use super::connect::Answerer;
use super::pb::agent_service_client::AgentServiceClient;
use super::pb::worker_service_client::WorkerServiceClient;
use super::pb::{self, live_event::Kind};
use super::wire::{MAX_PAGE, convert, error, event_in, run_in};
use crate::run::Control;
use crate::{
    Answer, Approval, ApprovalId, Error, ErrorKind, Message, Result, Run, RunBuilder, RunEvent, RunId, RunInfo,
    RunStatus, SessionId, SessionInfo, SnapshotInfo, Watch,
};

#[derive(Clone)]
pub(crate) struct Remote {
    channel: Channel,
    metadata: Arc<MetadataMap>,
    approver: Option<Arc<dyn Approver>>,
    answerer: Option<Answerer>,
}

/// Makes one call, and gives its answer.
macro_rules! call {
    ($remote:expr, $method:ident, $message:expr) => {
        AgentServiceClient::new($remote.channel.clone())
            .max_decoding_message_size(usize::MAX)
            .$method($remote.request($message))
            .await
            .map_err(error)?
            .into_inner()
    };
}

fn id(id: impl ToString) -> pb::Id {
    pb::Id { id: id.to_string() }
}

impl Remote {
    pub(super) fn new(
        channel: Channel,
        metadata: MetadataMap,
        approver: Option<Arc<dyn Approver>>,
        answerer: Option<Answerer>,
    ) -> Self {
        Self { channel, metadata: Arc::new(metadata), approver, answerer }
    }

    fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts((*self.metadata).clone(), Default::default(), message)
    }

    /// A missing scope shows that the bearer itself is good.
    pub(super) async fn check_bearer(&self) -> Result<()> {
        let listed = async { Ok::<_, Error>(call!(self, list_runs, pb::Page { limit: Some(0), before: None })) };
        listed.await.map(drop).or_else(|error| if error.kind() == ErrorKind::Denied { Ok(()) } else { Err(error) })
    }

    pub async fn start(&self, run: RunBuilder) -> Result<Run> {
        self.follow(call!(self, start_run, pb::RunRequest { attendance: self.attendance(), ..request(run)? })).await
    }

    pub async fn resume(&self, run: RunId) -> Result<Run> {
        self.follow(call!(
            self,
            resume_run,
            pb::ResumeRunRequest { id: run.to_string(), attendance: self.attendance() }
        ))
        .await
    }

    pub async fn queue(&self, run: RunBuilder, key: Option<&str>) -> Result<RunInfo> {
        run_in(call!(self, create_run, pb::RunRequest { idempotency_key: key.map(Into::into), ..request(run)? }))
    }

    pub async fn run(&self, run: RunId) -> Result<RunInfo> {
        run_in(call!(self, get_run, id(run)))
    }

    pub async fn runs(&self, page: Page) -> Result<Vec<RunInfo>> {
        paged(
            page,
            |run: &RunInfo| run.id.to_string(),
            |page| async move { call!(self, list_runs, page).runs.into_iter().map(run_in).collect() },
        )
        .await
    }

    pub async fn watch(&self, run: RunId, after: Option<&str>) -> Result<Watch> {
        let events =
            call!(self, watch_run, pb::WatchRunRequest { id: run.to_string(), after_cursor: after.map(Into::into) });
        let known = async |pb::WatchedEvent { cursor, event }| {
            Ok(event.map(event_in).transpose()?.flatten().map(|event| (cursor, event)))
        };
        Ok(Watch(events.map_err(error).try_filter_map(known).boxed()))
    }

    pub async fn steer(&self, run: RunId, text: String) -> Result<()> {
        call!(self, steer_run, pb::TextFor { id: run.to_string(), text });
        Ok(())
    }

    pub async fn cancel(&self, run: RunId) -> Result<RunInfo> {
        run_in(call!(self, cancel_run, id(run)))
    }

    pub async fn create_session(&self) -> Result<SessionInfo> {
        convert(call!(self, create_session, pb::Empty {}))
    }

    pub async fn session(&self, session: SessionId) -> Result<SessionInfo> {
        convert(call!(self, get_session, id(session)))
    }

    pub async fn sessions(&self, page: Page) -> Result<Vec<SessionInfo>> {
        paged(
            page,
            |session: &SessionInfo| session.id.to_string(),
            |page| async move { convert(call!(self, list_sessions, page).sessions) },
        )
        .await
    }

    pub async fn latest_session(&self) -> Result<Option<SessionInfo>> {
        convert(call!(self, latest_session, pb::Empty {}).sessions.pop())
    }

    pub async fn messages(&self, session: SessionId) -> Result<Vec<Message>> {
        convert(call!(self, list_messages, id(session)).messages)
    }

    pub async fn fork(&self, session: SessionId, at: Option<RunId>, visible_only: bool) -> Result<SessionInfo> {
        convert(call!(
            self,
            fork_session,
            pb::ForkSessionRequest { id: session.to_string(), at_run_id: at.map(|run| run.to_string()), visible_only }
        ))
    }

    pub async fn compact(&self, session: SessionId) -> Result<SnapshotInfo> {
        convert(call!(self, compact_session, id(session)))
    }

    pub async fn erase(&self, session: SessionId) -> Result<()> {
        call!(self, erase_session, id(session));
        Ok(())
    }

    pub async fn approvals(&self, page: Page) -> Result<Vec<Approval>> {
        paged(
            page,
            |approval: &Approval| approval.id.to_string(),
            |page| async move { convert(call!(self, list_approvals, page).approvals) },
        )
        .await
    }

    pub async fn answer(&self, approval: ApprovalId, answer: Answer) -> Result<Approval> {
        convert(call!(
            self,
            answer_approval,
            pb::AnswerApprovalRequest { id: approval.to_string(), answer: answer.to_string() }
        ))
    }

    pub async fn status(&self, stops: bool) -> Result<Option<WorkerStatus>> {
        let (mut client, request) = (WorkerServiceClient::new(self.channel.clone()), || self.request(pb::Empty {}));
        let status =
            if stops { client.shutdown(request()).await } else { client.status(request()).await }.map_err(error)?;
        while stops && client.status(request()).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        convert(status.into_inner())
    }

    fn attendance(&self) -> Option<pb::Attendance> {
        Some(pb::Attendance { approvals: self.approver.is_some(), prompts: self.answerer.is_some() })
    }

    async fn follow(&self, mut stream: Streaming<pb::LiveEvent>) -> Result<Run> {
        let Some(Kind::Started(started)) = stream.message().await.map_err(error)?.and_then(|first| first.kind) else {
            return Err(broke_off());
        };
        let (ids, (watcher, events), (orders, mut ordered)) =
            ((started.id.parse()?, started.session_id.parse()?), mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (remote, told) = (self.clone(), watcher.clone());
        // In the order in which they were given.
        let obey = async move {
            while let Some(order) = ordered.recv().await {
                let outcome = match order {
                    Some(message) => remote.steer(ids.0, message).await,
                    None => remote.cancel(ids.0).await.map(drop),
                };
                if let Err(error) = outcome {
                    notify(Some(&told), format!("The worker did not take that: {error}"));
                }
            }
            std::future::pending().await
        };
        let remote = self.clone();
        let task = tokio::spawn(async move {
            let ended = tokio::select! {
                ended = remote.relay(stream, &watcher) => ended,
                never = obey => never,
            };
            let run = ended.unwrap_or_else(|cause| lost(started, cause));
            let _ = watcher.send(RunEvent::Finished(Box::new(run.clone())));
            run
        });
        Ok(Run::driven(ids, Box::new(Orders(orders)), task, events))
    }

    /// Passes events on, and has the callbacks answer, until the run has stopped.
    async fn relay(&self, mut stream: Streaming<pb::LiveEvent>, watcher: &Watcher) -> Result<RunInfo> {
        let mut answering = tokio::task::JoinSet::new();
        loop {
            let remote = self.clone();
            let message = tokio::select! {
                message = stream.message() => message,
                Some(answered) = answering.join_next() => match answered.unwrap_or_else(|cause| Err(crate::underway::lost(cause))) {
                    // Closing the stream parks the run, which would otherwise wait for ever.
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => continue,
                },
            };
            match message.map_err(error)?.ok_or_else(broke_off)?.kind {
                Some(Kind::Event(event)) => match event_in(event)? {
                    Some(RunEvent::Finished(run)) => return Ok(*run),
                    event => drop(event.map(|event| watcher.send(event))),
                },
                Some(Kind::Asked(approval)) => drop(answering.spawn(async move {
                    let (approval, approver): (Approval, _) =
                        (convert(approval)?, remote.approver.clone().ok_or_else(broke_off)?);
                    // A panic counts as a denial.
                    let id = approval.id;
                    let answer =
                        futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(approver.answer(approval)))
                            .await;
                    remote.answer(id, answer.unwrap_or(Answer::Deny)).await.map(drop)
                })),
                Some(Kind::Question(pb::TextFor { id, text })) => drop(answering.spawn(async move {
                    let text = remote.answerer.clone().ok_or_else(broke_off)?(text).await.unwrap_or_default();
                    call!(remote, answer_prompt, pb::TextFor { id, text });
                    Ok(())
                })),
                _ => {}
            }
        }
    }
}

/// A message to steer by, or `None` to cancel.
struct Orders(mpsc::UnboundedSender<Option<String>>);

impl Control for Orders {
    fn steer(&self, message: String) -> Result<()> {
        colossus_core::agent::check_prompt(&message)?;
        self.0.send(Some(message)).map_err(|_| {
            Error::new(ErrorKind::InvalidInput, "the run has ended")
                .with_remedy("send the message as the session's next prompt")
        })
    }

    fn cancel(&self) {
        let _ = self.0.send(None);
    }
}

fn request(RunBuilder { new, instructions, executes, .. }: RunBuilder) -> Result<pb::RunRequest> {
    Ok(pb::RunRequest {
        prompt: new.prompt,
        session_id: new.session.map(|id| id.to_string()),
        role: new.role,
        instructions,
        attachments: new
            .attachments
            .iter()
            .map(|each| pb::Attachment { name: each.name().into(), data: each.bytes() })
            .collect(),
        output_schema: new.output.map(|(schema, _)| schema),
        budget: convert(new.budget)?,
        plan: new.remit.plan.is_some(),
        execute_plan_id: executes.map(|id| id.to_string()),
        ..Default::default()
    })
}

async fn paged<T, F: Future<Output = Result<Vec<T>>>>(
    Page { mut before, limit }: Page,
    id: fn(&T) -> String,
    read: impl Fn(pb::Page) -> F,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    loop {
        let wanted = (limit - all.len()).min(MAX_PAGE as usize);
        let page = read(pb::Page { limit: Some(wanted as u32), before }).await?;
        let is_last = page.len() < wanted || all.len() + page.len() >= limit;
        before = page.last().map(id);
        all.extend(page);
        if is_last {
            return Ok(all);
        }
    }
}

/// All that is known of a run whose worker has gone. Another, or the same one later, goes on with it.
fn lost(started: pb::Run, cause: Error) -> RunInfo {
    let error = convert(cause.with_remedy("the run may still go on: watch it")).ok();
    let run = pb::Run {
        error,
        status: RunStatus::Running.to_string(),
        usage: Some(Default::default()),
        started_at: "1970-01-01T00:00:00Z".into(),
        ..started
    };
    run_in(run).expect("its ids have been parsed, and the rest is ours")
}

fn broke_off() -> Error {
    Error::new(ErrorKind::Unreachable, "the worker's stream broke off")
}
