//! Turns an invitation into an agent, and issues and checks agents' certificates.

use chrono::{DateTime, Utc};
use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use uuid::Uuid;

use super::pb;
use crate::db::records::Agent;
use crate::db::schema::{agents, certificates, invitations, leases, projects};
use crate::db::{Connection, storable};
use crate::keys::RequestedKey;
use crate::problem::{Kind, Problem, Result};
use crate::replica::{Replica, Requester};
use crate::work::agents::{Locked, lock};
use crate::work::{Actor, record};

const MAX_NAME_CHARS: usize = 128;
const MAX_PATH_CHARS: usize = 1024;
const MAX_GRANTED: usize = 1024;

#[derive(Queryable, Selectable, Insertable)]
pub struct Certificate {
    fingerprint: String,
    agent_id: Uuid,
    key_hash: String,
    pem: String,
    pub expires_at: DateTime<Utc>,
    replaces: Option<String>,
}

fn refusal(message: &str) -> Problem {
    Problem::new(Kind::Unauthenticated, message)
}

pub fn revoked() -> Problem {
    refusal("the agent has been revoked")
}

pub async fn enroll(replica: &Replica, request: pb::EnrollRequest) -> Result<pb::Enrolled> {
    let id = replica.keys.invitation_id(&request.secret);
    let id = id.ok_or_else(|| refusal("the invitation is not one of this server's"))?;
    let key = RequestedKey::parse(&request.request)?;

    let mut db = replica.database.begin().await?;
    let invitation = invitations::table
        .find(id)
        .select((
            invitations::project_id,
            invitations::agent_id,
            invitations::expires_at.gt(now),
        ))
        .for_update();
    let (project, certificate) = match invitation
        .first::<(Uuid, Option<Uuid>, bool)>(&mut *db)
        .await
        .optional()?
    {
        Some((project, Some(agent), _)) => {
            let is_revoked = lock(&mut db, agent).await?.is_revoked;
            let earlier = issued_for(&mut db, agent, &key)
                .await?
                .filter(|_| !is_revoked);
            (
                project,
                earlier.ok_or_else(|| refusal("the invitation has been spent"))?,
            )
        }
        Some((project, None, true)) => {
            let agent = add_agent(&mut db, project, id, &request).await?;
            (project, issue(replica, &mut db, agent, &key, None).await?)
        }
        _ => return Err(refusal("the invitation has expired")),
    };
    let project = projects::table
        .find(project)
        .select(projects::name)
        .first(&mut *db)
        .await?;
    db.commit().await?;
    Ok(pb::Enrolled {
        agent_id: certificate.agent_id.to_string(),
        project,
        certificate: Some(certificate.into()),
    })
}

async fn add_agent(
    db: &mut Connection,
    project: Uuid,
    invitation: Uuid,
    request: &pb::EnrollRequest,
) -> Result<Uuid> {
    if request.scopes.len() + request.tools.len() > MAX_GRANTED {
        return Err(Problem::invalid(format!(
            "the grant has over {MAX_GRANTED} names; grant fewer tools"
        )));
    }
    let names = |names: &[String]| {
        names
            .iter()
            .map(|name| storable(name, MAX_NAME_CHARS))
            .collect()
    };
    let agent = Agent {
        id: Uuid::now_v7(),
        project_id: project,
        name: storable(&request.name, MAX_NAME_CHARS),
        host: storable(&request.host, MAX_NAME_CHARS),
        workspace: storable(&request.workspace, MAX_PATH_CHARS),
        scopes: names(&request.scopes),
        tools: names(&request.tools),
        problem: None,
        is_revoked: false,
    };
    diesel::insert_into(agents::table)
        .values(&agent)
        .execute(db)
        .await?;
    diesel::insert_into(leases::table)
        .values(leases::agent_id.eq(agent.id))
        .execute(db)
        .await?;
    diesel::update(invitations::table.find(invitation))
        .set(invitations::agent_id.eq(agent.id))
        .execute(db)
        .await?;
    let detail = format!("by the invitation {invitation}");
    record(
        db,
        project,
        &Actor::from(&agent),
        "agent.enrolled",
        agent.id,
        &detail,
    )
    .await?;
    Ok(agent.id)
}

