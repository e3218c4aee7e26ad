//! A workflow's run, from its record to its ending.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::log::Log;
use super::walk::{Stop, Walk};
use crate::agent::{Agent, Halt};
use crate::contracts::{
    Error, ErrorKind, Grant, Instructions, Remit, Result, Scope, Timestamp, TriggerId, WorkflowInfo, WorkflowRunId,
    WorkflowRunInfo, WorkflowRunTerms, WorkflowStatus,
};
use crate::domain::lock;
use crate::gateway::{Frame, Watcher, cancelled};
use crate::journal::{Held, POLL};

/// Reads the instructions for an agent step.
pub type Brief = Arc<dyn Fn() -> BoxFuture<'static, Result<Instructions>> + Send + Sync>;

/// Workflows, as one caller may use them.
#[derive(Clone)]
pub struct Engine {
    pub agent: Agent,
    pub brief: Brief,
}

impl Engine {
    /// Records a run, if this process could take it and the inputs fit.
    pub async fn queue(&self, name: &str, version: &str, inputs: Value) -> Result<WorkflowRunInfo> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let (info, program) = self.program(name, version).await?;
        let mut run = self.new_run(&info, program.definition.admit(inputs)?, None, Vec::new());
        self.agent.commit(vec![self.agent.runtime.revise(&mut run, "queued")?]).await.map(|()| run.info)
    }

    pub(super) fn new_run(
        &self,
        workflow: &WorkflowInfo,
        inputs: Value,
        occasion: Option<String>,
        causes: Vec<TriggerId>,
    ) -> Held<WorkflowRunInfo> {
        let (id, now, WorkflowInfo { name, version, sha256, .. }) =
            (WorkflowRunId::generate(), Timestamp::now(), workflow.clone());
        let (status, outputs, waiting, error) = (WorkflowStatus::Queued, None, Vec::new(), None);
        let info = WorkflowRunInfo {
            id,
            name,
            version,
            sha256,
            status,
            inputs,
            outputs,
            waiting,
            occasion,
            error,
            created_at: now,
            updated_at: now,
        };
        let terms = WorkflowRunTerms {
            grant: self.agent.caller.grant(),
            remit: Remit { workflow: Some(id), causes, ..Remit::default() },
        };
        Held::new(info, terms, self.agent.caller.id())
    }

    /// Takes a run as far as it goes. Fails only if it could not be taken up, or was stopped.
    pub async fn advance(&self, id: WorkflowRunId, halt: Halt, watcher: Option<Watcher>) -> Result<WorkflowRunInfo> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let run = self.agent.hold::<WorkflowRunInfo>(&id).await?;
        check_open(&run.info)?;
        if self.agent.is_driven(&run.info.log()).await? {
            return Err(
                Error::new(ErrorKind::Busy, format!("workflow run {id} is being driven")).with_remedy("wait for it")
            );
        }
        let mut engine = self.acting_for(&run.terms.grant);
        let (pinned, program) = engine.program(&run.info.name, &run.info.version).await?;
        if pinned.sha256 != run.info.sha256 {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} {} is no longer the definition that the run started with", pinned.name, pinned.version),
            ));
        }
        engine.agent = engine.agent.within(run.terms.remit.clone());

        let (claim, position) = engine.agent.take_stream(&run.info.log(), None).await?;
        let (mut run, (log, ledger)) = engine
            .agent
            .probing(move |probe| {
                Ok((probe.view.held::<WorkflowRunInfo>(probe.actor, &id)?, Log::read(probe.view, &run.info.log())?))
            })
            .await?;
        check_open(&run.info)?;
        let since = position.version + 1;
        let frame = engine.agent.frame((None, None), position, since, ledger, &claim, watcher);
        engine.agent.asking = Some(frame.asking.clone());
        run.info.set_going(WorkflowStatus::Running);
        frame.stream.carry(vec![engine.agent.runtime.revise(&mut run, "running")?]);
        frame.barrier().await?;

        let stop = Halt::default();
        let walking = async {
            let mut log = log;
            loop {
                let walk = Walk::new(engine.clone(), frame.clone(), log, stop.clone(), &program.definition);
                let outcome = walk.run(&program, run.info.inputs.clone()).await;
                let Err(Stop::Unfinished) = outcome else { break Ok::<_, Error>((walk, outcome)) };
                let stream = frame.barrier().await.map(|()| run.info.log())?;
                log = engine.agent.probing(move |probe| Log::read(probe.view, &stream)).await?.0;
            }
        };
        let stops = async {
            tokio::select! {
                () = halt.token.cancelled() => stop.suspend(),
                () = claim.halt.token.cancelled() => claim.halt.pass_on(&stop),
            }
            std::future::pending().await
        };
        let (walk, outcome) = tokio::select! {
            biased;
            never = stops => never,
            walked = walking => walked?,
            never = settle_when_idle(&frame) => match never {},
            never = self.agent.runtime.listen() => match never {},
        };
        let is_cancelled = claim.halt.token.is_cancelled() && !claim.halt.is_suspended();
        walk.conclude(run, outcome, is_cancelled).await
    }

    pub(super) fn acting_for(&self, grant: &Grant) -> Self {
        Self { agent: self.agent.acting_for(grant), brief: self.brief.clone() }
    }
}

