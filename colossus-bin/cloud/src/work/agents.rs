//! An agent's lock, and its revocation.

use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use uuid::Uuid;

use super::commands::{self, Outcome};
use super::{Actor, record, tasks};
use crate::db::records::{Agent, TaskStatus};
use crate::db::schema::{agents, leases};
use crate::db::{Connection, signals};
use crate::problem::{Problem, Result};

/// An agent whose row the current transaction has locked.
pub struct Locked(Agent);

impl std::ops::Deref for Locked {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.0
    }
}

pub async fn lock(db: &mut Connection, id: Uuid) -> Result<Locked> {
    let row = agents::table
        .find(id)
        .select(Agent::as_select())
        .for_no_key_update();
    let agent = row.first(db).await.optional()?;
    agent.map(Locked).ok_or_else(|| Problem::not_found("agent"))
}

/// Locks one of a project's agents. Another project's is not found.
pub async fn lock_in(db: &mut Connection, project: Uuid, id: Uuid) -> Result<Locked> {
    let own = agents::table
        .find(id)
        .filter(agents::project_id.eq(project));
    let agent = own
        .select(Agent::as_select())
        .for_no_key_update()
        .first(db)
        .await
        .optional()?;
    agent.map(Locked).ok_or_else(|| Problem::not_found("agent"))
}

/// Ends an enrollment, its link, and all that waits for it. The history stays.
pub async fn revoke(db: &mut Connection, agent: &Locked, actor: &Actor) -> Result<()> {
    if agent.is_revoked {
        return Ok(());
    }
    diesel::update(agents::table.find(agent.id))
        .set(agents::is_revoked.eq(true))
        .execute(db)
        .await?;
    diesel::update(leases::table.find(agent.id))
        .set((
            leases::generation.eq(leases::generation + 1),
            leases::expires_at.eq(now),
        ))
        .execute(db)
        .await?;
    record(
        db,
        agent.project_id,
        actor,
        "agent.revoked",
        agent.id,
        &agent.name,
    )
    .await?;

    // Newest first, so that a command is settled before the start of its task is.
    for waiting in commands::outbox_of(db, agent).await?.iter().rev() {
        let outcome = match waiting.may_have_arrived() {
            true => Outcome::Unknown("the agent was revoked before it answered"),
            false => Outcome::refused("revoked", "the agent was revoked"),
        };
        commands::settle(db, agent, &waiting.command, outcome).await?;
    }
    for task in tasks::active_of(db, agent).await? {
        let (status, problem) = match tasks::is_parked(db, task.id).await? {
            true => (
                TaskStatus::Failed,
                "the agent was revoked while this waited for an approval",
            ),
            false => (
                TaskStatus::OutcomeUnknown,
                "the agent was revoked; its machine has the rest of this run",
            ),
        };
        tasks::end(db, agent, task.id, status, Some(problem)).await?;
    }
    signals::wake(db, agent.id).await
}
