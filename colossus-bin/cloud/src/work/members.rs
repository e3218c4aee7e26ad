//! Users, projects, and each member's roles.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use uuid::Uuid;

use super::{Actor, Role, record};
use crate::db::Connection;
use crate::db::records::User;
use crate::db::schema::{invitations, memberships, projects, users};
use crate::problem::{Problem, Result};

/// Returns a user, who need not have signed in yet.
pub async fn find_or_add_user(db: &mut Connection, issuer: &str, subject: &str) -> Result<User> {
    let new = User {
        id: Uuid::now_v7(),
        issuer: issuer.into(),
        subject: subject.into(),
        name: subject.into(),
    };
    diesel::insert_into(users::table)
        .values(new)
        .on_conflict_do_nothing()
        .execute(db)
        .await?;
    let user = users::table
        .filter(users::issuer.eq(issuer))
        .filter(users::subject.eq(subject));
    Ok(user.select(User::as_select()).first(db).await?)
}

pub async fn create_project(
    db: &mut Connection,
    name: &str,
    founder: &User,
    roles: &[Role],
) -> Result<Uuid> {
    let id = Uuid::now_v7();
    let project = (projects::id.eq(id), projects::name.eq(name));
    diesel::insert_into(projects::table)
        .values(project)
        .execute(db)
        .await?;
    record(db, id, &founder.into(), "project.created", id, name).await?;
    set_roles(db, id, &founder.into(), founder, roles).await?;
    Ok(id)
}

/// Returns none if the user is no member.
pub async fn roles_of(db: &mut Connection, project: Uuid, user: Uuid) -> Result<Vec<Role>> {
    let roles = memberships::table
        .find((project, user))
        .select(memberships::roles);
    Ok(roles.first(db).await.optional()?.unwrap_or_default())
}

/// Gives a user exactly these roles. With none, they are no longer a member.
pub async fn set_roles(
    db: &mut Connection,
    project: Uuid,
    actor: &Actor,
    user: &User,
    roles: &[Role],
) -> Result<()> {
    // Two administrators must not remove each other at once.
    projects::table
        .find(project)
        .select(projects::id)
        .for_no_key_update()
        .first::<Uuid>(db)
        .await?;
    diesel::delete(memberships::table.find((project, user.id)))
        .execute(db)
        .await?;
    if !roles.is_empty() {
        let membership = (
            memberships::project_id.eq(project),
            memberships::user_id.eq(user.id),
            memberships::roles.eq(roles),
        );
        diesel::insert_into(memberships::table)
            .values(membership)
            .execute(db)
            .await?;
    }

    let administrators = memberships::table
        .filter(memberships::project_id.eq(project))
        .filter(memberships::roles.contains(vec![Role::Administrator]));
    if administrators.count().get_result::<i64>(db).await? == 0 {
        return Err(Problem::conflict(
            "a project needs an administrator; give someone else that role first",
        ));
    }
    if !roles.contains(&Role::Administrator) {
        let unspent = invitations::table
            .filter(invitations::project_id.eq(project))
            .filter(invitations::created_by.eq(user.id))
            .filter(invitations::agent_id.is_null());
        diesel::delete(unspent).execute(db).await?;
    }

    let names: Vec<_> = roles.iter().map(Role::to_string).collect();
    let (action, detail) = match roles {
        [] => ("member.removed", user.subject.clone()),
        _ => (
            "member.set",
            format!("{}: {}", user.subject, names.join(", ")),
        ),
    };
    record(db, project, actor, action, user.id, &detail).await
}
