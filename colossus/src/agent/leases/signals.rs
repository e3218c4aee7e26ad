//! The record by which a run that another process drives is cancelled or steered, and the search
//! for such records.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::activity::Activity;
use crate::contracts::{QUEUE, RunId, Timestamp, Work};
use crate::gateway::Storage;
use crate::journal::Versioned;

/// How long a signal holds. One whose sender died must not hit the run when that is resumed later.
const EXPIRY_MILLIS: i64 = 60_000;

/// A request to the driver of a stream, in whichever process that is.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Signal {
    pub id: String,
    pub stream: String,
    pub run: Option<RunId>,
    /// The steering message. Without one, the signal cancels.
    pub message: Option<String>,
    /// `None` while the signal is open.
    pub delivered: Option<bool>,
    pub created_at: Timestamp,
}

impl Work for Signal {
    const KIND: &'static str = "signal";
    type Id = String;
    type Terms = ();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn scope(&self) -> Option<String> {
        self.stream.strip_prefix("session:").map(Into::into)
    }

    fn queue(&self) -> Option<String> {
        self.delivered.is_none().then(|| QUEUE.into())
    }
}

/// The state of the search for signals, which each driver hands on to the next.
pub(crate) struct Listener {
    looked_at: Instant,
    /// The signals that have been passed to their runs, and whose records do not say so yet.
    passed_on: HashSet<String>,
}

impl Default for Listener {
    fn default() -> Self {
        Self {
            looked_at: Instant::now(),
            passed_on: HashSet::new(),
        }
    }
}

impl Listener {
    /// Passes each new signal to the run that it is for, if this runtime drives that.
    pub async fn listen(&mut self, storage: &Arc<Storage>, activity: &Activity) -> Infallible {
        loop {
            let next_look = self.looked_at + storage.journal.poll();
            let changed = storage.journal.changed(Signal::KIND, true);
            let _ = tokio::time::timeout_at(next_look, changed).await;
            self.looked_at = Instant::now();
            let Ok(open) = storage
                .journal
                .read(|view| view.open::<Signal>(QUEUE))
                .await
            else {
                continue;
            };
            self.passed_on
                .retain(|id| open.iter().any(|signal| signal.info.id == *id));
            for signal in open {
                if !self.passed_on.contains(&signal.info.id) {
                    self.pass_on(signal, storage, activity);
                }
            }
        }
    }

    /// Delivers a signal whose run is driven here, and withdraws one that has expired.
    fn pass_on(&mut self, record: Versioned<Signal>, storage: &Arc<Storage>, activity: &Activity) {
        let signal = &record.info;
        let has_expired = Timestamp::now().millis() - signal.created_at.millis() > EXPIRY_MILLIS;
        let delivery = if has_expired {
            None
        } else {
            activity.signal(&signal.stream, signal.run, signal.message.clone())
        };
        if has_expired || delivery.is_some() {
            self.passed_on.insert(signal.id.clone());
            // In a task, since storing a message can be slow, and this driver may end meanwhile.
            tokio::spawn(close_signal(storage.clone(), record, delivery));
        }
    }
}

/// Records whether a signal was delivered. If that fails, its sender withdraws it in the end.
async fn close_signal(
    storage: Arc<Storage>,
    mut signal: Versioned<Signal>,
    delivery: Option<impl Future<Output = bool>>,
) {
    let is_delivered = OptionFuture::from(delivery).await.unwrap_or(false);
    signal.info.delivered = Some(is_delivered);
    let verb = if is_delivered {
        "delivered"
    } else {
        "withdrawn"
    };
    if let Ok(change) = storage.revise(&mut signal, verb) {
        let _ = storage.journal.commit(vec![change]).await;
    }
}
