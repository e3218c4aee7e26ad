//! The store of a program whose state file the worker has.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Reclaimed, Result};
use colossus_core::ports::{Entry, Order, Presence, Snapshot, Store, Transaction, Write};
use serde_bytes::ByteBuf;
use zeroize::Zeroizing;

use super::connection::{Connection, gone, unexpected_reply};
use super::messages::{Opening, Purpose, Reply, Request};
use crate::adapters::local_worker::folder::{STORE, WorkerFolder};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// A store that makes a connection to the worker for each of its calls.
struct ServedStore {
    folder: WorkerFolder,
    token: Zeroizing<String>,
}

/// Returns the store that a worker serves in this folder, or `None` if no worker does. It blocks
/// the thread.
pub(crate) fn served_store(folder: &Path) -> Option<Arc<dyn Store>> {
    let folder = WorkerFolder::open(folder).ok()?;
    let token = folder.live_token(STORE)?;
    Some(Arc::new(ServedStore { folder, token }))
}

impl ServedStore {
    fn connect(&self) -> Result<Connection> {
        let socket = self.folder.connect(STORE).map_err(gone)?;
        let timeout = Some(ANSWER_TIMEOUT);
        socket.set_read_timeout(timeout).map_err(gone)?;
        socket.set_write_timeout(timeout).map_err(gone)?;
        Ok(Connection::new(Arc::new(socket)))
    }

    fn opening(&self, purpose: Purpose) -> Opening<'_> {
        Opening {
            token: &self.token,
            purpose,
        }
    }

    /// Connects, and returns once the worker has done what `purpose` asks.
    fn open(&self, purpose: Purpose) -> Result<Connection> {
        let connection = self.connect()?;
        connection.command(&self.opening(purpose))?;
        Ok(connection)
    }
}

impl Store for ServedStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(Box::new(self.open(Purpose::Snapshot)?))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.open(Purpose::Begin)?))
    }

    fn announce(&self, owner: u64) -> Result<Presence> {
        let connection = self.open(Purpose::Announce { owner })?;
        Ok(Box::new(connection.socket()))
    }

    fn is_present(&self, owner: u64) -> Result<bool> {
        let opening = self.opening(Purpose::IsPresent { owner });
        match self.connect()?.ask(&opening)? {
            Reply::IsPresent(is_present) => Ok(is_present),
            _ => Err(unexpected_reply()),
        }
    }

    fn purge(&self) -> Result<()> {
        self.open(Purpose::Purge).map(drop)
    }

    fn compact(&self) -> Result<Reclaimed> {
        let connection = self.connect()?;
        // It takes as long as the file is large.
        connection.socket().set_read_timeout(None).map_err(gone)?;
        match connection.ask(&self.opening(Purpose::Compact))? {
            Reply::Compacted(reclaimed) => Ok(reclaimed),
            _ => Err(unexpected_reply()),
        }
    }
}

impl Snapshot for Connection {
    fn scan(&self, keys: RangeInclusive<&[u8]>, order: Order, limit: usize) -> Result<Vec<Entry>> {
        let request = Request::Scan {
            first: ByteBuf::from(*keys.start()),
            last: ByteBuf::from(*keys.end()),
            is_descending: order == Order::Descending,
            limit,
        };
        let Reply::Entries(entries) = self.ask(&request)? else {
            return Err(unexpected_reply());
        };
        let entries = entries
            .into_iter()
            .map(|(key, value)| (key.into_vec(), value.into_vec()));
        Ok(entries.collect())
    }
}

impl Transaction for Connection {
    fn commit(self: Box<Self>, writes: Vec<Write>) -> Result<()> {
        let writes = writes
            .into_iter()
            .map(|(key, value)| (ByteBuf::from(key), value.map(ByteBuf::from)));
        self.command(&Request::Commit(writes.collect()))
    }
}
