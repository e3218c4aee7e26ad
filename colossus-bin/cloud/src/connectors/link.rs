//! One connector's stream. Any failure ends it, and the connector then makes another.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tonic::{Status, Streaming};
use uuid::Uuid;

use super::pb::{self, from_connector, to_connector};
use super::reports::{self, Arrival};
use super::{HEARTBEAT, Lease, MAX_SILENCE, certificates, delivery};
use crate::db::signals::{self, LiveText, Subscription};
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, lock};
use crate::work::tasks::active_of;

/// A connector joins the pieces of a text before they are longer than this.
const MAX_LIVE_BYTES: usize = 128 << 10;

struct Link {
    replica: Arc<Replica>,
    lease: Lease,
    outgoing: mpsc::Sender<Result<pb::ToConnector, Status>>,
    certificate_end: DateTime<Utc>,
    /// What the latest heartbeat said.
    problem: Option<String>,
    /// The tasks whose events this link has asked for.
    followed: HashSet<Uuid>,
    /// For a task with a gap, the number after which it has asked again. So it asks only once.
    gaps: HashMap<String, u64>,
    /// For a task, all of the reply that is being written, while that fits in one notification.
    beginnings: HashMap<Uuid, LiveText>,
}

/// Takes an agent's lease, and returns what is to be sent to its connector.
pub async fn open(
    replica: Arc<Replica>,
    fingerprint: &str,
    mut incoming: Streaming<pb::FromConnector>,
) -> Result<BoxStream<'static, Result<pb::ToConnector, Status>>, Status> {
    let Some(from_connector::Kind::Hello(hello)) =
        incoming.message().await?.and_then(|first| first.kind)
    else {
        return Err(Problem::invalid("a link begins with `hello`").into());
    };
    let mut db = replica.database.begin().await?;
    let (agent, certificate) = certificates::authenticate(&replica, &mut db, fingerprint).await?;
    let lease = Lease::take(&mut db, &agent).await?;
    delivery::review_outbox(&mut db, &agent, &hello).await?;
    db.commit().await?;

    let (outgoing, mut messages) = mpsc::channel(4);
    let link = Link {
        replica,
        lease,
        outgoing,
        certificate_end: certificate.expires_at,
        problem: agent.problem.clone(),
        followed: HashSet::new(),
        gaps: HashMap::new(),
        beginnings: HashMap::new(),
    };
    tokio::spawn(link.run(incoming));
    Ok(stream::poll_fn(move |context| messages.poll_recv(context)).boxed())
}

fn ended(cause: &str) -> Problem {
    Problem::new(Kind::Unavailable, cause)
}

impl Link {
    async fn run(mut self, incoming: Streaming<pb::FromConnector>) {
        lock(&self.replica.leases).insert(self.lease);
        let signals = self.replica.signals.subscribe(self.lease.agent_id);
        let Err(ending) = self.serve(incoming, signals).await;
        lock(&self.replica.leases).remove(&self.lease);
        if ending.kind != Kind::Conflict {
            // Otherwise the lease expires by itself.
            let _ = self.lease.release(&self.replica).await;
        }
        let _ = self
            .outgoing
            .send_timeout(Err(ending.into()), HEARTBEAT)
            .await;
    }

    async fn serve(
        &mut self,
        mut incoming: Streaming<pb::FromConnector>,
        mut signals: Subscription,
    ) -> Result<std::convert::Infallible> {
        let mut heartbeats = interval(HEARTBEAT);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_heard = Instant::now();
        // The work is boxed, so that an idle link does not hold the memory for it.
        Box::pin(self.deliver()).await?;
        loop {
            tokio::select! {
                message = incoming.message() => {
                    let message = message.ok().flatten().ok_or_else(|| ended("the link has closed"))?;
                    if let Some(message) = message.kind {
                        Box::pin(self.receive(message)).await?;
                    }
                    last_heard = Instant::now();
                }
                _ = signals.next() => {
                    signals.skip_all();
                    Box::pin(self.deliver()).await?;
                }
                _ = heartbeats.tick() => {
                    if self.certificate_end <= Utc::now() {
                        return Err(ended("the agent's certificate has expired"));
                    }
                    self.send(to_connector::Kind::Heartbeat(pb::Empty {})).await?;
                }
                () = sleep_until(last_heard + MAX_SILENCE) => return Err(ended("the connector has gone silent")),
                () = self.replica.draining.cancelled() => return Err(ended("this replica is stopping")),
            }
        }
    }

