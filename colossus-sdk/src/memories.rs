use std::path::PathBuf;

use colossus_core::agent::{Agent, Page};
use serde::Serialize;

use crate::{Colossus, ErrorKind, List, MemoryId, MemoryInfo, MemoryScope, Result, Scope, SessionId};

/// One caller's memories: of a session, of the workspace, and global. Another caller's are not found.
#[derive(Clone, Debug)]
pub struct Memories(pub(crate) Colossus);

/// An index of memories, once it has caught up with its journal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct IndexStatus {
    /// `Workspace`, whose index also has the sessions' memories, or `Global`.
    pub scope: MemoryScope,
    /// Its folder, unless it is kept in memory.
    pub path: Option<PathBuf>,
    /// How many active memories it has, of all callers.
    pub memories: u64,
}

impl Memories {
    /// Adds one for all of the caller's sessions in this workspace. Its text is at most 8 KiB.
    pub async fn create(&self, text: &str) -> Result<MemoryInfo> {
        self.0.agent.create_memory(MemoryScope::Workspace, None, text).await
    }

    /// Adds one for one session.
    pub async fn create_in_session(&self, session: SessionId, text: &str) -> Result<MemoryInfo> {
        self.0.agent.create_memory(MemoryScope::Session, Some(session), text).await
    }

    /// Adds one for all of the caller's workspaces. That needs a handle which uses the home.
    pub async fn create_global(&self, text: &str) -> Result<MemoryInfo> {
        let homeless = || {
            crate::config::invalid("global memories are kept in the home, which this handle does not use")
                .with_remedy("keep the state there, or open with discovery")
        };
        self.0
            .setup
            .library
            .global(&self.0.agent, true)
            .await?
            .ok_or_else(homeless)?
            .create_memory(MemoryScope::Global, None, text)
            .await
    }

    /// Lists those of every scope and status.
    pub fn list(&self) -> List<MemoryInfo, MemoryId> {
        let library = self.0.setup.library.clone();
        List::new(&self.0.agent, async move |agent, page: Page| {
            let mut all = Vec::<MemoryInfo>::new();
            for (_, agent, _) in library.shelves(&agent).await? {
                all.extend(agent.all(None, page.clone()).await?);
            }
            all.sort_by_key(|memory| std::cmp::Reverse(memory.id));
            all.truncate(page.limit);
            Ok(all)
        })
    }

    /// Describes one.
    pub async fn get(&self, id: MemoryId) -> Result<MemoryInfo> {
        self.keeper(id).await?.get(&id).await
    }

    /// The active ones that match best, at most 1,000: of the workspace, global, and of `session`.
    pub async fn search(&self, query: &str, session: Option<SessionId>, limit: usize) -> Result<Vec<MemoryInfo>> {
        self.0.caller().require(Scope::RunsRead)?;
        self.0.setup.library.search(&self.0.agent, session, query, limit).await
    }

    /// Puts a new one in an active one's place, and returns the new one.
    pub async fn supersede(&self, id: MemoryId, text: &str) -> Result<MemoryInfo> {
        self.keeper(id).await?.supersede(&id, text).await
    }

    /// Keeps an active one from being recalled.
    pub async fn archive(&self, id: MemoryId) -> Result<MemoryInfo> {
        self.keeper(id).await?.archive(&id).await
    }

    /// Catches the indexes up, and describes them. Only the handle that opened the workspace can.
    pub async fn index_status(&self) -> Result<Vec<IndexStatus>> {
        self.indexes(false).await
    }

    /// The same, after throwing them away.
    pub async fn rebuild_index(&self) -> Result<Vec<IndexStatus>> {
        self.indexes(true).await
    }

    async fn indexes(&self, afresh: bool) -> Result<Vec<IndexStatus>> {
        let (library, mut all) = (&self.0.setup.library, Vec::new());
        self.0.require_owner().and_then(|()| library.require_index())?;
        for (scope, agent, index) in library.shelves(&self.0.agent).await? {
            let is_secret = agent.runtime.journal.is_encrypted();
            let read = agent.runtime.journal.read(move |view| {
                afresh.then(|| index.discard()).transpose().and_then(|_| index.status(view, is_secret))
            });
            let (path, memories) = read.await?;
            all.push(IndexStatus { scope, path, memories });
        }
        Ok(all)
    }

    /// The caller in the journal that has this memory.
    async fn keeper(&self, id: MemoryId) -> Result<Agent> {
        let (agent, actor) = (&self.0.agent, self.0.caller().id().to_owned());
        let is_local = agent.runtime.journal.read(move |view| {
            Ok(view.held::<MemoryInfo>(&actor, &id).err().is_none_or(|error| error.kind() != ErrorKind::NotFound))
        });
        Ok(if is_local.await? { None } else { self.0.setup.library.global(agent, false).await? }
            .unwrap_or_else(|| agent.clone()))
    }
}
