//! One client's call: it asks that client what it has offered to answer, and streams to it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use colossus_core::agent::Halt;
use colossus_core::contracts::{Answer, Approval, LocalContext, Result, Scope};
#[cfg(feature = "worker")]
use colossus_core::contracts::{Error, ErrorKind};
use colossus_core::domain::lock;
use colossus_core::ports::{Approver, Client};
use colossus_core::work::HostCheck;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};

use super::backlog::Backlog;
use super::client::{ClientLink, PendingAnswers};
use super::running::{Progress, RunningCall};
use crate::call::messages::{
    ApprovalAnswer, ClientHook, ClientRequest, ClientTool, ClientValue, GoalVerdict, HookSubject,
    Question, QuestionAnswer, ToClient,
};
use crate::call::row::{Effect, Row};
use crate::call::{Follower, RunControl, Target};

/// How long a full backlog is waited for, in all, until the client has caught up. A burst of large
/// results can fill it even if the client reads at once.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);

/// What a client will answer during a call.
#[derive(Clone, Default)]
pub(crate) struct ClientOffer {
    /// The tools that it gives the run which the call starts or resumes.
    pub tools: Vec<ClientTool>,
    /// The hooks that it gives that run.
    pub hooks: Vec<ClientHook>,
    pub approvals: bool,
    pub questions: bool,
    pub goal_checks: bool,
    /// It may cancel the run that the call starts, whatever scopes the call's caller has.
    pub may_cancel: bool,
    /// Its name for a value that it keeps for that run.
    pub local_context: Option<u64>,
    /// It is the owner, and approves of the change that an administrative operation makes.
    pub consent: bool,
}

/// A call that has started.
pub(crate) struct ServedCall {
    /// What to send the client, up to the reply. If this is dropped, a run goes on by itself, and
    /// all other work stops.
    pub messages: BoxStream<'static, ToClient>,
    pub control: Arc<CallControl>,
}

impl ServedCall {
    /// Starts a call. It fails only if the request does not fit the operation.
    pub fn start(
        mut target: Target,
        row: &'static Row,
        request: Value,
        mut offer: ClientOffer,
        pending: Arc<PendingAnswers>,
    ) -> Result<Self> {
        let (link, requests) = ClientLink::new(pending);
        let follower = Follower {
            goal_check: offer.goal_checks.then(|| goal_check(link.clone())),
            tools: offer
                .tools
                .drain(..)
                .map(|declared| link.tool(declared))
                .collect(),
            hooks: offer
                .hooks
                .drain(..)
                .map(|declared| link.hook(declared))
                .collect(),
            detaches_run: true,
            local_context: offer
                .local_context
                .map(ClientValue)
                .map(LocalContext::new)
                .unwrap_or_default(),
            ..Follower::default()
        };
        offer.consent &= row.effect == Effect::Administer;
        let may_cancel = if offer.may_cancel {
            Ok(())
        } else {
            target.caller().require(Scope::RunsControl)
        };
        OfferingClient { link, offer }.attend(&mut target);
        let call = RunningCall::start(&target, row, request, follower)?;

        let control = Arc::new(CallControl {
            may_cancel,
            halt: call.halt.clone(),
            run: Mutex::default(),
        });
        let outbox = Arc::new(Outbox::default());
        let (added, additions) = mpsc::channel(1);
        let forwarder = Forwarder {
            call,
            requests,
            control: control.clone(),
            held: VecDeque::new(),
            outbox: outbox.clone(),
            added,
        };
        tokio::spawn(forwarder.run());
        Ok(Self {
            messages: outbox.into_stream(additions),
            control,
        })
    }
}

/// Lets a client cancel and steer its call.
pub(crate) struct CallControl {
    /// Why the client may not cancel a run, if it may not.
    may_cancel: Result<()>,
    halt: Halt,
    run: Mutex<RunState>,
}

#[derive(Default)]
enum RunState {
    #[default]
    NotStarted,
    /// The call was cancelled, so a run that it still starts is cancelled at once.
    Unwanted,
    Started(Arc<dyn RunControl>),
}

impl CallControl {
    /// Cancels the call's run, which needs the scope `runs:control`, or stops its other work.
    pub fn cancel(&self) -> Result<()> {
        self.halt.suspend();
        let may_cancel = self.may_cancel.clone();
        let mut run = lock(&self.run);
        match &*run {
            RunState::Started(control) => may_cancel.map(|()| control.cancel()),
            _ => {
                if may_cancel.is_ok() {
                    *run = RunState::Unwanted;
                }
                Ok(())
            }
        }
    }

    /// Sends a message to the model of the call's run.
    #[cfg(feature = "worker")]
    pub fn steer(&self, message: String) -> Result<()> {
        match &*lock(&self.run) {
            RunState::Started(control) => control.steer(message),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                "the call has started no run",
            )),
        }
    }

    fn note_run(&self, control: Arc<dyn RunControl>) {
        let mut run = lock(&self.run);
        if matches!(*run, RunState::Unwanted) {
            control.cancel();
        }
        *run = RunState::Started(control);
    }
}

/// The backlog, as the task that fills it and the stream that empties it share it.
#[derive(Default)]
struct Outbox {
    backlog: Mutex<Backlog>,
    was_read: Notify,
}

