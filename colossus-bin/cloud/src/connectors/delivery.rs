//! Decides which of an outbox's commands a link sends now.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use serde_json::Value;
use uuid::Uuid;

use super::{Lease, pb};
use crate::db::Connection;
use crate::db::records::{Command, TaskStatus};
use crate::db::schema::{commands, outbox, tasks, threads};
use crate::problem::Result;
use crate::work::Operation;
use crate::work::agents::Locked;
use crate::work::commands::{Outcome, outbox_of, settle};
use crate::work::tasks::{Progress, active_of, end};

/// A connector reports no more of its commands than this.
const MAX_REPORTED: usize = 256;
/// No link has this generation, so a command that is marked with it is sent again.
const EARLIER_GENERATION: i64 = 0;

/// Settles, as a new link begins, the commands that must not be sent on it.
pub async fn review_outbox(db: &mut Connection, agent: &Locked, hello: &pb::Hello) -> Result<()> {
    let all = outbox_of(db, agent).await?;
    let is_cancelled = |task| {
        all.iter().any(|other| {
            other.command.task_id == Some(task) && other.command.operation == Operation::Cancel
        })
    };
    for waiting in &all {
        let command = &waiting.command;
        let is_reported = hello.command_ids.contains(&command.id.to_string());
        if waiting.is_held && !is_reported && hello.command_ids.len() >= MAX_REPORTED {
            let too_old =
                "the server was restored from a backup that is older than what the agent remembers";
            settle(db, agent, command, Outcome::Unknown(too_old)).await?;
        } else if let Some(task) = command.task_id
            && command.operation == Operation::Start
            && !is_reported
            && is_cancelled(task)
        {
            // It was sent on a link that had died, and must not start now only to be cancelled.
            end(db, agent, task, TaskStatus::Withdrawn, None).await?;
        } else if waiting.is_held && !is_reported {
            let message = "the server was restored from a backup, and the agent has no record of this; \
                           send it again if it is still wanted";
            settle(db, agent, command, Outcome::refused("restored", message)).await?;
        } else if waiting.may_have_arrived() && command.operation == Operation::Steer {
            let lost = Outcome::Unknown(
                "the link broke, so the message may or may not have reached the model",
            );
            settle(db, agent, command, lost).await?;
        } else if waiting.is_held {
            diesel::update(outbox::table.filter(outbox::command_id.eq(command.id)))
                .set((
                    outbox::is_held.eq(false),
                    outbox::sent_generation.eq(EARLIER_GENERATION),
                ))
                .execute(db)
                .await?;
        }
    }
    Ok(())
}

/// Marks the commands that can go as sent, and returns them. Send them only after the commit.
pub async fn take_due(
    db: &mut Connection,
    agent: &Locked,
    lease: Lease,
) -> Result<Vec<pb::Command>> {
    let mut unsent = outbox_of(db, agent).await?;
    unsent.retain(|waiting| !waiting.is_held && waiting.sent_generation != Some(lease.generation));
    if unsent.is_empty() {
        return Ok(Vec::new());
    }
    let active = active_of(db, agent).await?;
    let mut due = Vec::new();
    for waiting in unsent {
        let command = waiting.command;
        let Some(request) = request_of(db, &command, &active).await? else {
            continue;
        };
        diesel::update(outbox::table.filter(outbox::command_id.eq(command.id)))
            .set(outbox::sent_generation.eq(lease.generation))
            .execute(db)
            .await?;
        due.push(pb::Command {
            id: command.id.to_string(),
            operation: command.operation.to_string(),
            request: request.to_string(),
        });
    }
    Ok(due)
}

/// Completes a command's request with its run or its session. Returns `None` if it has to wait.
async fn request_of(
    db: &mut Connection,
    command: &Command,
    active: &[Progress],
) -> Result<Option<Value>> {
    let arguments = commands::table.find(command.id).select(commands::arguments);
    let Some(task) = command.task_id else {
        return Ok(Some(arguments.first(db).await?));
    };
    let (thread, run): (Uuid, Option<String>) = tasks::table
        .find(task)
        .select((tasks::thread_id, tasks::run_id))
        .first(db)
        .await?;
    let session: Option<String> = threads::table
        .find(thread)
        .select(threads::session_id)
        .first(db)
        .await?;

    let first_turn = active.iter().find(|other| other.thread_id == thread);
    let added = match command.operation {
        Operation::Start if first_turn.is_some_and(|first| first.id != task) => return Ok(None),
        Operation::Start => Some(("session_id", session)),
        Operation::ListMessages if session.is_none() => return Ok(None),
        Operation::ListMessages => Some(("id", session)),
        Operation::Approve | Operation::Reply => None,
        _ if run.is_none() => return Ok(None),
        _ => Some(("id", run)),
    };
    let mut request: Value = arguments.first(db).await?;
    if let Some((field, id)) = added {
        request[field] = id.into();
    }
    Ok(Some(request))
}
