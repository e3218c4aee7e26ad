//! Makes a call in a worker, and relays its events and its requests to this process.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use colossus_core::agent::Halt;
use colossus_core::contracts::{
    Answer, Approval, Error, ErrorKind, GoalInfo, Grant, Result, Rules, RunEvent, RunInfo,
    RunStatus,
};
use colossus_core::ports::Approver;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::follower::{Follower, RunControl, RunGuard, RunIds};
use super::messages::{
    ApprovalAnswer, ClientHook, ClientRequest, ClientTool, FromClient, GoalVerdict, QuestionAnswer,
    ToClient, from_value, to_value,
};
use super::own_code::{OpenRequest, OwnCode, declare_hook, declare_tool, not_offered};
use super::row::{Effect, cut_short};
use crate::adapters::ask::Answerer;
use crate::base::run_reply::RunReply;
use crate::base::task_stopped;

/// Carries calls to a worker.
#[async_trait]
pub(crate) trait Transport: Send + Sync {
    /// Starts a call, and returns the worker's messages. The client's further ones are in `input`.
    async fn open(
        &self,
        call: OutgoingCall,
        input: mpsc::UnboundedReceiver<FromClient>,
    ) -> Result<BoxStream<'static, ToClient>>;

    /// The worker's private folder, if this is one of the workspace's own programs.
    fn worker_folder(&self) -> Option<std::path::PathBuf>;
}

/// The first message of a call.
pub(crate) struct OutgoingCall {
    pub operation: &'static str,
    pub request: Value,
    pub options: CallOptions,
    /// The own tools of the run that the call starts or resumes.
    pub tools: Vec<ClientTool>,
    /// That run's own hooks.
    pub hooks: Vec<ClientHook>,
}

/// What a client says of itself with each call.
#[derive(Clone, Default)]
pub(crate) struct CallOptions {
    /// The rules that it asks for. A worker with looser ones refuses to act.
    pub rules: Option<Arc<Rules>>,
    /// The owner approves of the change that an administrative operation makes.
    pub consent: bool,
    /// The narrower callers that the call is made for, outermost first.
    pub callers: Vec<Grant>,
    pub answers_approvals: bool,
    pub answers_questions: bool,
    pub checks_goals: bool,
}

/// A connection to a worker, for one caller and one call.
#[derive(Clone)]
pub(crate) struct Connection {
    pub transport: Arc<dyn Transport>,
    pub options: CallOptions,
    pub approver: Option<Arc<dyn Approver>>,
    pub answerer: Option<Answerer>,
    pub follower: Follower,
}

impl Connection {
    /// Calls an operation, and returns its reply. Dropping the future cancels the call.
    ///
    /// `own_code` runs the follower's tools and hooks.
    pub(super) async fn call(
        &self,
        operation: &'static str,
        effect: Effect,
        request: Value,
        own_code: Option<OwnCode>,
    ) -> Result<Value> {
        if self.follower.model.is_some() {
            let cause = "a connected handle cannot send a model of this process to its worker";
            return Err(Error::new(ErrorKind::InvalidInput, cause)
                .with_remedy("use one of the worker's roles, or open the workspace here"));
        }
        let tools = self.follower.tools.iter().map(declare_tool);
        let options = CallOptions {
            answers_approvals: self.approver.is_some(),
            answers_questions: self.answerer.is_some(),
            checks_goals: self.follower.goal_check.is_some(),
            ..self.options.clone()
        };
        let call = OutgoingCall {
            operation,
            request,
            options,
            tools: tools.collect::<Result<_>>()?,
            hooks: self.follower.hooks.iter().map(declare_hook).collect(),
        };
        let (to_worker, input) = mpsc::unbounded_channel();
        let mut cancel_on_drop = CancelOnDrop(Some(ToWorker(to_worker.clone())));
        let relay = Relay {
            connection: self.clone(),
            to_worker: ToWorker(to_worker),
            own_code: own_code.map(Arc::new),
            run: None,
            answering: JoinSet::new(),
            requests: HashMap::new(),
        };
        // A task of its own keeps the stream open until the worker has heard of a cancellation.
        let outcome = tokio::spawn(relay.run(call, effect, input)).await;
        cancel_on_drop.0 = None;
        outcome.map_err(task_stopped)?
    }
}

/// Sends the client's messages of one call.
#[derive(Clone)]
struct ToWorker(mpsc::UnboundedSender<FromClient>);

