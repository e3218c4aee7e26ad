//! Operations on what a model is sent of a session's history.

use crate::call::{Local, operations};
use colossus_core::contracts::{ContextStatus, Result, SessionId, SnapshotId, SnapshotInfo};

operations!(
    /// Says how full a session's context is, for the primary model.
    #[operation("context.status", Application, Read)]
    async fn status(local: &Local, id: SessionId) -> Result<ContextStatus> {
        local.agent.control().context_status(id).await
    }

    /// Lists a session's snapshots. The first is in force.
    #[operation("context.list", Application, Read)]
    async fn list(
        local: &Local,
        id: SessionId,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<SnapshotId>,
    ) -> Result<Vec<SnapshotInfo>> {
        local
            .agent
            .records()
            .snapshots(id, local.page(limit, before)?)
            .await
    }

    /// Replaces a session's older messages with a summary, in what models are sent.
    #[operation("context.compact", Application, Act)]
    async fn compact(local: &Local, id: SessionId) -> Result<SnapshotInfo> {
        local.agent.control().compact(id).await
    }

    /// Puts an earlier snapshot of a session back in force.
    #[operation("context.restore", Owner, Write)]
    async fn restore(
        local: &Local,
        id: SessionId,
        /// Without one, the whole history is put back.
        snapshot_id: Option<SnapshotId>,
    ) -> Result<SnapshotInfo> {
        local.agent.control().restore(id, snapshot_id).await
    }
);
