//! The hash-chained log that is the only truth, on top of any [`Store`]. `docs/journal.md` describes the format.

mod anchor;
mod changes;
mod export;
mod group;
mod keying;
mod keys;
mod listing;
mod segment;
mod stream;
mod upkeep;
mod verify;
mod view;
mod work;
mod writer;

use std::sync::{Arc, Mutex};

pub use changes::{ANY, POLL};
pub use export::ExportBatch;
pub use keying::keys_used;
pub use keys::Lease;
pub use listing::{Kind, Located, Roll};
pub use segment::checkpoint_message;
pub use stream::{Position, StreamWriter};
pub use view::{Record, View, WORKFLOW_KEY};
pub use work::{Held, Rider};
use writer::Writer;

use crate::contracts::{Error, ErrorKind, Result};
use crate::domain::lock;
use crate::ports::{Protection, Snapshot, Store, Write};

/// The version of everything that is stored.
pub const FORMAT: u32 = 1;

pub struct Journal {
    shared: Arc<Shared>,
    writer: Writer,
}

struct Shared {
    store: Arc<dyn Store>,
    protection: Option<Box<dyn Protection>>,
    /// Names this open journal in the leases that it takes.
    owner: u64,
    /// While there is any, nothing is appended.
    damage: Mutex<Option<Error>>,
    /// A failed commit may or may not have happened, so nothing may build on it.
    failure: Mutex<Option<Error>>,
    changes: changes::Changes,
}

type Keys<'a> = Option<&'a dyn Protection>;

impl Journal {
    /// Checks the format, the keys, and the newest records or, if `thorough`, all. Writes nothing.
    pub async fn open(
        store: Arc<dyn Store>,
        protection: Option<Box<dyn Protection>>,
        thorough: bool,
    ) -> Result<Arc<Self>> {
        // Small enough for a store to use as a file offset or a signed key.
        let owner = u64::from_be_bytes(random()?) >> 3;
        let shared = Arc::new(Shared {
            store,
            protection,
            owner,
            damage: Mutex::new(None),
            failure: Mutex::new(None),
            changes: Default::default(),
        });
        let journal = Arc::new(Self { writer: Writer::new(shared.clone()), shared });
        let check = journal.read(move |view| {
            view.head().err().filter(|error| error.kind() != ErrorKind::Damaged).map_or(Ok(()), Err)?;
            keying::Keying::check(view.snapshot, view.keys)?;
            if thorough { view.verify(|_, _| {}) } else { view.verify_tail() }
        });
        let damage = check.await?.into_result().err();
        *lock(&journal.shared.damage) = damage;
        Ok(journal)
    }

    /// Why it can only be read, if it can.
    pub fn damage(&self) -> Option<Error> {
        lock(&self.shared.damage).clone()
    }

    /// Why it takes no more commits until it is opened again, if it does not.
    pub fn failure(&self) -> Option<Error> {
        lock(&self.shared.failure).clone().or_else(|| self.damage())
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.shared.store
    }

    /// Whether payloads are encrypted, so that no copy of them may be kept in the clear.
    pub fn is_encrypted(&self) -> bool {
        self.shared.keys().is_some_and(|keys| keys.key_id().is_some())
    }

    /// Runs `read` on one consistent view, off the executor.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.off_executor(|shared| read(&shared.view(&*shared.store.snapshot()?))).await
    }

    /// The same under the write lock, for what is kept beside the log.
    async fn amend<T: Send + 'static>(
        &self,
        amend: impl FnOnce(&View<'_>) -> Result<(Vec<Write>, T)> + Send + 'static,
    ) -> Result<T> {
        let work = |shared: &Shared| {
            let transaction = shared.store.begin()?;
            let (writes, outcome) = amend(&shared.view(&*transaction))?;
            if writes.is_empty() { Ok(outcome) } else { transaction.commit(writes).map(|()| outcome) }
        };
        self.off_executor(work).await
    }

    async fn off_executor<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let working = tokio::task::spawn_blocking(move || work(&shared));
        working.await.unwrap_or_else(|stop| Err(damaged("the store failed while reading").with_source(stop)))
    }
}

impl Shared {
    fn keys(&self) -> Keys<'_> {
        self.protection.as_deref()
    }

    fn view<'a>(&'a self, snapshot: &'a dyn Snapshot) -> View<'a> {
        View { snapshot, store: &*self.store, keys: self.keys(), owner: self.owner }
    }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Storage, format!("the system gave no random bytes: {cause}")))?;
    Ok(bytes)
}

pub(crate) fn misplaced() -> Error {
    damaged("an index points at the wrong record")
}

pub(crate) fn damaged(what: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, what).with_remedy("verify the journal to see where, and restore it from a backup")
}
