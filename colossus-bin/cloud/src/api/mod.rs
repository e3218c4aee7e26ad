//! The table of the HTTP API's routes, and their handlers.

mod agents;
mod commands;
mod events;
mod projects;
mod threads;

use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::http::{Route, Routes};
use crate::problem::{Problem, Result};
use crate::work::Permission::{self, Administer, Operate, Read};

const DEFAULT_PAGE: u16 = 50;
const MAX_PAGE: u16 = 200;

#[rustfmt::skip]
pub fn routes() -> Routes {
    let mut routes = Routes::default();
    routes.add(get("/me", None, "Describes the user who is signed in."), projects::me);
    routes.add(get("/projects", None, "Lists the user's projects."), projects::list);
    routes.add(post("/projects", None, "Creates a project. Only the first administrator can."), projects::create);
    routes.add(put("/projects/{project}", Some(Administer), "Sets a project's name and age limit."), projects::change);
    routes.add(get("/projects/{project}/members", Some(Read), "Lists the members."), projects::members);
    routes.add(put("/projects/{project}/members", Some(Administer), "Sets a user's roles. With none, they are removed."), projects::set_member);
    routes.add(get("/projects/{project}/audit", Some(Read), "Lists the audit log, newest first."), projects::audit);

    routes.add(post("/projects/{project}/invitations", Some(Administer), "Makes an invitation, which works once, for ten minutes."), agents::invite);
    routes.add(get("/projects/{project}/invitations/{id}", Some(Administer), "Shows an invitation, with its text while that works."), agents::invitation);
    routes.add(get("/projects/{project}/agents", Some(Read), "Lists the agents, newest first."), agents::list);
    routes.add(get("/projects/{project}/agents/{id}", Some(Read), "Describes an agent."), agents::show);
    routes.add(delete("/projects/{project}/agents/{id}", Some(Administer), "Revokes an agent. Its threads stay."), agents::revoke);

    routes.add(get("/projects/{project}/threads", Some(Read), "Lists the threads, with the latest turn first."), threads::list);
    routes.add(get("/projects/{project}/threads/{id}", Some(Read), "Describes a thread."), threads::show);
    routes.add(put("/projects/{project}/threads/{id}", Some(Operate), "Archives a thread, or brings it back."), threads::archive);
    routes.add(delete("/projects/{project}/threads/{id}", Some(Administer), "Deletes a thread's content from the server."), threads::delete);
    routes.add(get("/projects/{project}/tasks", Some(Read), "Lists the tasks, newest first."), threads::tasks);
    routes.add(get("/projects/{project}/tasks/{id}", Some(Read), "Describes a task."), threads::task);
    routes.add(get("/projects/{project}/tasks/{id}/approvals", Some(Read), "Lists a task's open approvals, each with its exact diff or command."), threads::approvals);

    let queue = post("/projects/{project}/commands", Some(Read), "Queues an operation, which may need a further role. Success means only that it is queued.");
    routes.add(Route { status: StatusCode::ACCEPTED, ..queue }, commands::queue);
    routes.add(get("/projects/{project}/commands/{id}", Some(Read), "Describes a command, with its receipt."), commands::show);

    let task_events = get("/projects/{project}/tasks/{id}/events", Some(Read), "Streams a task's `stored` events, its `live` text, and then `end`.");
    routes.add_stream(task_events, events::find_task, events::of_task);
    let changes = get("/projects/{project}/changes", Some(Read), "Streams `changed` whenever the project's lists may have changed.");
    routes.add_stream(changes, events::find_nothing, events::of_project);
    routes
}

fn get(path: &'static str, permission: Option<Permission>, summary: &'static str) -> Route {
    Route {
        method: Method::GET,
        path,
        permission,
        summary,
        status: StatusCode::OK,
    }
}

fn post(path: &'static str, permission: Option<Permission>, summary: &'static str) -> Route {
    Route {
        method: Method::POST,
        ..get(path, permission, summary)
    }
}

fn put(path: &'static str, permission: Option<Permission>, summary: &'static str) -> Route {
    Route {
        method: Method::PUT,
        ..get(path, permission, summary)
    }
}

fn delete(path: &'static str, permission: Option<Permission>, summary: &'static str) -> Route {
    Route {
        method: Method::DELETE,
        ..get(path, permission, summary)
    }
}

/// The input of a route that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// The id of what was made or changed. A change replies with no more, since its reply is kept.
#[derive(Serialize, JsonSchema)]
struct Changed {
    id: Uuid,
}

/// How many records to list. The default is 50, and the most is 200.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
struct Limit(Option<u16>);

impl Limit {
    fn rows(self) -> Result<i64> {
        match self.0.unwrap_or(DEFAULT_PAGE) {
            rows @ 1..=MAX_PAGE => Ok(rows.into()),
            _ => Err(Problem::invalid(format!(
                "a page has 1 to {MAX_PAGE} records; use `before` for the next"
            ))),
        }
    }
}

/// Returns a text without the space around it. Fails if it is empty, too long, or has a NUL.
fn checked_text<'a>(what: &str, text: &'a str, max_chars: usize) -> Result<&'a str> {
    let text = text.trim();
    if text.is_empty() || text.chars().count() > max_chars || text.contains('\0') {
        return Err(Problem::invalid(format!(
            "the {what} must have 1 to {max_chars} characters, and no NUL"
        )));
    }
    Ok(text)
}
