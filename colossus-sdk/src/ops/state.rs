//! Operations that make the stored state smaller.

use colossus_core::contracts::{Pruned, Reclaimed, Result, Timestamp};

use super::audit::journal_to_change;
use crate::call::{Local, operations};

operations!(
    /// Erases, for good, every caller's conversations that have not been used since a time.
    #[operation("state.prune", Owner, Write)]
    async fn prune(
        local: &Local,
        /// A conversation whose last record was made before this time is old enough.
        before: Timestamp,
        /// Only count them.
        #[serde(default)]
        dry_run: bool,
    ) -> Result<Pruned> {
        let journal = journal_to_change(local)?;
        let pruning = local.agent.control().begin_pruning(before).await?;
        let mut pruned = Pruned::default();
        for session in pruning.old_sessions().await? {
            let is_erased = if dry_run {
                pruning.can_erase(&session).await?
            } else {
                pruning.erase(&session).await?
            };
            if !is_erased {
                pruned.kept += 1;
                continue;
            }
            pruned.erased += 1;
            if !dry_run {
                local
                    .setup
                    .stop_background(&session.actor, Some(session.id))
                    .await;
            }
        }
        local.setup.purge_erased(journal).await?;
        Ok(pruned)
    }

    /// Gives back the space that the store does not need.
    #[operation("state.compact", Owner, Write)]
    async fn compact(local: &Local) -> Result<Reclaimed> {
        journal_to_change(local)?.compact().await
    }
);
