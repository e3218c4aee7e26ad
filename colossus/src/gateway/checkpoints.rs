//! Saves the workspace before and after a run's commands, so that the run can be undone.
//!
//! Commands that follow each other share the two checkpoints, which keeps their cost at two scans
//! of the workspace.

use super::EffectContext;
use crate::contracts::{Event, Result, RunEvent};
use crate::ports::Checkpoint;

/// Where a run stands with its checkpoints.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum CheckpointState {
    /// The next command needs a checkpoint.
    #[default]
    Closed,
    /// Commands have run since the last checkpoint.
    Open,
    /// No checkpoint can be made.
    Unavailable,
}

impl EffectContext {
    /// Saves the workspace before a command's intent, unless it was saved for an earlier command.
    /// If that fails, the command does not run.
    pub(super) async fn checkpoint_before_command(&self) -> Result<()> {
        let mut state = self.checkpoint.lock().await;
        if *state != CheckpointState::Closed {
            return Ok(());
        }
        *state = match self.save_workspace().await? {
            Checkpoint::Saved(checkpoint) => {
                self.record(&Event::CommandsBegan { checkpoint });
                CheckpointState::Open
            }
            Checkpoint::Off => CheckpointState::Unavailable,
            Checkpoint::TooLarge(limit) => {
                let notice =
                    format!("Undo does not cover this run's commands: the workspace has {limit}");
                self.emit(|| RunEvent::Notice(notice));
                CheckpointState::Unavailable
            }
        };
        Ok(())
    }

    /// Saves the workspace as commands have left it, if any have run. Call it before a file tool's
    /// change, before a person is asked, and when the run stops.
    pub(crate) async fn checkpoint_after_commands(&self) {
        let mut state = self.checkpoint.lock().await;
        if *state != CheckpointState::Open {
            return;
        }
        // If this fails, an undo compares the earlier checkpoint with the files as they are by
        // then, as it does after a crash.
        if let Ok(Checkpoint::Saved(checkpoint)) = self.save_workspace().await {
            self.record(&Event::CommandsEnded { checkpoint });
        }
        *state = CheckpointState::Closed;
    }

    async fn save_workspace(&self) -> Result<Checkpoint> {
        match (&self.gateway.undo_store, self.run.and(self.session)) {
            (Some(store), Some(session)) => store.checkpoint(self.caller.id(), session).await,
            _ => Ok(Checkpoint::Off),
        }
    }
}