impl Outbox {
    fn into_stream(self: Arc<Self>, additions: mpsc::Receiver<()>) -> BoxStream<'static, ToClient> {
        let next = async |(outbox, mut additions): (Arc<Self>, mpsc::Receiver<()>)| loop {
            let message = lock(&outbox.backlog).pop();
            if let Some(message) = message {
                outbox.was_read.notify_one();
                return Some((message, (outbox, additions)));
            }
            additions.recv().await?;
        };
        stream::unfold((self, additions), next).boxed()
    }

    /// Waits until the client has read enough for `is_enough` to hold of the backlog.
    async fn until_read(&self, is_enough: fn(&Backlog) -> bool) {
        while !is_enough(&lock(&self.backlog)) {
            self.was_read.notified().await;
        }
    }
}

/// Moves a call's events and requests to its outbox as they come, so that they never pile up.
struct Forwarder {
    call: RunningCall,
    requests: mpsc::UnboundedReceiver<ToClient>,
    /// The requests that wait for the message that the call has begun.
    held: VecDeque<ToClient>,
    control: Arc<CallControl>,
    outbox: Arc<Outbox>,
    /// Wakes the stream, and is closed when that is dropped.
    added: mpsc::Sender<()>,
}

impl Forwarder {
    /// Ends with the call, or when the client has gone or is too far behind. An approval that is
    /// open then parks the run.
    async fn run(mut self) {
        let mut time_to_catch_up = TIME_TO_CATCH_UP;
        while let Some(message) = self.next_message().await {
            if lock(&self.outbox.backlog).is_nearly_empty() {
                time_to_catch_up = TIME_TO_CATCH_UP;
            } else {
                let began = Instant::now();
                let room = self.outbox.until_read(|backlog| !backlog.is_full());
                let _ = tokio::time::timeout(time_to_catch_up, room).await;
                time_to_catch_up = time_to_catch_up.saturating_sub(began.elapsed());
            }

            let is_stored = matches!(
                message,
                ToClient::Event {
                    cursor: Some(_),
                    ..
                }
            );
            let pushed = lock(&self.outbox.backlog).push(message);
            // If the channel is full, the reader has yet to hear of an earlier message.
            let _ = self.added.try_send(());
            if pushed.is_err() {
                return;
            }
            if is_stored {
                tokio::select! {
                    () = self.outbox.until_read(Backlog::is_nearly_empty) => {}
                    () = self.added.closed() => return,
                }
            }
        }
    }

    async fn next_message(&mut self) -> Option<ToClient> {
        let progress = loop {
            let has_begun = self.call.has_begun;
            tokio::select! {
                // The call's own events come first, so that a request follows what led to it.
                biased;
                progress = self.call.next() => break progress?,
                () = self.added.closed() => return None,
                () = std::future::ready(()), if has_begun && !self.held.is_empty() => {
                    return self.held.pop_front();
                }
                Some(request) = self.requests.recv() => {
                    if has_begun || is_about_prompt(&request) {
                        return Some(request);
                    }
                    self.held.push_back(request);
                }
            }
        };
        let message = match progress {
            Progress::Began(None) => ToClient::Began(None),
            Progress::Began(Some(run)) => {
                self.control.note_run(run.control.clone());
                ToClient::Began(Some(run.ids))
            }
            Progress::Event { cursor, event } => ToClient::Event { cursor, event },
            Progress::Ended(reply) => ToClient::Reply(reply),
        };
        (!self.added.is_closed()).then_some(message)
    }
}

/// Whether a message asks a hook about a prompt. A run begins only once that is answered.
fn is_about_prompt(message: &ToClient) -> bool {
    let ToClient::Request {
        request: ClientRequest::Hook(call),
        ..
    } = message
    else {
        return false;
    };
    matches!(call.subject, HookSubject::BeforePrompt { .. })
}

/// A client, as the gateway asks it.
struct OfferingClient {
    link: ClientLink,
    offer: ClientOffer,
}

impl OfferingClient {
    /// Has a target put its approvals and questions to this client.
    fn attend(self, target: &mut Target) {
        let client = Arc::new(self);
        match target {
            Target::Local(local) => local.agent.client = Some(client),
            #[cfg(feature = "worker")]
            Target::Remote(remote) => {
                if client.offer.approvals {
                    remote.connection.approver = Some(client.clone());
                }
                if client.offer.questions {
                    remote.connection.answerer = Some(Arc::new(move |question| {
                        let client = client.clone();
                        Box::pin(async move { client.ask(question).await })
                    }));
                }
            }
        }
    }
}

#[async_trait]
impl Approver for OfferingClient {
    async fn answer(&self, approval: Approval) -> Answer {
        self.approve(approval).await.unwrap_or(Answer::Deny)
    }
}

#[async_trait]
impl Client for OfferingClient {
    async fn approve(&self, approval: Approval) -> Option<Answer> {
        if self.offer.consent {
            return Some(Answer::Approve);
        }
        if !self.offer.approvals {
            return None;
        }
        let request = ClientRequest::Approval(Box::new(approval));
        let answered: ApprovalAnswer = self.link.ask(request).await.ok()?;
        Some(answered.answer)
    }

    async fn ask(&self, question: String) -> Option<String> {
        if !self.offer.questions {
            return None;
        }
        let request = ClientRequest::Question(Question { question });
        let answered: QuestionAnswer = self.link.ask(request).await.ok()?;
        answered.answer.filter(|text| !text.is_empty())
    }
}

/// A check that asks the client. Without an answer, the goal is not complete.
fn goal_check(link: ClientLink) -> HostCheck {
    Arc::new(move |goal| {
        let link = link.clone();
        Box::pin(async move {
            match link.ask(ClientRequest::GoalCheck(Box::new(goal))).await {
                Ok(GoalVerdict { complete: true, .. }) => Ok(()),
                Ok(GoalVerdict { reason, .. }) => Err(reason),
                Err(_) => Err("the client that checks the goal gave no answer".into()),
            }
        })
    })
}
