//! Commands: each waits in its agent's outbox until it is settled, most often by a receipt.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::agents::Locked;
use super::{Actor, Operation, record, tasks};
use crate::db::records::{Command, CommandState, TaskStatus};
use crate::db::schema::{agents, commands, outbox};
use crate::db::{Connection, signals, storable};
use crate::problem::{Kind, Problem, Result};

/// The most commands that can wait for one agent.
const MAX_WAITING: i64 = 128;
/// Past this many, reads and steering messages are refused. So they keep no answer or cancellation out.
const MAX_WAITING_FOR_OTHERS: i64 = 32;
/// How many of an agent's settled reads are kept, since each can have a large reply.
const KEPT_READS: i64 = 16;

#[derive(Insertable)]
#[diesel(table_name = commands)]
pub struct NewCommand {
    pub task_id: Option<Uuid>,
    pub operation: Operation,
    pub arguments: Value,
    pub answers: Option<String>,
}

/// A row of an outbox.
#[derive(Queryable, Selectable)]
#[diesel(table_name = outbox)]
pub struct Waiting {
    #[diesel(embed)]
    pub command: Command,
    /// That of the link on which it was last sent.
    pub sent_generation: Option<i64>,
    /// It is from a backup, and the agent has yet to say whether it got it.
    pub is_held: bool,
}

pub enum Outcome {
    /// The reply, as JSON.
    Done(String),
    Refused {
        kind: String,
        message: String,
    },
    Unknown(&'static str),
}

/// The reply to a start.
#[derive(Deserialize)]
struct Started {
    run_id: Uuid,
    session_id: Uuid,
}

impl Waiting {
    pub fn may_have_arrived(&self) -> bool {
        self.sent_generation.is_some() || self.is_held
    }
}

impl Outcome {
    pub fn refused(kind: &str, message: &str) -> Self {
        Self::Refused {
            kind: storable(kind, 64),
            message: storable(message, 4096),
        }
    }
}

/// Takes the next place in an agent's outbox.
pub async fn next_position(db: &mut Connection, agent: &Locked) -> Result<i64> {
    let raised = diesel::update(agents::table.find(agent.id))
        .set(agents::last_position.eq(agents::last_position + 1));
    Ok(raised
        .returning(agents::last_position)
        .get_result(db)
        .await?)
}

/// Puts a command in its agent's outbox, and returns its id. `detail` goes to the audit log.
pub async fn queue(
    db: &mut Connection,
    agent: &Locked,
    actor: &Actor,
    new: NewCommand,
    detail: &str,
) -> Result<Uuid> {
    let limit = match new.operation.only_reads() || new.operation == Operation::Steer {
        true => MAX_WAITING_FOR_OTHERS,
        false => MAX_WAITING,
    };
    let waiting = outbox::table.filter(outbox::agent_id.eq(agent.id)).count();
    if waiting.get_result::<i64>(db).await? >= limit {
        let message =
            format!("{limit} commands are waiting for this agent; wait until it is online");
        return Err(Problem::new(Kind::RateLimited, message));
    }

    let id = Uuid::now_v7();
    let owner = (
        commands::id.eq(id),
        commands::project_id.eq(agent.project_id),
        commands::agent_id.eq(agent.id),
    );
    diesel::insert_into(commands::table)
        .values((
            owner,
            &new,
            commands::only_reads.eq(new.operation.only_reads()),
        ))
        .execute(db)
        .await?;
    let position = next_position(db, agent).await?;
    let row = (
        outbox::agent_id.eq(agent.id),
        outbox::position.eq(position),
        outbox::command_id.eq(id),
    );
    diesel::insert_into(outbox::table)
        .values(row)
        .execute(db)
        .await?;
    record(
        db,
        agent.project_id,
        actor,
        &new.operation.to_string(),
        id,
        detail,
    )
    .await?;
    signals::wake(db, agent.id).await?;
    Ok(id)
}

/// Returns an agent's outbox, in order.
pub async fn outbox_of(db: &mut Connection, agent: &Locked) -> Result<Vec<Waiting>> {
    let rows = outbox::table
        .inner_join(commands::table)
        .filter(outbox::agent_id.eq(agent.id))
        .order(outbox::position);
    Ok(rows.select(Waiting::as_select()).load(db).await?)
}

/// Takes a command out of the outbox. The outcome of a start is also its task's.
pub async fn settle(
    db: &mut Connection,
    agent: &Locked,
    command: &Command,
    outcome: Outcome,
) -> Result<()> {
    if !close(db, agent, command, &outcome).await? {
        return Ok(());
    }
    let Some(task) = command
        .task_id
        .filter(|_| command.operation == Operation::Start)
    else {
        return Ok(());
    };
    match outcome {
        Outcome::Done(reply) => match serde_json::from_str::<Started>(&reply) {
            Ok(started) => tasks::accept(db, task, started.run_id, started.session_id).await,
            Err(_) => {
                tasks::end(
                    db,
                    agent,
                    task,
                    TaskStatus::OutcomeUnknown,
                    Some("the agent's receipt names no run"),
                )
                .await
            }
        },
        Outcome::Refused { message, .. } => {
            tasks::end(db, agent, task, TaskStatus::Failed, Some(&message)).await
        }
        Outcome::Unknown(cause) => {
            tasks::end(db, agent, task, TaskStatus::OutcomeUnknown, Some(cause)).await
        }
    }
}

/// Stores a command's outcome. Returns false if it has one already.
pub(super) async fn close(
    db: &mut Connection,
    agent: &Locked,
    command: &Command,
    outcome: &Outcome,
) -> Result<bool> {
    if diesel::delete(outbox::table.filter(outbox::command_id.eq(command.id)))
        .execute(db)
        .await?
        == 0
    {
        return Ok(false);
    }
    let row = diesel::update(commands::table.find(command.id));
    let (state, kind) = match outcome {
        Outcome::Done(reply) => {
            row.set((
                commands::state.eq(CommandState::Done),
                commands::reply.eq(reply),
            ))
            .execute(db)
            .await?;
            (CommandState::Done, None)
        }
        Outcome::Refused { kind, message } => {
            let problem = (
                commands::problem_kind.eq(kind),
                commands::problem.eq(message),
            );
            row.set((commands::state.eq(CommandState::Refused), problem))
                .execute(db)
                .await?;
            (CommandState::Refused, Some(kind))
        }
        Outcome::Unknown(cause) => {
            row.set((
                commands::state.eq(CommandState::Unknown),
                commands::problem.eq(cause),
            ))
            .execute(db)
            .await?;
            (CommandState::Unknown, None)
        }
    };
    if command.operation.only_reads() {
        forget_old_reads(db, agent).await?;
    }
    let detail = match kind {
        Some(kind) => format!("{}: {kind}", command.operation),
        None => command.operation.to_string(),
    };
    record(
        db,
        agent.project_id,
        &Actor::from(&**agent),
        &format!("command.{state}"),
        command.id,
        &detail,
    )
    .await?;
    Ok(true)
}

async fn forget_old_reads(db: &mut Connection, agent: &Locked) -> Result<()> {
    let old: Vec<Uuid> = commands::table
        .filter(commands::only_reads)
        .filter(commands::agent_id.eq(agent.id))
        .filter(commands::state.ne(CommandState::Queued))
        .order(commands::id.desc())
        .offset(KEPT_READS)
        .select(commands::id)
        .load(db)
        .await?;
    diesel::delete(commands::table.filter(commands::id.eq_any(old)))
        .execute(db)
        .await?;
    Ok(())
}
