//! What all the requests and links of one process share. Nothing that another replica needs is here.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use governor::DefaultKeyedRateLimiter;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::connectors::Lease;
use crate::db::Database;
use crate::db::signals::Signals;
use crate::http::SignIn;
use crate::keys::Keys;
use crate::metrics::Metrics;
use crate::problem::{Kind, Problem, Result};
use crate::settings::Founder;

pub struct Replica {
    pub database: Database,
    pub signals: Signals,
    pub keys: Keys,
    pub founder: Founder,
    pub sign_in: SignIn,
    /// That of the public URL.
    pub origin: String,
    /// What connectors dial.
    pub connector_address: String,
    /// Those of the links that it serves.
    pub leases: Mutex<HashSet<Lease>>,
    pub rates: DefaultKeyedRateLimiter<Requester>,
    /// The streams that each user may still open.
    pub stream_slots: Mutex<HashMap<Uuid, Arc<Semaphore>>>,
    /// A request of the API holds one, so that links always find a connection to the database.
    pub request_turns: Arc<Semaphore>,
    pub metrics: Metrics,
    pub draining: CancellationToken,
}

/// Whose requests are counted together.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Requester {
    /// It is counted before the database is asked whose it is. Each is apart for reads and changes,
    /// so that a page's reading never keeps its user from answering.
    Session {
        hash: String,
        is_read: bool,
    },
    User {
        id: Uuid,
        is_read: bool,
    },
    Agent(Uuid),
    Unknown(IpAddr),
}

impl Replica {
    pub fn check_rate(&self, requester: Requester) -> Result<()> {
        let checked = self.rates.check_key(&requester);
        checked.map_err(|_| {
            Problem::new(
                Kind::RateLimited,
                "there are too many requests; wait a moment",
            )
        })
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
