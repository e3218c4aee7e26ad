//! What a replica checks and prepares in the database before it serves.

use std::path::Path;

use diesel::migration::MigrationSource;
use diesel::pg::Pg;
use diesel::prelude::*;
use diesel::sql_types::Text;
use diesel_async::{
    AnsiTransactionManager, AsyncMigrationHarness, RunQueryDsl, SimpleAsyncConnection,
    TransactionManager,
};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};
use uuid::Uuid;

use super::schema::{browser_sessions, installation, invitations, outbox, projects};
use super::{Connection, Database};
use crate::keys::{Keys, sha256_hex};
use crate::problem::{Problem, Result};
use crate::settings::Founder;
use crate::work::{self, Actor};

const MIGRATIONS: EmbeddedMigrations = embed_migrations!();

/// The lock lasts as long as the connection. Its number is of no meaning.
const BEGIN: &str = "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; \
    SELECT pg_advisory_lock(7236837516392871); CREATE SCHEMA IF NOT EXISTS colossus_cloud";

/// Lists the columns, constraints and indexes, in words that each release of PostgreSQL has alike.
const SCHEMA: &str = "SELECT string_agg(line, ',' ORDER BY line COLLATE \"C\") AS text FROM (
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable) FROM information_schema.columns
        WHERE table_schema = 'colossus_cloud'
    UNION ALL SELECT conname::text FROM pg_constraint
        WHERE connamespace = 'colossus_cloud'::regnamespace AND contype <> 'n'
    UNION ALL SELECT indexname::text FROM pg_indexes WHERE schemaname = 'colossus_cloud'
) AS lines (line)";

/// A restored dump has tables of other numbers, or is in another cluster.
const LOCATION: &str = "SELECT concat_ws(' ', system_identifier, 'outbox'::regclass::oid) AS text \
    FROM pg_control_system()";

const RESTORE_WARNING: &str = "The database was restored from a backup. Repeat each revocation of an \
    agent, and each change of a member, that was made after the backup.";

#[derive(Queryable, Selectable, Insertable, AsChangeset)]
#[diesel(table_name = installation)]
struct Installation {
    id: bool,
    key_fingerprint: String,
    schema_fingerprint: String,
    location: String,
}

#[derive(QueryableByName)]
struct Answer {
    #[diesel(sql_type = Text)]
    text: String,
}

/// Migrates the database, and returns the keys that belong to it. Replicas take turns at this.
pub async fn prepare(database: &Database, key_folder: &Path, founder: &Founder) -> Result<Keys> {
    let begin = async {
        let mut connection = database.own_connection().await?;
        connection.batch_execute(BEGIN).await?;
        Ok(connection)
    };
    let connection = begin.await.map_err(|problem: Problem| {
        let cause = problem.detail.unwrap_or_default();
        Problem::setup(format!("the database cannot be used: {cause}; check DATABASE_URL, its user's rights and, for a private authority, its sslrootcert"))
    })?;
    let mut harness = AsyncMigrationHarness::new(connection);
    let is_new = check_version(&mut harness)?;
    let mut connection = harness.into_inner();
    // Together, so that the stored fingerprint is that of the schema after any crash.
    AnsiTransactionManager::begin_transaction(&mut connection).await?;

    let earlier = match is_new {
        true => None,
        false => Some(check_schema(&mut connection).await?),
    };
    let keys = keys_for(earlier.as_ref(), key_folder)?;
    let mut harness = AsyncMigrationHarness::new(connection);
    harness
        .run_pending_migrations(MIGRATIONS)
        .map_err(Problem::database)?;
    let db = &mut harness.into_inner();

    let current = Installation {
        id: true,
        key_fingerprint: keys.fingerprint(),
        schema_fingerprint: sha256_hex(ask(db, SCHEMA).await?),
        location: ask(db, LOCATION).await?,
    };
    match earlier {
        None => {
            let user =
                work::members::find_or_add_user(db, &founder.issuer, &founder.subject).await?;
            work::members::create_project(db, "Main", &user, &founder.roles).await?;
        }
        Some(earlier) if earlier.location != current.location => note_restore(db).await?,
        Some(_) => {}
    }
    diesel::insert_into(installation::table)
        .values(&current)
        .on_conflict(installation::id)
        .do_update()
        .set(&current)
        .execute(db)
        .await?;
    AnsiTransactionManager::commit_transaction(db).await?;
    Ok(keys)
}

/// Returns whether the database is new. Fails if a later release has migrated it.
fn check_version(harness: &mut impl MigrationHarness<Pg>) -> Result<bool> {
    let applied = harness.applied_migrations().map_err(Problem::database)?;
    let known = MigrationSource::<Pg>::migrations(&MIGRATIONS).map_err(Problem::database)?;
    let is_known = |version| {
        known
            .iter()
            .any(|migration| migration.name().version() == version)
    };
    match applied.iter().find(|version| !is_known(version.as_owned())) {
        Some(version) => Err(Problem::setup(format!(
            "the database has the migration {version}, of a newer release; run that release"
        ))),
        None => Ok(applied.is_empty()),
    }
}

async fn check_schema(db: &mut Connection) -> Result<Installation> {
    let stored = installation::table
        .select(Installation::as_select())
        .first(db)
        .await?;
    if stored.schema_fingerprint != sha256_hex(ask(db, SCHEMA).await?) {
        return Err(Problem::setup(
            "the schema colossus_cloud has been altered by hand; undo that, or restore a backup",
        ));
    }
    Ok(stored)
}

fn keys_for(installation: Option<&Installation>, folder: &Path) -> Result<Keys> {
    match (installation, Keys::read(folder)?) {
        (None, None) => Keys::create(folder),
        (None, Some(keys)) => Ok(keys),
        (Some(known), Some(keys)) if keys.fingerprint() == known.key_fingerprint => Ok(keys),
        (Some(_), _) => Err(Problem::setup(format!(
            "{} does not have this database's keys; give --keys the folder of its first start, or a copy",
            folder.display()
        ))),
    }
}

/// Holds the commands that may have been run or withdrawn since the backup, and ends the sessions
/// and invitations that may have been ended or spent.
async fn note_restore(db: &mut Connection) -> Result<()> {
    diesel::update(outbox::table)
        .set(outbox::is_held.eq(true))
        .execute(db)
        .await?;
    diesel::delete(browser_sessions::table).execute(db).await?;
    diesel::delete(invitations::table).execute(db).await?;
    for project in projects::table
        .select(projects::id)
        .load::<Uuid>(db)
        .await?
    {
        work::record(
            db,
            project,
            &Actor::server(),
            "server.restored",
            project,
            RESTORE_WARNING,
        )
        .await?;
    }
    eprintln!("warning: {RESTORE_WARNING}");
    Ok(())
}

async fn ask(db: &mut Connection, query: &str) -> Result<String> {
    Ok(diesel::sql_query(query)
        .get_result::<Answer>(db)
        .await?
        .text)
}

/// Returns the port that `--local` has picked for connectors before, if it has.
pub async fn local_port(db: &mut Connection) -> Result<Option<u16>> {
    let port: Option<i32> = installation::table
        .select(installation::local_port)
        .first(db)
        .await?;
    Ok(port.and_then(|port| port.try_into().ok()))
}

pub async fn keep_local_port(db: &mut Connection, port: u16) -> Result<()> {
    let unset = installation::table.filter(installation::local_port.is_null());
    diesel::update(unset)
        .set(installation::local_port.eq(i32::from(port)))
        .execute(db)
        .await?;
    Ok(())
}
