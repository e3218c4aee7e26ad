//! The operation that takes back what a run did to files.

use colossus_core::contracts::{Result, RunId, Undone};

use crate::adapters::plan_undo;
use crate::call::{Local, operations};

operations!(
    /// Puts back the files that a run's file tools and commands changed.
    #[operation("runs.undo", Owner, Administer)]
    async fn undo(local: &Local, id: RunId) -> Result<Undone> {
        let (boundary, copies) = local.setup.files_of(local.agent.caller.id()).await?;
        local
            .agent
            .control()
            .undo(id, |session, run, changes| {
                plan_undo(boundary.clone(), copies.clone(), session, run, changes)
            })
            .await
    }
);
