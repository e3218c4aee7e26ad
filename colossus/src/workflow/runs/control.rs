//! What a person can do to a run: answer one of its steps, or cancel it.

use serde_json::Value;

use super::drive::{RunState, check_not_ended};
use crate::contracts::{
    Error, ErrorKind, Event, Result, Scope, StepState, Timestamp, Wait, WaitKind, WorkflowRunId,
    WorkflowRunInfo, WorkflowStatus,
};
use crate::gateway::cancelled;
use crate::workflow::engine::{Engine, ValueKey};
use crate::workflow::steps::{Log, StepRecord};
use crate::workflow::values::{Data, check_against};

impl Engine {
    /// Answers a waiting step, and puts the run back in the queue.
    ///
    /// The step may go unnamed if it is the only one that waits.
    pub async fn input(
        &self,
        id: WorkflowRunId,
        step: Option<&str>,
        value: Value,
    ) -> Result<WorkflowRunInfo> {
        let records = self.agent.records();
        let unclaimed = records.describe::<WorkflowRunInfo>(&id).await?;
        waiting_step(&unclaimed, step)?;

        let (_claim, position) = self.agent.runner().take_stream(&unclaimed.log()).await?;
        let mut run = records.versioned::<WorkflowRunInfo>(&id).await?;
        let wait = waiting_step(&run.info, step)?.clone();
        let answer = self.answer_event(id, &wait, value).await?;

        // The other steps can still be answered while the run is in the queue.
        run.info.waiting.retain(|other| other.step != wait.step);
        run.info.status = WorkflowStatus::Queued;
        let queued = records.revise(&mut run, "queued")?;
        let agent = self.agent.with_origin(run.terms.origin);
        agent
            .records()
            .append(position, None, [answer], vec![queued])
            .await?;
        Ok(run.info)
    }

    /// Cancels a run, wherever it is driven, with no compensation. One that has ended stays so.
    pub async fn cancel(&self, id: WorkflowRunId) -> Result<WorkflowRunInfo> {
        self.agent.caller.require(Scope::RunsControl)?;
        let records = self.agent.records();
        let unclaimed = records.describe::<WorkflowRunInfo>(&id).await?;
        if unclaimed.status == WorkflowStatus::Running {
            records.send_signal(&unclaimed.log(), None, None).await?;
        }

        let (_claim, position) = self.agent.runner().take_stream(&unclaimed.log()).await?;
        let RunState {
            mut run,
            log,
            ledger,
        } = self.read_state(id).await?;
        if !run.info.status.has_ended() {
            run.info.status = WorkflowStatus::Cancelled;
            run.info.waiting.clear();
            run.info.error = Some(cancelled());
            let ending = records.revise(&mut run, "cancelled")?;
            let agent = self.agent.with_origin(run.terms.origin);
            agent
                .records()
                .append(position, None, ledger.withdrawals(), vec![ending])
                .await?;
        }
        self.forget_originals(id);
        self.stop_agents(&log).await?;
        Ok(run.info)
    }

    /// Returns the event that ends a waiting step with this answer.
    ///
    /// Fails if the caller may not answer, or if the answer does not fit the step's schema.
    async fn answer_event(&self, id: WorkflowRunId, wait: &Wait, value: Value) -> Result<Event> {
        let path = &wait.step;
        let is_approval = wait.kind == WaitKind::Approval;
        let scope = if is_approval {
            Scope::ApprovalsRespond
        } else {
            Scope::RunsExecute
        };
        self.agent.caller.require(scope)?;
        check_against(
            &format!("the input for {path}"),
            wait.schema.as_ref(),
            &value,
        )?;
        let value = Data::received(value).refuse_rounded()?;

        let is_refused = is_approval && value == false;
        let refusal = || {
            Error::new(
                ErrorKind::Denied,
                format!("step {path}: it was not approved"),
            )
        };
        self.refresh_secrets().await;
        let stored = self.store(id, ValueKey::Output(path.clone()), &value.into());
        Ok(Event::Step {
            path: path.clone(),
            state: if is_refused {
                StepState::Failed
            } else {
                StepState::Completed
            },
            value: stored.json,
            notes: stored.notes,
            error: is_refused.then(refusal),
        })
    }

    /// Stops the runs of the agent steps that have not ended.
    async fn stop_agents(&self, log: &Log) -> Result<()> {
        let unfinished = log.steps.values().filter(|record| !record.has_ended());
        let runs: Vec<_> = unfinished.filter_map(StepRecord::agent_run).collect();
        for run in runs {
            match self.agent.runner().stop_with_children(run).await {
                // A step records its run's id before it starts that run.
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Returns the step with this path, or the only one, if it waits for an answer and still has time.
fn waiting_step<'a>(run: &'a WorkflowRunInfo, path: Option<&str>) -> Result<&'a Wait> {
    check_not_ended(run)?;
    let conflict =
        |cause: String, remedy: &str| Error::new(ErrorKind::Conflict, cause).with_remedy(remedy);

    let answerable = || {
        run.waiting
            .iter()
            .filter(|wait| wait.kind != WaitKind::Effect)
    };
    if answerable().next().is_none() {
        let cause = format!(
            "workflow run {} is {}, and waits for no input",
            run.id, run.status
        );
        return Err(conflict(cause, "see its status"));
    }

    let is_meant = |wait: &&Wait| path.is_none_or(|path| wait.step == path);
    let meant: Vec<_> = answerable().filter(is_meant).collect();
    let [wait] = meant[..] else {
        let paths: Vec<_> = answerable().map(|wait| wait.step.as_str()).collect();
        let cause = format!("the steps that wait are {}", paths.join(", "));
        return Err(conflict(cause, "name one of them"));
    };

    if wait
        .expires_at
        .is_some_and(|expiry| expiry <= Timestamp::now())
    {
        let cause = format!("the time for {} has passed", wait.step);
        return Err(conflict(cause, "resume the run, to have it go on without"));
    }
    Ok(wait)
}
