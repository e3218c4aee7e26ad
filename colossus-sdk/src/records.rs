//! A caller's view of the journal.

use std::pin::Pin;

use colossus_core::agent::{Agent, Page};

use crate::colossus::via_worker;
use crate::{
    Answer, Approval, ApprovalId, Colossus, ContextStatus, EffectId, Message, Replay, Result, Run, RunId, RunInfo,
    SessionId, SessionInfo, SnapshotId, SnapshotInfo, UnknownEffect, Watch,
};

type Pending<T> = Pin<Box<dyn Future<Output = Result<Vec<T>>> + Send>>;

/// A page of records, newest first. Await it to read it; its cost does not depend on the size of the journal.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let newest = colossus.runs().list().limit(20).await?;
/// if let Some(last) = newest.last() {
///     let older = colossus.runs().list().limit(20).before(last.id).await?;
/// }
/// # Ok(()) }
/// ```
#[must_use = "await it"]
pub struct List<T, Id> {
    before: Option<Id>,
    limit: usize,
    read: Box<dyn FnOnce(Page) -> Pending<T> + Send>,
}

impl<T, Id> List<T, Id> {
    pub(crate) fn new<F: Future<Output = Result<Vec<T>>> + Send + 'static>(
        agent: &Agent,
        read: impl FnOnce(Agent, Page) -> F + Send + 'static,
    ) -> Self {
        let agent = agent.clone();
        Self { before: None, limit: 100, read: Box::new(move |page| Box::pin(read(agent, page))) }
    }

    fn of<F: Future<Output = Result<Vec<T>>> + Send + 'static>(
        colossus: &Colossus,
        read: impl FnOnce(Colossus, Page) -> F + Send + 'static,
    ) -> Self {
        let own = colossus.clone();
        Self::new(&colossus.agent, |_, page| read(own, page))
    }

    /// The most records to return. The default is 100.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    /// Only records older than this one. Pass the last id of a page to get the next.
    pub fn before(mut self, id: Id) -> Self {
        self.before = Some(id);
        self
    }
}

impl<T, Id: ToString> IntoFuture for List<T, Id> {
    type Output = Result<Vec<T>>;
    type IntoFuture = Pending<T>;

    fn into_future(self) -> Pending<T> {
        (self.read)(Page { before: self.before.map(|id| id.to_string()), limit: self.limit })
    }
}

/// One caller's conversations. Another caller's are not found.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// if let Some(latest) = colossus.sessions().latest().await? {
///     let branch = colossus.sessions().fork(latest.id).await?;
///     colossus.run("Try it another way").session(branch.id).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Sessions(pub(crate) Colossus);

impl Sessions {
    /// Creates an empty one. A run that names no session creates its own.
    pub async fn create(&self) -> Result<SessionInfo> {
        via_worker!(self.0, create_session());
        self.0.agent.create_session().await
    }

    /// Lists them.
    pub fn list(&self) -> List<SessionInfo, SessionId> {
        List::of(&self.0, async |colossus, page| {
            via_worker!(colossus, sessions(page));
            colossus.agent.sessions(page).await
        })
    }

    /// Describes one.
    pub async fn get(&self, id: SessionId) -> Result<SessionInfo> {
        via_worker!(self.0, session(id));
        self.0.agent.session(id).await
    }

    /// The one that was created or prompted last.
    pub async fn latest(&self) -> Result<Option<SessionInfo>> {
        via_worker!(self.0, latest_session());
        self.0.agent.latest_session().await
    }

    /// All of one's messages, oldest first, with whole tool results.
    pub async fn messages(&self, id: SessionId) -> Result<Vec<Message>> {
        via_worker!(self.0, messages(id));
        self.0.agent.messages(id).await
    }

    /// The runs in one's history, newest first, also those from before it was forked.
    pub async fn run_ids(&self, id: SessionId) -> Result<Vec<RunId>> {
        self.0.agent.run_ids(id).await
    }

    /// How full one's context is, for the primary model.
    pub async fn context(&self, id: SessionId) -> Result<ContextStatus> {
        self.0.agent.context_status(id).await
    }

    /// Replaces one's older messages with a summary now, in what models are sent.
    pub async fn compact(&self, id: SessionId) -> Result<SnapshotInfo> {
        via_worker!(self.0, compact(id));
        self.0.agent.compact(id).await
    }

    /// Lists one's snapshots. The newest is in force.
    pub fn snapshots(&self, id: SessionId) -> List<SnapshotInfo, SnapshotId> {
        List::new(&self.0.agent, move |agent, page| async move { agent.snapshots(id, page).await })
    }

    /// Puts an earlier snapshot back in force, with every message since it, or with `None` the whole history.
    pub async fn restore(&self, id: SessionId, snapshot: Option<SnapshotId>) -> Result<SnapshotInfo> {
        self.0.agent.restore(id, snapshot).await
    }

    /// Branches one. The branch refers to the history that they share, and copies none of it.
    pub fn fork(&self, id: SessionId) -> Fork {
        Fork { colossus: self.0.clone(), session: id, at: None, visible_only: false }
    }

    /// Removes, for good, all that was said and kept in one, also from its forks, with its children and its records of
    /// work. The evidence stays, and still verifies.
    pub async fn erase(&self, id: SessionId) -> Result<()> {
        via_worker!(self.0, erase(id));
        self.0.agent.erase(id).await?;
        #[cfg(feature = "memory")]
        self.0.setup.library.discard_index().await?;
        Ok(())
    }
}

/// One caller's runs. Another caller's are not found.
#[derive(Clone, Debug)]
pub struct Runs(pub(crate) Colossus);

