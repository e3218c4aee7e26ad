//! Drives a run: claims it, walks its steps, and records how far it got.

use std::convert::Infallible;
use std::sync::Arc;

use crate::agent::{Halt, OpenStream};
use crate::contracts::{
    Error, ErrorKind, Result, RunOrigin, Scope, Timestamp, WorkflowRunId, WorkflowRunInfo,
    WorkflowStatus,
};
use crate::domain::lock;
use crate::gateway::{EffectContext, Ledger, Watcher, cancelled};
use crate::journal::{POLL, Versioned};
use crate::workflow::definitions::Program;
use crate::workflow::engine::{Engine, ValueKey};
use crate::workflow::steps::{Log, Outcome, Stop, Walk};
use crate::workflow::values::{Data, Stored, redacted};

/// A run's record and what its events say, read at one moment.
pub(super) struct RunState {
    pub run: Versioned<WorkflowRunInfo>,
    pub log: Log,
    pub ledger: Ledger,
}

/// The state that a run must be in to be advanced.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::workflow) enum Advance {
    /// Any state from which it can go on.
    Always,
    /// A run that waits, and has no step past its time, is left as it is. Someone else has taken it
    /// that far since it was found, and may be about to answer it.
    IfReady,
}

impl Engine {
    /// Takes a run as far as it goes. Fails only if it could not be taken up, or was stopped.
    pub async fn advance(
        &self,
        id: WorkflowRunId,
        halt: Halt,
        watcher: Option<Watcher>,
    ) -> Result<WorkflowRunInfo> {
        self.advance_if(id, Advance::Always, halt, watcher).await
    }

    pub(in crate::workflow) async fn advance_if(
        &self,
        id: WorkflowRunId,
        condition: Advance,
        halt: Halt,
        watcher: Option<Watcher>,
    ) -> Result<WorkflowRunInfo> {
        self.agent.caller.require(Scope::RunsExecute)?;
        loop {
            if let Some(run) = self.drive(id, condition, &halt, watcher.clone()).await? {
                return Ok(run);
            }
        }
    }

    pub(super) async fn read_state(&self, id: WorkflowRunId) -> Result<RunState> {
        let records = self.agent.records();
        let state = records.read(move |reader| {
            let run = reader
                .view
                .versioned::<WorkflowRunInfo>(reader.actor, &id)?;
            let (log, ledger) = Log::read(reader.view, &run.info.log())?;
            Ok(RunState { run, log, ledger })
        });
        state.await
    }

    /// Drives a run once. Returns `None` if it got an answer meanwhile, which its steps missed.
    async fn drive(
        &self,
        id: WorkflowRunId,
        condition: Advance,
        halt: &Halt,
        watcher: Option<Watcher>,
    ) -> Result<Option<WorkflowRunInfo>> {
        let unclaimed = self.free_run(id).await?;
        let (mut engine, program) = self.prepare(&unclaimed).await?;

        let (claim, position) = engine
            .agent
            .runner()
            .take_stream(&unclaimed.info.log())
            .await?;
        let RunState {
            mut run,
            log,
            ledger,
        } = engine.read_state(id).await?;
        check_not_ended(&run.info)?;
        if condition == Advance::IfReady && only_waits(&run.info) {
            return Ok(Some(run.info));
        }
        let stream = OpenStream {
            claim,
            position,
            ledger,
        };
        let (claim, context) = engine.agent.runner().effect_context(stream, None, watcher);
        engine.agent.asking = Some(context.asking.clone());

        run.info.reactivate(WorkflowStatus::Running);
        let running = engine.agent.records().revise(&mut run, "running")?;
        context.stream.add_changes(vec![running]);
        if unless_answered(context.barrier().await)?.is_none() {
            return Ok(None);
        }

        let stop_walk = Halt::default();
        let pass_stops_on = async {
            tokio::select! {
                () = halt.token.cancelled() => stop_walk.suspend(),
                () = claim.halt.token.cancelled() => claim.halt.pass_on(&stop_walk),
            }
            std::future::pending().await
        };
        let (walk, outcome) = tokio::select! {
            biased;
            never = pass_stops_on => never,
            walked = engine.walk(&run, &program, &context, log, &stop_walk) => walked?,
            never = commit_when_idle(&context) => match never {},
            never = self.agent.runtime.leases.listen() => match never {},
        };

        let is_cancelled = claim.halt.token.is_cancelled() && !claim.halt.is_suspended();
        // An answer to an agent's approval makes the last commit fail. No step's ending may be
        // lost with that commit.
        if program.has_agents {
            context.barrier().await?;
        }
        let concluded = conclude(&walk, run, outcome, is_cancelled).await;
        context.clean_up().await;
        if concluded.as_ref().is_ok_and(|run| run.status.has_ended()) {
            self.forget_originals(id);
        }
        if is_cancelled {
            concluded.map(Some)
        } else {
            unless_answered(concluded)
        }
    }

    /// Reads a run's record. Fails if the run has ended, or is being driven.
    async fn free_run(&self, id: WorkflowRunId) -> Result<Versioned<WorkflowRunInfo>> {
        let records = self.agent.records();
        let run = records.versioned::<WorkflowRunInfo>(&id).await?;
        check_not_ended(&run.info)?;
        if records.is_driven(&run.info.log()).await? {
            let cause = format!("workflow run {id} is being driven");
            return Err(Error::new(ErrorKind::Busy, cause).with_remedy("wait for it"));
        }
        Ok(run)
    }

