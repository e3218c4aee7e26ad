//! What a caller does to its records outside a run.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use serde_json::Value;

use super::Agent;
use super::activity::Claim;
use super::recovery::{Tail, close, interrupted};
use super::session::session_stream;
use crate::contracts::{
    Answer, ApprovalId, Error, ErrorKind, Event, JobInfo, Result, RunId, RunInfo, RunStatus, Scope, SessionId,
    SessionInfo,
};
use crate::domain::ActionClass;
use crate::gateway::{Asker, Call, Consent, Frame, Ledger, Operation, cancelled};
use crate::journal::{Kind, Position, Rider, Roll, StreamWriter};
use crate::ports::{Order, Route};

impl Agent {
    pub async fn create_session(&self) -> Result<SessionInfo> {
        self.create(Event::SessionCreated { title: None, fork: None, made_for: None }).await
    }

    pub(super) async fn create(&self, created: Event) -> Result<SessionInfo> {
        self.caller.require(Scope::RunsExecute)?;
        let id = SessionId::generate();
        self.append(Position::new_stream(session_stream(id)), Some(id), [created], Vec::new()).await?;
        self.describe_session(id).await
    }

    /// Adds events to a stream that nobody drives, in one commit.
    pub(crate) async fn append(
        &self,
        at: Position,
        session: Option<SessionId>,
        events: impl IntoIterator<Item = Event>,
        riders: Vec<Rider>,
    ) -> Result<()> {
        let context = self.context(None, session);
        let stream = StreamWriter::new(self.runtime.journal.clone(), at, self.caller.id(), context, 1);
        events.into_iter().for_each(|event| {
            stream.record(&event);
        });
        stream.carry(riders);
        stream.finish().await
    }

    /// Accepts a journal that does not agree with its anchor, and records that this was done.
    pub async fn reanchor(&self) -> Result<()> {
        self.caller.require(Scope::RunsControl)?;
        let sequence = self.whole_journal()?.forgive_anchor().await?.sequence;
        self.append(Position::new_stream(call_stream()), None, [Event::Reanchored { sequence }], Vec::new()).await?;
        self.runtime.recover().await
    }

    /// Cancels a run, wherever it is driven, and its children. One that has ended stays as it is.
    pub async fn cancel(&self, id: RunId) -> Result<RunInfo> {
        self.caller.require(Scope::RunsControl)?;
        self.stop_family(id).await
    }

    pub(crate) async fn stop_family(&self, id: RunId) -> Result<RunInfo> {
        let info = self.stop_run(id).await?;
        let children = self.probing(move |probe| {
            let jobs = probe.view.roll::<JobInfo>(
                Roll::Within(&info.session_id.to_string()),
                (Some(&id.to_string()), None),
                Order::Ascending,
                usize::MAX,
            )?;
            Ok(jobs
                .into_iter()
                .map(|held| held.info)
                .filter(|job| job.parent_run_id == Some(id) && !job.status.has_ended())
                .collect::<Vec<_>>())
        });
        for job in children.await? {
            self.stop_job(job.id).await?;
        }
        Ok(info)
    }

    pub(crate) async fn stop_run(&self, id: RunId) -> Result<RunInfo> {
        let info = self.describe_run(id).await?;
        let stream = session_stream(info.session_id);
        if info.status == RunStatus::Running && !self.runtime.activity.cancel(&stream, id).await {
            self.signal(&stream, Some(id), None).await?;
        }
        let is_open = async || {
            let run = self.describe_run(id).await?;
            let is_resumable =
                run.is_interrupted() && self.describe_session(run.session_id).await?.last_run_id == Some(id);
            Ok::<_, Error>(
                is_resumable || matches!(run.status, RunStatus::Running | RunStatus::Waiting | RunStatus::Queued),
            )
        };
        if is_open().await? {
            let (_claim, position) = self.take_stream(&stream, None).await?;
            if is_open().await? {
                let (located, _) = self.find(Kind::Run, id, |_, located, first| Ok((located, first))).await?;
                self.runtime.end_run(position, located.first, cancelled()).await?;
            }
        }
        self.describe_run(id).await
    }