impl RunControl for ToWorker {
    fn steer(&self, message: String) -> Result<()> {
        colossus_core::agent::check_prompt(&message)?;
        self.0.send(FromClient::Steer(message)).map_err(|_| {
            Error::new(ErrorKind::InvalidInput, "the run has ended")
                .with_remedy("send the message as the session's next prompt")
        })
    }

    fn cancel(&self) {
        let _ = self.0.send(FromClient::Cancel);
    }
}

struct CancelOnDrop(Option<ToWorker>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(to_worker) = &self.0 {
            to_worker.cancel();
        }
    }
}

/// Reads the worker's messages of one call.
struct Relay {
    connection: Connection,
    to_worker: ToWorker,
    own_code: Option<Arc<OwnCode>>,
    /// The run that the call has started.
    run: Option<RunIds>,
    /// The tasks that are working out answers.
    answering: JoinSet<()>,
    /// Tells each of those tasks, by the id of its request, that the request is withdrawn.
    requests: HashMap<u64, Halt>,
}

impl Relay {
    async fn run(
        mut self,
        call: OutgoingCall,
        effect: Effect,
        input: mpsc::UnboundedReceiver<FromClient>,
    ) -> Result<Value> {
        let messages = self.connection.transport.open(call, input).await?;
        let reply = self.until_reply(messages).await;
        self.wind_up().await;
        match self.run {
            Some(ids) => self.finish_run(ids, reply),
            None if effect.reaches_outside() => reply.map_err(|error| match error.kind() {
                ErrorKind::Unreachable => {
                    cut_short("the call's stream broke off").with_source(error)
                }
                _ => error,
            }),
            None => reply,
        }
    }

    async fn until_reply(&mut self, mut messages: BoxStream<'static, ToClient>) -> Result<Value> {
        let follower = self.connection.follower.clone();
        let mut is_stopping = false;
        loop {
            // Such a run is cancelled only by its own control.
            let is_detached = follower.detaches_run && self.run.is_some();
            let message = tokio::select! {
                message = messages.next() => message,
                // The worker then does with the run as it does for any client that has gone.
                () = follower.left(), if is_detached => None,
                () = follower.halt.stopped(), if !is_stopping && !is_detached => {
                    is_stopping = true;
                    self.to_worker.cancel();
                    continue;
                }
            };
            let broke_off = || Error::new(ErrorKind::Unreachable, "the worker's stream broke off");
            match message.ok_or_else(broke_off)? {
                ToClient::Began(ids) => self.begin(ids),
                ToClient::Event { cursor, event } => self.pass_on(cursor, event).await,
                ToClient::Request { id, request } => self.start_answering(id, request),
                ToClient::Withdrawn(id) => {
                    if let Some(withdrawn) = self.requests.remove(&id) {
                        withdrawn.suspend();
                    }
                }
                ToClient::Reply(reply) => return reply,
            }
        }
    }

    fn begin(&mut self, ids: Option<RunIds>) {
        self.run = ids;
        let guard = ids.map(|ids| RunGuard::new(ids, self.to_worker.clone()));
        // If nobody takes the guard, dropping the call cancels the run instead.
        if let Some(mut guard) = self.connection.follower.begin(guard) {
            guard.is_detached = true;
        }
    }

    async fn pass_on(&mut self, cursor: Option<String>, event: RunEvent) {
        let follower = &self.connection.follower;
        match (cursor, &follower.stored_events, &follower.events) {
            // It is made from the reply, so that it also comes when the stream breaks.
            _ if self.run.is_some() && matches!(event, RunEvent::Finished(_)) => {}
            (Some(cursor), Some(stored), _) => drop(stored.send((cursor, event)).await),
            (_, _, Some(events)) => drop(events.send(event)),
            _ => {}
        }
    }

    fn start_answering(&mut self, id: u64, request: ClientRequest) {
        while self.answering.try_join_next().is_some() {}
        self.requests
            .retain(|_, withdrawn| withdrawn.check().is_ok());

        let open = Arc::new(OpenRequest {
            id,
            withdrawn: Halt::default(),
            to_worker: self.to_worker.0.downgrade(),
        });
        self.requests.insert(id, open.withdrawn.clone());
        let connection = self.connection.clone();
        let own_code = self.own_code.clone();
        self.answering.spawn(async move {
            let answering = answer(&connection, own_code, request, &open);
            let answer = AssertUnwindSafe(answering).catch_unwind().await;
            let panicked = || Error::new(ErrorKind::Tool, "the client's code panicked part-way");
            let answer = answer.unwrap_or_else(|_| Err(panicked()));
            open.withdrawn.suspend();
            // The code that was to answer has gone with its follower, so this is not its answer.
            if !(connection.follower.detaches_run && connection.follower.has_left()) {
                open.send(FromClient::Answer { id, answer });
            }
        });
    }

