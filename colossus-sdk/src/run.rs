use std::pin::Pin;
use std::task::{Context, Poll};

use colossus_core::agent::{Halt, NewRun, Started, Steering};
use colossus_core::gateway::Watcher;
use futures_util::Stream;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::colossus::via_worker;
use crate::{Attachment, Budget, Colossus, Error, ErrorKind, PlanId, Result, RunEvent, RunId, RunInfo, SessionId};

/// A run that has not started. Awaiting it gives the completed run, or the error that any other ending is.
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
    pub(crate) colossus: Colossus,
    pub(crate) new: NewRun,
    pub(crate) instructions: Option<String>,
    /// The plan that it executes, in place of a prompt.
    pub(crate) executes: Option<PlanId>,
}

impl RunBuilder {
    pub(crate) fn new(colossus: Colossus, prompt: String) -> Self {
        Self { colossus, new: NewRun { prompt, ..NewRun::default() }, instructions: None, executes: None }
    }

    /// Continues this session instead of starting a new one.
    pub fn session(mut self, id: SessionId) -> Self {
        self.new.session = Some(id);
        self
    }

    /// Uses the model of this role instead of `primary`.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.new.role = Some(role.into());
        self
    }

    /// Adds instructions for this run, after all others.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions = Some(text.into());
        self
    }

    /// Sends a text or an image with the prompt: at most 16, and 20 MiB as sent.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.new.attachments.push(attachment);
        self
    }

    /// Replaces the workspace's budget for this run. The caller's own still holds.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.new.budget = Some(budget);
        self
    }

    /// Plan Mode: the run can read and change nothing, and its answer becomes the draft [`RunInfo::plan_id`].
    pub fn plan(mut self) -> Self {
        self.new.plan();
        self
    }

    /// Has the model answer with a `T`, as the JSON in [`RunInfo::output`]. It gets two chances to correct a misfit.
    pub fn expecting<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        let check = |json: &str| serde_json::from_str::<T>(json).map(drop).map_err(|cause| cause.to_string());
        self.new.output = Some((crate::tool::bare_schema::<T>().to_value().to_string(), check));
        self
    }

    /// Runs [`expecting`](Self::expecting) a `T`, and returns that.
    pub async fn output<T: DeserializeOwned + JsonSchema>(self) -> Result<T> {
        let misfit = |cause| Error::new(ErrorKind::InvalidOutput, "the answer is not of the type").with_source(cause);
        serde_json::from_str(self.expecting::<T>().await?.text()).map_err(misfit)
    }

    /// Starts the run, and returns once it is in the journal.
    pub async fn start(self) -> Result<Run> {
        via_worker!(self.colossus.clone(), start(self));
        let (watcher, events) = mpsc::unbounded_channel();
        Ok(Run::new(self.launch(Some(watcher)).await?, events))
    }

    /// Records the run for a worker, and returns it. [`Runs::watch`](crate::Runs::watch) follows it.
    ///
    /// With a key, the same request gives the same run however often it is made, and another is a `Conflict`.
    pub async fn queue(self, idempotency_key: Option<&str>) -> Result<RunInfo> {
        if self.executes.is_some() {
            return Err(
                Error::new(ErrorKind::InvalidInput, "a plan's execution cannot be queued").with_remedy("start it")
            );
        }
        via_worker!(self.colossus.clone(), queue(self, idempotency_key));
        self.colossus.setup.connector.credentials.read_vault().await;
        let instructions = crate::instructions::snapshot(&self.colossus.setup, self.instructions).await?;
        self.colossus.agent.queue(NewRun { instructions, ..self.new }, idempotency_key.map(Into::into)).await
    }

    async fn launch(self, watcher: Option<Watcher>) -> Result<Started> {
        let Self { colossus, new, instructions, executes } = self;
        colossus.setup.connector.credentials.read_vault().await;
        let instructions = crate::instructions::snapshot(&colossus.setup, instructions).await?;
        let new = NewRun { instructions, ..new };
        match executes {
            Some(plan) => colossus.agent.execute_plan(plan, new, watcher).await,
            None => colossus.agent.start(new, watcher).await,
        }
    }
}

impl IntoFuture for RunBuilder {
    type Output = Result<RunInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        #[cfg(feature = "worker")]
        if self.colossus.is_connected() {
            return Box::pin(async { self.start().await?.await });
        }
        Box::pin(async { Run::new(self.launch(None).await?, mpsc::unbounded_channel().1).await })
    }
}

/// A run in progress, as a stream of events that ends with [`RunEvent::Finished`]. Await it to skip to the end.
///
/// It goes on whether or not anyone reads its events. Dropping it cancels it, unless it was detached.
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
    ids: (RunId, SessionId),
    control: Box<dyn Control>,
    task: tokio::task::JoinHandle<RunInfo>,
    events: mpsc::UnboundedReceiver<RunEvent>,
    pub(crate) detached: bool,
}

/// Reaches a run's driver, here or in a worker.
pub(crate) trait Control: Send + Sync {
    fn steer(&self, message: String) -> Result<()>;
    fn cancel(&self);
}

impl Control for (Halt, Steering) {
    fn steer(&self, message: String) -> Result<()> {
        self.1.send(message)
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

impl Run {
    pub(crate) fn new(
        Started { id, session, halt, steering, task }: Started,
        events: mpsc::UnboundedReceiver<RunEvent>,
    ) -> Self {
        Self::driven((id, session), Box::new((halt, steering)), task, events)
    }

    pub(crate) fn driven(
        ids: (RunId, SessionId),
        control: Box<dyn Control>,
        task: tokio::task::JoinHandle<RunInfo>,
        events: mpsc::UnboundedReceiver<RunEvent>,
    ) -> Self {
        Self { ids, control, task, events, detached: false }
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.ids.0
    }

    /// Its session's id.
    pub fn session_id(&self) -> SessionId {
        self.ids.1
    }

    /// The next event, or `None` after the last. No event is lost if the future is dropped.
    #[allow(clippy::should_implement_trait, reason = "saves apps from importing a stream extension trait")]
    pub async fn next(&mut self) -> Option<RunEvent> {
        self.events.recv().await
    }

    /// Sends the model a message, which it gets at its next turn. A run that was about to end takes another turn for it.
    ///
    /// It fails once the run has ended. A message that a failed or cancelled run did not get to stays in the session.
    pub fn steer(&self, message: impl Into<String>) -> Result<()> {
        self.control.steer(message.into())
    }

    /// Asks the run to stop. Its events go on until it has.
    pub fn cancel(&self) {
        self.control.cancel();
    }

    /// Lets the run go on without this handle, for as long as the async runtime lives.
    pub fn detach(mut self) -> RunId {
        self.detached = true;
        self.id()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.detached {
            self.cancel();
        }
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
            let info = (&mut self.task).await.map_err(crate::underway::lost)?;
            info.error.clone().map_or(Ok(info), Err)
        })
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("id", &self.id()).field("session_id", &self.session_id()).finish()
    }
}
