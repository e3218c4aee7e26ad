//! Starting a run, and following it.

use std::pin::Pin;
use std::task::{Context, Poll};

use colossus_core::contracts::{
    Attachment, Budget, Error, ErrorKind, Result, RunEvent, RunId, RunInfo, SessionId,
};
use futures_util::Stream;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::base::run_reply::RunReply;
use crate::base::task_stopped;
use crate::base::tool::bare_schema;
use crate::call::{Follower, RunGuard, SentAttachment, Target};
use crate::ops;
use crate::ops::run_request::RunRequest;

/// A run that has not started. Awaiting it gives the completed run. Any other ending, such as a
/// failure or a cancellation, is an error.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Triage {
///     urgent: bool,
/// }
///
/// let first = colossus.run("Read ticket 12").await?;
/// let triage: Triage = colossus.run("Triage it").session(first.session_id).output().await?;
/// # Ok(()) }
/// ```
#[must_use = "await or start it"]
pub struct RunBuilder {
    target: Target,
    pub(super) request: RunRequest,
    pub(super) follower: Follower,
    /// Why something that the builder was given cannot be used. Starting the run fails with it.
    pub(super) fault: Option<Error>,
}

impl RunBuilder {
    pub(crate) fn new(target: Target, prompt: String) -> Self {
        let request = RunRequest {
            prompt,
            ..RunRequest::default()
        };
        Self {
            target,
            request,
            follower: Follower::default(),
            fault: None,
        }
    }

    /// Fails if the builder was given something that cannot be used.
    fn check(&self) -> Result<()> {
        match &self.fault {
            Some(fault) => Err(fault.clone()),
            None => Ok(()),
        }
    }

    /// Continues this session instead of starting a new one.
    pub fn session(mut self, id: SessionId) -> Self {
        self.request.session_id = Some(id);
        self
    }

    /// Takes the place of an earlier run, as when a user edits a message. The run is in a new
    /// session: a fork that ends before that run, with the same title and metadata. What the
    /// earlier run did is not undone.
    pub fn replacing(mut self, run: RunId) -> Self {
        self.request.replaces = Some(run);
        self
    }

    /// Uses the model of this role instead of `primary`.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.request.role = Some(role.into());
        self
    }

    /// Adds instructions for this run, after all others.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.request.instructions = Some(text.into());
        self
    }

    /// Sends a text or an image with the prompt. A run takes at most 16 attachments, and 20 MiB as
    /// they are sent.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.request.attachments.push(SentAttachment(attachment));
        self
    }

    /// Replaces the workspace's budget for this run. The caller's own still holds.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.request.budget = Some(budget);
        self
    }

    /// Replaces the workspace's limit on turns for this run. Through a worker, it can only lower it.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.request.max_turns = Some(turns);
        self
    }

    /// Does what [`expecting`](Self::expecting) does, with a JSON Schema in place of a type.
    pub fn output_schema(mut self, schema: serde_json::Value) -> Self {
        self.request.output_schema = Some(schema);
        self
    }

    /// Runs in Plan Mode, in which the run can read but cannot change anything. Its answer becomes
    /// a draft plan, whose id is [`RunInfo::plan_id`].
    pub fn plan(mut self) -> Self {
        self.request.plan = true;
        self
    }

    /// Makes the model answer with a `T`, whose JSON is then in [`RunInfo::output`]. The model gets
    /// two chances to correct an answer that does not fit.
    pub fn expecting<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.request.output_schema = Some(bare_schema::<T>().to_value());
        self.follower.output_check = Some(|json| {
            let parsed = serde_json::from_str::<T>(json);
            parsed.map(drop).map_err(|cause| cause.to_string())
        });
        self
    }

    /// Runs to the end, [`expecting`](Self::expecting) a `T`, and returns that value. It fails with
    /// `InvalidOutput` if the model's answer is not a `T`.
    pub async fn output<T: DeserializeOwned + JsonSchema>(self) -> Result<T> {
        let wrong_type = |cause| {
            Error::new(ErrorKind::InvalidOutput, "the answer is not of the type").with_source(cause)
        };
        let run = self.expecting::<T>().await?;
        serde_json::from_str(run.text()).map_err(wrong_type)
    }

    /// Starts the run, and returns once it is in the journal.
    pub async fn start(self) -> Result<Run> {
        self.check()?;
        let request = self.request;
        let start = async move |target| ops::runs::start(&target, request).await;
        Run::start(&self.target, self.follower, start).await
    }

    /// Records the run for a worker to take up, and returns it. [`Runs::watch`](crate::Runs::watch)
    /// follows it.
    ///
    /// With an idempotency key, the same request gives the same run however often it is made. A
    /// different request with that key fails with `Conflict`.
    pub async fn queue(self, idempotency_key: Option<&str>) -> Result<RunInfo> {
        self.check()?;
        let request = RunRequest {
            idempotency_key: idempotency_key.map(Into::into),
            ..self.request
        };
        let target = self.target.followed_by(self.follower);
        Ok(ops::runs::queue(&target, request).await?.into_run())
    }
}

