//! Cancels or steers a run that another process drives, by a record that its driver looks for.

use std::time::Duration;

use tokio::time::Instant;

use super::store::RecordStore;
use crate::agent::leases::Signal;
use crate::agent::state::new_id;
use crate::contracts::{Result, RunId, Timestamp};
use crate::journal::POLL;

/// How long a sender waits for a driver to take its signal, and to stop after a cancellation.
const TIMEOUT: Duration = Duration::from_secs(10);

impl RecordStore {
    /// Sends a message to a stream's driver or, without one, cancels its work. Returns whether the
    /// driver took it. After a cancellation, it also waits for that driver to stop.
    pub(crate) async fn send_signal(
        &self,
        stream: &str,
        run: Option<RunId>,
        message: Option<String>,
    ) -> Result<bool> {
        let id = new_id();
        let is_cancellation = message.is_none();
        let deadline = Instant::now() + TIMEOUT;
        let signal = Signal {
            id: id.clone(),
            stream: stream.into(),
            run,
            message,
            delivered: None,
            created_at: Timestamp::now(),
        };
        self.create(signal, ()).await?;
        loop {
            tokio::time::sleep(POLL / 5).await;
            let is_over = !self.is_driven(stream).await? || Instant::now() > deadline;
            match self.versioned::<Signal>(&id).await?.info.delivered {
                Some(delivered) if is_over || !is_cancellation => return Ok(delivered),
                None if is_over => self.withdraw_signal(&id).await?,
                _ => {}
            }
        }
    }

    /// Closes a signal as not delivered, unless its driver has just taken it.
    async fn withdraw_signal(&self, id: &str) -> Result<()> {
        let withdraw = |signal: &mut Signal| {
            if signal.delivered.is_some() {
                return Ok(None);
            }
            signal.delivered = Some(false);
            Ok(Some("withdrawn"))
        };
        self.update(&id.to_owned(), withdraw).await.map(drop)
    }

    /// Returns whether a live process, this one or another, is driving the stream.
    pub(crate) async fn is_driven(&self, stream: &str) -> Result<bool> {
        let storage = self.storage.clone();
        let stream = stream.to_owned();
        self.storage
            .journal
            .read(move |view| storage.is_driven(view, &stream))
            .await
    }
}