    /// Sends a message into a run, wherever it is driven.
    pub async fn steer(&self, id: RunId, message: String) -> Result<()> {
        self.caller.require(Scope::RunsExecute)?;
        let stream = self.find(Kind::Run, id, |_, located, _| Ok(located.stream)).await?;
        if let Some(steering) = self.runtime.activity.steering(&stream, id) {
            return steering.send(message);
        }
        super::request::check_prompt(&message)?;
        let is_taken = self.describe_run(id).await?.status == RunStatus::Running
            && self.signal(&stream, Some(id), Some(message)).await?;
        is_taken.then_some(()).ok_or_else(super::steering::not_running)
    }

    /// Answers a deferred approval. Its run goes on when someone resumes it or, if it is a worker's, is queued.
    pub async fn answer(&self, id: ApprovalId, answer: Answer) -> Result<crate::contracts::Approval> {
        self.caller.require(Scope::ApprovalsRespond)?;
        let located = self.find(Kind::Approval, id, |_, located, _| Ok(located)).await?;
        let (_claim, position) = self.take_stream(&located.stream, None).await?;
        let read = self.runtime.journal.read(move |view| Ok((Tail::read(view, &position, located.first)?, position)));
        let (tail, position) = read.await?;
        let approval = tail.ledger.deferred().iter().find(|approval| approval.id == id);
        let approval = approval
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("approval {id} has been answered already")))?;
        let stream = tail.writer(&self.runtime, position);
        stream.record(&approval.answered(answer, self.caller.id()));
        stream.carry(self.waking(approval.request.workflow_run_id).await?);
        let run = OptionFuture::from(approval.request.run_id.map(|id| self.start_of(id)))
            .await
            .transpose()?
            .map(|(_, _, start)| start.remit);
        if tail.ledger.deferred().len() == 1 && run.as_ref().is_some_and(|remit| remit.is_served) {
            stream.record(&Event::RunQueued);
        }
        stream.finish().await?;
        if let Some(parent) = run.and_then(|remit| remit.parent) {
            self.queue_if_parked(parent).await?;
        }
        Ok(approval.clone())
    }

    /// Runs one tool through the gateway, with no model.
    pub async fn call_tool(&self, tool: String, arguments: String) -> Result<String> {
        self.directly(async move |frame| Call::new(&frame, None).by_host(&tool, &arguments).await).await
    }

    /// The same for an action that is no tool.
    pub async fn operate(
        &self,
        action: &'static str,
        class: ActionClass,
        arguments: Value,
        operation: Operation,
    ) -> Result<String> {
        self.directly(async move |frame| {
            Call::new(&frame, None).operate(Asker::Host, frame.request(action, class, arguments), operation).await
        })
        .await
    }

    /// Asks a model for one word, to see whether it answers.
    pub async fn probe(&self, route: Route) -> Result<String> {
        let prompt = "Reply with the word ok.".to_owned();
        self.directly(async move |frame| frame.consult(("doctor", &route), "", prompt, Consent::AtOnce).await).await
    }

    /// In a stream of its own.
    pub(crate) async fn directly<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Arc<Frame>) -> F + Send + 'static,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send,
    {
        self.caller.require(Scope::RunsExecute)?;
        let stream = call_stream();
        let claim = self.runtime.activity.claim(&stream, None, &self.caller.remit).await?;
        let frame = self.frame((None, None), Position::new_stream(stream), 1, Ledger::default(), &claim, None);
        attend(claim, frame, work).await
    }
}

pub(super) fn call_stream() -> String {
    format!("call:{}", uuid::Uuid::now_v7())
}

/// Does work that is no run, and records its ending. Dropping the future cancels it.
pub(super) async fn attend<T: Send + 'static, F>(
    claim: Claim,
    frame: Arc<Frame>,
    work: impl FnOnce(Arc<Frame>) -> F + Send + 'static,
) -> Result<T>
where
    F: Future<Output = Result<T>> + Send,
{
    let _dropped = claim.halt.token.clone().drop_guard();

    let span = tracing::Span::current();
    let task = tokio::spawn(async move {
        let outcome = tracing::Instrument::instrument(work(frame.clone()), span).await;
        let unknown = close(&mut Default::default(), &mut frame.ledger(), None, |event| frame.stream.record(event));
        frame.stream.finish().await?;
        drop(claim);
        outcome.and_then(|output| unknown.map_or(Ok(output), Err))
    });
    task.await.unwrap_or_else(|_| Err(interrupted()))
}