    /// Returns an engine that acts within a run's own grant and origin, and the run's program.
    async fn prepare(&self, run: &Versioned<WorkflowRunInfo>) -> Result<(Self, Program)> {
        let WorkflowRunInfo { name, version, .. } = &run.info;
        let mut engine = self.acting_for(&run.terms.grant);
        let (workflow, program) = engine.program(name, version).await?;
        if workflow.sha256 != run.info.sha256 {
            let cause =
                format!("{name} {version} is no longer the definition that the run started with");
            return Err(Error::new(ErrorKind::Conflict, cause));
        }

        // Whoever resumes a run does so under their own rules. A worker has none of its own, and
        // keeps to those of the client that queued the run.
        let origin = run.terms.origin.clone();
        let own_rules = self.agent.caller.origin.rules.clone();
        engine.agent = engine.agent.with_origin(RunOrigin {
            rules: own_rules.or(origin.rules),
            ..origin
        });
        engine.agent.runner().check_rules()?;
        Ok((engine, program))
    }

    /// Walks a run's steps, and again as long as a walk needs another. Returns the last walk.
    async fn walk(
        &self,
        run: &Versioned<WorkflowRunInfo>,
        program: &Program,
        context: &Arc<EffectContext>,
        mut log: Log,
        halt: &Halt,
    ) -> Result<(Walk, Outcome)> {
        let inputs = self.inputs_of(run);
        let definition = &program.definition;
        loop {
            let engine = self.clone();
            let walk = Walk::new(
                run.info.id,
                engine,
                context.clone(),
                log,
                halt.clone(),
                definition,
            );
            let outcome = walk.run(program, inputs.clone()).await;
            if !matches!(outcome, Err(Stop::NeedsAnotherWalk)) {
                return Ok((walk, outcome));
            }
            context.barrier().await?;
            log = self.read_state(run.info.id).await?.log;
        }
    }

    /// Returns a run's inputs, with gaps for the secrets that this process does not have.
    fn inputs_of(&self, run: &Versioned<WorkflowRunInfo>) -> Data {
        let stored = Stored {
            json: run.info.inputs.clone(),
            notes: run.terms.input_notes.clone(),
        };
        self.recall(run.info.id, &ValueKey::Inputs, &stored)
            .unwrap_or_else(|| stored.restore())
    }
}

/// Records a walk's outcome as the run's status, and gives the run's stream up.
async fn conclude(
    walk: &Walk,
    mut run: Versioned<WorkflowRunInfo>,
    outcome: Outcome,
    is_cancelled: bool,
) -> Result<WorkflowRunInfo> {
    let info = &mut run.info;
    info.outputs = None;
    info.error = None;
    match outcome {
        Ok(outputs) => {
            info.status = WorkflowStatus::Completed;
            info.outputs = Some(redacted(&outputs.json, walk.engine.redactor()));
        }
        Err(_) if is_cancelled => {
            info.status = WorkflowStatus::Cancelled;
            info.error = Some(cancelled());
        }
        Err(Stop::Failed(error, _)) => {
            info.status = WorkflowStatus::Failed;
            info.error = Some(error);
        }
        Err(Stop::OutcomeUnknown(error)) => {
            info.status = WorkflowStatus::OutcomeUnknown;
            info.error = Some(error);
        }
        Err(Stop::Waiting | Stop::Skipped | Stop::NeedsAnotherWalk) => {
            info.status = WorkflowStatus::Waiting;
            info.waiting = std::mem::take(&mut *lock(&walk.waits));
        }
        Err(Stop::Halted(error)) => {
            let error = walk.halt.check().err().unwrap_or(error);
            walk.context.stream.finish().await?;
            return Err(error);
        }
    }
    if info.status.has_ended() {
        drop_what_waits(walk).await?;
    }

    let verb = info.status.as_str();
    let change = walk.engine.agent.records().revise(&mut run, verb)?;
    walk.context.stream.add_changes(vec![change]);
    walk.context.stream.finish().await?;
    Ok(run.info)
}

/// Withdraws the open approvals of a run that has ended, and stops its agents that wait.
async fn drop_what_waits(walk: &Walk) -> Result<()> {
    let withdrawals = walk.context.ledger().withdrawals();
    for withdrawal in &withdrawals {
        walk.context.record(withdrawal);
    }
    let waiting_runs = std::mem::take(&mut *lock(&walk.waiting_runs));
    for run in waiting_runs {
        walk.engine.agent.runner().stop_with_children(run).await?;
    }
    Ok(())
}

/// Turns a conflict into `None`. While a run's stream is claimed, only an answer can cause one.
fn unless_answered<T>(committed: Result<T>) -> Result<Option<T>> {
    match committed {
        Err(conflict) if conflict.kind() == ErrorKind::Conflict => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Commits the ending of a change when nothing else has been recorded for a while.
///
/// Such an ending is committed with the next barrier, which a slow step can hold back for long.
async fn commit_when_idle(context: &EffectContext) -> Infallible {
    loop {
        let version = context.stream.version();
        tokio::time::sleep(POLL / 2).await;
        if context.stream.version() == version && lock(&context.unsettled).is_some() {
            // A failure shows at the walk's own next barrier.
            let _ = context.barrier().await;
        }
    }
}

/// Fails if a run has ended.
pub(super) fn check_not_ended(run: &WorkflowRunInfo) -> Result<()> {
    if !run.status.has_ended() {
        return Ok(());
    }
    let cause = format!("workflow run {} has ended as {}", run.id, run.status);
    Err(Error::new(ErrorKind::Conflict, cause).with_remedy("start a new run"))
}

/// Returns whether a run waits, and none of its waits has run out of time.
fn only_waits(run: &WorkflowRunInfo) -> bool {
    let mut expiries = run.waiting.iter().filter_map(|wait| wait.expires_at);
    run.status == WorkflowStatus::Waiting && expiries.all(|expiry| expiry > Timestamp::now())
}
