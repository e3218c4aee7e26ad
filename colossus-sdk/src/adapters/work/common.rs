//! What the tools for records of work share: how they are made, and what they tell a model.

use std::fmt::Display;
use std::str::FromStr;

use colossus_core::agent::{Page, RecordStore};
use colossus_core::contracts::{Error, ErrorKind, Result, SessionId, Supersedable, Work};
use colossus_core::domain::ActionClass;
use colossus_core::gateway::{Call, Operation};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::adapters::Offer;
use crate::base::{Group, Tool};

/// How many of a session's records a model is shown, newest first.
const MAX_LISTED: usize = 200;

// A doc comment on these types or their fields becomes part of the schema that a model is sent.

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Text {
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replace {
    id: String,
    /// What holds instead. Leave it out to withdraw it.
    text: Option<String>,
}

/// Offers a tool that stays out of the prompt until a model finds it.
pub(super) fn deferred(tool: Tool) -> Offer {
    Offer {
        deferred: true,
        ..Offer::in_group(Group::Work, tool)
    }
}

/// Makes a tool that acts on its caller's records. A change is committed together with the tool's
/// intent, so a crash leaves no doubt about it.
pub(super) fn record_tool<A, F, Fut>(
    class: ActionClass,
    name: &str,
    description: &str,
    body: F,
) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: FnOnce(A, RecordStore, Call) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<String>> + Send + 'static,
{
    Tool::staged(class, name, name, description, async move |arguments: A| {
        let operation = Operation::new(arguments, |permit, call| {
            body(permit.into_request(), RecordStore::for_call(&call), call)
        });
        Ok(operation.atomic())
    })
}

/// Makes a tool that lists the session's records of one kind, each as `show` has it.
pub(super) fn list_tool<T: Work>(name: &str, description: &str, show: fn(&T) -> String) -> Tool {
    record_tool(
        ActionClass::Read,
        name,
        description,
        async move |_: Nothing, records, call| {
            let session = session_of(&call)?.to_string();
            let listed = records
                .list::<T>(Some(session), Page::newest(MAX_LISTED))
                .await?;
            Ok(json_list(&listed, show))
        },
    )
}

/// Makes a tool that replaces a record or, if it is given no text, archives it.
pub(super) fn supersede_tool<T: Supersedable<Terms = (), Id: FromStr<Err = Error>>>(
    name: &str,
    description: &str,
) -> Tool {
    record_tool(
        ActionClass::LocalState,
        name,
        description,
        async |Replace { id, text }, records, call| {
            let id = id_in_session::<T>(&id, &records, &call).await?;
            let mut record: T = match text {
                Some(text) => records.supersede(&id, &text).await?,
                None => records.archive(&id).await?,
            };
            Ok(json_status(record.id(), record.status_and_successor().0))
        },
    )
}

/// Returns the session of the run that made a call. Fails for a call outside a run.
pub(super) fn session_of(call: &Call) -> Result<SessionId> {
    let Some((_, session)) = call.known_run() else {
        return Err(
            Error::new(ErrorKind::InvalidInput, "this tool works only in a run")
                .with_remedy("use the records' own functions"),
        );
    };
    Ok(session)
}

/// Parses a record's id. Fails if the record is of another session, which a model must not reach.
pub(super) async fn id_in_session<T: Work<Id: FromStr<Err = Error>>>(
    id: &str,
    records: &RecordStore,
    call: &Call,
) -> Result<T::Id> {
    let id = id.parse()?;
    let record = records.get::<T>(&id).await?;
    if let Some(session) = record.scope()
        && session != session_of(call)?.to_string()
    {
        let cause = format!("{} {id} is of another session", T::KIND);
        return Err(Error::new(ErrorKind::NotFound, cause));
    }
    Ok(id)
}

/// Returns a JSON array with one record on each line.
pub(super) fn json_list<T>(records: &[T], show: fn(&T) -> String) -> String {
    let lines: Vec<_> = records.iter().map(show).collect();
    format!("[{}]", lines.join(",\n"))
}

/// Returns what a model is told of a record that it has made or changed.
pub(super) fn json_status(id: impl Display, status: impl Display) -> String {
    format!(r#"{{"id":"{id}","status":"{status}"}}"#)
}

/// Returns what a model is told of a record in a list.
pub(super) fn json_entry(id: impl Display, status: impl Display, text: &str) -> String {
    let text = Value::from(text);
    format!(r#"{{"id":"{id}","status":"{status}","text":{text}}}"#)
}
