//! The operation that takes back what a run did to files.

use colossus_core::contracts::{Result, RunId, Undone};

use crate::adapters::plan_undo;
use crate::call::{Local, operations};

operations!(
    /// Puts back the files that a run's file tools and commands changed, and stops its background
    /// commands.
    #[operation("runs.undo", Owner, Administer)]
    async fn undo(local: &Local, id: RunId) -> Result<Undone> {
        let (boundary, copies) = local.setup.files_of(local.agent.caller.id()).await?;
        let plan = |session, run, changes| {
            plan_undo(boundary.clone(), copies.clone(), session, run, changes)
        };
        #[cfg_attr(not(feature = "shell"), expect(unused_mut))]
        let mut undone = local.agent.control().undo(id, plan).await?;
        // This comes last, so that an undo which is refused stops nothing.
        #[cfg(feature = "shell")]
        for stopped in local
            .setup
            .runner
            .background
            .stop_all(local.agent.caller.id(), |command| {
                command.run_id == Some(id)
            })
            .await
        {
            undone.stopped_commands.push(stopped.command);
        }
        Ok(undone)
    }
);
