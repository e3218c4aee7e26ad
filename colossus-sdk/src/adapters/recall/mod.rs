//! A caller's memories: those in the workspace's journal, and the global ones in the home, each with its index.

mod index;
mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use colossus_core::agent::{Agent, Recall};
use colossus_core::journal::Journal;

use super::blocking;
use super::recall::index::Index;
use crate::config::MemorySettings;
use crate::config::Sharing;
use crate::ports::async_trait;
use crate::{Error, MemoryInfo, MemoryScope, Result, SessionId};

pub(crate) struct Library {
    settings: MemorySettings,
    read_only: bool,
    local: Arc<Index>,
    global: Option<Global>,
    /// The workspace's keys, for the global journal.
    #[cfg(feature = "keys")]
    pub keys: std::sync::OnceLock<super::keys::Keyed>,
}

struct Global {
    path: PathBuf,
    journal: tokio::sync::OnceCell<Arc<Journal>>,
    index: Arc<Index>,
}

impl Library {
    /// `state` is the workspace's state file, and `global` the caller's in the home. Nothing is opened yet.
    pub fn new(settings: MemorySettings, state: Option<&Path>, global: Option<PathBuf>, read_only: bool) -> Self {
        let index = |state: Option<&Path>| Arc::new(Index::new(state.map(super::index_folder), read_only));
        let global = global.map(|path| Global { index: index(Some(&path)), path, journal: Default::default() });
        Self {
            settings,
            read_only,
            local: index(state),
            global,
            #[cfg(feature = "keys")]
            keys: Default::default(),
        }
    }

    /// The caller in its global journal, unless there is none and none is to be created.
    pub async fn global(&self, agent: &Agent, create: bool) -> Result<Option<Agent>> {
        let Some(Global { path, journal, .. }) = &self.global else { return Ok(None) };
        let (sought, read_only) = (path.clone(), self.read_only);
        if !create && !journal.initialized() && !blocking(move || Ok(sought.exists())).await? {
            return Ok(None);
        }
        let open = async || {
            #[cfg(feature = "keys")]
            let protection = self.keys.get().map(|keys| keys.anchored_at(path.with_added_extension("anchor")));
            #[cfg(not(feature = "keys"))]
            let protection = None;
            let file = path.clone();
            Journal::open(
                blocking(move || super::file_store(&file, Sharing::Shared, read_only)).await?,
                protection,
                false,
            )
            .await
            .map_err(|error| {
                Error::new(
                    error.kind(),
                    format!("the global memories in {} cannot be opened: {}", path.display(), error.message()),
                )
                .with_remedy("use the storage.keys of the workspace that first stored one")
            })
        };
        Ok(Some(agent.on(journal.get_or_try_init(open).await?.clone())))
    }

    /// The caller in each of its journals, with the index of that.
    pub async fn shelves(&self, agent: &Agent) -> Result<Vec<(MemoryScope, Agent, Arc<Index>)>> {
        let global = self
            .global(agent, false)
            .await?
            .zip(self.global.as_ref())
            .map(|(agent, global)| (MemoryScope::Global, agent, global.index.clone()));
        Ok([(MemoryScope::Workspace, agent.clone(), self.local.clone())].into_iter().chain(global).collect())
    }

    pub fn require_index(&self) -> Result<()> {
        self.settings.index_enabled.then_some(()).ok_or_else(|| {
            crate::config::invalid("memories are not indexed").with_remedy("set memory.indexEnabled to true")
        })
    }

    /// The active memories that match best, of the workspace, of all workspaces and of `session`.
    pub async fn search(
        &self,
        agent: &Agent,
        session: Option<SessionId>,
        query: &str,
        limit: usize,
    ) -> Result<Vec<MemoryInfo>> {
        self.require_index()?;
        search_in(self.shelves(agent).await?, session, query, limit).await
    }

    /// Removes the words of memories that have been erased.
    pub async fn discard_index(&self) -> Result<()> {
        let index = self.local.clone();
        blocking(move || index.discard()).await
    }
}

async fn search_in(
    shelves: Vec<(MemoryScope, Agent, Arc<Index>)>,
    session: Option<SessionId>,
    query: &str,
    limit: usize,
) -> Result<Vec<MemoryInfo>> {
    let (mut found, query) = (Vec::new(), &query[..query.floor_char_boundary(4096)]);
    for (_, Agent { runtime, caller, .. }, index) in shelves {
        let (query, is_secret) = (query.to_owned(), runtime.journal.is_encrypted());
        found.extend(
            runtime
                .journal
                .read(move |view| index.search(view, is_secret, (caller.id(), session), &query, limit))
                .await?,
        );
    }
    found.sort_by(|one, other| other.0.total_cmp(&one.0));
    Ok(found.into_iter().take(limit).map(|(_, memory)| memory).collect())
}

#[async_trait]
impl Recall for Library {
    async fn recall(
        &self,
        agent: &Agent,
        session: SessionId,
        prompt: &str,
        warn: &(dyn Fn(Error) + Sync),
    ) -> Vec<MemoryInfo> {
        if !self.settings.index_enabled || self.settings.retrieval_limit == 0 {
            return Vec::new();
        }
        let shelves = self
            .shelves(agent)
            .await
            .map_err(warn)
            .unwrap_or_else(|()| vec![(MemoryScope::Workspace, agent.clone(), self.local.clone())]);
        search_in(shelves, Some(session), prompt, self.settings.retrieval_limit).await.map_err(warn).unwrap_or_default()
    }
}
