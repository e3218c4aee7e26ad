//! Takes up the runs that nobody is driving.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::Engine;
use crate::agent::Halt;
use crate::agent::POLL;
use crate::contracts::{
    DUE, Error, ErrorKind, Grant, Probe, QUEUE, Result, RunEvent, Scope, TriggerId, WorkflowRunId, WorkflowRunInfo,
    WorkflowStatus,
};
use crate::gateway::Watcher;
use crate::journal::Held;

const RUNS_AT_ONCE: usize = 32;
/// How long a run that this process could not take is left to others.
const LEAVE: Duration = Duration::from_secs(30);

impl Engine {
    /// Advances each run that is queued, interrupted or past a step's time, of this caller and of those within it.
    ///
    /// Unless it `stays`, it returns those that it took up, once there are no more. If it does, it also ticks the
    /// triggers, outlasts failures, and returns only when it is stopped.
    pub async fn drain(&self, stays: bool, halt: Halt, watcher: Option<Watcher>) -> Result<Vec<WorkflowRunInfo>> {
        self.agent.caller.require(Scope::RunsExecute)?;
        let tell = |notice| drop(watcher.as_ref().map(|watcher| watcher.send(RunEvent::Notice(notice))));
        let (mut running, mut done, mut cursors) = (FuturesUnordered::new(), Vec::new(), HashMap::new());
        // Each run that is ours, or that is left until some time.
        let mut taken = HashMap::<WorkflowRunId, Option<Instant>>::new();
        let mut ready = VecDeque::<(WorkflowRunId, Grant)>::new();
        loop {
            if ready.is_empty() && halt.check().is_ok() && (stays || running.is_empty()) {
                taken.retain(|_, until| !stays || until.is_none_or(|until| until > Instant::now()));
                match self.look_for_work(stays.then_some(&mut cursors)).await {
                    Ok(found) => ready.extend(found.into_iter().filter(|(id, _)| !taken.contains_key(id))),
                    Err(error) if stays && error.kind() != ErrorKind::Damaged => {
                        tell(format!("Workflows could not be looked for: {error}"))
                    }
                    Err(error) => return Err(error),
                }
            }
            while running.len() < RUNS_AT_ONCE
                && halt.check().is_ok()
                && let Some((id, grant)) = ready.pop_front()
            {
                let (engine, halt, watcher) = (self.acting_for(&grant), halt.clone(), watcher.clone());
                let task = tokio::spawn(async move { engine.advance(id, halt, watcher).await });
                taken.insert(id, None);
                running.push(async move {
                    (id, task.await.unwrap_or_else(|cause| Err(Error::new(ErrorKind::Interrupted, cause.to_string()))))
                });
            }
            if running.is_empty() && (!stays || halt.check().is_err()) {
                return if stays { Ok(done) } else { halt.check().map(|()| done) };
            }
            let Ok(Some((id, outcome))) = tokio::time::timeout(POLL, async {
                if running.is_empty() { std::future::pending().await } else { running.next().await }
            })
            .await
            else {
                continue;
            };
            match outcome {
                Ok(run) => {
                    taken.remove(&id);
                    if stays {
                        tell(format!("Workflow run {id} of {} is {}", run.name, run.status))
                    } else {
                        done.push(run)
                    }
                }
                Err(error) => {
                    let is_anothers =
                        matches!(error.kind(), ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::Interrupted);
                    taken.insert(id, Some(Instant::now() + if is_anothers { POLL } else { LEAVE }));
                    (!is_anothers).then(|| tell(format!("Workflow run {id} is left: {error}")));
                }
            }
        }
    }

    async fn look_for_work(
        &self,
        cursors: Option<&mut HashMap<TriggerId, u64>>,
    ) -> Result<Vec<(WorkflowRunId, Grant)>> {
        if let Some(cursors) = cursors {
            self.tick_schedules().await?;
            self.tick_subscriptions(cursors).await?;
        }
        let mut runs = self.pending::<WorkflowRunInfo>(DUE).await?;
        runs.extend(self.pending(QUEUE).await?);
        self.agent
            .probing(move |probe| {
                let is_free = |run: &Held<WorkflowRunInfo>| {
                    run.info.status != WorkflowStatus::Running
                        || probe.is_driven(&run.info.log()).is_ok_and(|is_driven| !is_driven)
                };
                Ok(runs.into_iter().filter(is_free).map(|run| (run.info.id, run.terms.grant)).collect())
            })
            .await
    }
}
