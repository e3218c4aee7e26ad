//! Threads and their tasks. Every list is paged by an index, so its cost does not grow with a project.

use std::collections::HashMap;

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Changed, Limit, Nothing};
use crate::db::records::{Command, CommandState, Task, TaskStatus, Thread};
use crate::db::schema::{commands, tasks, threads};
use crate::http::Call;
use crate::problem::{Problem, Result};
use crate::work::{self, Operation};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThreadPage {
    #[serde(default)]
    limit: Limit,
    /// The last `last_task_id` of the page before.
    before: Option<Uuid>,
    /// Lists the archived ones, in place of the others.
    #[serde(default)]
    is_archived: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ThreadState {
    #[serde(flatten)]
    thread: Thread,
    /// That of its first task that has not ended or, if all have, of its last.
    status: TaskStatus,
    needs_answer: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ThreadChange {
    is_archived: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskPage {
    #[serde(default)]
    limit: Limit,
    /// The last id of the page before.
    before: Option<Uuid>,
    /// Lists only this thread's.
    thread_id: Option<Uuid>,
    /// Lists only those with an approval or a question.
    #[serde(default)]
    needs_answer: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskState {
    #[serde(flatten)]
    task: Task,
    /// Its steering messages, cancellations and answers that are queued, or did not succeed.
    commands: Vec<Command>,
}

pub(super) async fn find_thread(call: &mut Call, id: Uuid) -> Result<Thread> {
    let thread = threads::table
        .find(id)
        .filter(threads::project_id.eq(call.project));
    let thread = thread
        .select(Thread::as_select())
        .first(&mut *call.db)
        .await
        .optional()?;
    thread.ok_or_else(|| Problem::not_found("thread"))
}

pub(super) async fn find_task(call: &mut Call, id: Uuid) -> Result<Task> {
    let task = tasks::table
        .find(id)
        .filter(tasks::project_id.eq(call.project));
    let task = task
        .select(Task::as_select())
        .first(&mut *call.db)
        .await
        .optional()?;
    task.ok_or_else(|| Problem::not_found("task"))
}

pub(super) async fn list(call: &mut Call, page: ThreadPage) -> Result<Vec<ThreadState>> {
    let threads = threads::table
        .filter(threads::project_id.eq(call.project))
        .filter(threads::is_archived.eq(page.is_archived))
        .filter(threads::last_task_id.lt(page.before.unwrap_or(Uuid::max())))
        .order(threads::last_task_id.desc())
        .limit(page.limit.rows()?);
    let threads = threads
        .select(Thread::as_select())
        .load(&mut *call.db)
        .await?;
    with_statuses(call, threads).await
}

pub(super) async fn show(call: &mut Call, _: Nothing) -> Result<ThreadState> {
    let thread = find_thread(call, call.id).await?;
    with_statuses(call, vec![thread])
        .await?
        .pop()
        .ok_or_else(|| Problem::not_found("thread"))
}

async fn with_statuses(call: &mut Call, threads: Vec<Thread>) -> Result<Vec<ThreadState>> {
    let agents: Vec<_> = threads.iter().map(|thread| thread.agent_id).collect();
    let last_tasks: Vec<_> = threads.iter().map(|thread| thread.last_task_id).collect();
    // A later row replaces an earlier one of its thread.
    let rows: Vec<(Uuid, (TaskStatus, bool))> = tasks::table
        .filter(
            tasks::id
                .eq_any(last_tasks)
                .or(tasks::is_active.and(tasks::agent_id.eq_any(agents))),
        )
        .order((tasks::is_active, tasks::position.desc()))
        .select((tasks::thread_id, (tasks::status, tasks::needs_answer)))
        .load(&mut *call.db)
        .await?;
    let statuses: HashMap<_, _> = rows.into_iter().collect();
    let states = threads.into_iter().filter_map(|thread| {
        let (status, needs_answer) = *statuses.get(&thread.id)?;
        Some(ThreadState {
            thread,
            status,
            needs_answer,
        })
    });
    Ok(states.collect())
}

pub(super) async fn archive(call: &mut Call, change: ThreadChange) -> Result<Changed> {
    let id = find_thread(call, call.id).await?.id;
    diesel::update(threads::table.find(id))
        .set(threads::is_archived.eq(change.is_archived))
        .execute(&mut *call.db)
        .await?;
    let action = if change.is_archived {
        "thread.archived"
    } else {
        "thread.unarchived"
    };
    call.record(action, id, "").await?;
    Ok(Changed { id })
}

pub(super) async fn delete(call: &mut Call, _: Nothing) -> Result<Changed> {
    let thread = find_thread(call, call.id).await?;
    let agent = work::agents::lock(&mut call.db, thread.agent_id).await?;
    work::tasks::delete_thread(&mut call.db, &agent, &(&call.user).into(), thread.id).await?;
    Ok(Changed { id: thread.id })
}

pub(super) async fn tasks(call: &mut Call, page: TaskPage) -> Result<Vec<TaskState>> {
    let mut query = tasks::table
        .filter(tasks::project_id.eq(call.project))
        .filter(tasks::id.lt(page.before.unwrap_or(Uuid::max())))
        .order(tasks::id.desc())
        .limit(page.limit.rows()?)
        .select(Task::as_select())
        .into_boxed();
    if let Some(thread) = page.thread_id {
        query = query.filter(tasks::thread_id.eq(find_thread(call, thread).await?.id));
    }
    if page.needs_answer {
        query = query.filter(tasks::needs_answer);
    }
    let tasks = query.load(&mut *call.db).await?;
    with_commands(call, tasks).await
}

pub(super) async fn task(call: &mut Call, _: Nothing) -> Result<TaskState> {
    let task = find_task(call, call.id).await?;
    with_commands(call, vec![task])
        .await?
        .pop()
        .ok_or_else(|| Problem::not_found("task"))
}

pub(super) async fn approvals(call: &mut Call, _: Nothing) -> Result<Box<RawValue>> {
    let id = find_task(call, call.id).await?.id;
    let bodies = tasks::table
        .find(id)
        .select(tasks::approval_bodies)
        .first(&mut *call.db)
        .await?;
    Ok(RawValue::from_string(bodies)?)
}

async fn with_commands(call: &mut Call, tasks: Vec<Task>) -> Result<Vec<TaskState>> {
    let shown = [
        Operation::Steer,
        Operation::Cancel,
        Operation::Approve,
        Operation::Reply,
    ];
    let commands: Vec<Command> = commands::table
        .filter(commands::task_id.eq_any(tasks.iter().map(|task| task.id).collect::<Vec<_>>()))
        .filter(commands::operation.eq_any(shown))
        .filter(commands::state.ne(CommandState::Done))
        .order(commands::id)
        .select(Command::as_select())
        .load(&mut *call.db)
        .await?;
    let mut by_task: HashMap<_, Vec<_>> = HashMap::new();
    for command in commands {
        by_task.entry(command.task_id).or_default().push(command);
    }
    let states = tasks.into_iter().map(|task| TaskState {
        commands: by_task.remove(&Some(task.id)).unwrap_or_default(),
        task,
    });
    Ok(states.collect())
}
