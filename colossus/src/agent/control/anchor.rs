//! Accepts a journal that was restored from a backup.

use super::handle::Control;
use crate::agent::state::call_stream;
use crate::contracts::{Event, Result, Scope};
use crate::journal::Position;

impl Control {
    /// Accepts a journal that does not agree with its anchor, and records that this was done.
    pub async fn reanchor(&self) -> Result<()> {
        self.caller().require(Scope::RunsControl)?;
        self.caller().require(Scope::AuditRead)?;
        let sequence = self.runtime().journal.forgive_anchor().await?.sequence;
        let position = Position::new_stream(call_stream());
        let events = [Event::Reanchored { sequence }];
        self.records()
            .append(position, None, events, Vec::new())
            .await?;
        // Nothing was recovered while the journal counted as damaged.
        self.runtime().leases.recover().await
    }
}