impl Runs {
    /// Lists them.
    pub fn list(&self) -> List<RunInfo, RunId> {
        List::of(&self.0, async |colossus, page| {
            via_worker!(colossus, runs(page));
            colossus.agent.runs(page).await
        })
    }

    /// The prompts of the latest `limit`, newest first, without those of goals, child agents and workflows.
    pub async fn prompts(&self, limit: usize) -> Result<Vec<String>> {
        self.0.agent.prompts(limit).await
    }

    /// Describes one, however it ended.
    pub async fn get(&self, id: RunId) -> Result<RunInfo> {
        via_worker!(self.0, run(id));
        self.0.agent.run(id).await
    }

    /// Follows one, in whichever process, by what the journal has of it: from its start, or after an event's cursor.
    pub async fn watch(&self, id: RunId, after: Option<&str>) -> Result<Watch> {
        via_worker!(self.0, watch(id, after));
        Ok(Watch::local(self.0.agent.watch(id, after).await?))
    }

    /// One's effects and denials, in order, with how long each took and what each model call used.
    pub async fn timeline(&self, id: RunId) -> Result<Vec<crate::TimelineEntry>> {
        self.0.agent.timeline(id).await
    }

    /// Cancels one, in whichever process, with its children, and returns it once it has stopped.
    pub async fn cancel(&self, id: RunId) -> Result<RunInfo> {
        via_worker!(self.0, cancel(id));
        self.0.agent.cancel(id).await
    }

    /// Sends a message into one, in whichever process, as [`Run::steer`] does.
    pub async fn steer(&self, id: RunId, message: impl Into<String>) -> Result<()> {
        via_worker!(self.0, steer(id, message.into()));
        self.0.agent.steer(id, message.into()).await
    }

    /// Continues a session's latest run: a parked one whose approvals have been answered, or one that failed or was
    /// interrupted, which gets its turns and its budget afresh. This process needs the run's model and tools.
    pub async fn resume(&self, id: RunId) -> Result<Run> {
        via_worker!(self.0, resume(id));
        let (watcher, events) = tokio::sync::mpsc::unbounded_channel();
        self.0.setup.connector.credentials.read_vault().await;
        Ok(Run::new(self.0.agent.resume(id, Some(watcher)).await?, events))
    }

    /// Puts back the files that one's file and patch tools changed, as the action `filesystem.write`. If any has changed
    /// since, none is touched and the error is a `Conflict`.
    #[cfg(feature = "files")]
    pub async fn undo(&self, id: RunId) -> Result<crate::Undone> {
        self.0.agent.undo(id, |files| crate::adapters::reverse(self.0.setup.boundary.clone(), files)).await
    }

    /// Runs the loop again with this handle's instructions, tools and rules, against the replies and results that one
    /// recorded. It calls no model and no tool, and stores nothing.
    pub async fn replay(&self, id: RunId) -> Result<Replay> {
        let instructions = crate::instructions::snapshot(&self.0.setup, None).await?;
        self.0.agent.replay(id, instructions, std::sync::Arc::new(crate::testing::MemoryStore::new())).await
    }
}

/// The approvals that one caller's runs were parked for, in approval mode `Defer`.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// for approval in colossus.approvals().list().await? {
///     colossus.approvals().answer(approval.id, colossus_sdk::Answer::Approve).await?;
///     if let Some(run) = approval.request.run_id {
///         colossus.runs().resume(run).await?.await?;
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Approvals(pub(crate) Colossus);

impl Approvals {
    /// Lists those without an answer.
    pub fn list(&self) -> List<Approval, ApprovalId> {
        List::of(&self.0, async |colossus, page| {
            via_worker!(colossus, approvals(page));
            colossus.agent.approvals(page).await
        })
    }

    /// Answers one, for good. A worker's run is then queued again, and any other waits for [`Runs::resume`].
    pub async fn answer(&self, id: ApprovalId, answer: Answer) -> Result<Approval> {
        via_worker!(self.0, answer(id, answer));
        self.0.agent.answer(id, answer).await
    }
}

/// One caller's effects that may or may not have happened. None is ever tried again.
#[derive(Clone, Debug)]
pub struct Effects(pub(crate) Colossus);

impl Effects {
    /// Lists those that nobody has settled.
    pub fn list(&self) -> List<UnknownEffect, EffectId> {
        List::new(&self.0.agent, |agent, page| async move { agent.unknown_effects(page).await })
    }

    /// Records, for good, whether one happened. The session's model is told that, and `note`.
    pub async fn settle(&self, id: EffectId, happened: bool, note: impl Into<String>) -> Result<UnknownEffect> {
        self.0.agent.settle(id, happened, note.into()).await
    }
}

/// Where and how to branch a session. Await it to get the branch.
#[must_use = "await it"]
#[derive(Clone, Debug)]
pub struct Fork {
    colossus: Colossus,
    session: SessionId,
    at: Option<RunId>,
    visible_only: bool,
}

impl Fork {
    /// Branches at the end of this run, instead of the last one that has ended.
    pub fn at(self, run: RunId) -> Self {
        Self { at: Some(run), ..self }
    }

    /// Keeps only what the user and the assistant said, without tool calls and their results.
    pub fn visible_only(self) -> Self {
        Self { visible_only: true, ..self }
    }
}

impl IntoFuture for Fork {
    type Output = Result<SessionInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            via_worker!(self.colossus, fork(self.session, self.at, self.visible_only));
            self.colossus.agent.fork(self.session, self.at, self.visible_only).await
        })
    }
}
