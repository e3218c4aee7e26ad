//! The lease by which one link at a time writes for an agent. The database's clock times it.

use std::collections::HashMap;

use diesel::dsl::now;
use diesel::pg::data_types::PgInterval;
use diesel::prelude::*;
use diesel::sql_types::{self, Array, BigInt, Bool, Interval, Timestamptz};
use diesel_async::RunQueryDsl;
use tokio::time::{MissedTickBehavior, interval};
use uuid::Uuid;

use super::certificates::revoked;
use super::{HEARTBEAT, MAX_SILENCE};
use crate::db::schema::leases;
use crate::db::{Connection, Transaction, signals};
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, lock};
use crate::work::agents::{self, Locked};

/// Renews all of a replica's leases at once, so that an idle connector costs no statement of its own.
const RENEW: &str = "UPDATE leases SET expires_at = now() + $3
    FROM unnest($1, $2) AS held (agent_id, generation)
    WHERE leases.agent_id = held.agent_id AND leases.generation = held.generation
    RETURNING leases.agent_id, leases.generation, EXISTS (
        SELECT FROM outbox WHERE outbox.agent_id = leases.agent_id
            AND outbox.sent_generation IS DISTINCT FROM leases.generation
    ) AS has_commands";

#[derive(Clone, Copy, PartialEq, Eq, Hash, QueryableByName)]
#[diesel(table_name = leases)]
pub struct Lease {
    pub agent_id: Uuid,
    /// It rises at each takeover.
    pub generation: i64,
}

#[derive(QueryableByName)]
struct Renewed {
    #[diesel(embed)]
    lease: Lease,
    #[diesel(sql_type = Bool)]
    has_commands: bool,
}

fn lease_time() -> PgInterval {
    PgInterval::from_microseconds(MAX_SILENCE.as_micros() as i64)
}

impl Lease {
    /// Takes an agent's lease from whichever link has it.
    pub(super) async fn take(db: &mut Connection, agent: &Locked) -> Result<Self> {
        let end = now.into_sql::<Timestamptz>() + lease_time();
        let generation = diesel::update(leases::table.find(agent.id))
            .set((
                leases::generation.eq(leases::generation + 1),
                leases::expires_at.eq(end),
            ))
            .returning(leases::generation)
            .get_result(db)
            .await?;
        signals::wake(db, agent.id).await?;
        signals::wake(db, agent.project_id).await?;
        Ok(Self {
            agent_id: agent.id,
            generation,
        })
    }

    /// Begins a transaction in which this lease is still the agent's. A takeover needs the agent's
    /// lock too, so that stays true until the commit.
    pub(super) async fn begin(self, replica: &Replica) -> Result<(Transaction, Locked)> {
        let mut db = replica.database.begin().await?;
        let agent = agents::lock(&mut db, self.agent_id).await?;
        if agent.is_revoked {
            return Err(revoked());
        }
        let generation: i64 = leases::table
            .find(agent.id)
            .select(leases::generation)
            .first(&mut *db)
            .await?;
        if generation != self.generation {
            replica.metrics.fenced_links.add_one();
            return Err(Problem::new(
                Kind::Conflict,
                "a later link has taken this agent over",
            ));
        }
        Ok((db, agent))
    }

    /// Shows the agent as offline at once, unless another link has taken it over.
    pub(super) async fn release(self, replica: &Replica) -> Result<()> {
        let (mut db, agent) = self.begin(replica).await?;
        // With the same generation, a renewal that is under way would undo this.
        diesel::update(leases::table.find(agent.id))
            .set((
                leases::generation.eq(leases::generation + 1),
                leases::expires_at.eq(now),
            ))
            .execute(&mut *db)
            .await?;
        signals::wake(&mut db, agent.project_id).await?;
        db.commit().await
    }
}

/// Renews this replica's leases at each heartbeat. That is also the poll which makes up for a lost
/// signal: it wakes each link that has commands to send, or has lost its lease.
pub async fn keep_leases(replica: &Replica) {
    let mut ticks = interval(HEARTBEAT);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Err(problem) = renew_all(replica).await {
            problem.log();
        }
    }
}

async fn renew_all(replica: &Replica) -> Result<()> {
    let held: Vec<Lease> = lock(&replica.leases).iter().copied().collect();
    if held.is_empty() {
        return Ok(());
    }
    let renewed: Vec<Renewed> = diesel::sql_query(RENEW)
        .bind::<Array<sql_types::Uuid>, _>(
            held.iter().map(|lease| lease.agent_id).collect::<Vec<_>>(),
        )
        .bind::<Array<BigInt>, _>(
            held.iter()
                .map(|lease| lease.generation)
                .collect::<Vec<_>>(),
        )
        .bind::<Interval, _>(lease_time())
        .load(&mut *replica.database.connection().await?)
        .await?;
    let has_commands: HashMap<_, _> = renewed
        .iter()
        .map(|row| (row.lease, row.has_commands))
        .collect();
    for lease in held {
        if has_commands.get(&lease) != Some(&false) {
            replica.signals.wake_here(lease.agent_id);
        }
    }
    Ok(())
}
