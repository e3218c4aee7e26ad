//! Removes what has expired. Every replica does this, and doing it twice does no harm.

use chrono::{DateTime, TimeDelta, Utc};
use diesel::dsl::{IntervalDsl, exists, not, now};
use diesel::prelude::*;
use diesel::sql_types::Timestamptz;
use diesel_async::RunQueryDsl;
use uuid::Uuid;

use super::{Actor, agents};
use crate::db::Database;
use crate::db::records::CommandState;
use crate::db::schema::{
    browser_sessions, commands, invitations, projects, sign_ins, tasks, threads,
};
use crate::problem::Result;

/// The most threads of one project that one sweep deletes.
const MAX_THREADS: i64 = 1000;

pub async fn sweep(database: &Database) -> Result<()> {
    let mut connection = database.connection().await?;
    let db = &mut *connection;
    let time = now.into_sql::<Timestamptz>();
    diesel::delete(sign_ins::table.filter(sign_ins::expires_at.lt(time)))
        .execute(db)
        .await?;
    diesel::delete(browser_sessions::table.filter(browser_sessions::expires_at.lt(time)))
        .execute(db)
        .await?;
    // For a day, a connector that lost its answer can ask again.
    diesel::delete(invitations::table.filter(invitations::expires_at.lt(time - 1.day())))
        .execute(db)
        .await?;
    let old_reads = commands::table
        .filter(commands::only_reads)
        .filter(commands::state.ne(CommandState::Queued))
        .filter(commands::created_at.lt(time - 1.hour()));
    diesel::delete(old_reads).execute(db).await?;

    let limits: Vec<(Uuid, i32)> = projects::table
        .filter(projects::retention_days.is_not_null())
        .select((projects::id, projects::retention_days.assume_not_null()))
        .load(db)
        .await?;
    let time: DateTime<Utc> = diesel::select(time).get_result(db).await?;
    drop(connection);
    for (project, days) in limits {
        delete_threads_before(database, project, time - TimeDelta::days(days.into())).await?;
    }
    Ok(())
}

async fn delete_threads_before(
    database: &Database,
    project: Uuid,
    limit: DateTime<Utc>,
) -> Result<()> {
    let active = tasks::table
        .filter(tasks::thread_id.eq(threads::id))
        .filter(tasks::is_active);
    let old = threads::table
        .filter(threads::project_id.eq(project))
        .filter(threads::updated_at.lt(limit))
        .filter(not(exists(active)));
    let found = old
        .select((threads::id, threads::agent_id))
        .limit(MAX_THREADS);
    let found: Vec<(Uuid, Uuid)> = found.load(&mut *database.connection().await?).await?;
    for (thread, agent) in found {
        let mut db = database.begin().await?;
        let agent = agents::lock(&mut db, agent).await?;
        // It may have had a turn meanwhile.
        if old
            .filter(threads::id.eq(thread))
            .count()
            .get_result::<i64>(&mut *db)
            .await?
            == 1
        {
            super::tasks::delete_thread(&mut db, &agent, &Actor::server(), thread).await?;
        }
        db.commit().await?;
    }
    Ok(())
}
