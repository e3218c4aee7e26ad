//! Operations on the whole journal.

use colossus_core::contracts::{
    AnchorStatus, AuditRecord, ExportStatus, Result, Scope, Verification,
};
use colossus_core::journal::Journal;

use crate::adapters::export::Exporter;
use crate::call::{Local, operations};

operations!(
    /// Checks every record against its hashes, its signature and its place in the chain.
    #[operation("audit.verify", Owner, Read)]
    async fn verify(local: &Local) -> Result<Verification> {
        verify_with(local, |_, _| {}).await
    }

    /// Lists records of evidence, oldest first.
    #[operation("audit.show", Owner, Read)]
    async fn records(
        local: &Local,
        /// The sequence to begin at. The default is 1, the first.
        from: Option<u64>,
        /// The most to return. The default is 100.
        limit: Option<usize>,
    ) -> Result<Vec<AuditRecord>> {
        let from = from.unwrap_or(1);
        let limit = limit.unwrap_or(100);
        journal(local)?
            .read(move |view| view.evidence(from, limit))
            .await
    }

    /// Compares the journal with its anchor.
    #[operation("audit.anchor-status", Owner, Read)]
    async fn anchor_status(local: &Local) -> Result<AnchorStatus> {
        journal(local)?.read(|view| view.anchor_status()).await
    }

    /// Accepts a journal that is whole but disagrees with its anchor, as a restored backup does.
    #[operation("audit.anchor-accept", Owner, Write)]
    async fn accept_anchor(local: &Local) -> Result<AnchorStatus> {
        journal_to_change(local)?;
        local.agent.control().reanchor().await?;
        Self::anchor_status(local).await
    }

    /// Says how far `audit.exporter` has got.
    #[operation("audit.exporter-status", Owner, Read)]
    async fn exporter_status(local: &Local) -> Result<ExportStatus> {
        let destination = exporter(local).map(|exporter| exporter.destination());
        journal(local)?.export_status(destination).await
    }

    /// Delivers the records that `audit.exporter` has not yet had.
    #[operation("audit.exporter-drain", Owner, Write)]
    async fn drain(local: &Local) -> Result<ExportStatus> {
        let journal = journal_to_change(local)?;
        if let Some(exporter) = exporter(local) {
            let settings = &local.setup.config.0.audit.exporter;
            let last = journal.read(|view| view.event_count()).await?;
            let mut delivered = 0;
            while let Some(batch) = journal
                .next_export(exporter.destination(), delivered, last)
                .await?
            {
                delivered = batch.last;
                exporter
                    .deliver(settings, &local.setup.connector, batch)
                    .await?;
            }
        }
        Self::exporter_status(local).await
    }

    /// Derives every index again from the records, and then verifies the journal.
    #[operation("state.rebuild-indexes", Owner, Write)]
    async fn rebuild_indexes(local: &Local) -> Result<Verification> {
        journal_to_change(local)?.rebuild_indexes().await
    }
);

/// Verifies the journal. `progress` is told how many records are done, and of how many.
pub(crate) async fn verify_with(
    local: &Local,
    progress: impl FnMut(u64, u64) + Send + 'static,
) -> Result<Verification> {
    journal(local)?.read(|view| view.verify(progress)).await
}

/// The whole journal, if the caller may read it.
pub(crate) fn journal(local: &Local) -> Result<&Journal> {
    local.agent.whole_journal().map(|journal| &**journal)
}

/// The whole journal, if the caller may change it.
pub(super) fn journal_to_change(local: &Local) -> Result<&Journal> {
    local.agent.caller.require(Scope::RunsControl)?;
    journal(local)
}

fn exporter(local: &Local) -> Option<Exporter> {
    Exporter::of(&local.setup.config.0.audit.exporter, &local.setup.workspace)
}
