//! A caller's view of the journal.

use std::pin::Pin;
use std::sync::Arc;

use colossus_core::agent::{Agent, Page};

use crate::compose::Setup;
use crate::{
    Answer, Approval, ApprovalId, Colossus, ContextStatus, EffectId, Message, Replay, Result, Run, RunId, RunInfo,
    SessionId, SessionInfo, SnapshotId, SnapshotInfo, UnknownEffect,
};

type Pending<T> = Pin<Box<dyn Future<Output = Result<Vec<T>>> + Send>>;

/// A page of records, newest first. Await it to read it; its cost does not depend on the size of the journal.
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
pub struct Sessions(pub(crate) Agent, #[cfg_attr(not(feature = "memory"), expect(dead_code))] pub(crate) Arc<Setup>);

impl Sessions {
    /// Creates an empty one. A run that names no session creates its own.
    pub async fn create(&self) -> Result<SessionInfo> {
        self.0.create_session().await
    }

    /// Lists them.
    pub fn list(&self) -> List<SessionInfo, SessionId> {
        List::new(&self.0, |agent, page| async move { agent.sessions(page).await })
    }

    /// Describes one.
    pub async fn get(&self, id: SessionId) -> Result<SessionInfo> {
        self.0.session(id).await
    }

    /// The one that was created or prompted last.
    pub async fn latest(&self) -> Result<Option<SessionInfo>> {
        self.0.latest_session().await
    }

    /// All of one's messages, oldest first, with whole tool results.
    pub async fn messages(&self, id: SessionId) -> Result<Vec<Message>> {
        self.0.messages(id).await
    }

    /// How full one's context is, for the primary model.
    pub async fn context(&self, id: SessionId) -> Result<ContextStatus> {
        self.0.context_status(id).await
    }

    /// Replaces one's older messages with a summary now, in what models are sent.
    pub async fn compact(&self, id: SessionId) -> Result<SnapshotInfo> {
        self.0.compact(id).await
    }

    /// Lists one's snapshots. The newest is in force.
    pub fn snapshots(&self, id: SessionId) -> List<SnapshotInfo, SnapshotId> {
        List::new(&self.0, move |agent, page| async move { agent.snapshots(id, page).await })
    }

    /// Puts an earlier snapshot back in force, with every message since it, or with `None` the whole history.
    pub async fn restore(&self, id: SessionId, snapshot: Option<SnapshotId>) -> Result<SnapshotInfo> {
        self.0.restore(id, snapshot).await
    }

    /// Branches one. The branch refers to the history that they share, and copies none of it.
    pub fn fork(&self, id: SessionId) -> Fork {
        Fork { agent: self.0.clone(), session: id, at: None, visible_only: false }
    }

    /// Removes, for good, all that was said and kept in one, also from its forks, with its children and its records of
    /// work. The evidence stays, and still verifies.
    pub async fn erase(&self, id: SessionId) -> Result<()> {
        self.0.erase(id).await?;
        #[cfg(feature = "memory")]
        self.1.library.discard_index().await?;
        Ok(())
    }
}

/// One caller's runs. Another caller's are not found.
pub struct Runs(pub(crate) Colossus);

impl Runs {
    /// Lists them.
    pub fn list(&self) -> List<RunInfo, RunId> {
        List::new(&self.0.agent, |agent, page| async move { agent.runs(page).await })
    }

    /// Describes one, however it ended.
    pub async fn get(&self, id: RunId) -> Result<RunInfo> {
        self.0.agent.run(id).await
    }

    /// One's effects and denials, in order, with how long each took and what each model call used.
    pub async fn timeline(&self, id: RunId) -> Result<Vec<crate::Step>> {
        self.0.agent.timeline(id).await
    }

    /// Cancels one, in whichever process, with its children, and returns it once it has stopped.
    pub async fn cancel(&self, id: RunId) -> Result<RunInfo> {
        self.0.agent.cancel(id).await
    }

    /// Sends a message into one, in whichever process, as [`Run::steer`] does.
    pub async fn steer(&self, id: RunId, message: impl Into<String>) -> Result<()> {
        self.0.agent.steer(id, message.into()).await
    }

    /// Continues a session's latest run: a parked one whose approvals have been answered, or one that failed or was
    /// interrupted, which gets its turns and its budget afresh. This process needs the run's model and tools.
    pub async fn resume(&self, id: RunId) -> Result<Run> {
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
pub struct Approvals(pub(crate) Agent);

impl Approvals {
    /// Lists those without an answer.
    pub fn list(&self) -> List<Approval, ApprovalId> {
        List::new(&self.0, |agent, page| async move { agent.approvals(page).await })
    }

    /// Answers one, for good. Nothing runs until [`Runs::resume`].
    pub async fn answer(&self, id: ApprovalId, answer: Answer) -> Result<Approval> {
        self.0.answer(id, answer).await
    }
}

/// One caller's effects that may or may not have happened. None is ever tried again.
pub struct Effects(pub(crate) Agent);

impl Effects {
    /// Lists those that nobody has settled.
    pub fn unknown(&self) -> List<UnknownEffect, EffectId> {
        List::new(&self.0, |agent, page| async move { agent.unknown_effects(page).await })
    }

    /// Records, for good, whether one happened. The session's model is told that, and `note`.
    pub async fn settle(&self, id: EffectId, happened: bool, note: impl Into<String>) -> Result<UnknownEffect> {
        self.0.settle(id, happened, note.into()).await
    }
}

/// Where and how to branch a session. Await it to get the branch.
#[must_use = "await it"]
pub struct Fork {
    agent: Agent,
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
        Box::pin(async move { self.agent.fork(self.session, self.at, self.visible_only).await })
    }
}
