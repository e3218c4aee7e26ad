//! Projects, their members and their audit logs.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Changed, Limit, Nothing, checked_text};
use crate::db::records::User;
use crate::db::schema::{audit, memberships, projects, users};
use crate::http::Call;
use crate::problem::{Kind, Problem, Result};
use crate::work::Role;
use crate::work::members::{create_project, find_or_add_user, set_roles};

const MAX_NAME_CHARS: usize = 128;
/// As OpenID Connect has it.
const MAX_SUBJECT_CHARS: usize = 255;
const MAX_RETENTION_DAYS: u16 = 36_500;

#[derive(Serialize, JsonSchema)]
pub struct Me {
    #[serde(flatten)]
    user: User,
    may_create_projects: bool,
}

#[derive(Queryable, Serialize, JsonSchema)]
pub struct Project {
    id: Uuid,
    name: String,
    retention_days: Option<i32>,
    /// The user's own.
    roles: Vec<Role>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectChange {
    name: String,
    /// A thread is deleted once it has been idle for this long. Without it, threads are kept.
    retention_days: Option<u16>,
}

#[derive(Queryable, Serialize, JsonSchema)]
pub struct Member {
    #[serde(flatten)]
    user: User,
    roles: Vec<Role>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    /// The user's subject at the server's OIDC provider.
    subject: String,
    roles: BTreeSet<Role>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditPage {
    #[serde(default)]
    limit: Limit,
    /// The last id of the page before.
    before: Option<i64>,
}

#[derive(Queryable, Selectable, Serialize, JsonSchema)]
#[diesel(table_name = audit)]
pub struct AuditRecord {
    id: i64,
    time: DateTime<Utc>,
    /// That of a user or an agent. The server has none.
    actor_id: Option<Uuid>,
    actor: String,
    action: String,
    target_id: Uuid,
    detail: String,
}

fn is_founder(call: &Call) -> bool {
    call.user.subject == call.replica.founder.subject
}

pub(super) async fn me(call: &mut Call, _: Nothing) -> Result<Me> {
    Ok(Me {
        user: call.user.clone(),
        may_create_projects: is_founder(call),
    })
}

pub(super) async fn list(call: &mut Call, _: Nothing) -> Result<Vec<Project>> {
    let own = memberships::table
        .filter(memberships::user_id.eq(call.user.id))
        .inner_join(projects::table)
        .order(projects::id)
        .select((
            projects::id,
            projects::name,
            projects::retention_days,
            memberships::roles,
        ));
    Ok(own.load(&mut *call.db).await?)
}

pub(super) async fn create(call: &mut Call, new: NewProject) -> Result<Changed> {
    if !is_founder(call) {
        return Err(Problem::new(
            Kind::Role,
            "only the server's first administrator creates projects; ask them",
        ));
    }
    let name = checked_text("name", &new.name, MAX_NAME_CHARS)?;
    let id = create_project(&mut call.db, name, &call.user, &call.replica.founder.roles).await?;
    Ok(Changed { id })
}

pub(super) async fn change(call: &mut Call, change: ProjectChange) -> Result<Changed> {
    let name = checked_text("name", &change.name, MAX_NAME_CHARS)?;
    let detail = match change.retention_days {
        None => format!("{name}, which keeps its threads"),
        Some(days @ 1..=MAX_RETENTION_DAYS) => {
            format!("{name}, which keeps a thread for {days} days")
        }
        Some(_) => {
            return Err(Problem::invalid(format!(
                "the age limit must be 1 to {MAX_RETENTION_DAYS} days, or none"
            )));
        }
    };
    diesel::update(projects::table.find(call.project))
        .set((
            projects::name.eq(name),
            projects::retention_days.eq(change.retention_days.map(i32::from)),
        ))
        .execute(&mut *call.db)
        .await?;
    call.record("project.changed", call.project, &detail)
        .await?;
    Ok(Changed { id: call.project })
}

pub(super) async fn members(call: &mut Call, _: Nothing) -> Result<Vec<Member>> {
    let members = memberships::table
        .filter(memberships::project_id.eq(call.project))
        .inner_join(users::table)
        .order(users::id)
        .select((users::all_columns, memberships::roles));
    Ok(members.load(&mut *call.db).await?)
}

pub(super) async fn set_member(call: &mut Call, change: MemberChange) -> Result<Changed> {
    let subject = checked_text("subject", &change.subject, MAX_SUBJECT_CHARS)?;
    let user = find_or_add_user(&mut call.db, &call.user.issuer, subject).await?;
    let roles = Vec::from_iter(change.roles);
    set_roles(
        &mut call.db,
        call.project,
        &(&call.user).into(),
        &user,
        &roles,
    )
    .await?;
    Ok(Changed { id: user.id })
}

pub(super) async fn audit(call: &mut Call, page: AuditPage) -> Result<Vec<AuditRecord>> {
    let records = audit::table
        .filter(audit::project_id.eq(call.project))
        .filter(audit::id.lt(page.before.unwrap_or(i64::MAX)))
        .order(audit::id.desc())
        .limit(page.limit.rows()?);
    Ok(records
        .select(AuditRecord::as_select())
        .load(&mut *call.db)
        .await?)
}
