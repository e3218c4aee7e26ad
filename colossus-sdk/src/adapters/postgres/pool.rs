//! A pool of connections, each of which is lent for one transaction.

use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::ThreadId;

use colossus_core::contracts::Result;
use colossus_core::domain::lock;
use colossus_core::ports::{Entry, Order, Snapshot};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::link::{Fault, Link};

/// The open connections of one store.
pub(super) struct Pool {
    pub link: Link,
    /// How many connections may be lent before a reader has to wait.
    max_connections: usize,
    state: Mutex<State>,
    /// Notified when a connection comes back.
    returned: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Arc<Client>>,
    /// The thread of each connection that is lent.
    borrowers: Vec<ThreadId>,
}

/// What a transaction is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It reads one snapshot.
    Reading,
    /// It takes the write lock, and must then see all that earlier holders have committed.
    Writing,
}

/// A connection within a transaction. Dropping it rolls that back, unless it has ended.
pub(super) struct PooledConnection<'a> {
    pub client: Arc<Client>,
    pub is_in_transaction: bool,
    slot: Slot<'a>,
}

/// One thread's place among a pool's borrowers.
struct Slot<'a> {
    pool: &'a Pool,
    thread: ThreadId,
}

/// Makes every statement use the primary key, whatever the table's statistics say.
const PLANNING: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off";

impl Pool {
    pub fn new(link: Link, max_connections: usize) -> Self {
        Self {
            link,
            max_connections,
            state: Mutex::default(),
            returned: Condvar::new(),
        }
    }

    /// Begins a transaction on a free connection, and runs `statements` in it.
    pub fn begin(&self, purpose: Purpose, statements: &str) -> Result<PooledConnection<'_>, Fault> {
        let slot = self.take_slot(purpose);
        let begin = match purpose {
            Purpose::Reading => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Purpose::Writing => "BEGIN ISOLATION LEVEL READ COMMITTED",
        };
        let mut is_retry = false;
        let client = self.link.retry_while_lost(|| {
            let mut state = lock(&self.state);
            // What ended one idle connection has most likely ended them all.
            if std::mem::replace(&mut is_retry, true) {
                state.idle.clear();
            }
            let idle = state.idle.pop();
            drop(state);
            let link = self.link.clone();
            let script = format!("{begin}; {PLANNING}; {statements}");
            self.link.wait(async move {
                let client = match idle {
                    Some(client) => client,
                    None => Arc::new(link.connect(None).await?),
                };
                client.batch_execute(&script).await?;
                Ok(client)
            })
        })?;
        Ok(PooledConnection {
            client,
            is_in_transaction: true,
            slot,
        })
    }

    /// Waits until this thread may have a connection.
    ///
    /// A writer never waits. Nor does a thread that has one already, which could wait for itself.
    fn take_slot(&self, purpose: Purpose) -> Slot<'_> {
        let thread = std::thread::current().id();
        let must_wait = |state: &mut State| {
            purpose == Purpose::Reading
                && state.borrowers.len() >= self.max_connections
                && !state.borrowers.contains(&thread)
        };
        let state = self.returned.wait_while(lock(&self.state), must_wait);
        state
            .unwrap_or_else(PoisonError::into_inner)
            .borrowers
            .push(thread);
        Slot { pool: self, thread }
    }
}

impl Snapshot for PooledConnection<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let link = &self.slot.pool.link;
        let schema = &link.schema;
        let direction = match order {
            Order::Ascending => "ASC",
            Order::Descending => "DESC",
        };
        let query = format!(
            "SELECT key, value FROM {schema}.entries WHERE key BETWEEN $1 AND $2 \
             ORDER BY key {direction} LIMIT $3"
        );
        let client = self.client.clone();
        let start = keys.start().to_vec();
        let end = keys.end().to_vec();
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let rows = link.wait(async move {
            let parameters: [(&(dyn ToSql + Sync), Type); 3] = [
                (&start, Type::BYTEA),
                (&end, Type::BYTEA),
                (&limit, Type::INT8),
            ];
            client.query_typed(&query, &parameters).await
        })?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }
}

impl Drop for PooledConnection<'_> {
    fn drop(&mut self) {
        let pool = self.slot.pool;
        if self.is_in_transaction {
            let client = self.client.clone();
            let rollback = async move { client.batch_execute("ROLLBACK").await };
            if pool.link.wait(rollback).is_err() {
                // Its state is unknown, so it is closed instead of being lent again.
                return;
            }
        }
        lock(&pool.state).idle.push(self.client.clone());
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        if let Some(index) = state
            .borrowers
            .iter()
            .position(|thread| *thread == self.thread)
        {
            state.borrowers.swap_remove(index);
        }
        self.pool.returned.notify_one();
    }
}