    /// Asks for the events of each run that it does not follow yet, and sends the commands that are due.
    async fn deliver(&mut self) -> Result<()> {
        let (mut db, agent) = self.lease.begin(&self.replica).await?;
        let commands = delivery::take_due(&mut db, &agent, self.lease).await?;
        let active = active_of(&mut db, &agent).await?;
        db.commit().await?;

        self.followed
            .retain(|id| active.iter().any(|task| task.id == *id));
        self.beginnings.retain(|id, _| self.followed.contains(id));
        for task in &active {
            if let Some(follow) = reports::follow(task)
                && self.followed.insert(task.id)
            {
                self.send(to_connector::Kind::Follow(follow)).await?;
            }
        }
        for command in commands {
            self.replica.metrics.sent_commands.add_one();
            self.send(to_connector::Kind::Command(command)).await?;
        }
        Ok(())
    }

    async fn receive(&mut self, message: from_connector::Kind) -> Result<()> {
        match message {
            from_connector::Kind::Hello(_) => Err(Problem::invalid("a link has only one `hello`")),
            from_connector::Kind::Heartbeat(heartbeat) => self.receive_heartbeat(heartbeat).await,
            from_connector::Kind::Text(text) => self.receive_text(text).await,
            from_connector::Kind::Event(event) => self.receive_event(event).await,
            from_connector::Kind::Receipt(receipt) => {
                let (mut db, agent) = self.lease.begin(&self.replica).await?;
                reports::store_receipt(&mut db, &agent, receipt).await?;
                db.commit().await?;
                self.deliver().await
            }
            from_connector::Kind::State(state) => {
                let (mut db, agent) = self.lease.begin(&self.replica).await?;
                reports::store_state(&mut db, &agent, state).await?;
                db.commit().await
            }
        }
    }

    async fn receive_heartbeat(&mut self, heartbeat: pb::Heartbeat) -> Result<()> {
        if heartbeat.problem == self.problem {
            return Ok(());
        }
        self.problem = heartbeat.problem;
        let (mut db, agent) = self.lease.begin(&self.replica).await?;
        reports::store_problem(&mut db, &agent, self.problem.as_deref()).await?;
        db.commit().await
    }

    async fn receive_text(&mut self, text: pb::LiveText) -> Result<()> {
        let task = text.task_id.parse().unwrap_or_default();
        if !self.followed.contains(&task) || text.text.len() > MAX_LIVE_BYTES {
            return Ok(());
        }
        let mut live = LiveText {
            after: text.after,
            is_first: text.is_first,
            text: text.text,
        };
        // A page opens its stream a moment after the run has begun, and must not miss the first words.
        let earlier = self.beginnings.remove(&task);
        if let Some(earlier) =
            earlier.filter(|earlier| !live.is_first && earlier.after == live.after)
        {
            live.text.insert_str(0, &earlier.text);
            live.is_first = true;
        }
        if live.is_first && live.text.chars().count() <= signals::MAX_LIVE_CHARS {
            self.beginnings.insert(task, live.clone());
        }
        signals::send_live_text(&mut *self.replica.database.connection().await?, task, &live).await
    }

    async fn receive_event(&mut self, event: pb::StoredEvent) -> Result<()> {
        let task_id = event.task_id.clone();
        let (mut db, agent) = self.lease.begin(&self.replica).await?;
        let arrival = reports::store_event(&mut db, &agent, event).await?;
        db.commit().await?;
        match arrival {
            Arrival::Committed => {
                self.replica.metrics.events.add_one();
                self.gaps.remove(&task_id);
            }
            Arrival::Gap(follow)
                if self.gaps.insert(task_id, follow.number) != Some(follow.number) =>
            {
                self.send(to_connector::Kind::Follow(follow)).await?;
            }
            Arrival::Gap(_) | Arrival::Dropped => {}
        }
        Ok(())
    }

    async fn send(&self, message: to_connector::Kind) -> Result<()> {
        let message = pb::ToConnector {
            kind: Some(message),
        };
        let sent = self.outgoing.send_timeout(Ok(message), MAX_SILENCE).await;
        sent.map_err(|_| ended("the connector does not read"))
    }
}
