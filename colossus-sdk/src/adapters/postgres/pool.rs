//! Connections, each lent for one transaction.

use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::ThreadId;

use colossus_core::domain::lock;
use tokio_postgres::{Client, Statement};

use super::link::{Fault, Link};
use crate::Result;
use crate::ports::{Entry, Order, Snapshot};

pub(super) struct Pool {
    pub link: Link,
    most: usize,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Arc<Connection>>,
    borrowers: Vec<ThreadId>,
}

pub(super) struct Connection {
    pub client: Client,
    /// Ascending, and descending.
    scans: [Statement; 2],
    pub write: Statement,
}

/// A connection within a transaction.
pub(super) struct Lent<'a> {
    pool: &'a Pool,
    pub connection: Arc<Connection>,
    pub is_open: bool,
    _turn: Turn<'a>,
}

struct Turn<'a>(&'a Pool, ThreadId);

/// Applies the writes, notes the commit and tells the others. Gives how many of the owners `$6` are still present.
const WRITE: &str = "
    WITH removed AS (DELETE FROM $S.entries WHERE key = ANY($3)),
    written AS (INSERT INTO $S.entries SELECT * FROM unnest($1::bytea[], $2::bytea[]) ON CONFLICT (key) DO UPDATE SET value = excluded.value),
    noted AS (INSERT INTO $S.commits VALUES ($4, $5, now()) ON CONFLICT (store) DO UPDATE SET serial = excluded.serial, at = excluded.at)
    SELECT (SELECT count(*) FROM $S.owners WHERE id = ANY($6) AND expires_at > clock_timestamp()), pg_notify('colossus_$L', $4::bigint::text)";

impl Pool {
    pub fn new(link: Link, most: usize) -> Self {
        Self { link, most, state: Mutex::default(), returned: Condvar::new() }
    }

    /// The writer never waits for a connection, and nor does a thread that has one, which could wait for itself.
    pub fn begin(&self, statements: &str, is_writer: bool) -> Result<Lent<'_>, Fault> {
        let (thread, state) = (std::thread::current().id(), lock(&self.state));
        let is_full =
            |state: &mut State| !is_writer && state.borrowers.len() >= self.most && !state.borrowers.contains(&thread);
        self.returned.wait_while(state, is_full).unwrap_or_else(PoisonError::into_inner).borrowers.push(thread);
        let turn = Turn(self, thread);
        let connection = self.link.insist(|| {
            let (idle, link, statements) = (lock(&self.state).idle.pop(), self.link.clone(), statements.to_owned());
            self.link.wait(async move {
                let connection = match idle {
                    Some(idle) => idle,
                    None => Arc::new(connect(link).await?),
                };
                connection.client.batch_execute(&statements).await.map(|()| connection)
            })
        })?;
        Ok(Lent { pool: self, connection, is_open: true, _turn: turn })
    }
}

async fn connect(link: Link) -> Result<Connection, tokio_postgres::Error> {
    let (schema, lock, client) = (link.schema.clone(), link.lock, link.connect(None).await?);
    // Without this, a plan that was made for an empty table can outlive it.
    client.batch_execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off").await?;
    let [up, down] = ["ASC", "DESC"].map(|order| {
        format!("SELECT key, value FROM {schema}.entries WHERE key BETWEEN $1 AND $2 ORDER BY key {order} LIMIT $3")
    });
    let write = WRITE.replace("$S", &schema).replace("$L", &lock.to_string());
    let (up, down, write) = tokio::try_join!(client.prepare(&up), client.prepare(&down), client.prepare(&write))?;
    Ok(Connection { client, scans: [up, down], write })
}

impl Snapshot for Lent<'_> {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let (connection, from, to, limit) = (
            self.connection.clone(),
            keys.start().to_vec(),
            keys.end().to_vec(),
            i64::try_from(limit).unwrap_or(i64::MAX),
        );
        let rows = self.pool.link.wait(async move {
            connection
                .client
                .query(&connection.scans[usize::from(order == Order::Descending)], &[&from, &to, &limit])
                .await
        })?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let connection = self.connection.clone();
        if !self.is_open
            || self.pool.link.wait(async move { connection.client.batch_execute("ROLLBACK").await }).is_ok()
        {
            lock(&self.pool.state).idle.push(self.connection.clone());
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.borrowers.iter().position(|thread| *thread == self.1).map(|at| state.borrowers.swap_remove(at));
        self.0.returned.notify_one();
    }
}
