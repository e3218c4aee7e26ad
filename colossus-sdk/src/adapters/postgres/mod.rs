//! The store on PostgreSQL: one table of keys and values, an advisory lock as the write lock, and a row with an expiry
//! for each owner.

mod link;
mod owners;
mod pool;
mod schema;
mod transaction;

use std::sync::{Arc, Mutex};

use zeroize::Zeroizing;

use super::Connector;
use crate::config::PostgresSettings;
use crate::ports::{Presence, Snapshot, Store, Transaction};
use crate::testing::MemoryStore;
use crate::{Error, ErrorKind, Result};
use link::Link;
use owners::Owners;
use pool::Pool;

struct PostgresStore {
    pool: Pool,
    owners: Arc<Owners>,
    /// Counts this store's commits, so that one whose answer is lost can be looked for.
    serial: Mutex<i64>,
    read_only: bool,
}

/// It blocks.
pub(crate) fn open(
    settings: &PostgresSettings,
    url: Option<&str>,
    connector: &Connector,
    read_only: bool,
) -> Result<Arc<dyn Store>> {
    let name = &settings.connection_variable;
    let unset = || {
        Error::new(ErrorKind::Credential, format!("the environment variable {name} is not set"))
            .with_remedy("set it like postgres://USER:PASSWORD@HOST/DATABASE")
    };
    let url = Zeroizing::new(url.map(String::from).or_else(|| std::env::var(name).ok()).ok_or_else(unset)?);
    let link = Link::new(&url, settings, connector)?;
    if !schema::prepare(&link, read_only)? {
        return Ok(Arc::new(MemoryStore::new()));
    }
    let pool = Pool::new(link.clone(), settings.max_connections);
    Ok(Arc::new(PostgresStore { owners: Owners::start(link), pool, serial: Mutex::new(0), read_only }))
}

impl Store for PostgresStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.pool.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1", false)?))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        if self.read_only {
            return Err(Error::new(ErrorKind::Storage, "the state was opened for inspection")
                .with_remedy("open it again for writing"));
        }
        Ok(Box::new(transaction::Writing::begin(self)?))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        self.owners.announce(owner as i64)
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        self.owners.is_present(owner as i64)
    }

    fn on_commit(&self, wake: Box<dyn Fn() + Send + Sync>) -> bool {
        self.owners.listen(wake);
        true
    }
}
