//! Describes the table of operations.

use colossus_core::contracts::Result;
use serde_json::{Map, Value, json};

use super::call::StreamEvent;
use super::sidecar::{initialize_schema, sidecar_request_schemas};
use crate::call::messages::client_request_schemas;
use crate::call::row::{Effect, Row, reply_schema};
use crate::ops::table::{self, TABLE};

/// Describes every operation of this build, as `colossus api schema` prints it.
///
/// Under `operations`, each has the JSON Schemas `request`, `reply` and, if it streams, `event`.
/// `client_requests` has what the runtime can ask of a client, and `initialize` has a sidecar's
/// first message. `sidecar_requests` has what else only a sidecar takes.
pub fn schema() -> Value {
    let operations: Map<_, _> = TABLE
        .values()
        .map(|row| (row.name.into(), describe(row)))
        .collect();
    json!({
        "operations": operations,
        "client_requests": client_request_schemas(),
        "initialize": initialize_schema(),
        "sidecar_requests": sidecar_request_schemas(),
    })
}

/// What the operation of this name can do. It fails if there is none.
pub fn effect_of(operation: &str) -> Result<Effect> {
    Ok(table::find(operation)?.effect)
}

fn describe(row: &Row) -> Value {
    let mut entry = json!({
        "description": row.doc_lines.concat().trim(),
        "access": row.access,
        "effect": row.effect,
        "request": (row.request_schema)(),
        "reply": (row.reply_schema)(),
    });
    if row.is_stream {
        entry["event"] = reply_schema::<StreamEvent>().into();
    }
    entry
}
