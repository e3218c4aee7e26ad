//! Queues the closed set of operations. Each needs a role, and a scope in the agent's grant.

use diesel::dsl::now;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use uuid::Uuid;

use super::threads::{find_task, find_thread};
use super::{Nothing, checked_text};
use crate::db::records::{Command, CommandState, Task, TaskStatus};
use crate::db::schema::{commands, tasks, threads};
use crate::db::storable;
use crate::http::Call;
use crate::problem::{Kind, Problem, Result};
use crate::work::agents::{Locked, lock_in};
use crate::work::commands::{NewCommand, next_position, outbox_of};
use crate::work::{self, Actor, Operation};

const MAX_ACTIVE_TASKS: usize = 16;
const MAX_TEXT_CHARS: usize = 64_000;
const MAX_TITLE_CHARS: usize = 80;

/// A request whose operation is not known to be in the set.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Unchecked(#[schemars(with = "CommandRequest")] Value);

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "operation", deny_unknown_fields)]
enum CommandRequest {
    /// Starts a turn: in a thread, or in a new one on an agent. It needs the role `operator`.
    #[serde(rename = "runs.start")]
    Start {
        agent_id: Option<Uuid>,
        thread_id: Option<Uuid>,
        prompt: String,
    },
    /// It needs the role `operator`.
    #[serde(rename = "runs.steer")]
    Steer { task_id: Uuid, message: String },
    /// Withdraws a task that has not been sent, or cancels its run. It needs `operator` or `approver`.
    #[serde(rename = "runs.cancel")]
    Cancel { task_id: Uuid },
    /// It needs the role `approver`. The first answer wins.
    #[serde(rename = "approvals.answer")]
    Approve {
        task_id: Uuid,
        approval_id: String,
        /// That of the approval as it was shown.
        request_hash: String,
        answer: Answer,
    },
    /// It needs the role `operator`. Without an answer, the model goes on by itself.
    #[serde(rename = "questions.answer")]
    Reply {
        task_id: Uuid,
        question_id: String,
        answer: Option<String>,
    },
    #[serde(rename = "runs.get")]
    GetRun { task_id: Uuid },
    #[serde(rename = "sessions.messages")]
    ListMessages { thread_id: Uuid },
    #[serde(rename = "runs.list")]
    ListRuns { agent_id: Uuid },
    #[serde(rename = "sessions.list")]
    ListSessions { agent_id: Uuid },
    #[serde(rename = "approvals.list")]
    ListApprovals { agent_id: Uuid },
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Approve,
    ApproveForSession,
    Deny,
}

/// What has been queued.
#[derive(Serialize, JsonSchema)]
pub struct Queued {
    /// The command's id. For a withdrawal, it is that of the start that was withdrawn.
    id: Uuid,
    task_id: Option<Uuid>,
    thread_id: Option<Uuid>,
}

#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    #[serde(flatten)]
    command: Command,
    /// The agent's reply. An agent's latest 16 reads are kept, for an hour.
    reply: Option<Box<RawValue>>,
}

/// A request that the user's roles allow, before the agent's grant is known.
struct Asking<'a> {
    call: &'a mut Call,
    operation: Operation,
}

pub(super) async fn queue(call: &mut Call, Unchecked(request): Unchecked) -> Result<Queued> {
    let name = request["operation"].as_str().unwrap_or_default();
    let operation: Operation = name.parse().map_err(|cause| {
        let message = format!(
            "the cloud has no such operation: {}",
            storable(&format!("{cause}"), 400)
        );
        Problem::new(Kind::UnknownOperation, message)
    })?;
    operation.needs().0.check(&call.roles)?;

    let mut asking = Asking { call, operation };
    match serde_json::from_value(request)? {
        CommandRequest::Start {
            agent_id,
            thread_id,
            prompt,
        } => asking.start(agent_id, thread_id, &prompt).await,
        CommandRequest::Steer { task_id, message } => {
            let arguments = json!({"message": checked_text("message", &message, MAX_TEXT_CHARS)?});
            let (agent, task) = asking.active_task(task_id).await?;
            asking.send(&agent, Some(&task), arguments).await
        }
        CommandRequest::Cancel { task_id } => asking.cancel(task_id).await,
        CommandRequest::Approve {
            task_id,
            approval_id,
            request_hash,
            answer,
        } => {
            asking
                .approve(task_id, approval_id, &request_hash, answer)
                .await
        }
        CommandRequest::Reply {
            task_id,
            question_id,
            answer,
        } => {
            let (agent, task) = asking.active_task(task_id).await?;
            if task
                .question
                .as_ref()
                .is_none_or(|question| question["id"] != question_id)
            {
                return Err(Problem::conflict(
                    "that question is no longer asked; look at the thread",
                ));
            }
            let arguments = json!({"id": question_id, "answer": answer});
            asking
                .answer(&agent, &task, question_id, arguments, "")
                .await
        }
        CommandRequest::GetRun { task_id } => {
            let (agent, task) = asking.task(task_id).await?;
            if task.run_id.is_none() {
                return Err(Problem::conflict(
                    "the task has no run; read the task itself",
                ));
            }
            asking.send(&agent, Some(&task), json!({})).await
        }
        CommandRequest::ListMessages { thread_id } => {
            let thread = find_thread(asking.call, thread_id).await?;
            if thread.session_id.is_none() {
                return Err(Problem::conflict(
                    "the thread has no session yet; wait for its first run",
                ));
            }
            // As one of the thread's own, the reply is deleted with it.
            let (agent, task) = asking.task(thread.last_task_id).await?;
            asking.send(&agent, Some(&task), json!({})).await
        }
        CommandRequest::ListRuns { agent_id }
        | CommandRequest::ListSessions { agent_id }
        | CommandRequest::ListApprovals { agent_id } => {
            let agent = asking.agent(agent_id).await?;
            asking.send(&agent, None, json!({})).await
        }
    }
}

