//! A call of an operation by its row, from its start to its reply.

use colossus_core::agent::Halt;
use colossus_core::contracts::{Result, RunEvent};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::base::task_stopped;
use crate::call::row::{Effect, PreparedCall, Row, cut_short};
use crate::call::{Follower, RunGuard, Target};

/// What a call has done next.
pub(crate) enum Progress {
    /// It was accepted, and has started this run, if any.
    Began(Option<RunGuard>),
    /// Something has happened. A stored event has a cursor.
    Event {
        cursor: Option<String>,
        event: RunEvent,
    },
    /// It is over.
    Ended(Result<Value>),
}

/// A call that is going on in a task of its own. Dropping it stops all work but a run.
pub(crate) struct RunningCall {
    beginning: mpsc::UnboundedReceiver<Option<RunGuard>>,
    events: mpsc::UnboundedReceiver<RunEvent>,
    stored_events: mpsc::Receiver<(String, RunEvent)>,
    /// False while a stream has yet to say that it began. Its events are held back until then.
    pub has_begun: bool,
    /// `None` once it has ended.
    task: Option<JoinHandle<Result<Value>>>,
    /// The reply, while earlier events are still to be read.
    reply: Option<Result<Value>>,
    pub halt: Halt,
}

impl RunningCall {
    /// Starts a call, with the closures of `follower`. It fails if a local request does not fit.
    pub fn start(
        target: &Target,
        row: &'static Row,
        request: Value,
        follower: Follower,
    ) -> Result<Self> {
        let (beginning_sender, beginning) = mpsc::unbounded_channel();
        let (event_sender, events) = mpsc::unbounded_channel();
        let (stored_sender, stored_events) = mpsc::channel(1);
        let halt = follower.halt.clone();
        let follower = Follower {
            events: Some(event_sender),
            stored_events: Some(stored_sender),
            beginning: Some(beginning_sender),
            ..follower
        };

        let task = match target.followed_by(follower) {
            // A stream watches the halt itself, so that it can record how it was stopped.
            Target::Local(local) if row.is_stream => tokio::spawn((row.prepare)(local, request)?),
            Target::Local(local) => {
                let call = (row.prepare)(local, request)?;
                tokio::spawn(until_stopped(call, row.effect, halt.clone()))
            }
            #[cfg(feature = "worker")]
            Target::Remote(remote) => {
                tokio::spawn(async move { remote.call(row.name, row.effect, request).await })
            }
        };
        Ok(Self {
            beginning,
            events,
            stored_events,
            has_begun: !row.is_stream,
            task: Some(task),
            reply: None,
            halt,
        })
    }

    /// Waits for what the call does next, or returns `None` after its end. Nothing is lost if the
    /// future is dropped.
    pub async fn next(&mut self) -> Option<Progress> {
        if let Some(task) = &mut self.task {
            let ended = tokio::select! {
                biased;
                Some(run) = self.beginning.recv() => {
                    self.has_begun = true;
                    return Some(Progress::Began(run));
                }
                Some(event) = self.events.recv(), if self.has_begun => {
                    return Some(Progress::Event { cursor: None, event });
                }
                Some((cursor, event)) = self.stored_events.recv(), if self.has_begun => {
                    return Some(Progress::Event { cursor: Some(cursor), event });
                }
                ended = task => ended,
            };
            self.task = None;
            self.reply = Some(ended.unwrap_or_else(|cause| Err(task_stopped(cause))));
        }
        self.left_over()
    }

    /// What an ended call sent just before its end, and then its reply.
    fn left_over(&mut self) -> Option<Progress> {
        if let Ok(run) = self.beginning.try_recv() {
            return Some(Progress::Began(run));
        }
        if let Ok(event) = self.events.try_recv() {
            return Some(Progress::Event {
                cursor: None,
                event,
            });
        }
        if let Ok((cursor, event)) = self.stored_events.try_recv() {
            return Some(Progress::Event {
                cursor: Some(cursor),
                event,
            });
        }
        self.reply.take().map(Progress::Ended)
    }
}

/// Awaits a call that has no events, and gives it up if `halt` stops it.
async fn until_stopped(call: PreparedCall, effect: Effect, halt: Halt) -> Result<Value> {
    match effect {
        Effect::Read => halt.unless_stopped(call).await,
        // It is short, and can have several steps that belong together.
        Effect::Write => call.await,
        Effect::Act | Effect::Administer => tokio::select! {
            biased;
            reply = call => reply,
            () = halt.stopped() => Err(cut_short("the call was cancelled part-way")),
        },
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        self.halt.suspend();
    }
}
