//! Opens the store and the journal of what has been composed.

use std::sync::Arc;

use colossus_core::agent::{Agent, Runtime};
use colossus_core::journal::Journal;

use crate::adapters::{self, blocking};
use crate::config::{StartupVerification, StorageAdapter};

use crate::open::Open;
use crate::ports::Store;
use crate::testing::MemoryStore;
use crate::{Colossus, Result};

use super::{Composed, Setup, compose};

impl Composed {
    /// It blocks.
    pub fn open_store(&mut self, read_only: bool) -> Result<Arc<dyn Store>> {
        let (given, Setup { config, resolution, .. }) = (self.store.take(), &self.setup);
        let storage = &config.0.storage;
        match (given, &resolution.state_path) {
            (Some(store), _) => Ok(store),
            (None, Some(path)) => {
                let opened = adapters::file_store(path, storage.sharing, read_only);
                #[cfg(feature = "worker")]
                let opened = opened.or_else(|error| crate::worker::served_store(&self.setup, &error).ok_or(error));
                opened
            }
            (None, None) if storage.adapter != StorageAdapter::Postgres => Ok(Arc::new(MemoryStore::new())),
            #[cfg(feature = "postgres")]
            _ => adapters::postgres::open(
                &storage.postgres.clone().unwrap_or_default(),
                self.database_url.as_deref().map(|url| &**url),
                &self.setup.connector,
                read_only,
            ),
            #[cfg(not(feature = "postgres"))]
            _ => Err(crate::config::not_built("PostgreSQL store", "postgres")),
        }
    }
}

pub(crate) async fn open(open: Open) -> Result<Colossus> {
    let (read_only, budget) = (open.read_only, open.budget);
    #[cfg(feature = "worker")]
    let (reach, approver) = (open.reach.clone(), open.approver.clone());
    let mut composed = blocking(|| compose(open)).await?;
    #[cfg(feature = "worker")]
    if let Some(remote) = reach.worker_of(&composed.setup, &composed.caller, approver).await? {
        return connected(composed, remote).await;
    }
    let (Composed { setup, gateway, caller, .. }, store, protection) = blocking(move || {
        let store = composed.open_store(read_only)?;
        #[cfg(feature = "keys")]
        let protection = adapters::keys::protection(composed.keys.take(), &composed.setup, &*store)?;
        #[cfg(all(feature = "keys", feature = "memory"))]
        protection.iter().for_each(|keys| drop(composed.setup.library.keys.set(keys.unanchored())));
        #[cfg(feature = "keys")]
        let protection = protection.map(|keys| Box::new(keys) as _);
        #[cfg(not(feature = "keys"))]
        let protection = match composed.setup.config.0.storage.keys.kind {
            crate::StorageKeys::None => None,
            _ => return Err(crate::config::not_built("storage keys", "keys")),
        };
        Ok((composed, store, protection))
    })
    .await?;
    let document = &setup.config.0;
    let journal =
        Journal::open(store, protection, document.storage.startup_verification == StartupVerification::Full).await?;
    #[cfg(feature = "memory")]
    let recall = Some(setup.library.clone() as _);
    #[cfg(not(feature = "memory"))]
    let recall = None;
    let runtime = Runtime::new(journal, Arc::new(gateway), document.limits(budget), adapters::file_hash, recall);
    let caller = if read_only { caller.scopes([crate::Scope::RunsRead, crate::Scope::AuditRead]) } else { caller };
    if !read_only && runtime.journal.damage().is_none() {
        runtime.recover().await?;
    }
    Ok(Colossus::new(Agent::new(Arc::new(runtime), caller), setup))
}

/// A handle whose runs, sessions and approvals are a worker's. It has no journal, and refuses all else that needs one.
#[cfg(feature = "worker")]
pub(crate) async fn connected(
    Composed { setup, gateway, caller, .. }: Composed,
    remote: crate::worker::Remote,
) -> Result<Colossus> {
    let journal = Journal::open(Arc::new(MemoryStore::new()), None, false).await?;
    let runtime = Runtime::new(journal, Arc::new(gateway), setup.config.0.limits(None), adapters::file_hash, None);
    Ok(Colossus { remote: Some(remote), ..Colossus::new(Agent::new(Arc::new(runtime), caller.remote()), setup) })
}
