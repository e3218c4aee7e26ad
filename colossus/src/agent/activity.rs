use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::{Halt, Steering};
use crate::contracts::{Error, ErrorKind, Remit, Result, RunId};
use crate::domain::lock;
use crate::journal::{Position, View};

/// The streams that this runtime is driving right now.
#[derive(Default)]
pub(super) struct Activity(Mutex<HashMap<String, Driving>>);

#[derive(Clone)]
struct Driving {
    run: Option<RunId>,
    halt: Halt,
    /// It is a part of work that goes on after a shutdown.
    is_lasting: bool,
    done: CancellationToken,
    steering: Steering,
}

/// This runtime's one right to write to a stream. The lease settles it between runtimes.
pub(crate) struct Claim {
    activity: Arc<Activity>,
    stream: String,
    pub halt: Halt,
    pub steering: Steering,
}

impl Activity {
    /// Waits for a driver that is already ending, so that a new prompt can follow a dropped run at once.
    pub async fn claim(self: &Arc<Self>, stream: &str, run: Option<RunId>, remit: &Remit) -> Result<Claim> {
        loop {
            let other = {
                let mut streams = lock(&self.0);
                let Some(other) = streams.get(stream) else {
                    let (halt, done, steering) = (Halt::default(), CancellationToken::new(), Steering::open());
                    streams.insert(
                        stream.into(),
                        Driving {
                            run,
                            halt: halt.clone(),
                            is_lasting: remit.is_lasting(),
                            done,
                            steering: steering.clone(),
                        },
                    );
                    return Ok(Claim { activity: self.clone(), stream: stream.into(), halt, steering });
                };
                other.clone()
            };
            if other.run.is_some() && !other.halt.token.is_cancelled() {
                return Err(busy(stream));
            }
            other.done.cancelled().await;
        }
    }

    /// Cancels `run` and waits for its end. Returns whether it was being driven here.
    pub async fn cancel(&self, stream: &str, run: RunId) -> bool {
        let Some(driving) = lock(&self.0).get(stream).filter(|driving| driving.run == Some(run)).cloned() else {
            return false;
        };
        driving.halt.cancel();
        driving.done.cancelled().await;
        true
    }

    /// Passes a message, or else a cancellation, to a run that is being driven here. Returns whether there is one.
    pub fn signal(&self, stream: &str, run: Option<RunId>, message: Option<String>) -> bool {
        let Some(driving) = lock(&self.0).get(stream).filter(|driving| driving.run == run).cloned() else {
            return false;
        };
        match message {
            Some(message) => driving.steering.send(message).is_ok(),
            None => {
                driving.halt.cancel();
                true
            }
        }
    }

    /// Whether a live process holds the stream.
    pub fn is_driven(&self, view: &View<'_>, stream: &str) -> Result<bool> {
        let position = view.position(stream)?;
        Ok(position.lease.is_some() && !self.is_abandoned(view, &position)?)
    }

    pub fn steering(&self, stream: &str, run: RunId) -> Option<Steering> {
        lock(&self.0).get(stream).filter(|driving| driving.run == Some(run)).map(|driving| driving.steering.clone())
    }

    pub fn count(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn has(&self, stream: &str) -> bool {
        lock(&self.0).contains_key(stream)
    }

    pub async fn cancel_all(&self) {
        let all: Vec<_> = lock(&self.0)
            .values()
            .inspect(|driving| if driving.is_lasting { driving.halt.suspend() } else { driving.halt.cancel() })
            .cloned()
            .collect();
        for driving in all {
            driving.done.cancelled().await;
        }
    }

    /// Whether a stream's driver has died, or was this runtime's and has lost its task or a barrier.
    pub fn is_abandoned(&self, view: &View<'_>, position: &Position) -> Result<bool> {
        let Some(lease) = position.lease else { return Ok(false) };
        let abandoned =
            if view.is_ours(lease) { !lock(&self.0).contains_key(&position.stream) } else { !view.is_live(lease)? };
        // A driver that finished normally after this view was taken is gone too, but it gave up its lease first.
        Ok(abandoned && view.is_current(position)?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(driving) = lock(&self.activity.0).remove(&self.stream) {
            driving.done.cancel();
        }
    }
}

pub(super) fn busy(stream: &str) -> Error {
    if !stream.starts_with("session:") {
        return Error::new(ErrorKind::Busy, "another process is working on it").with_remedy("wait for that to end");
    }
    Error::new(ErrorKind::Busy, format!("another run is active in {stream}"))
        .with_remedy("wait for it to end, cancel it where it runs, or use another session")
}