impl Walk {
    async fn conclude(
        &self,
        mut run: Held<WorkflowRunInfo>,
        outcome: Result<Value, Stop>,
        is_cancelled: bool,
    ) -> Result<WorkflowRunInfo> {
        let (info, agent) = (&mut run.info, &self.engine.agent);
        (info.status, info.outputs, info.error) = match outcome {
            Ok(outputs) => (WorkflowStatus::Completed, Some(outputs), None),
            Err(_) if is_cancelled => (WorkflowStatus::Cancelled, None, Some(cancelled())),
            Err(Stop::Failed(error, _)) => (WorkflowStatus::Failed, None, Some(error)),
            Err(Stop::Doubtful(error)) => (WorkflowStatus::OutcomeUnknown, None, Some(error)),
            Err(Stop::Parked | Stop::Skipped | Stop::Unfinished) => (WorkflowStatus::Waiting, None, None),
            Err(Stop::Halted(error)) => {
                let error = self.halt.check().err().unwrap_or(error);
                return self.frame.stream.finish().await.and(Err(error));
            }
        };
        if info.status == WorkflowStatus::Waiting {
            info.waiting = std::mem::take(&mut *lock(&self.waits));
        } else if info.status.has_ended() {
            let (runs, withdrawals) =
                (std::mem::take(&mut *lock(&self.parked_runs)), self.frame.ledger().withdrawals());
            withdrawals.iter().for_each(|event| {
                self.frame.record(event);
            });
            for run in runs {
                agent.stop_family(run).await?;
            }
        }
        let verb = info.status.as_str();
        self.frame.stream.carry(vec![agent.runtime.revise(&mut run, verb)?]);
        self.frame.stream.finish().await.map(|()| run.info)
    }
}

/// A change's ending rides the next barrier. While only slow steps are left, none may come for long.
async fn settle_when_idle(frame: &Frame) -> Infallible {
    loop {
        let seen = frame.stream.version();
        tokio::time::sleep(POLL / 2).await;
        if frame.stream.version() == seen && lock(&frame.unsettled).is_some() {
            let _ = frame.barrier().await;
        }
    }
}

pub(super) fn check_open(run: &WorkflowRunInfo) -> Result<()> {
    let ended = || {
        Error::new(ErrorKind::Conflict, format!("workflow run {} has ended as {}", run.id, run.status))
            .with_remedy("start a new run")
    };
    if run.status.has_ended() { Err(ended()) } else { Ok(()) }
}
