//! Runs jobs, so many at a time.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, mpsc};

use super::backlog::Backlog;
use super::{Agent, Halt, NewRun, Shift, Started, session_stream};
use crate::contracts::{
    Error, ErrorKind, Event, Grant, Instructions, JobId, JobInfo, JobStatus, JobTerms, Probe, QUEUE, Result, RunEvent,
    RunStatus, Scope,
};
use crate::gateway::Watcher;
use crate::journal::{Held, POLL};

#[derive(Clone)]
pub(super) struct Scheduler {
    pub agent: Agent,
    pub slots: Arc<Semaphore>,
    pub halt: Halt,
    pub watcher: Option<Watcher>,
}

impl Agent {
    /// Runs the queued and interrupted jobs of this caller, and of those within it, whose parent is not there to.
    /// Returns those that it took up.
    pub async fn drain_jobs(&self, shift: &Shift) -> Result<Vec<JobInfo>> {
        self.caller.require(Scope::RunsExecute)?;
        shift
            .work(
                &self.runtime.journal,
                Orphans(Self { asking: Some(Arc::default()), ..self.clone() }),
                self.runtime.limits.max_children,
            )
            .await
    }
}

struct Orphans(Agent);

#[async_trait]
impl Backlog for Orphans {
    const NOUN: &'static str = "job";
    type Id = JobId;
    type Done = JobInfo;

    async fn take(&self, id: JobId, grant: Grant, halt: Halt, watcher: Option<Watcher>) -> Result<JobInfo> {
        let agent = self.0.acting_for(&grant);
        let agent = agent.within(agent.hold::<JobInfo>(&id).await?.terms.remit);
        let scheduler = Scheduler { agent, slots: Arc::new(Semaphore::new(1)), halt, watcher };
        match scheduler.attempt(id).await {
            // No process could resume it.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                scheduler.agent.end_job(id, JobStatus::Failed, Some(error)).await
            }
            outcome => outcome,
        }
    }

    async fn look(&self, _: HashSet<JobId>) -> Result<Vec<(JobId, Grant)>> {
        let caller = self.0.caller.clone();
        self.0
            .probing(move |probe| {
                let mut found = Vec::new();
                for held in probe.view.open::<JobInfo>(QUEUE)?.into_iter().filter(|held| caller.covers(&held.actor)) {
                    let parent = held.info.parent_run_id.map(|id| probe.of(&held.actor).run(id)).transpose()?.flatten();
                    let is_attended = parent.is_some_and(|run| {
                        matches!(run.status, RunStatus::Running | RunStatus::Waiting | RunStatus::Queued)
                    });
                    if !is_attended && probe.look(held.clone())?.status != JobStatus::Running {
                        found.push((held.info.id, held.terms.grant));
                    }
                }
                Ok(found)
            })
            .await
    }
}

impl Scheduler {
    /// Sees a child through for its parent. Whatever keeps it from running fails it, and it alone.
    ///
    /// Boxed, because a child is a run, and a run may have children.
    pub fn see_to(&self, id: JobId) -> BoxFuture<'static, Result<JobInfo>> {
        let scheduler = self.clone();
        Box::pin(async move { scheduler.attend(id).await })
    }

    async fn attend(&self, id: JobId) -> Result<JobInfo> {
        let _slot = self.halt.token.run_until_cancelled(self.slots.acquire()).await;
        loop {
            let outcome = match self.halt.check() {
                Ok(()) => self.attempt(id).await,
                Err(stop) if stop.kind() == ErrorKind::Interrupted => return self.agent.describe(&id).await,
                Err(_) => return self.agent.stop_job(id).await.map(|job| self.announce(job)),
            };
            match outcome {
                // Another process has it for now.
                Err(error) if matches!(error.kind(), ErrorKind::Busy | ErrorKind::Conflict) => {
                    tokio::time::sleep(POLL).await
                }
                Err(error) => {
                    return self.agent.end_job(id, JobStatus::Failed, Some(error)).await.map(|job| self.announce(job));
                }
                stopped => return stopped,
            }
        }
    }

    /// Starts or continues the job, and returns once it has stopped.
    async fn attempt(&self, id: JobId) -> Result<JobInfo> {
        let (held, mut job) = self
            .agent
            .probing(move |probe| {
                probe.view.held::<JobInfo>(probe.actor, &id).and_then(|held| Ok((held.clone(), probe.look(held)?)))
            })
            .await?;
        if !job.status.has_ended() {
            let (agent, (watcher, events)) = (self.agent.acting_for(&held.terms.grant), mpsc::unbounded_channel());
            let started = match job.run_id {
                Some(run) => agent.resume(run, Some(watcher)).await,
                None => agent.begin(held, watcher).await,
            };
            let started = match started {
                Err(unanswered) if unanswered.kind() == ErrorKind::Waiting => return Ok(job),
                Err(refusal)
                    if refusal.kind() == ErrorKind::InvalidInput
                        && self.agent.describe::<JobInfo>(&id).await?.status.has_ended() =>
                {
                    return Err(Error::new(ErrorKind::Conflict, format!("job {id} has ended in another process")));
                }
                started => started?,
            };
            self.announce(JobInfo {
                status: JobStatus::Running,
                run_id: Some(started.id),
                session_id: Some(started.session),
                error: None,
                ..job
            });
            self.halt.relaying(started, events, self.watcher.as_ref()).await?;
            job = self.agent.describe(&id).await?;
        }
        if job.status.has_ended() {
            job = self.agent.end_job(id, job.status, None).await?;
        }
        Ok(self.announce(job))
    }

    fn announce(&self, job: JobInfo) -> JobInfo {
        self.tell(RunEvent::Child(Box::new(job.clone())));
        job
    }

    fn tell(&self, event: RunEvent) {
        self.watcher.iter().for_each(|watcher| drop(watcher.send(event.clone())));
    }
}

impl Agent {
    async fn begin(&self, mut held: Held<JobInfo>, watcher: Watcher) -> Result<Started> {
        let JobTerms { role, needs, budget, inherited, instructions: own, remit, .. } = held.terms.clone();
        let offered = self.within(remit.clone()).offered_tools(&self.route(&role)?);
        if let Some(tool) = needs.iter().find(|tool| !offered.contains(tool)) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("it needs the tool {tool}, which this process does not have"),
            )
            .with_remedy("drain it in the program that queued it"));
        }
        let mut instructions = Instructions::default();
        if let Some((session, version)) = held.info.parent_session_id.zip(inherited)
            && let Event::Instructions(parents) =
                self.runtime.journal.read(move |view| view.record(&session_stream(session), version)).await?.event
        {
            instructions = parents;
        }
        instructions.text = format!("{}\n\n{}", instructions.text, own.text).trim().into();
        instructions.sources.extend(own.sources);

        let (prompt, runtime) = (held.info.task.clone(), self.runtime.clone());
        let start = move |run, session| {
            (held.info.status, held.info.run_id, held.info.session_id) = (JobStatus::Running, Some(run), Some(session));
            Ok(vec![runtime.revise(&mut held, "started")?])
        };
        let new = NewRun {
            prompt,
            role: Some(role),
            instructions,
            budget: Some(budget),
            remit,
            with: Some(Box::new(start)),
            ..NewRun::default()
        };
        self.start(new, Some(watcher)).await
    }
}
