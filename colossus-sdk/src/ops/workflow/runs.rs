//! Operations on workflows' runs.

use std::time::Duration;

use colossus_core::contracts::{ErrorKind, Result, SessionId, WorkflowRunId, WorkflowRunInfo};
use serde_json::{Value, json};

use super::engine::{engine, engine_with_rules};
use super::replies::{WorkflowRunReply, to_replies, to_runs};
use crate::call::Target;
use crate::call::{Local, operations};
use crate::ops::records::{self, Record};

/// How often a call looks whether the worker is still driving a run by itself.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

operations!(
    /// Records a run for any process to take up. Inputs that do not fit are refused.
    #[operation("workflow.queue", Owner, Write)]
    async fn queue(
        local: &Local,
        name: String,
        version: String,
        /// The default is an empty object.
        inputs: Option<Value>,
    ) -> Result<WorkflowRunReply> {
        let inputs = inputs.unwrap_or_else(|| json!({}));
        Ok(engine_with_rules(local)
            .queue(&name, &version, inputs)
            .await?
            .into())
    }

    /// Takes a run as far as it goes, and replies without its steps.
    #[operation("workflow.advance", Owner, Act, Stream)]
    async fn advance(local: &Local, id: WorkflowRunId) -> Result<WorkflowRunReply> {
        local.begin_work().await?;
        Ok(advance_or_await(local, id).await?.into())
    }

    /// Takes a run as far as it goes, and replies with its steps.
    #[operation("workflow.resume", Owner, Act, Stream)]
    async fn resume(local: &Local, id: WorkflowRunId) -> Result<WorkflowRunReply> {
        with_steps(local, Self::advance(local, id).await?).await
    }

    /// Records a run, and takes it as far as it goes.
    #[operation("workflow.run", Owner, Act, Stream)]
    async fn run(
        local: &Local,
        name: String,
        version: String,
        /// The default is an empty object.
        inputs: Option<Value>,
    ) -> Result<WorkflowRunReply> {
        local.check_approval_mode()?;
        let queued = Self::queue(local, name, version, inputs).await?;
        Self::resume(local, queued.run.id).await
    }

    /// Answers a waiting step, and queues its run again.
    #[operation("workflow.answer", Owner, Write)]
    async fn answer(
        local: &Local,
        id: WorkflowRunId,
        /// The waiting step's path, which is needed only if several wait.
        step: Option<String>,
        /// The answer. An approval takes `true` or `false`.
        value: Value,
    ) -> Result<WorkflowRunReply> {
        Ok(engine(local)
            .input(id, step.as_deref(), value)
            .await?
            .into())
    }

    /// Answers a waiting step, and takes its run as far as it goes.
    #[operation("workflow.input", Owner, Act, Stream)]
    async fn input(
        local: &Local,
        id: WorkflowRunId,
        /// The waiting step's path, which is needed only if several wait.
        step: Option<String>,
        /// The answer. An approval takes `true` or `false`.
        value: Value,
    ) -> Result<WorkflowRunReply> {
        local.check_approval_mode()?;
        Self::answer(local, id, step, value).await?;
        Self::resume(local, id).await
    }

    /// Lists the caller's runs of workflows, newest first.
    #[operation("workflow.runs", Owner, Read)]
    async fn list(
        local: &Local,
        /// The most to return. The default is 100.
        limit: Option<usize>,
        /// The last id of the page before.
        before: Option<WorkflowRunId>,
    ) -> Result<Vec<WorkflowRunReply>> {
        records::list(local, None, limit, before)
            .await
            .map(to_replies)
    }

    /// Describes a run, without its steps.
    #[operation("workflow.get-run", Owner, Read)]
    async fn get(local: &Local, id: WorkflowRunId) -> Result<WorkflowRunReply> {
        Ok(local
            .agent
            .records()
            .get::<WorkflowRunInfo>(&id)
            .await?
            .into())
    }

    /// Describes a run, with its steps.
    #[operation("workflow.status", Owner, Read)]
    async fn status(local: &Local, id: WorkflowRunId) -> Result<WorkflowRunReply> {
        with_steps(local, Self::get(local, id).await?).await
    }

    /// Cancels a run, in whichever process, with no compensation.
    #[operation("workflow.cancel", Owner, Write)]
    async fn cancel(local: &Local, id: WorkflowRunId) -> Result<WorkflowRunReply> {
        let mut reply = WorkflowRunReply::from(engine(local).cancel(id).await?);
        // A caller may cancel without the scope to read.
        reply.steps = engine(local).steps(id).await.ok();
        Ok(reply)
    }

    /// Takes up the runs that are queued, interrupted or past a step's time, and replies with them.
    #[operation("workflow.drain", Owner, Act, Stream)]
    async fn drain(local: &Local) -> Result<Vec<WorkflowRunReply>> {
        local.begin_work().await?;
        engine(local)
            .drain(&local.follower.drain_once())
            .await
            .map(to_replies)
    }

    /// Takes up runs, and ticks schedules and subscriptions, until it is cancelled.
    #[operation("workflow.drive", Owner, Act, Stream)]
    async fn drive(local: &Local) -> Result<()> {
        local.begin_work().await?;
        engine(local)
            .drain(&local.follower.drain_until_stopped())
            .await
            .map(drop)
    }
);

/// Takes a run as far as it goes.
///
/// A worker takes queued runs up by itself, and may get to this one before its client's call does.
/// The call then waits for the worker, and returns a run that has ended as it is.
async fn advance_or_await(local: &Local, id: WorkflowRunId) -> Result<WorkflowRunInfo> {
    let engine = engine_with_rules(local);
    let follower = &local.follower;
    loop {
        let advancing = engine.advance(id, follower.halt.clone(), follower.events.clone());
        match advancing.await {
            Err(error) if local.is_served() && error.kind() == ErrorKind::Busy => {
                follower.halt.check()?;
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            Err(error) if local.is_served() && error.kind() == ErrorKind::Conflict => {
                let run: WorkflowRunInfo = local.agent.records().get(&id).await?;
                if run.status.has_ended() {
                    return Ok(run);
                }
                return Err(error);
            }
            outcome => return outcome,
        }
    }
}

async fn with_steps(local: &Local, mut reply: WorkflowRunReply) -> Result<WorkflowRunReply> {
    reply.steps = Some(engine(local).steps(reply.run.id).await?);
    Ok(reply)
}

impl Record for WorkflowRunInfo {
    async fn list(
        target: &Target,
        _: Option<SessionId>,
        limit: Option<usize>,
        before: Option<WorkflowRunId>,
    ) -> Result<Vec<Self>> {
        list(target, limit, before).await.map(to_runs)
    }

    async fn get(target: &Target, id: WorkflowRunId) -> Result<Self> {
        Ok(get(target, id).await?.run)
    }

    fn page_id(&self) -> WorkflowRunId {
        self.id
    }
}
