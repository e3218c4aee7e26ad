//! Cancels or steers a run that another process drives, by a record that its driver looks out for.

use std::convert::Infallible;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Agent, Runtime, new_id};
use crate::contracts::{QUEUE, Result, RunId, Timestamp, Work};
use crate::journal::POLL;

const PATIENCE: Duration = Duration::from_secs(10);
/// One whose sender died must not hit the run when that is resumed later.
const EXPIRY_MILLIS: i64 = 60_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Signal {
    id: String,
    stream: String,
    run: Option<RunId>,
    /// Without one, it cancels.
    message: Option<String>,
    delivered: Option<bool>,
    created_at: Timestamp,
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

impl Agent {
    /// Returns whether the stream's driver took it. After a cancellation, it waits for that driver to stop.
    pub(crate) async fn signal(&self, stream: &str, run: Option<RunId>, message: Option<String>) -> Result<bool> {
        let (id, cancels, deadline) = (new_id(), message.is_none(), Instant::now() + PATIENCE);
        self.add(
            Signal {
                id: id.clone(),
                stream: stream.into(),
                run,
                message,
                delivered: None,
                created_at: Timestamp::now(),
            },
            (),
        )
        .await?;
        loop {
            tokio::time::sleep(POLL / 5).await;
            let is_over = !self.is_driven(stream).await? || Instant::now() > deadline;
            match self.hold::<Signal>(&id).await?.info.delivered {
                Some(delivered) if is_over || !cancels => return Ok(delivered),
                None if is_over => {
                    self.change(&id, |signal: &mut Signal| {
                        Ok(signal.delivered.is_none().then(|| {
                            signal.delivered = Some(false);
                            "withdrawn"
                        }))
                    })
                    .await?;
                }
                _ => {}
            }
        }
    }

    pub(crate) async fn is_driven(&self, stream: &str) -> Result<bool> {
        let (activity, stream) = (self.runtime.activity.clone(), stream.to_owned());
        self.runtime.journal.read(move |view| activity.is_driven(view, &stream)).await
    }
}

impl Runtime {
    /// Goes on beside every driver. One at a time looks, for all of them.
    pub(crate) async fn listen(&self) -> Infallible {
        let mut looked = self.listening.lock().await;
        loop {
            let _ =
                tokio::time::timeout_at(*looked + self.journal.poll(), self.journal.changed(Signal::KIND, true)).await;
            *looked = Instant::now();
            for mut held in self.journal.read(|view| view.open::<Signal>(QUEUE)).await.unwrap_or_default() {
                let Signal { stream, run, message, created_at, .. } = &held.info;
                let is_stale = Timestamp::now().millis() - created_at.millis() > EXPIRY_MILLIS;
                if is_stale || self.activity.signal(stream, *run, message.clone()) {
                    held.info.delivered = Some(!is_stale);
                    if let Ok(rider) = self.revise(&mut held, if is_stale { "withdrawn" } else { "delivered" }) {
                        let _ = self.journal.commit(vec![rider]).await;
                    }
                }
            }
        }
    }
}
