//! A call that is under way.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::connection::{Connection, Update};
use crate::error::{Error, Result};
use crate::rpc::Event;

/// An operation that has been called. Dropping it cancels it.
///
/// Its events wait in this process's memory until you read them, so one call that is not read
/// never holds up another.
#[must_use = "dropping it cancels it"]
pub struct Call {
    connection: Arc<Connection>,
    id: u64,
    updates: mpsc::UnboundedReceiver<Update>,
    reply: Option<Result<Value>>,
}

impl Call {
    pub(crate) fn start(
        connection: &Arc<Connection>,
        method: &str,
        request: impl Serialize,
    ) -> Result<Self> {
        let params =
            serde_json::to_value(request).map_err(|cause| Error::Unsendable(cause.to_string()))?;
        let (sender, updates) = mpsc::unbounded_channel();
        Ok(Self {
            id: connection.start_call(method, params, sender)?,
            connection: connection.clone(),
            updates,
            reply: None,
        })
    }

    /// The number by which the sidecar's requests name this call.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Waits for the next event, or returns `None` once the call has ended. No event is lost if
    /// the future is dropped.
    pub async fn next(&mut self) -> Option<Event> {
        match self.updates.recv().await? {
            Update::Event(event) => Some(event),
            Update::Reply(reply) => {
                self.reply = Some(reply);
                None
            }
        }
    }

    /// Cancels the call's run, or stops its other work. Its last events and its reply still come.
    pub fn cancel(&self) {
        self.connection.cancel(self.id);
    }

    /// Skips the events that are left, and returns the reply.
    ///
    /// A run that has started always has a reply, however it stopped. Read its `status`.
    pub async fn reply<Reply: DeserializeOwned>(mut self) -> Result<Reply> {
        while self.next().await.is_some() {}
        let reply = self.reply.take().ok_or(Error::Ended { status: None })??;
        serde_json::from_value(reply).map_err(|cause| Error::Reply(Arc::new(cause)))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
