//! A worker's life.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use colossus_core::agent::{Halt, Shift};
use colossus_core::gateway::notify;
use serde::{Deserialize, Serialize};

use super::desk::Attached;
use super::listen::Listening;
use crate::adapters::blocking;
use crate::colossus::via_worker;
use crate::{ApprovalMode, Colossus, Result, Underway};

/// How long what is running may take to end by itself, once the worker is to stop.
const GRACE: Duration = Duration::from_secs(10);
/// How often it looks for the runs of dead processes, and exports evidence.
const UPKEEP: Duration = Duration::from_secs(2);

/// A worker that is not running yet. It takes up the queued runs, jobs, workflows and triggers of its handle's caller
/// and of all within it. Where its approval mode would ask and nobody is there, a run is parked.
///
/// ```
/// # async fn example(colossus: colossus_sdk::Colossus) -> colossus_sdk::Result<()> {
/// colossus.worker().public_api("/run/example/api").serve().await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "serve it"]
pub struct Worker {
    pub(super) colossus: Colossus,
    pub(super) directory: Option<PathBuf>,
    pub(super) max_streams: usize,
    max_runs: usize,
}

/// What one pass of a worker took up.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Drained {
    /// Queued runs.
    pub runs: usize,
    /// Child agents' jobs.
    pub jobs: usize,
    /// Workflows' runs.
    pub workflow_runs: usize,
}

/// A running worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// The workspace that it serves.
    pub workspace: PathBuf,
    /// Its process.
    pub pid: u32,
    /// How its runs obtain approvals.
    pub approval_mode: ApprovalMode,
    /// What confines its tools, such as `native`.
    pub sandbox_backend: String,
    /// How many runs and other work it is driving.
    pub active: u64,
    /// The address of its public API.
    pub endpoint: Option<String>,
}

impl Worker {
    pub(super) fn new(mut colossus: Colossus) -> Self {
        colossus.agent.attendant = Some(Attached::nobody());
        Self { colossus, directory: None, max_streams: 2048, max_runs: 1024 }
    }

    /// Serves enrolled applications too, and publishes itself in this directory: an absolute path, of mode 0700.
    pub fn public_api(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// The most queued runs that it drives at once. The default is 1,024; fewer leave more for other workers.
    pub fn max_runs(self, most: usize) -> Self {
        Self { max_runs: most.max(1), ..self }
    }

    /// The most streams that one application may have open. The default is 2,048.
    pub fn max_streams(self, most: usize) -> Self {
        Self { max_streams: most.min(1 << 20), ..self }
    }

    /// Ticks the triggers, does all that is queued, exports the evidence, and ends. It serves nobody.
    pub fn once(self) -> Underway<Drained> {
        Underway::spawn(&self.colossus.clone(), async move |_, halt, watcher| {
            #[cfg(feature = "workflows")]
            {
                self.colossus.workflows().schedules().tick().await?;
                self.colossus.workflows().subscriptions().tick().await?;
            }
            let drained = self.drain(&Shift::new(false, halt, watcher)).await?;
            self.colossus.audit().drain().await.map(|_| drained)
        })
    }

    /// Works and serves until it is stopped. Its first event is a notice that it is ready.
    ///
    /// Once stopped it takes nothing new, gives what is running ten seconds, and puts the rest back in the queue. It
    /// fails if its store does, as when its lease has expired: open the workspace again, and serve again.
    pub fn serve(self) -> Underway<()> {
        Underway::spawn(&self.colossus.clone(), async move |agent, closing, watcher| {
            self.colossus.require_owner()?;
            let listening = Listening::start(&self, &self.colossus, &closing).await?;
            let tell = |notice| notify(watcher.as_ref(), notice);
            tell(format!("The worker is ready in {}", self.colossus.setup.workspace.display()));
            let shift = Shift { closing: closing.clone(), ..Shift::new(true, Halt::default(), watcher.clone()) };
            let working = async { self.drain(&shift).await.inspect_err(|_| closing.suspend()) };
            let keeping = async {
                let outcome = closing
                    .unless_stopped(self.keep_up(&tell))
                    .await
                    .or_else(|error| if closing.check().is_err() { Ok(()) } else { Err(error) });
                closing.suspend();
                listening.withdraw();
                let deadline = Instant::now() + if outcome.is_ok() { GRACE } else { Duration::ZERO };
                while agent.runtime.active() > 0 && Instant::now() < deadline {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                shift.halt.suspend();
                agent.runtime.cancel_all().await;
                outcome
            };
            let (worked, kept) = tokio::join!(working, keeping);
            listening.close().await;
            kept.and(worked).map(drop)
        })
    }

    async fn drain(&self, shift: &Shift) -> Result<Drained> {
        let agent = &self.colossus.agent;
        let workflows = async {
            #[cfg(feature = "workflows")]
            return crate::workflow::engine(&self.colossus).drain(shift).await.map(|runs| runs.len());
            #[cfg(not(feature = "workflows"))]
            Ok(0)
        };
        let (runs, jobs, workflow_runs) =
            tokio::try_join!(agent.drain_runs(self.max_runs, shift), agent.drain_jobs(shift), workflows)?;
        Ok(Drained { runs: runs.len(), jobs: jobs.len(), workflow_runs })
    }

    /// Returns only once the journal can take nothing more.
    async fn keep_up(&self, tell: &(impl Fn(String) + Sync)) -> Result<()> {
        let (runtime, mut told) = (&self.colossus.agent.runtime, String::new());
        loop {
            tokio::time::sleep(UPKEEP).await;
            let outcome = runtime.recover().await.and(self.colossus.audit().drain().await);
            runtime.journal.failure().map_or(Ok(()), Err)?;
            let trouble = outcome.err().map(|error| error.to_string()).unwrap_or_default();
            if std::mem::replace(&mut told, trouble.clone()) != trouble && !trouble.is_empty() {
                tell(format!("Warning: {trouble}"));
            }
        }
    }

    /// Describes the worker that a handle from [`Open::prefer_worker`](crate::Open::prefer_worker) is on, if it is on one.
    pub async fn status(&self) -> Result<Option<WorkerStatus>> {
        via_worker!(self.colossus, status(false));
        Ok(None)
    }

    /// The same, and has that worker stop gracefully. Returns once it has.
    pub async fn shutdown(&self) -> Result<Option<WorkerStatus>> {
        let Some(remote) = &self.colossus.remote else { return Ok(None) };
        let (status, setup) = (remote.status(true).await?, self.colossus.setup.clone());
        // It holds its lock a little longer than it answers.
        blocking(move || {
            let private = super::private::Private::of(&setup)?;
            crate::adapters::patience::patiently(|| private.lock()).map(|_| status)
        })
        .await
    }
}
