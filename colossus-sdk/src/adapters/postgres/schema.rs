use super::link::Link;
use crate::{Error, ErrorKind, Result};

/// Each takes the tables from the version that is its place to the next. Add to them, and change none.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE $S.entries (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE $S.owners (id bigint PRIMARY KEY, expires_at timestamptz NOT NULL);
    CREATE TABLE $S.commits (store bigint PRIMARY KEY, serial bigint NOT NULL, at timestamptz NOT NULL);"];

/// Brings the tables up to date. Returns false if there are none, and none may be made.
pub(super) fn prepare(link: &Link, read_only: bool) -> Result<bool> {
    let own = link.clone();
    let found = link.wait(async move {
        let (schema, lock, client) = (own.schema.clone(), own.lock, own.connect(None).await?);
        let version = async || {
            let exists: bool = client
                .query_one("SELECT to_regclass($1) IS NOT NULL", &[&format!("{schema}.migrations")])
                .await?
                .get(0);
            Ok::<_, tokio_postgres::Error>(if exists {
                client.query_one(&format!("SELECT count(*) FROM {schema}.migrations"), &[]).await?.get::<_, i64>(0)
                    as usize
            } else {
                0
            })
        };
        let found = version().await?;
        if found >= MIGRATIONS.len() || read_only {
            return Ok(found);
        }
        // Taken before the transaction, which must see what the last holder has made.
        client.batch_execute(&format!("SELECT pg_advisory_lock({lock}, 1)")).await?;
        let found = version().await?;
        // Creating one takes a right on the database, even if it exists.
        let has_schema: bool = client.query_one("SELECT to_regnamespace($1) IS NOT NULL", &[&schema]).await?.get(0);
        let mut script = format!(
            "BEGIN; {} CREATE TABLE IF NOT EXISTS $S.migrations (version integer PRIMARY KEY);",
            if has_schema { "" } else { "CREATE SCHEMA $S;" }
        );
        script.extend(
            (1..)
                .zip(MIGRATIONS)
                .skip(found)
                .map(|(version, step)| format!("{step} INSERT INTO $S.migrations VALUES ({version});")),
        );
        client.batch_execute(&(script.replace("$S", &schema) + "COMMIT")).await.map(|()| found.max(MIGRATIONS.len()))
    })?;
    match found {
        0 => Ok(false),
        found if found == MIGRATIONS.len() => Ok(true),
        found => Err(Error::new(
            ErrorKind::Storage,
            format!("the schema {} has version {found}, and this release uses {}", link.schema, MIGRATIONS.len()),
        )
        .with_remedy("open it for writing with the latest release of Colossus")),
    }
}
