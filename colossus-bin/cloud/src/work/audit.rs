//! The audit log. It has no prompt, reply or title, so it can outlast a deleted thread.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use uuid::Uuid;

use crate::db::records::{Agent, User};
use crate::db::schema::audit;
use crate::db::{Connection, signals};
use crate::problem::Result;

/// Who caused a change: a user, an agent or the server.
pub struct Actor {
    id: Option<Uuid>,
    pub name: String,
}

impl Actor {
    pub fn server() -> Self {
        Self {
            id: None,
            name: "the server".into(),
        }
    }
}

impl From<&User> for Actor {
    fn from(user: &User) -> Self {
        // People choose their own names, so the subject is always there.
        let name = match user.name == user.subject {
            true => user.subject.clone(),
            false => format!("{} ({})", user.name, user.subject),
        };
        Self {
            id: Some(user.id),
            name,
        }
    }
}

impl From<&Agent> for Actor {
    fn from(agent: &Agent) -> Self {
        Self {
            id: Some(agent.id),
            name: format!("the agent {} on {}", agent.name, agent.host),
        }
    }
}

/// Records a change, and has the project's open pages read again.
pub async fn record(
    db: &mut Connection,
    project: Uuid,
    actor: &Actor,
    action: &str,
    target: Uuid,
    detail: &str,
) -> Result<()> {
    diesel::insert_into(audit::table)
        .values((
            audit::project_id.eq(project),
            audit::actor_id.eq(actor.id),
            audit::actor.eq(&actor.name),
            audit::action.eq(action),
            audit::target_id.eq(target),
            audit::detail.eq(detail),
        ))
        .execute(db)
        .await?;
    signals::wake(db, project).await
}
