//! Takes up the runs that nobody is driving.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use async_trait::async_trait;

use super::Engine;
use crate::agent::{Backlog, Halt, Shift};
use crate::contracts::{DUE, Grant, Probe, QUEUE, Result, Scope, WorkflowRunId, WorkflowRunInfo, WorkflowStatus};
use crate::gateway::{Watcher, notify};
use crate::journal::{ANY, Held, POLL};

const RUNS_AT_ONCE: usize = 32;

impl Engine {
    /// Advances each run that is queued, interrupted or past a step's time, of this caller and of those within it. A
    /// shift that stays also ticks the triggers.
    pub async fn drain(&self, shift: &Shift) -> Result<Vec<WorkflowRunInfo>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let working = shift.work(
            &self.agent.runtime.journal,
            Unattended { engine: self.clone(), tells: shift.stays },
            RUNS_AT_ONCE,
        );
        tokio::select! {
            done = working => done,
            never = self.keep_ticking(shift), if shift.stays => match never {},
        }
    }

    /// Apart from the runs, so that no backlog makes a schedule miss its time.
    async fn keep_ticking(&self, shift: &Shift) -> Infallible {
        let (journal, mut cursors, mut has_failed) = (&self.agent.runtime.journal, HashMap::new(), false);
        loop {
            let changed = journal.changed(ANY, true);
            let ticked = self.tick_schedules().await.and(self.tick_subscriptions(&mut cursors).await);
            if let Some(error) = ticked.as_ref().err().filter(|_| !has_failed) {
                notify(shift.watcher.as_ref(), format!("Triggers could not be ticked: {error}"));
            }
            has_failed = ticked.is_err();
            tokio::join!(changed, tokio::time::sleep(POLL / 5));
        }
    }
}

struct Unattended {
    engine: Engine,
    /// It says how each run has stopped.
    tells: bool,
}

#[async_trait]
impl Backlog for Unattended {
    const NOUN: &'static str = "workflow run";
    type Id = WorkflowRunId;
    type Done = WorkflowRunInfo;

    async fn look(&self, _: HashSet<WorkflowRunId>) -> Result<Vec<(WorkflowRunId, Grant)>> {
        let engine = &self.engine;
        let mut runs = engine.pending::<WorkflowRunInfo>(DUE).await?;
        runs.extend(engine.pending(QUEUE).await?);
        engine
            .agent
            .probing(move |probe| {
                let is_free = |run: &Held<WorkflowRunInfo>| {
                    run.info.status != WorkflowStatus::Running
                        || probe.is_driven(&run.info.log()).is_ok_and(|is_driven| !is_driven)
                };
                Ok(runs.into_iter().filter(is_free).map(|run| (run.info.id, run.terms.grant)).collect())
            })
            .await
    }

    async fn take(
        &self,
        id: WorkflowRunId,
        grant: Grant,
        halt: Halt,
        watcher: Option<Watcher>,
    ) -> Result<WorkflowRunInfo> {
        let run = self.engine.acting_for(&grant).advance(id, halt, watcher.clone()).await?;
        if self.tells {
            notify(watcher.as_ref(), format!("Workflow run {id} of {} is {}", run.name, run.status));
        }
        Ok(run)
    }
}