    /// Withdraws the requests that are still open, waits for their tasks, and cleans up.
    async fn wind_up(&mut self) {
        self.requests.values().for_each(Halt::suspend);
        while self.answering.join_next().await.is_some() {}
        if let Some(own_code) = &self.own_code {
            own_code.clean_up(&self.connection.follower).await;
        }
    }

    /// Sends the run's last event, and returns the reply.
    fn finish_run(&self, ids: RunIds, reply: Result<Value>) -> Result<Value> {
        let follower = &self.connection.follower;
        let mut run = match reply.and_then(from_value::<RunReply>) {
            Ok(reply) => reply.into_run(),
            Err(cause) => lost_run(ids, cause)?,
        };
        // The worker has held the answer to the schema, but cannot know the Rust type.
        if run.error.is_none()
            && let Some(Err(fault)) = follower.output_check.map(|check| check(&run.output))
        {
            let cause = format!("the answer is not of the type: {fault}");
            run.error =
                Some(Error::new(ErrorKind::InvalidOutput, cause).in_run(ids.run, ids.session));
        }
        if let Some(events) = &follower.events {
            let _ = events.send(RunEvent::Finished(Box::new(run.clone())));
        }
        to_value(RunReply::from(run))
    }
}

/// Has one of this process's closures answer a request of the worker's.
async fn answer(
    connection: &Connection,
    own_code: Option<Arc<OwnCode>>,
    request: ClientRequest,
    open: &Arc<OpenRequest>,
) -> Result<Value> {
    let answering = match request {
        // A tool that makes a change is not simply dropped when its request is withdrawn.
        ClientRequest::Tool(call) => {
            let own_code = own_code.ok_or_else(not_offered)?;
            return own_code.call_tool(call, open.clone()).await;
        }
        ClientRequest::Hook(call) => {
            let own_code = own_code.ok_or_else(not_offered)?;
            own_code.call_hook(*call, open).boxed()
        }
        ClientRequest::Approval(approval) => approve(connection, *approval).boxed(),
        ClientRequest::Question(asked) => ask_user(connection, asked.question).boxed(),
        ClientRequest::GoalCheck(goal) => check_goal(&connection.follower, *goal).boxed(),
        ClientRequest::ScriptedTurn(_) | ClientRequest::RunEnd(_) => return Err(not_offered()),
    };
    open.withdrawn.unless_stopped(answering).await
}

async fn approve(connection: &Connection, approval: Approval) -> Result<Value> {
    let approver = connection.approver.as_ref().ok_or_else(not_offered)?;
    // As in a local handle, a panic counts as a denial.
    let answer = AssertUnwindSafe(approver.answer(approval))
        .catch_unwind()
        .await;
    to_value(ApprovalAnswer {
        answer: answer.unwrap_or(Answer::Deny),
    })
}

async fn ask_user(connection: &Connection, question: String) -> Result<Value> {
    let answerer = connection.answerer.as_ref().ok_or_else(not_offered)?;
    to_value(QuestionAnswer {
        answer: answerer(question).await,
    })
}

async fn check_goal(follower: &Follower, goal: GoalInfo) -> Result<Value> {
    let check = follower.goal_check.as_ref().ok_or_else(not_offered)?;
    let verdict = check(goal).await;
    to_value(GoalVerdict {
        complete: verdict.is_ok(),
        reason: verdict.err().unwrap_or_default(),
    })
}

/// All that is known of a run whose stream has broken. A worker may still go on with it.
fn lost_run(ids: RunIds, cause: Error) -> Result<RunInfo> {
    let mut run: RunInfo = from_value(serde_json::json!({
        "id": ids.run,
        "session_id": ids.session,
        "status": RunStatus::Running,
        "role": "",
        "profile": "",
        "model": "",
        "output": "",
        "usage": colossus_core::contracts::Usage::default(),
        "event_count": 0,
        "started_at": "1970-01-01T00:00:00Z",
        "elapsed_seconds": 0.0,
        "unknown_effects": [],
    }))?;
    let error = cause
        .with_retryable(false)
        .with_remedy("the run may still go on: watch it");
    run.error = Some(error.in_run(ids.run, ids.session));
    Ok(run)
}
