//! The tools by which a model reaches records of work. Most stay out of the prompt until it looks for them.

mod agents;
#[cfg(feature = "memory")]
mod memories;
mod notes;
mod plans;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use colossus_core::agent::{Agent, Page};
use colossus_core::contracts::Work;
use colossus_core::gateway::{Call, Operation};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Offer;
use crate::compose::Group;
use crate::{ActionClass, Error, ErrorKind, NamedAgent, Result, SessionId, Tool};

#[cfg(feature = "memory")]
pub(crate) use memories::offers as memory_offers;

/// How many of a session's records a model is shown, newest first.
const LISTED: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

pub(crate) fn offers(named: &BTreeMap<String, NamedAgent>) -> Vec<Offer> {
    let [delegate, result] =
        [agents::delegate(named), agents::result()].map(|tool| Offer::in_group(Group::Children, tool));
    let list = Offer { deferred: true, ..Offer::in_group(Group::Children, agents::list()) };
    let others = notes::tools().into_iter().chain(plans::tools()).map(deferred);
    [delegate, result, list, Offer::in_group(Group::Configured, plans::goal())].into_iter().chain(others).collect()
}

fn deferred(tool: Tool) -> Offer {
    Offer { deferred: true, ..Offer::in_group(Group::Work, tool) }
}

/// A tool that acts through the agent of its run. A change is committed with its intent, so a crash leaves no doubt.
fn tool<A, F, Fut>(class: ActionClass, name: &str, description: &str, body: F) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: FnOnce(A, Agent, Call) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<String>> + Send + 'static,
{
    Tool::staged(class, name, name, description, async move |arguments: A| {
        Ok(Operation::new(arguments, |permit, call| body(permit.into_request(), Agent::of(&call), call)).atomic())
    })
}

/// Lists the session's records of one kind, each as `show` has it.
fn lister<T: Work>(name: &str, description: &str, show: fn(&T) -> String) -> Tool {
    tool(ActionClass::Read, name, description, async move |_: Nothing, agent, call| {
        let all = agent.all::<T>(Some(session(&call)?.to_string()), Page { before: None, limit: LISTED }).await?;
        Ok(listing(&all, show))
    })
}

fn session(call: &Call) -> Result<SessionId> {
    let outside = || {
        Error::new(ErrorKind::InvalidInput, "this tool works only in a run")
            .with_remedy("use the records' own functions")
    };
    call.run().map(|(_, session)| session).ok_or_else(outside)
}

/// A model reaches only the records of its own session.
async fn own<T: Work<Id: FromStr<Err = Error>>>(id: &str, agent: &Agent, call: &Call) -> Result<T::Id> {
    let id = id.parse()?;
    match agent.get::<T>(&id).await?.scope() {
        Some(scope) if scope != session(call)?.to_string() => {
            Err(Error::new(ErrorKind::NotFound, format!("{} {id} is of another session", T::KIND)))
        }
        _ => Ok(id),
    }
}

fn listing<T>(records: &[T], show: fn(&T) -> String) -> String {
    format!("[{}]", records.iter().map(show).collect::<Vec<_>>().join(",\n"))
}

fn done(id: impl Display, status: impl Display) -> String {
    format!(r#"{{"id":"{id}","status":"{status}"}}"#)
}

fn entry(id: impl Display, status: impl Display, text: &str) -> String {
    format!(r#"{{"id":"{id}","status":"{status}","text":{}}}"#, Value::from(text))
}