pub async fn renew(replica: &Replica, fingerprint: &str, request: &str) -> Result<pb::Certificate> {
    let key = RequestedKey::parse(request)?;
    let mut db = replica.database.begin().await?;
    let (agent, current) = authenticate(replica, &mut db, fingerprint).await?;
    let earlier = issued_for(&mut db, agent.id, &key).await?;
    if let Some(earlier) = earlier.filter(|earlier| earlier.fingerprint != current.fingerprint) {
        return Ok(earlier.into());
    }
    // So an agent never has more than two.
    keep_only(&mut db, &current).await?;
    let certificate = issue(replica, &mut db, agent.id, &key, Some(current.fingerprint)).await?;
    record(
        &mut db,
        agent.project_id,
        &Actor::from(&*agent),
        "agent.renewed",
        agent.id,
        "",
    )
    .await?;
    db.commit().await?;
    Ok(certificate.into())
}

/// Locks the agent that has this certificate. A new one retires the one that it replaces.
pub async fn authenticate(
    replica: &Replica,
    db: &mut Connection,
    fingerprint: &str,
) -> Result<(Locked, Certificate)> {
    let unknown = || refusal("the server no longer knows the agent's certificate");
    let row = certificates::table.find(fingerprint);
    let id = row
        .select(certificates::agent_id)
        .first(db)
        .await
        .optional()?
        .ok_or_else(unknown)?;
    replica.check_rate(Requester::Agent(id))?;
    let agent = lock(db, id).await?;
    if agent.is_revoked {
        return Err(revoked());
    }
    // It may have been retired during the wait for the lock.
    let certificate = row
        .select(Certificate::as_select())
        .first(db)
        .await
        .optional()?
        .ok_or_else(unknown)?;
    if certificate.expires_at <= Utc::now() {
        return Err(refusal("the agent's certificate has expired"));
    }
    if certificate.replaces.is_some() {
        keep_only(db, &certificate).await?;
        diesel::update(row)
            .set(certificates::replaces.eq(None::<String>))
            .execute(db)
            .await?;
    }
    Ok((agent, certificate))
}

async fn keep_only(db: &mut Connection, kept: &Certificate) -> Result<()> {
    let others = certificates::table
        .filter(certificates::agent_id.eq(kept.agent_id))
        .filter(certificates::fingerprint.ne(&kept.fingerprint));
    diesel::delete(others).execute(db).await?;
    Ok(())
}

async fn issued_for(
    db: &mut Connection,
    agent: Uuid,
    key: &RequestedKey,
) -> Result<Option<Certificate>> {
    let same = certificates::table
        .filter(certificates::agent_id.eq(agent))
        .filter(certificates::key_hash.eq(key.hash()))
        .order(certificates::expires_at.desc());
    Ok(same
        .select(Certificate::as_select())
        .first(db)
        .await
        .optional()?)
}

async fn issue(
    replica: &Replica,
    db: &mut Connection,
    agent_id: Uuid,
    key: &RequestedKey,
    replaces: Option<String>,
) -> Result<Certificate> {
    let issued = replica.keys.issue(agent_id, key)?;
    let certificate = Certificate {
        fingerprint: issued.fingerprint,
        agent_id,
        key_hash: key.hash(),
        pem: issued.pem,
        expires_at: issued.expires_at,
        replaces,
    };
    diesel::insert_into(certificates::table)
        .values(&certificate)
        .execute(db)
        .await?;
    Ok(certificate)
}

impl From<Certificate> for pb::Certificate {
    fn from(certificate: Certificate) -> Self {
        Self {
            pem: certificate.pem,
            expires_at: certificate.expires_at.timestamp().unsigned_abs(),
        }
    }
}
