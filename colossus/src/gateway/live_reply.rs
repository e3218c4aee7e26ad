//! The reply that a model is writing, as the run's driver shares it with those who watch.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use super::EffectContext;
use crate::contracts::ToolCall;
use crate::domain::lock;

/// As much of a reply as may be shown so far. It is redacted, and only ever grows.
#[derive(Default)]
pub(crate) struct PartialReply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<PartialCall>,
    /// True once the model has ended it.
    pub is_whole: bool,
}

/// As much of a tool call as may be shown so far.
pub(crate) struct PartialCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl PartialCall {
    /// Returns all of a whole call.
    pub fn of(call: &ToolCall) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
        }
    }
}

/// What the journal does not have yet of one stream that this runtime drives.
#[derive(Default)]
pub(crate) struct LiveReply {
    current: Mutex<CurrentReply>,
    has_grown: Arc<Notify>,
    followers: AtomicUsize,
    wants_commit: Notify,
}

/// The reply that is arriving, if any.
#[derive(Default)]
pub(crate) struct CurrentReply {
    /// The stream's version when the model was asked. The turn's start comes after it.
    pub asked_at: u64,
    pub reply: PartialReply,
}

/// One watch of a driven stream. While there is any, each of the stream's steps is committed at
/// once.
pub(crate) struct Following(Arc<LiveReply>);

impl LiveReply {
    pub fn current(&self) -> MutexGuard<'_, CurrentReply> {
        lock(&self.current)
    }

    /// Wakes those who wait for more of the reply.
    pub fn announce(&self) {
        self.has_grown.notify_waiters();
    }

    pub fn follow(self: &Arc<Self>) -> Following {
        self.followers.fetch_add(1, Ordering::SeqCst);
        self.wants_commit.notify_one();
        Following(self.clone())
    }

    /// Says that the driver has recorded a step.
    pub fn note_step(&self) {
        if self.followers.load(Ordering::SeqCst) > 0 {
            self.wants_commit.notify_one();
        }
    }

    /// Commits the steps that a watch would otherwise see only at the next barrier, such as a call
    /// of a slow read. It is polled beside the run.
    pub async fn commit_for_followers(&self, context: &EffectContext) -> Infallible {
        loop {
            self.wants_commit.notified().await;
            let _only_writer = context.side_writes.lock().await;
            if context.stream.has_unsubmitted() {
                context.stream.flush();
            }
        }
    }
}

impl Following {
    pub fn is_of(&self, live: &Arc<LiveReply>) -> bool {
        Arc::ptr_eq(&self.0, live)
    }

    pub fn current(&self) -> MutexGuard<'_, CurrentReply> {
        self.0.current()
    }

    /// Completes once the reply has grown since this call.
    pub fn growth(&self) -> OwnedNotified {
        self.0.has_grown.clone().notified_owned()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.0.followers.fetch_sub(1, Ordering::SeqCst);
    }
}
