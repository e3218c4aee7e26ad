//! Invitations, and the agents that they lead to.

use chrono::{DateTime, Utc};
use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Changed, Limit, Nothing};
use crate::db::records::Agent;
use crate::db::schema::{agents, invitations, leases};
use crate::http::Call;
use crate::problem::{Problem, Result};
use crate::work;

#[derive(Serialize, JsonSchema)]
pub struct Invitation {
    id: Uuid,
    /// What the machine's owner pastes. It is gone once the invitation is spent or has expired.
    text: Option<String>,
    expires_at: DateTime<Utc>,
    /// The agent that has spent it.
    agent_id: Option<Uuid>,
}

#[derive(Serialize, JsonSchema)]
pub struct AgentState {
    #[serde(flatten)]
    agent: Agent,
    is_online: bool,
    /// If it is offline, about when it went.
    offline_since: Option<DateTime<Utc>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentPage {
    #[serde(default)]
    limit: Limit,
    /// The last id of the page before.
    before: Option<Uuid>,
}

pub(super) async fn invite(call: &mut Call, _: Nothing) -> Result<Changed> {
    let id = Uuid::now_v7();
    let row = (
        invitations::id.eq(id),
        invitations::project_id.eq(call.project),
        invitations::created_by.eq(call.user.id),
    );
    diesel::insert_into(invitations::table)
        .values(row)
        .execute(&mut *call.db)
        .await?;
    call.record("invitation.created", id, "").await?;
    Ok(Changed { id })
}

pub(super) async fn invitation(call: &mut Call, _: Nothing) -> Result<Invitation> {
    let row = invitations::table
        .find(call.id)
        .filter(invitations::project_id.eq(call.project))
        .select((
            invitations::expires_at,
            invitations::expires_at.gt(now),
            invitations::agent_id,
        ));
    let row: Option<(_, bool, Option<Uuid>)> = row.first(&mut *call.db).await.optional()?;
    let (expires_at, is_in_time, agent_id) = row.ok_or_else(|| Problem::not_found("invitation"))?;
    let text = call
        .replica
        .keys
        .invitation_text(&call.replica.connector_address, call.id)?;
    Ok(Invitation {
        id: call.id,
        text: (is_in_time && agent_id.is_none()).then_some(text),
        expires_at,
        agent_id,
    })
}

pub(super) async fn list(call: &mut Call, page: AgentPage) -> Result<Vec<AgentState>> {
    states(call, None, page).await
}

pub(super) async fn show(call: &mut Call, _: Nothing) -> Result<AgentState> {
    let page = AgentPage {
        limit: Limit::default(),
        before: None,
    };
    states(call, Some(call.id), page)
        .await?
        .pop()
        .ok_or_else(|| Problem::not_found("agent"))
}

async fn states(call: &mut Call, only: Option<Uuid>, page: AgentPage) -> Result<Vec<AgentState>> {
    let mut query = agents::table
        .inner_join(leases::table)
        .filter(agents::project_id.eq(call.project))
        .filter(agents::id.lt(page.before.unwrap_or(Uuid::max())))
        .order(agents::id.desc())
        .limit(page.limit.rows()?)
        .select((
            Agent::as_select(),
            leases::expires_at,
            leases::expires_at.gt(now),
        ))
        .into_boxed();
    if let Some(id) = only {
        query = query.filter(agents::id.eq(id));
    }
    let rows: Vec<(Agent, DateTime<Utc>, bool)> = query.load(&mut *call.db).await?;
    let states = rows
        .into_iter()
        .map(|(agent, lease_end, is_online)| AgentState {
            agent,
            is_online,
            offline_since: (!is_online).then_some(lease_end),
        });
    Ok(states.collect())
}

pub(super) async fn revoke(call: &mut Call, _: Nothing) -> Result<Changed> {
    let agent = work::agents::lock_in(&mut call.db, call.project, call.id).await?;
    work::agents::revoke(&mut call.db, &agent, &(&call.user).into()).await?;
    Ok(Changed { id: agent.id })
}
