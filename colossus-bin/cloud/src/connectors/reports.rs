//! Stores what a connector reports. It can report only on its own agent's commands and tasks.
//!
//! A report that cannot be read is noted in its place. Ending the link would only bring it again.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::pb::{self, receipt};
use crate::db::records::{Command, TaskStatus};
use crate::db::schema::{agents, commands, events, tasks};
use crate::db::{Connection, signals, storable};
use crate::problem::Result;
use crate::work::agents::Locked;
use crate::work::commands::{Outcome, settle};
use crate::work::tasks::{Progress, end};

/// A task keeps no more events, and no more bytes of them, than these.
const MAX_EVENTS: i64 = 4096;
const MAX_STORED_BYTES: i64 = 16 << 20;
/// The largest event or approval.
const MAX_ITEM_BYTES: usize = 1 << 20;
const MAX_APPROVALS: usize = 8;
const MAX_READ_REPLY_BYTES: usize = 4 << 20;
const MAX_CHANGE_REPLY_BYTES: usize = 1024;
const MAX_QUESTION_CHARS: usize = 4000;
const MAX_ID_CHARS: usize = 128;
const UNREADABLE_EVENT: &str = r#"{"type":"notice","text":"The server cannot read an event."}"#;
const MAX_PROBLEM_CHARS: usize = 4096;
const MAX_CURSOR_CHARS: usize = 256;

/// What lists have of an approval.
#[derive(Serialize, Deserialize)]
struct ApprovalName {
    id: String,
    request_hash: String,
}

/// What became of an event.
pub enum Arrival {
    Committed,
    /// It is a repeat, or its task has ended.
    Dropped,
    /// Earlier ones are missing. This asks for them.
    Gap(pb::Follow),
}

/// Returns the request for a task's events after the last one that is stored, if it has a run.
pub fn follow(task: &Progress) -> Option<pb::Follow> {
    Some(pb::Follow {
        task_id: task.id.to_string(),
        run_id: task.run_id.clone()?,
        number: task.last_number.unsigned_abs(),
        cursor: task.last_cursor.clone(),
    })
}

/// Returns one of the agent's tasks, if it has a run that has not ended.
async fn running_task(db: &mut Connection, agent: &Locked, id: &str) -> Result<Option<Progress>> {
    let task = tasks::table
        .find(id.parse::<Uuid>().unwrap_or_default())
        .filter(tasks::agent_id.eq(agent.id))
        .filter(tasks::is_active)
        .filter(tasks::run_id.is_not_null());
    Ok(task
        .select(Progress::as_select())
        .first(db)
        .await
        .optional()?)
}

pub async fn store_receipt(
    db: &mut Connection,
    agent: &Locked,
    receipt: pb::Receipt,
) -> Result<()> {
    let own = commands::table
        .find(receipt.command_id.parse::<Uuid>().unwrap_or_default())
        .filter(commands::agent_id.eq(agent.id));
    // Its thread may have been deleted.
    let Some(command) = own
        .select(Command::as_select())
        .first(db)
        .await
        .optional()?
    else {
        return Ok(());
    };
    let max_bytes = if command.operation.only_reads() {
        MAX_READ_REPLY_BYTES
    } else {
        MAX_CHANGE_REPLY_BYTES
    };
    let outcome = match receipt.outcome {
        Some(receipt::Outcome::Reply(reply)) if is_json(&reply, max_bytes) => Outcome::Done(reply),
        Some(receipt::Outcome::Refusal(refusal)) => {
            Outcome::refused(&refusal.kind, &refusal.message)
        }
        _ => Outcome::Unknown("the server cannot read the agent's receipt"),
    };
    settle(db, agent, &command, outcome).await
}

