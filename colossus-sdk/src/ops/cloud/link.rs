//! One connection to the control plane. Runs and commands outlast it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use colossus_core::contracts::{Error, Result};
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tonic::Streaming;

use super::commands::Commands;
use super::driver::Drivers;
use super::enrollment::Enrollment;
use super::pb::{self, from_connector, to_connector};
use super::reporter;
use super::server::{answer, dial_as, error_of, unreachable};

const HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = HEARTBEAT.saturating_mul(3);
/// Four times what a server lets an agent have.
const MAX_FOLLOWED: usize = 64;

/// The way to the server. A full one holds its senders up, and the journal keeps what they have to say.
#[derive(Clone)]
pub(super) struct Outgoing(mpsc::Sender<from_connector::Kind>);

pub(super) struct Link {
    incoming: Streaming<pb::ToConnector>,
    outgoing: Outgoing,
}

impl Outgoing {
    pub async fn send(&self, message: from_connector::Kind) -> Result<()> {
        let sent = self.0.send(message).await;
        sent.map_err(|_| unreachable("the link has ended"))
    }
}

impl Link {
    pub async fn open(enrollment: &Enrollment, commands: &Commands) -> Result<Self> {
        let (sender, mut messages) = mpsc::channel(16);
        let outgoing = Outgoing(sender);
        let hello = pb::Hello {
            command_ids: commands.latest_ids(),
        };
        outgoing.send(from_connector::Kind::Hello(hello)).await?;
        let messages = stream::poll_fn(move |context| {
            let next = messages.poll_recv(context);
            next.map(|kind| Some(pb::FromConnector { kind: Some(kind?) }))
        });
        let incoming = answer(dial_as(enrollment).await?.link(messages)).await?;
        Ok(Self { incoming, outgoing })
    }

    /// Does what the server asks, and returns why the link has ended.
    pub async fn serve(mut self, drivers: &Arc<Drivers>, commands: &Commands) -> Error {
        let mut tasks = JoinSet::new();
        tasks.spawn(send_heartbeats(drivers.clone(), self.outgoing.clone()));
        // By the id of a task.
        let mut reporters: HashMap<String, AbortHandle> = HashMap::new();
        loop {
            let message = tokio::select! {
                Some(ended) = tasks.join_next() => match ended {
                    Ok(Err(error)) => return error,
                    _ => continue,
                },
                message = self.next_message() => message,
            };
            match message {
                Err(error) => return error,
                Ok(Some(to_connector::Kind::Command(command))) => {
                    commands.submit(command, self.outgoing.clone()).await;
                }
                Ok(Some(to_connector::Kind::Follow(follow))) => {
                    if let Some(earlier) = reporters.remove(&follow.task_id) {
                        earlier.abort();
                    }
                    reporters.retain(|_, reporter| !reporter.is_finished());
                    if reporters.len() >= MAX_FOLLOWED {
                        return unreachable("it follows too many runs");
                    }
                    let task_id = follow.task_id.clone();
                    let reporting =
                        reporter::report(drivers.clone(), follow, self.outgoing.clone());
                    reporters.insert(task_id, tasks.spawn(reporting));
                }
                Ok(Some(to_connector::Kind::Heartbeat(_)) | None) => {}
            }
        }
    }

    /// Returns `None` for a message that this release does not know.
    async fn next_message(&mut self) -> Result<Option<to_connector::Kind>> {
        let next = timeout(MAX_SILENCE, self.incoming.message()).await;
        let message = next
            .map_err(|_| unreachable("it has gone silent"))?
            .map_err(error_of)?;
        Ok(message
            .ok_or_else(|| unreachable("it has closed the link"))?
            .kind)
    }
}

async fn send_heartbeats(drivers: Arc<Drivers>, outgoing: Outgoing) -> Result<()> {
    loop {
        let problem = drivers.local.check_stores().await.err();
        let heartbeat = pb::Heartbeat {
            problem: problem.map(|error| error.to_string()),
        };
        outgoing
            .send(from_connector::Kind::Heartbeat(heartbeat))
            .await?;
        sleep(HEARTBEAT).await;
    }
}
