//! What a person does to a run.

use serde_json::Value;

use super::log::{Log, Noted};
use super::runs::check_open;
use super::{Engine, check_against};
use crate::contracts::{
    Error, ErrorKind, Event, Result, Scope, StepState, Timestamp, Wait, WaitKind, WorkflowRunId, WorkflowRunInfo,
    WorkflowStatus,
};
use crate::gateway::cancelled;

impl Engine {
    /// Answers a waiting step, which may go unnamed if it is the only one, and puts the run back in the queue.
    pub async fn input(&self, id: WorkflowRunId, step: Option<&str>, mut value: Value) -> Result<WorkflowRunInfo> {
        let seen = self.agent.describe::<WorkflowRunInfo>(&id).await?;
        waiting_step(&seen, step)?;
        let (_claim, position) = self.agent.take_stream(&seen.log(), None).await?;
        let mut run = self.agent.hold::<WorkflowRunInfo>(&id).await?;
        let Wait { step: path, kind, schema, .. } = waiting_step(&run.info, step)?.clone();
        self.agent.caller.require(if kind == WaitKind::Approval {
            Scope::ApprovalsRespond
        } else {
            Scope::RunsExecute
        })?;
        check_against(&format!("the input for {path}"), schema.as_ref(), &value)?;
        self.agent.runtime.gateway.redactor.redact_json(&mut value);

        let error = (kind == WaitKind::Approval && value == false)
            .then(|| Error::new(ErrorKind::Denied, format!("step {path}: it was not approved")));
        // The other steps can still be answered while it is in the queue.
        run.info.waiting.retain(|wait| wait.step != path);
        run.info.status = WorkflowStatus::Queued;
        let answer = Event::Step {
            path,
            state: if error.is_some() { StepState::Failed } else { StepState::Completed },
            value,
            error,
        };
        let queued = vec![self.agent.runtime.revise(&mut run, "queued")?];
        self.agent.within(run.terms.remit).append(position, None, [answer], queued).await.map(|()| run.info)
    }

    /// Cancels a run, wherever it is driven, with no compensation. One that has ended stays as it is.
    pub async fn cancel(&self, id: WorkflowRunId) -> Result<WorkflowRunInfo> {
        self.agent.caller.require(Scope::RunsControl)?;
        let seen = self.agent.describe::<WorkflowRunInfo>(&id).await?;
        if seen.status == WorkflowStatus::Running {
            self.agent.signal(&seen.log(), None, None).await?;
        }
        let (_claim, position) = self.agent.take_stream(&seen.log(), None).await?;
        let (mut run, (log, ledger)) = self
            .agent
            .probing(move |probe| {
                Ok((probe.view.held::<WorkflowRunInfo>(probe.actor, &id)?, Log::read(probe.view, &seen.log())?))
            })
            .await?;
        if !run.info.status.has_ended() {
            (run.info.status, run.info.waiting, run.info.error) =
                (WorkflowStatus::Cancelled, Vec::new(), Some(cancelled()));
            let ending = vec![self.agent.runtime.revise(&mut run, "cancelled")?];
            self.agent.within(run.terms.remit).append(position, None, ledger.withdrawals(), ending).await?;
        }
        for (agent_run, _) in log.steps.values().filter(|noted| !noted.has_ended()).filter_map(Noted::run) {
            self.agent
                .stop_family(agent_run)
                .await
                .map(drop)
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        Ok(run.info)
    }
}

fn waiting_step<'a>(run: &'a WorkflowRunInfo, step: Option<&str>) -> Result<&'a Wait> {
    check_open(run)?;
    let refuse = |cause: String, remedy: &str| Err(Error::new(ErrorKind::Conflict, cause).with_remedy(remedy));
    let asking: Vec<_> = run.waiting.iter().filter(|wait| wait.kind != WaitKind::Effect).collect();
    let paths = asking.iter().map(|wait| &*wait.step).collect::<Vec<_>>().join(", ");
    match asking.iter().filter(|wait| step.is_none_or(|step| wait.step == step)).collect::<Vec<_>>()[..] {
        [wait] if wait.expires_at.is_some_and(|expiry| expiry <= Timestamp::now()) => {
            refuse(format!("the time for {} has passed", wait.step), "resume the run, to have it go on without")
        }
        [wait] => Ok(wait),
        _ if asking.is_empty() => {
            refuse(format!("workflow run {} is {}, and waits for no input", run.id, run.status), "see its status")
        }
        _ => refuse(format!("the steps that wait are {paths}"), "name one of them"),
    }
}
