//! The streams that the tasks of this runtime are driving, and the ways to reach those tasks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::halt::Halt;
use super::steering::Steering;
use crate::contracts::{Caller, Error, ErrorKind, Result, RunId};
use crate::domain::lock;
use crate::gateway::{LiveReply, LocalDrivers};

/// The streams that this runtime is driving right now.
#[derive(Default)]
pub(crate) struct Activity {
    drivers: Mutex<HashMap<String, Driving>>,
    /// Is stopped once the runtime takes no new work.
    pub closing: Halt,
}

/// What others need to reach the driver of one stream.
#[derive(Clone)]
struct Driving {
    /// `None` if the work is no run.
    run: Option<RunId>,
    halt: Halt,
    /// The id of the caller whose work it is.
    actor: String,
    /// Fires when the claim is dropped.
    done: CancellationToken,
    steering: Steering,
    live: Arc<LiveReply>,
}

/// The one right within this runtime to write to a stream. Dropping it frees the stream.
pub(crate) struct Claim {
    activity: Arc<Activity>,
    stream: String,
    pub halt: Halt,
    pub steering: Steering,
    pub live: Arc<LiveReply>,
}

impl Activity {
    /// Claims a stream. Fails with `Busy` while a run is going on in it. Any other driver is brief
    /// or is ending already, and is waited for, so that a new prompt can follow a dropped run at
    /// once.
    pub async fn claim(
        self: &Arc<Self>,
        stream: &str,
        run: Option<RunId>,
        caller: &Caller,
    ) -> Result<Claim> {
        loop {
            let other = match lock(&self.drivers).entry(stream.into()) {
                Entry::Occupied(other) => other.get().clone(),
                Entry::Vacant(free) => {
                    let driving = free.insert(Driving {
                        run,
                        halt: Halt::default(),
                        actor: caller.id().into(),
                        done: CancellationToken::new(),
                        steering: Steering::default(),
                        live: Arc::default(),
                    });
                    return Ok(Claim {
                        activity: self.clone(),
                        stream: stream.into(),
                        halt: driving.halt.clone(),
                        steering: driving.steering.clone(),
                        live: driving.live.clone(),
                    });
                }
            };
            if other.run.is_some() && !other.halt.token.is_cancelled() {
                return Err(busy(stream));
            }
            other.done.cancelled().await;
        }
    }

    /// Returns the stream's driver, if that is driving this run.
    fn driver_of(&self, stream: &str, run: Option<RunId>) -> Option<Driving> {
        lock(&self.drivers)
            .get(stream)
            .filter(|driving| driving.run == run)
            .cloned()
    }

    /// Cancels `run` and waits for its end. Returns whether it was being driven here.
    pub async fn cancel(&self, stream: &str, run: RunId) -> bool {
        let Some(driving) = self.driver_of(stream, Some(run)) else {
            return false;
        };
        driving.halt.cancel();
        driving.done.cancelled().await;
        true
    }

    /// Passes a message to a run that is driven here or, without a message, cancels it. Returns
    /// `None` if it is not driven here or takes no more messages, and otherwise a future of whether
    /// the signal was delivered.
    pub fn signal(
        &self,
        stream: &str,
        run: Option<RunId>,
        message: Option<String>,
    ) -> Option<impl Future<Output = bool> + use<>> {
        let driving = self.driver_of(stream, run)?;
        let stored = match message {
            Some(message) => Some(driving.steering.send(message).ok()?),
            None => {
                driving.halt.cancel();
                None
            }
        };
        Some(async {
            match stored {
                Some(stored) => stored.await.is_ok(),
                None => true,
            }
        })
    }

    /// Returns the inbox of a run that is driven here.
    pub fn steering(&self, stream: &str, run: RunId) -> Option<Steering> {
        self.driver_of(stream, Some(run))
            .map(|driving| driving.steering)
    }

    pub fn count(&self) -> usize {
        lock(&self.drivers).len()
    }

    /// Stops the work of this caller and of those within it, and waits for its end.
    pub async fn stop(&self, caller: &Caller, stop: fn(&Halt)) {
        let drivers = self.drivers_of(caller);
        for driving in &drivers {
            stop(&driving.halt);
        }
        for driving in drivers {
            driving.done.cancelled().await;
        }
    }

    /// Completes once this caller and those within it have no work here.
    pub async fn idle(&self, caller: &Caller) {
        loop {
            let drivers = self.drivers_of(caller);
            if drivers.is_empty() {
                return;
            }
            for driving in drivers {
                driving.done.cancelled().await;
            }
        }
    }

    fn drivers_of(&self, caller: &Caller) -> Vec<Driving> {
        let drivers = lock(&self.drivers);
        let covered = drivers
            .values()
            .filter(|driving| caller.covers(&driving.actor));
        covered.cloned().collect()
    }
}

impl LocalDrivers for Activity {
    fn is_driving(&self, stream: &str) -> bool {
        lock(&self.drivers).contains_key(stream)
    }

    fn is_closing(&self) -> bool {
        self.closing.check().is_err()
    }

    fn live_reply(&self, stream: &str) -> Option<Arc<LiveReply>> {
        Some(lock(&self.drivers).get(stream)?.live.clone())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.steering.abandon();
        if let Some(driving) = lock(&self.activity.drivers).remove(&self.stream) {
            driving.done.cancel();
        }
    }
}

/// Returns the error for a stream that has another driver.
pub(super) fn busy(stream: &str) -> Error {
    if !stream.starts_with("session:") {
        return Error::new(ErrorKind::Busy, "another process is working on it")
            .with_remedy("wait for that to end");
    }
    Error::new(
        ErrorKind::Busy,
        format!("another run is active in {stream}"),
    )
    .with_remedy("wait for it to end, cancel it where it runs, or use another session")
}
