//! Wakes the tasks that wait for a stream to change.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::watch;

use crate::domain::lock;
use crate::ports::Store;

/// How often a store is read if it does not report the commits of other processes.
pub const POLL: Duration = Duration::from_millis(250);
/// How often a store that does report them is read, for what falls due by the clock.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// The longest wait for one of this journal's own commits.
const OWN_COMMIT_LIMIT: Duration = Duration::from_secs(5);
/// The shortest wait for another process's commit. Each one wakes every waiter, whatever its
/// stream, so a burst of them is taken as one.
const OTHER_COMMIT_DELAY: Duration = Duration::from_millis(50);

/// The name that stands for every stream.
pub const ANY: &str = "*";

/// The tasks that wait for a commit.
#[derive(Default)]
pub(super) struct Changes {
    /// By stream, the channel that this journal's next commit to that stream closes.
    own_commits: Mutex<HashMap<String, watch::Sender<()>>>,
    /// The channel of other processes' commits. It is set up when it is first needed, and is
    /// `None` if the store does not report them.
    other_commits: OnceLock<Option<watch::Sender<()>>>,
}

impl Changes {
    /// Wakes those who wait for one of these streams, or for any.
    pub fn notify<'a>(&self, streams: impl Iterator<Item = &'a str>) {
        let mut channels = lock(&self.own_commits);
        for stream in streams.chain([ANY]) {
            channels.remove(stream);
        }
    }

    /// Completes once the stream may have changed since this call, or after a time limit.
    pub fn wait(
        &self,
        store: &dyn Store,
        stream: &str,
        is_shared: bool,
    ) -> impl Future<Output = ()> + Send + use<> {
        let mut own_commits = self.subscribe(stream);
        let other_commits = match self.other_commits(store) {
            Some(channel) if is_shared => Some(channel.subscribe()),
            _ => None,
        };
        let limit = if is_shared {
            self.poll_interval(store)
        } else {
            OWN_COMMIT_LIMIT
        };
        async move {
            tokio::select! {
                _ = own_commits.changed() => {}
                () = next_other_commit(other_commits) => {}
                () = tokio::time::sleep(limit) => {}
            }
        }
    }

    /// The longest that a wait for a stream which other processes share takes.
    pub fn poll_interval(&self, store: &dyn Store) -> Duration {
        if self.other_commits(store).is_some() {
            SLOW_POLL
        } else {
            POLL
        }
    }

    fn subscribe(&self, stream: &str) -> watch::Receiver<()> {
        let mut channels = lock(&self.own_commits);
        // Before the map grows, drop the channels that nobody waits on any more.
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| !channel.is_closed());
        }
        channels.entry(stream.into()).or_default().subscribe()
    }

    fn other_commits(&self, store: &dyn Store) -> Option<&watch::Sender<()>> {
        let listen = || {
            let channel = watch::Sender::new(());
            let sender = channel.clone();
            let is_reported = store.on_commit(Box::new(move || sender.send_replace(())));
            is_reported.then_some(channel)
        };
        self.other_commits.get_or_init(listen).as_ref()
    }
}

/// Completes after another process's commit, or never if there is no channel for those.
async fn next_other_commit(channel: Option<watch::Receiver<()>>) {
    let Some(mut channel) = channel else {
        return std::future::pending().await;
    };
    let _ = tokio::join!(channel.changed(), tokio::time::sleep(OTHER_COMMIT_DELAY));
}
