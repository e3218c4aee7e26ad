//! Wakes the readers of an agent, a project or a task, on every replica.
//!
//! A signal can be lost, so each reader also polls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use diesel::sql_types::Text;
use diesel_async::{RunQueryDsl, SimpleAsyncConnection};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;
use uuid::Uuid;

use super::{Connection, Database};
use crate::problem::Result;
use crate::replica::lock;

const CHANNEL: &str = "colossus_cloud";
/// As JSON, this many stay under the 8,000 bytes that a notification can have.
pub const MAX_LIVE_CHARS: usize = 1200;

/// The id of what has changed and, for a task, any text that its model is writing.
#[derive(Serialize, Deserialize)]
struct Signal(Uuid, Option<LiveText>);

/// A piece of a reply, which is not stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveText {
    /// The number of the event before it.
    pub after: u64,
    pub text: String,
    /// It replaces any earlier pieces.
    pub is_first: bool,
}

/// What a reader is woken by.
#[derive(Clone)]
pub enum Heard {
    Change,
    Text(Arc<LiveText>),
}

/// This replica's readers, by the id of what they read.
#[derive(Default)]
pub struct Signals(Mutex<HashMap<Uuid, broadcast::Sender<Heard>>>);

pub struct Subscription(broadcast::Receiver<Heard>);

/// Wakes the readers of `id`, once the connection's transaction has committed.
pub async fn wake(db: &mut Connection, id: Uuid) -> Result<()> {
    send(db, &Signal(id, None)).await
}

pub async fn send_live_text(db: &mut Connection, task: Uuid, live: &LiveText) -> Result<()> {
    let letters: Vec<char> = live.text.chars().collect();
    for (index, piece) in letters.chunks(MAX_LIVE_CHARS).enumerate() {
        let piece = LiveText {
            after: live.after,
            is_first: live.is_first && index == 0,
            text: piece.iter().collect(),
        };
        send(db, &Signal(task, Some(piece))).await?;
    }
    Ok(())
}

async fn send(db: &mut Connection, signal: &Signal) -> Result<()> {
    diesel::sql_query("SELECT pg_notify($1, $2)")
        .bind::<Text, _>(CHANNEL)
        .bind::<Text, _>(serde_json::to_string(signal)?)
        .execute(db)
        .await?;
    Ok(())
}

impl Signals {
    pub fn subscribe(&self, id: Uuid) -> Subscription {
        let mut senders = lock(&self.0);
        Subscription(
            senders
                .entry(id)
                .or_insert_with(|| broadcast::Sender::new(32))
                .subscribe(),
        )
    }

    /// Wakes the readers of `id` on this replica alone.
    pub fn wake_here(&self, id: Uuid) {
        self.deliver(Signal(id, None));
    }

    pub fn forget_unused(&self) {
        lock(&self.0).retain(|_, sender| sender.receiver_count() > 0);
    }

    /// Passes the database's notifications on, and connects again whenever that is needed.
    pub async fn listen(&self, database: &Database) {
        loop {
            // Readiness reports a database that is down.
            let _ = self.listen_once(database).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn listen_once(&self, database: &Database) -> Result<()> {
        let mut connection = database.own_connection().await?;
        connection
            .batch_execute(&format!("LISTEN {CHANNEL}"))
            .await?;
        let mut notifications = std::pin::pin!(connection.notifications_stream());
        while let Some(notification) = notifications.next().await {
            if let Ok(signal) = serde_json::from_str(&notification?.payload) {
                self.deliver(signal);
            }
        }
        Ok(())
    }

    fn deliver(&self, Signal(id, live): Signal) {
        if let Some(sender) = lock(&self.0).get(&id) {
            // Its last reader may just have gone.
            let _ = sender.send(live.map_or(Heard::Change, |live| Heard::Text(Arc::new(live))));
        }
    }
}

impl Subscription {
    /// Waits for a signal. Having missed some counts as a change.
    pub async fn next(&mut self) -> Heard {
        self.0.recv().await.unwrap_or(Heard::Change)
    }

    /// Drops the signals so far, before a read that covers them all.
    pub fn skip_all(&mut self) {
        self.0 = self.0.resubscribe();
    }
}
