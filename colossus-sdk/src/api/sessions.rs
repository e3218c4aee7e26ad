//! The handle for a caller's sessions.

use std::collections::BTreeMap;
use std::pin::Pin;

use colossus_core::contracts::{
    ChatMessage, ContextStatus, Message, Result, RunId, SessionId, SessionInfo, SnapshotId,
    SnapshotInfo,
};

use super::list::{Filter, List};
use crate::call::Target;
use crate::ops;

/// Lists, reads, forks and erases one caller's sessions. A session is one conversation.
///
/// A method that takes an id fails with `NotFound` if the session does not exist or is another
/// caller's.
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
pub struct Sessions(pub(crate) Target);

impl Sessions {
    /// Prepares a session. Await it to create it. A run that names no session creates its own.
    pub fn create(&self) -> SessionBuilder {
        SessionBuilder {
            target: self.0.clone(),
            title: None,
            metadata: BTreeMap::new(),
            history: Vec::new(),
        }
    }

    /// Gives a session another title, of up to 1 KiB. A run may be going on in it.
    pub async fn rename(&self, id: SessionId, title: impl Into<String>) -> Result<SessionInfo> {
        ops::sessions::rename(&self.0, id, title.into()).await
    }

    /// Sets one entry of a session's metadata or, with `None`, removes it.
    pub async fn set_metadata(
        &self,
        id: SessionId,
        key: &str,
        value: Option<&str>,
    ) -> Result<SessionInfo> {
        let entries = BTreeMap::from([(key.into(), value.map(Into::into))]);
        ops::sessions::set_metadata(&self.0, id, entries).await
    }

    /// Lists the caller's sessions, newest first.
    pub fn list(&self) -> List<SessionInfo, SessionId> {
        List::filtered(
            &self.0,
            |record| record.id,
            move |target, limit, before, filter: Filter| async move {
                ops::sessions::list(&target, limit, before, filter.search, filter.metadata).await
            },
        )
    }

    /// Describes the session with this id.
    pub async fn get(&self, id: SessionId) -> Result<SessionInfo> {
        ops::sessions::show(&self.0, id).await
    }

    /// Describes the session that was created or prompted last, or returns `None` if the caller has
    /// no session.
    pub async fn latest(&self) -> Result<Option<SessionInfo>> {
        ops::sessions::latest(&self.0).await
    }

    /// Reads all of a session's messages, oldest first, with whole tool results.
    pub async fn messages(&self, id: SessionId) -> Result<Vec<Message>> {
        ops::sessions::messages(&self.0, id).await
    }

    /// Lists the ids of the runs in a session's history, newest first. For a fork, that includes
    /// the runs from before it was forked.
    pub async fn run_ids(&self, id: SessionId) -> Result<Vec<RunId>> {
        ops::sessions::run_ids(&self.0, id).await
    }

    /// Reports how much of the primary model's context window a session fills.
    pub async fn context(&self, id: SessionId) -> Result<ContextStatus> {
        ops::context::status(&self.0, id).await
    }

    /// Summarizes a session's older messages now, and returns the snapshot that holds the summary.
    /// Models are then sent the summary in place of those messages.
    pub async fn compact(&self, id: SessionId) -> Result<SnapshotInfo> {
        ops::context::compact(&self.0, id).await
    }

    /// Lists a session's snapshots, newest first. The newest is the one in force.
    pub fn snapshots(&self, id: SessionId) -> List<SnapshotInfo, SnapshotId> {
        List::new(
            &self.0,
            |record| record.id,
            move |target, limit, before| async move {
                ops::context::list(&target, id, limit, before).await
            },
        )
    }

    /// Puts an earlier snapshot of a session back in force, so that models are sent it and every
    /// message since. With `None`, they are sent the whole history.
    pub async fn restore(
        &self,
        id: SessionId,
        snapshot: Option<SnapshotId>,
    ) -> Result<SnapshotInfo> {
        ops::context::restore(&self.0, id, snapshot).await
    }

    /// Prepares a branch of a session. Await it to create the branch, which refers to the shared
    /// history and copies none of it.
    pub fn fork(&self, id: SessionId) -> Fork {
        Fork {
            target: self.0.clone(),
            session: id,
            at: None,
            visible_only: false,
        }
    }

    /// Removes, for good, all that was said and kept in a session, with its child agents' sessions
    /// and its records of work. The journal's evidence stays, and still verifies.
    ///
    /// It fails with `Conflict` while the session has forks, because they share its history.
    pub async fn erase(&self, id: SessionId) -> Result<()> {
        ops::sessions::erase(&self.0, id).await.map(drop)
    }
}

#[cfg(feature = "session-search")]
impl List<SessionInfo, SessionId> {
    /// Keeps only the sessions that have all of these words, in their title or in what the user and
    /// the assistant have said. Case, accents and English word endings do not count.
    pub fn search(mut self, words: impl Into<String>) -> Self {
        self.filter.search = Some(words.into());
        self
    }

    /// Keeps only the sessions whose metadata has this entry.
    pub fn matching(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.filter.metadata.insert(key.into(), value.into());
        self
    }
}

/// What a new session begins with, from [`Sessions::create`]. Await it to create the session.
#[must_use = "await it"]
#[derive(Clone, Debug)]
pub struct SessionBuilder {
    target: Target,
    title: Option<String>,
    metadata: BTreeMap<String, String>,
    history: Vec<ChatMessage>,
}

impl SessionBuilder {
    /// Sets its title, of up to 1 KiB.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// Adds an entry to its metadata, which no model sees. There may be 64, with keys of up to 128
    /// bytes and values of up to 4 KiB.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Begins it with messages from elsewhere, oldest first. No model is called, and nothing is
    /// charged. Creating it fails with `InvalidInput` if a call has no result, or a result no call.
    pub fn history(mut self, messages: impl IntoIterator<Item = ChatMessage>) -> Self {
        self.history.extend(messages);
        self
    }
}

impl IntoFuture for SessionBuilder {
    type Output = Result<SessionInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            ops::sessions::create(&self.target, self.title, self.metadata, self.history).await
        })
    }
}

/// The choices for branching a session, from [`Sessions::fork`]. Await it to create the branch.
#[must_use = "await it"]
#[derive(Clone, Debug)]
pub struct Fork {
    target: Target,
    session: SessionId,
    at: Option<RunId>,
    visible_only: bool,
}

impl Fork {
    /// Branches at the end of this run, instead of the last one that has ended.
    pub fn at(self, run: RunId) -> Self {
        Self {
            at: Some(run),
            ..self
        }
    }

    /// Keeps only what the user and the assistant said, without tool calls and their results.
    pub fn visible_only(self) -> Self {
        Self {
            visible_only: true,
            ..self
        }
    }
}

impl IntoFuture for Fork {
    type Output = Result<SessionInfo>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let target = &self.target;
            ops::sessions::fork(target, self.session, self.at, self.visible_only).await
        })
    }
}