impl IntoFuture for RunBuilder {
    type Output = Result<RunInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            self.check()?;
            let target = self.target.followed_by(self.follower);
            completed(ops::runs::start(&target, self.request).await?)
        })
    }
}

/// A run in progress, as a stream of events that ends with [`RunEvent::Finished`]. Await it to skip
/// to the end.
///
/// It goes on whether or not anyone reads its events. Dropping it cancels it, unless it was
/// detached.
///
/// ```
/// # use colossus_sdk::RunEvent;
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let mut run = colossus.run("Fix the failing test").start().await?;
/// while let Some(event) = run.next().await {
///     match event {
///         RunEvent::Text(text) => print!("{text}"),
///         RunEvent::ToolCall(call) => println!("using {}", call.name),
///         _ => {}
///     }
/// }
/// println!("{} tokens", run.await?.usage.output_tokens);
/// # Ok(()) }
/// ```
#[must_use = "dropping a run cancels it"]
pub struct Run {
    guard: RunGuard,
    task: JoinHandle<Result<RunReply>>,
    events: mpsc::UnboundedReceiver<RunEvent>,
}

impl Run {
    /// Makes the call that starts or resumes a run, and returns once the run is in the journal.
    pub(super) async fn start<F>(
        target: &Target,
        follower: Follower,
        call: impl FnOnce(Target) -> F,
    ) -> Result<Self>
    where
        F: Future<Output = Result<RunReply>> + Send + 'static,
    {
        let (event_sender, events) = mpsc::unbounded_channel();
        let (beginning_sender, mut beginning) = mpsc::unbounded_channel();
        let follower = Follower {
            events: Some(event_sender),
            beginning: Some(beginning_sender),
            ..follower
        };
        let task = tokio::spawn(call(target.followed_by(follower)));
        // If this future is dropped, a run that has not been resumed yet stays as it is.
        let mut unless_begun = AbortOnDrop(Some(task.abort_handle()));
        if let Some(guard) = beginning.recv().await.flatten() {
            unless_begun.0 = None;
            return Ok(Self {
                guard,
                task,
                events,
            });
        }
        task.await.map_err(task_stopped)??;
        Err(Error::new(
            ErrorKind::UnexpectedResponse,
            "the call ended without starting a run",
        ))
    }

    /// Returns the run's id.
    pub fn id(&self) -> RunId {
        self.guard.ids.run
    }

    /// Returns the id of the run's session.
    pub fn session_id(&self) -> SessionId {
        self.guard.ids.session
    }

    /// Waits for the next event, and returns `None` after the last. No event is lost if the future
    /// is dropped.
    #[allow(
        clippy::should_implement_trait,
        reason = "saves apps from importing a stream extension trait"
    )]
    pub async fn next(&mut self) -> Option<RunEvent> {
        self.events.recv().await
    }

    /// Sends the model a message, which it gets at its next turn. A run that was about to end takes
    /// another turn for it.
    ///
    /// It fails once the run has ended. A message that a failed or cancelled run did not get to
    /// stays in the session.
    pub fn steer(&self, message: impl Into<String>) -> Result<()> {
        self.guard.control.steer(message.into())
    }

    /// Asks the run to stop. Its events go on until it has stopped.
    pub fn cancel(&self) {
        self.guard.control.cancel();
    }

    /// Lets the run go on without this handle, for as long as the async runtime lives.
    pub fn detach(mut self) -> RunId {
        self.guard.is_detached = true;
        self.id()
    }
}

impl Stream for Run {
    type Item = RunEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        self.events.poll_recv(context)
    }
}

impl IntoFuture for Run {
    type Output = Result<RunInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        self.events.close();
        Box::pin(async move {
            // The guard must live until the run ends.
            let run = &mut self;
            completed((&mut run.task).await.map_err(task_stopped)??)
        })
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id())
            .field("session_id", &self.session_id())
            .finish()
    }
}

/// The run of a reply, or its error if it has not completed.
fn completed(reply: RunReply) -> Result<RunInfo> {
    let mut run = reply.into_run();
    match run.error.take() {
        Some(error) => Err(error),
        None => Ok(run),
    }
}

/// Aborts a task when it is dropped, unless the handle was taken out.
struct AbortOnDrop(Option<tokio::task::AbortHandle>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(task) = &self.0 {
            task.abort();
        }
    }
}
