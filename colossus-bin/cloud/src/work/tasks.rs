//! The life of a task, and the deletion of a thread.

use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use serde_json::{Value, json};
use uuid::Uuid;

use super::agents::Locked;
use super::commands::{Outcome, close, outbox_of};
use super::{Actor, record};
use crate::db::records::{CommandState, TaskStatus};
use crate::db::schema::{commands, tasks, threads};
use crate::db::{Connection, signals};
use crate::problem::{Problem, Result};

/// How far a task that has not ended has come.
#[derive(Queryable, Selectable)]
#[diesel(table_name = tasks)]
pub struct Progress {
    pub id: Uuid,
    pub thread_id: Uuid,
    pub run_id: Option<String>,
    pub last_number: i64,
    pub last_cursor: Option<String>,
    pub stored_bytes: i64,
    pub is_cut: bool,
}

/// Returns an agent's tasks that have not ended, in the order in which they were queued.
pub async fn active_of(db: &mut Connection, agent: &Locked) -> Result<Vec<Progress>> {
    let active = tasks::table
        .filter(tasks::agent_id.eq(agent.id))
        .filter(tasks::is_active);
    Ok(active
        .order(tasks::position)
        .select(Progress::as_select())
        .load(db)
        .await?)
}

/// Whether a task's run waits for an approval to which no answer can have reached the agent.
pub(super) async fn is_parked(db: &mut Connection, task: Uuid) -> Result<bool> {
    let approvals: Value = tasks::table
        .find(task)
        .select(tasks::approvals)
        .first(db)
        .await?;
    let answered: Vec<Option<String>> = commands::table
        .filter(commands::task_id.eq(task))
        .filter(commands::state.ne(CommandState::Refused))
        .select(commands::answers)
        .load(db)
        .await?;
    let mut ids = approvals
        .as_array()
        .into_iter()
        .flatten()
        .map(|approval| approval["id"].as_str());
    Ok(ids.any(|id| !answered.iter().any(|answer| answer.as_deref() == id)))
}

/// Notes the run that a task has got, and the session that its thread keeps from now on.
pub(super) async fn accept(
    db: &mut Connection,
    task: Uuid,
    run: Uuid,
    session: Uuid,
) -> Result<()> {
    let thread: Uuid = diesel::update(tasks::table.find(task))
        .set((
            tasks::status.eq(TaskStatus::Accepted),
            tasks::run_id.eq(run.to_string()),
        ))
        .returning(tasks::thread_id)
        .get_result(db)
        .await?;
    let without_session = threads::table
        .find(thread)
        .filter(threads::session_id.is_null());
    diesel::update(without_session)
        .set(threads::session_id.eq(session.to_string()))
        .execute(db)
        .await?;
    Ok(())
}

/// Ends a task, and refuses those of its changing commands that cannot have reached the agent.
pub async fn end(
    db: &mut Connection,
    agent: &Locked,
    task: Uuid,
    status: TaskStatus,
    problem: Option<&str>,
) -> Result<()> {
    let (thread, run): (Uuid, Option<String>) = diesel::update(tasks::table.find(task))
        .set((
            tasks::status.eq(status),
            tasks::is_active.eq(false),
            tasks::problem.eq(problem),
            tasks::approvals.eq(json!([])),
            tasks::approval_bodies.eq("[]"),
            tasks::question.eq(None::<Value>),
            tasks::needs_answer.eq(false),
        ))
        .returning((tasks::thread_id, tasks::run_id))
        .get_result(db)
        .await?;
    diesel::update(threads::table.find(thread))
        .set(threads::updated_at.eq(now))
        .execute(db)
        .await?;

    let too_late = Outcome::refused("ended", "the task had ended before this reached the agent");
    for waiting in outbox_of(db, agent).await? {
        let can_be_sent =
            run.is_some() && (waiting.may_have_arrived() || waiting.command.operation.only_reads());
        if waiting.command.task_id == Some(task) && !can_be_sent {
            close(db, agent, &waiting.command, &too_late).await?;
        }
    }
    record(
        db,
        agent.project_id,
        &Actor::from(&**agent),
        &format!("task.{status}"),
        task,
        "",
    )
    .await?;
    signals::wake(db, task).await?;
    // The thread's next turn can go.
    signals::wake(db, agent.id).await
}

/// Removes a thread with all its content. Its audit records and idempotency keys stay.
pub async fn delete_thread(
    db: &mut Connection,
    agent: &Locked,
    actor: &Actor,
    thread: Uuid,
) -> Result<()> {
    if active_of(db, agent)
        .await?
        .iter()
        .any(|task| task.thread_id == thread)
    {
        return Err(Problem::conflict(
            "the thread has a task that has not ended; cancel that first",
        ));
    }
    if diesel::delete(threads::table.find(thread))
        .execute(db)
        .await?
        == 0
    {
        return Ok(());
    }
    // The agent's lists of runs and sessions can have some of the content too.
    let lists = commands::table
        .filter(commands::only_reads)
        .filter(commands::agent_id.eq(agent.id))
        .filter(commands::state.eq(CommandState::Done));
    diesel::delete(lists).execute(db).await?;
    record(db, agent.project_id, actor, "thread.deleted", thread, "").await
}