pub async fn store_event(
    db: &mut Connection,
    agent: &Locked,
    event: pb::StoredEvent,
) -> Result<Arrival> {
    let Some(task) = running_task(db, agent, &event.task_id).await? else {
        return Ok(Arrival::Dropped);
    };
    let number = task.last_number + 1;
    if event.number != number.unsigned_abs() {
        let gap = follow(&task).filter(|_| event.number > number.unsigned_abs());
        return Ok(gap.map_or(Arrival::Dropped, Arrival::Gap));
    }
    let text = match is_json(&event.event, MAX_ITEM_BYTES) {
        // In JSON, a line break is only space. A browser's stream needs each event on one line.
        true => event.event.replace(['\n', '\r'], " "),
        false => UNREADABLE_EVENT.into(),
    };
    let stored_bytes = task.stored_bytes + text.len() as i64;
    let is_cut = task.is_cut || number > MAX_EVENTS || stored_bytes > MAX_STORED_BYTES;
    if !is_cut {
        let row = (
            events::task_id.eq(task.id),
            events::number.eq(number),
            events::event.eq(text),
        );
        diesel::insert_into(events::table)
            .values(row)
            .execute(db)
            .await?;
        signals::wake(db, task.id).await?;
    } else if !task.is_cut {
        signals::wake(db, agent.project_id).await?;
    }
    diesel::update(tasks::table.find(task.id))
        .set((
            tasks::last_number.eq(number),
            tasks::last_cursor.eq(storable(&event.cursor, MAX_CURSOR_CHARS)),
            tasks::stored_bytes.eq(stored_bytes),
            tasks::is_cut.eq(is_cut),
        ))
        .execute(db)
        .await?;
    Ok(Arrival::Committed)
}

pub async fn store_state(db: &mut Connection, agent: &Locked, state: pb::TaskState) -> Result<()> {
    let Some(task) = running_task(db, agent, &state.task_id).await? else {
        return Ok(());
    };
    let mut problem = state
        .problem
        .map(|problem| storable(&problem, MAX_PROBLEM_CHARS));
    let status = match state.status.parse() {
        // A run's own queue is on its machine.
        Ok(TaskStatus::Queued) => TaskStatus::Accepted,
        Ok(TaskStatus::Withdrawn) | Err(_) => {
            problem = Some(format!(
                "the server does not know the run's status, {:?}",
                storable(&state.status, MAX_ID_CHARS)
            ));
            TaskStatus::Accepted
        }
        Ok(status) => status,
    };
    if !status.is_active() {
        return end(db, agent, task.id, status, problem.as_deref()).await;
    }

    let (names, bodies): (Vec<_>, Vec<_>) = state
        .approvals
        .iter()
        .take(MAX_APPROVALS)
        .filter_map(|body| Some((name_of_approval(body)?, body.as_str())))
        .unzip();
    let question = state.question.map(|question| {
        json!({"id": storable(&question.id, MAX_ID_CHARS), "text": storable(&question.text, MAX_QUESTION_CHARS)})
    });
    diesel::update(tasks::table.find(task.id))
        .set((
            tasks::status.eq(status),
            tasks::problem.eq(problem),
            tasks::needs_answer.eq(!names.is_empty() || question.is_some()),
            tasks::approvals.eq(json!(names)),
            tasks::approval_bodies.eq(format!("[{}]", bodies.join(","))),
            tasks::question.eq(question),
        ))
        .execute(db)
        .await?;
    signals::wake(db, agent.project_id).await
}

pub async fn store_problem(
    db: &mut Connection,
    agent: &Locked,
    problem: Option<&str>,
) -> Result<()> {
    let problem = problem.map(|problem| storable(problem, MAX_PROBLEM_CHARS));
    diesel::update(agents::table.find(agent.id))
        .set(agents::problem.eq(problem))
        .execute(db)
        .await?;
    signals::wake(db, agent.project_id).await
}

fn is_json(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn name_of_approval(body: &str) -> Option<ApprovalName> {
    let name: ApprovalName = serde_json::from_str(body).ok()?;
    let is_short = name.id.len().max(name.request_hash.len()) <= MAX_ID_CHARS;
    (is_short && body.len() <= MAX_ITEM_BYTES).then_some(name)
}
