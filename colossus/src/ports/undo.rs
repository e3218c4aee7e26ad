//! The storage for the copies of files that an undo needs.

use async_trait::async_trait;

use crate::contracts::{Result, SessionId};

/// Keeps the copies of files that an undo needs and that do not belong in the journal.
///
/// Each method takes the id of the caller whose session it is.
#[async_trait]
pub trait UndoStore: Send + Sync + 'static {
    /// Saves the workspace's files as they are now, for as long as this session may need them.
    async fn checkpoint(&self, caller: &str, session: SessionId) -> Result<Checkpoint>;

    /// Keeps one file's content under its SHA-256, and blocks meanwhile. Returns false for a file
    /// that is never copied.
    fn keep(&self, caller: &str, session: SessionId, path: &str, content: &[u8]) -> Result<bool>;

    /// Removes all that is kept only for this session.
    async fn forget(&self, caller: &str, session: SessionId) -> Result<()>;
}

/// What came of saving the workspace.
pub enum Checkpoint {
    /// The workspace was saved, and the store finds it again by this id.
    Saved(String),
    /// Checkpoints are turned off.
    Off,
    /// The workspace was not saved, because it is over this limit.
    TooLarge(&'static str),
}