pub(super) async fn show(call: &mut Call, _: Nothing) -> Result<Receipt> {
    let command = commands::table
        .find(call.id)
        .filter(commands::project_id.eq(call.project));
    let command = command.select((Command::as_select(), commands::reply));
    let found = command.first(&mut *call.db).await.optional()?;
    let (command, reply): (_, Option<String>) =
        found.ok_or_else(|| Problem::not_found("command"))?;
    let reply = reply.map(RawValue::from_string).transpose()?;
    Ok(Receipt { command, reply })
}

impl Asking<'_> {
    async fn start(
        &mut self,
        agent: Option<Uuid>,
        thread: Option<Uuid>,
        prompt: &str,
    ) -> Result<Queued> {
        let prompt = checked_text("prompt", prompt, MAX_TEXT_CHARS)?;
        let agent_id = match (agent, thread) {
            (Some(agent), None) => agent,
            (None, Some(thread)) => find_thread(self.call, thread).await?.agent_id,
            _ => {
                return Err(Problem::invalid(
                    "a start needs either `agent_id` or `thread_id`",
                ));
            }
        };
        let agent = self.agent(agent_id).await?;
        if work::tasks::active_of(&mut self.call.db, &agent)
            .await?
            .len()
            >= MAX_ACTIVE_TASKS
        {
            let message = format!(
                "the agent has {MAX_ACTIVE_TASKS} active tasks; wait for one, or cancel one"
            );
            return Err(Problem::new(Kind::RateLimited, message));
        }

        let id = Uuid::now_v7();
        let thread = match thread {
            Some(thread) => self.continue_thread(thread, id).await?,
            None => self.begin_thread(&agent, id, prompt).await?,
        };
        let db = &mut *self.call.db;
        let task = (
            tasks::id.eq(id),
            tasks::project_id.eq(agent.project_id),
            tasks::agent_id.eq(agent.id),
            tasks::thread_id.eq(thread),
            tasks::position.eq(next_position(db, &agent).await?),
            tasks::author.eq(Actor::from(&self.call.user).name),
            tasks::prompt.eq(prompt),
        );
        let task = diesel::insert_into(tasks::table)
            .values(task)
            .returning(Task::as_returning())
            .get_result(db)
            .await?;
        self.send(
            &agent,
            Some(&task),
            json!({"task_id": id, "prompt": prompt}),
        )
        .await
    }

    async fn begin_thread(&mut self, agent: &Locked, task: Uuid, prompt: &str) -> Result<Uuid> {
        let id = Uuid::now_v7();
        let thread = (
            threads::id.eq(id),
            threads::project_id.eq(agent.project_id),
            threads::agent_id.eq(agent.id),
            threads::title.eq(storable(
                prompt.lines().next().unwrap_or_default(),
                MAX_TITLE_CHARS,
            )),
            threads::last_task_id.eq(task),
        );
        diesel::insert_into(threads::table)
            .values(thread)
            .execute(&mut *self.call.db)
            .await?;
        Ok(id)
    }

    async fn continue_thread(&mut self, id: Uuid, task: Uuid) -> Result<Uuid> {
        let changes = (
            threads::last_task_id.eq(task),
            threads::updated_at.eq(now),
            threads::is_archived.eq(false),
        );
        match diesel::update(threads::table.find(id))
            .set(changes)
            .execute(&mut *self.call.db)
            .await?
        {
            0 => Err(Problem::not_found("thread")),
            _ => Ok(id),
        }
    }

    async fn cancel(&mut self, task: Uuid) -> Result<Queued> {
        // A withdrawal asks nothing of the machine, so it needs no scope.
        let agent_id = find_task(self.call, task).await?.agent_id;
        let agent = lock_in(&mut self.call.db, self.call.project, agent_id).await?;
        let outbox = outbox_of(&mut self.call.db, &agent).await?;
        let waiting_for = |operation| {
            let mut own = outbox
                .iter()
                .filter(|waiting| waiting.command.task_id == Some(task));
            own.find(|waiting| waiting.command.operation == operation)
        };
        let unsent_start = waiting_for(Operation::Start).filter(|start| !start.may_have_arrived());
        let id = if let Some(start) = unsent_start {
            self.call
                .record("runs.withdraw", start.command.id, &format!("task {task}"))
                .await?;
            work::tasks::end(&mut self.call.db, &agent, task, TaskStatus::Withdrawn, None).await?;
            start.command.id
        } else if let Some(earlier) = waiting_for(Operation::Cancel) {
            earlier.command.id
        } else {
            let (agent, task) = self.active_task(task).await?;
            self.send(&agent, Some(&task), json!({})).await?.id
        };
        Ok(Queued {
            id,
            task_id: Some(task),
            thread_id: Some(find_task(self.call, task).await?.thread_id),
        })
    }

    async fn approve(
        &mut self,
        task: Uuid,
        id: String,
        request_hash: &str,
        answer: Answer,
    ) -> Result<Queued> {
        let (agent, task) = self.active_task(task).await?;
        let mut open = task.approvals.as_array().into_iter().flatten();
        if !open.any(|approval| approval["id"] == id && approval["request_hash"] == request_hash) {
            return Err(Problem::conflict(
                "that approval is no longer open as it was shown; look at it again",
            ));
        }
        let by = &self.call.user.subject;
        let arguments = json!({"id": id, "request_hash": request_hash, "answer": answer, "by": by});
        let detail = format!(
            ", {} for the request {}",
            json!(answer),
            storable(request_hash, 64)
        );
        self.answer(&agent, &task, id, arguments, &detail).await
    }

    /// Queues an answer, unless there is one already.
    async fn answer(
        &mut self,
        agent: &Locked,
        task: &Task,
        id: String,
        arguments: Value,
        detail: &str,
    ) -> Result<Queued> {
        let id = storable(&id, 128);
        let earlier = commands::table
            .filter(commands::task_id.eq(task.id))
            .filter(commands::answers.eq(&id))
            .filter(commands::state.ne(CommandState::Refused));
        if earlier
            .count()
            .get_result::<i64>(&mut *self.call.db)
            .await?
            > 0
        {
            return Err(Problem::conflict(
                "someone has answered that already; look at the thread",
            ));
        }
        self.send_with(agent, Some(task), arguments, Some(id), detail)
            .await
    }

    /// Locks an agent whose grant has the operation's scope. The connector checks that again.
    async fn agent(&mut self, id: Uuid) -> Result<Locked> {
        let agent = lock_in(&mut self.call.db, self.call.project, id).await?;
        if agent.is_revoked {
            return Err(Problem::conflict(
                "the agent has been revoked; start a thread on another",
            ));
        }
        let (_, scopes) = self.operation.needs();
        if let Some(scope) = scopes
            .iter()
            .find(|scope| !agent.scopes.iter().any(|granted| granted == *scope))
        {
            let message = format!(
                "the machine's owner has not granted {scope}; ask them to enroll it again with that"
            );
            return Err(Problem::new(Kind::Grant, message));
        }
        Ok(agent)
    }

    /// Locks a task's agent, and returns the task as it is under that lock.
    async fn task(&mut self, id: Uuid) -> Result<(Locked, Task)> {
        let agent_id = find_task(self.call, id).await?.agent_id;
        let agent = self.agent(agent_id).await?;
        Ok((agent, find_task(self.call, id).await?))
    }

    async fn active_task(&mut self, id: Uuid) -> Result<(Locked, Task)> {
        let (agent, task) = self.task(id).await?;
        if !task.status.is_active() {
            return Err(Problem::conflict("the task has ended; start a new turn"));
        }
        Ok((agent, task))
    }

    async fn send(
        &mut self,
        agent: &Locked,
        task: Option<&Task>,
        arguments: Value,
    ) -> Result<Queued> {
        self.send_with(agent, task, arguments, None, "").await
    }

    async fn send_with(
        &mut self,
        agent: &Locked,
        task: Option<&Task>,
        arguments: Value,
        answers: Option<String>,
        more_detail: &str,
    ) -> Result<Queued> {
        let task_id = task.map(|task| task.id);
        let new = NewCommand {
            task_id,
            operation: self.operation,
            arguments,
            answers,
        };
        let of_task = task_id.map(|id| format!(", task {id}")).unwrap_or_default();
        let detail = format!("{} on {}{of_task}{more_detail}", agent.name, agent.host);
        let actor = (&self.call.user).into();
        Ok(Queued {
            id: work::commands::queue(&mut self.call.db, agent, &actor, new, &detail).await?,
            task_id,
            thread_id: task.map(|task| task.thread_id),
        })
    }
}
