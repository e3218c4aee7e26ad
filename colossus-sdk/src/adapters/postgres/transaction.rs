//! The write lock, and a commit whose answer may be lost.

use std::ops::RangeInclusive;

use colossus_core::domain::lock;
use tokio_postgres::error::SqlState;

use super::PostgresStore;
use super::pool::Lent;
use crate::ports::{Entry, Order, Snapshot, Transaction, Write};
use crate::{Error, ErrorKind, Result};

pub(super) struct Writing<'a> {
    store: &'a PostgresStore,
    lent: Lent<'a>,
}

impl<'a> Writing<'a> {
    /// The server ends a holder that is idle for a lease. One that is paused within a statement is not idle, so whoever
    /// has waited that long ends it.
    pub fn begin(store: &'a PostgresStore) -> Result<Self> {
        let (pool, lock, lease) = (&store.pool, store.pool.link.lock, store.pool.link.lease.as_millis());
        let take = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {lease}; SET LOCAL lock_timeout = {lease}; SELECT pg_advisory_xact_lock({lock}, 0)"
        );
        let evict = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted AND classid = {lock} \
             AND objid = 0 AND objsubid = 2 AND datname = current_database() AND wait_event_type = 'Client' AND state_change < now() - interval '{lease} ms'"
        );
        for _ in 0..3 {
            match pool.begin(&take, true) {
                Err(fault) if fault.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                    drop(pool.begin(&format!("BEGIN; {evict}"), true))
                }
                lent => return Ok(Self { store, lent: lent? }),
            }
        }
        Err(Error::new(
            ErrorKind::Busy,
            format!("the write lock of the schema {} has been held for three leases", pool.link.schema),
        )
        .with_remedy("look in pg_locks for who has it"))
    }

    /// Whether a commit of this store's was made. The lock is only had again once that transaction is over.
    fn was_stored(store: &PostgresStore, serial: i64) -> Result<bool> {
        let (writing, link) = (Writing::begin(store)?, &store.pool.link);
        let (connection, query) = (
            writing.lent.connection.clone(),
            format!("SELECT FROM {}.commits WHERE store = {} AND serial = {serial}", link.schema, link.id),
        );
        Ok(link.wait(async move { connection.client.query_opt(&query, &[]).await })?.is_some())
    }
}

impl Snapshot for Writing<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        self.lent.scan(keys, order, limit)
    }
}

impl Transaction for Writing<'_> {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let Self { store, mut lent } = *self;
        let (mut keys, mut values, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in writes {
            if value.is_some() { &mut keys } else { &mut removed }.push(key);
            values.extend(value);
        }
        // Held to the end, so that no later commit of this store's hides this one.
        let mut serial = lock(&store.serial);
        *serial += 1;
        let (connection, link, owners, number) =
            (lent.connection.clone(), &store.pool.link, store.owners.ours(), *serial);
        let id = link.id;
        let committed = link.wait(async move {
            let present: i64 = connection
                .client
                .query_one(&connection.write, &[&keys, &values, &removed, &id, &number, &owners])
                .await?
                .get(0);
            if present as usize == owners.len() {
                connection.client.batch_execute("COMMIT").await.map(|()| true)
            } else {
                Ok(false)
            }
        });
        lent.is_open = !matches!(committed, Ok(true));
        drop(lent);
        match committed {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::new(
                ErrorKind::Storage,
                "this process's lease has expired, and others may have taken its work over",
            )),
            Err(fault) if fault.is_lost() && Self::was_stored(store, number)? => Ok(()),
            Err(fault) => Err(fault.into()),
        }
    }
}
