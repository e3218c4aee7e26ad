//! The whole journal, for whoever operates or audits it.

use std::path::Path;

use colossus_core::journal::Journal;

use crate::adapters::export::Exporter;
use crate::adapters::{self, blocking};
use crate::{
    AnchorStatus, AuditRecord, Colossus, Error, ErrorKind, ExportStatus, Open, Result, Scope, Simulation, Verification,
};

/// The evidence of every caller of a store. A [`for_caller`](crate::Colossus::for_caller) handle is refused it.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// let found = colossus.audit().verify().await?.into_result()?;
/// println!("{} records, head {}", found.event_count, found.head_hash);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Audit(pub(crate) Colossus);

impl Audit {
    fn journal(&self) -> Result<&Journal> {
        self.0.agent.whole_journal().map(|journal| &**journal)
    }

    fn journal_to_change(&self) -> Result<&Journal> {
        self.0.caller().require(Scope::RunsControl).and_then(|()| self.journal())
    }

    /// Checks every record against its hashes, its signature and its place in the chain, and the chain against the
    /// anchor. Its memory does not grow with the journal.
    pub async fn verify(&self) -> Result<Verification> {
        self.verify_with(|_, _| {}).await
    }

    /// The same. `progress` is told, on another thread, how many records are done and of how many.
    pub async fn verify_with(&self, progress: impl FnMut(u64, u64) + Send + 'static) -> Result<Verification> {
        self.journal()?.read(|view| view.verify(progress)).await
    }

    /// Up to `limit` records, oldest first, from the sequence `from`. The first is 1.
    pub async fn records(&self, from: u64, limit: usize) -> Result<Vec<AuditRecord>> {
        self.journal()?.read(move |view| view.evidence(from, limit)).await
    }

    /// How the journal stands to its anchor.
    pub async fn anchor_status(&self) -> Result<AnchorStatus> {
        self.journal()?.read(|view| view.anchor_status()).await
    }

    /// Accepts a journal that is whole but disagrees with its anchor, as a restored backup does, and records that.
    /// Effects that it has forgotten may then be repeated.
    pub async fn accept_anchor(&self) -> Result<AnchorStatus> {
        self.journal_to_change()?;
        self.0.agent.reanchor().await?;
        self.anchor_status().await
    }

    /// How far `audit.exporter` has got.
    pub async fn exporter_status(&self) -> Result<ExportStatus> {
        self.journal()?.export_status(Exporter::of(&self.0.setup).map(|exporter| exporter.destination())).await
    }

    /// Delivers the records that `audit.exporter` has not yet had. After a failure or a crash, call it again.
    pub async fn drain(&self) -> Result<ExportStatus> {
        let (journal, setup) = (self.journal_to_change()?, &self.0.setup);
        if let Some(exporter) = Exporter::of(setup) {
            let (mut delivered, until) = (0, journal.read(|view| view.event_count()).await?);
            while let Some(batch) = journal.next_export(exporter.destination(), delivered, until).await? {
                delivered = batch.last;
                exporter.deliver(setup, batch).await?;
            }
        }
        self.exporter_status().await
    }

    /// Lists the past effects that `other`'s access rules, sandbox and policy would have decided differently. It is not
    /// opened, and no tool or model is called.
    pub async fn simulate(&self, other: Open) -> Result<Simulation> {
        self.0.agent.simulate(&blocking(|| crate::compose::compose(other)).await?.gateway).await
    }

    /// Copies the state, as it is at one instant, to a new state file while runs go on. Returns its number of records.
    pub async fn backup(&self, path: impl AsRef<Path>) -> Result<u64> {
        let path = path.as_ref().to_owned();
        let copy = move |view: &colossus_core::journal::View<'_>| {
            let failed = |cause| {
                Error::new(ErrorKind::Storage, format!("cannot write the backup {}", path.display()))
                    .with_source(cause)
                    .with_remedy("name a new file in a folder that exists")
            };
            let path = std::path::absolute(&path).map_err(failed)?;
            if path.symlink_metadata().is_ok() {
                return Err(failed(std::io::ErrorKind::AlreadyExists.into()));
            }
            let partial =
                tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).map_err(failed)?.into_temp_path();
            let count = view.copy_to(&*adapters::file_store(&partial, crate::config::Sharing::Exclusive, false)?)?;
            partial.persist_noclobber(&path).map_err(|refused| failed(refused.error))?;
            crate::home::sync_parent(&path).map_err(failed).map(|()| count)
        };
        self.journal()?.read(copy).await
    }

    /// Copies the state, with its chain intact, into the empty store that `other` would open, such as a PostgreSQL
    /// schema. No run may be going on. Returns the verification of the copy.
    pub async fn copy_to(&self, other: Open) -> Result<Verification> {
        let refuse = |cause: &str, remedy: &str| Err(Error::new(ErrorKind::Conflict, cause).with_remedy(remedy));
        if self.0.agent.open_runs().await?.0 > 0 {
            return refuse("runs are going on, which the copy would repeat", "stop them, and every worker");
        }
        self.verify().await?.into_result()?;
        let target = blocking(|| crate::compose::compose(other)?.open_store(false)).await?;
        let copy = move |view: &colossus_core::journal::View<'_>| {
            if !target.snapshot()?.scan(&[][..]..=&[0xff][..], crate::ports::Order::Ascending, 1)?.is_empty() {
                return refuse(
                    "the store to copy into is not empty",
                    "name a new schema or file; if an earlier copy was cut short, drop that",
                );
            }
            view.copy_to(&*target).and_then(|_| view.verify_copy(&*target))
        };
        self.journal()?.read(copy).await
    }

    /// Derives every index again from the records, which must be whole, and then verifies the journal.
    pub async fn rebuild_indexes(&self) -> Result<Verification> {
        self.journal_to_change()?.rebuild_indexes().await
    }
}
