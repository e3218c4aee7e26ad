//! The handle for memories.

use colossus_core::contracts::{MemoryId, MemoryInfo, MemoryScope, Result, SessionId};

use super::list::List;
use crate::call::Target;
use crate::ops;
use crate::ops::memories::IndexStatus;

/// Adds, searches and retires one caller's memories. A memory belongs to a session or to the
/// workspace, or is global.
///
/// A method that takes an id fails with `NotFound` if the memory does not exist or is another
/// caller's.
#[derive(Clone, Debug)]
pub struct Memories(pub(crate) Target);

impl Memories {
    /// Adds a memory for all of the caller's sessions in this workspace. It fails if `text` is over
    /// 8 KiB.
    pub async fn create(&self, text: &str) -> Result<MemoryInfo> {
        ops::memories::create(&self.0, text.into(), None, None).await
    }

    /// Adds a memory for one session alone.
    pub async fn create_in_session(&self, session: SessionId, text: &str) -> Result<MemoryInfo> {
        ops::memories::create(&self.0, text.into(), None, Some(session)).await
    }

    /// Adds a memory for all of the caller's workspaces that have the same storage keys as this
    /// one, or that likewise have none. It fails unless the handle uses the home.
    pub async fn create_global(&self, text: &str) -> Result<MemoryInfo> {
        ops::memories::create(&self.0, text.into(), Some(MemoryScope::Global), None).await
    }

    /// Lists the caller's memories of every scope and status, newest first.
    pub fn list(&self) -> List<MemoryInfo, MemoryId> {
        List::new(
            &self.0,
            |record| record.id,
            move |target, limit, before| async move {
                ops::memories::list(&target, limit, before).await
            },
        )
    }

    /// Describes the memory with this id.
    pub async fn get(&self, id: MemoryId) -> Result<MemoryInfo> {
        ops::memories::show(&self.0, id).await
    }

    /// Finds the active memories that match `query` best, among the global ones, the workspace's
    /// and those of `session`. It returns at most `limit`, and never more than 1,000.
    pub async fn search(
        &self,
        query: &str,
        session: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<MemoryInfo>> {
        ops::memories::search(&self.0, query.into(), session, Some(limit)).await
    }

    /// Replaces an active memory with a new one, and returns the new one.
    pub async fn supersede(&self, id: MemoryId, text: &str) -> Result<MemoryInfo> {
        ops::memories::supersede(&self.0, id, text.into()).await
    }

    /// Archives an active memory, so that it is no longer recalled.
    pub async fn archive(&self, id: MemoryId) -> Result<MemoryInfo> {
        ops::memories::archive(&self.0, id).await
    }

    /// Removes a memory's text for good. One that it superseded stays until that is erased too.
    pub async fn erase(&self, id: MemoryId) -> Result<()> {
        ops::memories::erase(&self.0, id).await
    }

    /// Brings the search indexes up to date, and describes them. Only the handle that opened the
    /// workspace may call it.
    pub async fn index_status(&self) -> Result<Vec<IndexStatus>> {
        ops::memories::index_status(&self.0).await
    }

    /// Throws the search indexes away, builds them again, and describes them. Only the handle that
    /// opened the workspace may call it.
    pub async fn rebuild_index(&self) -> Result<Vec<IndexStatus>> {
        ops::memories::rebuild_index(&self.0).await
    }
}
