//! Wakes those who wait for a commit.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::watch;

use super::Journal;
use crate::domain::lock;

/// How often a store that does not say when it has changed is looked at.
pub const POLL: Duration = Duration::from_millis(250);
/// The same for one that does, for what falls due by the clock.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// Stands for every stream.
pub const ANY: &str = "*";

#[derive(Default)]
pub(super) struct Changes {
    /// Of this journal's own commits.
    streams: Mutex<HashMap<String, watch::Sender<()>>>,
    /// Of the others', once anyone has asked, and if the store tells.
    foreign: OnceLock<Option<watch::Sender<()>>>,
}

impl Changes {
    pub fn tell<'a>(&self, streams: impl Iterator<Item = &'a str>) {
        let mut awaited = lock(&self.streams);
        streams.chain([ANY]).filter_map(|stream| awaited.remove(stream)).for_each(drop);
    }
}

impl Journal {
    /// Completes once the stream may have changed since this call. Unless it is `shared` with other processes, only
    /// this journal's own commits count.
    pub fn changed(&self, stream: &str, shared: bool) -> impl Future<Output = ()> + Send + use<> {
        let mut own = {
            let mut awaited = lock(&self.shared.changes.streams);
            if awaited.len() == awaited.capacity() {
                awaited.retain(|_, sender| !sender.is_closed());
            }
            awaited.entry(stream.into()).or_default().subscribe()
        };
        let foreign = self.foreign().filter(|_| shared).map(watch::Sender::subscribe);
        let limit = if shared { self.poll() } else { 5 * SLOW_POLL };
        async move {
            let foreign = async {
                match foreign {
                    Some(mut foreign) => drop(foreign.changed().await),
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = own.changed() => {}
                // Every commit of every other process counts, so a few are let pass.
                () = async { tokio::join!(foreign, tokio::time::sleep(POLL / 5)).0 } => {}
                () = tokio::time::sleep(limit) => {}
            }
        }
    }

    /// The longest that [`changed`](Self::changed) takes.
    pub fn poll(&self) -> Duration {
        if self.foreign().is_some() { SLOW_POLL } else { POLL }
    }

    fn foreign(&self) -> Option<&watch::Sender<()>> {
        let listen = || {
            let sender = watch::Sender::new(());
            let wake = sender.clone();
            self.shared.store.on_commit(Box::new(move || wake.send_replace(()))).then_some(sender)
        };
        self.shared.changes.foreign.get_or_init(listen).as_ref()
    }
}
