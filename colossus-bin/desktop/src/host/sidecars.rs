//! Starts, restarts and evicts the Workspaces' sidecars.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use colossus_client::{Error, Sidecar};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::workspaces::Permission;
use super::{Host, lock};
use crate::problem::{Problem, Result};
use crate::settings::Workspace;

const MAX_SIDECARS: usize = 4;
pub(super) const MAX_RESTARTS: usize = 3;
/// The longest wait for a sidecar, during which no other is started or found.
const START_TIME: Duration = Duration::from_secs(30);
const STDERR_BYTES: usize = 2048;

/// Both are by the id of a Workspace.
#[derive(Default)]
pub struct Sidecars {
    running: HashMap<String, Running>,
    /// The cause of each crash since the person last asked for a restart.
    crashes: HashMap<String, Vec<String>>,
}

struct Running {
    /// Each run and each call holds a clone, so the sidecar is idle if there is no other.
    sidecar: Arc<Sidecar>,
    name: String,
    terms: Terms,
    partition: String,
    stderr: Stderr,
    last_used: Instant,
}

/// What a sidecar is started with.
#[derive(PartialEq)]
struct Terms {
    folder: PathBuf,
    /// The folder that is at that path.
    identity: same_file::Handle,
    document: Value,
    permission: Permission,
}

/// The end of what a sidecar has written there.
#[derive(Clone, Default)]
struct Stderr(Arc<Mutex<Vec<u8>>>);

#[derive(Deserialize)]
struct Effective {
    resolution: Resolution,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resolution {
    workspace_partition_id: String,
}

impl Host {
    /// Returns a Workspace's sidecar. Fails if its folder is not the one that was picked.
    pub(super) async fn sidecar(self: &Arc<Self>, workspace: &Workspace) -> Result<Arc<Sidecar>> {
        let (sidecar, partition) = self.sidecar_and_partition(workspace).await?;
        if partition != workspace.partition {
            return Err(replaced(workspace));
        }
        Ok(sidecar)
    }

    /// Returns a Workspace's sidecar, and the partition that it has opened. New settings take effect
    /// once it is idle.
    pub(super) async fn sidecar_and_partition(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<(Arc<Sidecar>, String)> {
        let mut sidecars = self.sidecars.lock().await;
        let terms = self.terms_for(workspace)?;
        sidecars.note_crashes();
        if let Some(running) = sidecars.running.get(&workspace.id)
            && running.terms != terms
        {
            self.wait_for_calls(&workspace.id, running).await?;
            if running.terms.identity != terms.identity && !running.is_idle() {
                return Err(replaced(workspace));
            }
        }
        let kept = match sidecars.running.remove(&workspace.id) {
            Some(outdated) if outdated.terms != terms && outdated.is_idle() => {
                outdated.close().await;
                None
            }
            kept => kept,
        };
        let mut running = match kept {
            Some(running) => running,
            None => {
                sidecars.check_crashes(&workspace.id)?;
                sidecars.make_room().await?;
                let too_slow =
                    |_| Problem::new("sidecar", "the agent's process does not start", "try again");
                timeout(START_TIME, self.start_sidecar(workspace, terms))
                    .await
                    .map_err(too_slow)??
            }
        };
        running.last_used = Instant::now();
        let found = (running.sidecar.clone(), running.partition.clone());
        sidecars.running.insert(workspace.id.clone(), running);
        Ok(found)
    }

    /// Forgets a Workspace's crashes, and ends its sidecar unless that is in use.
    pub(super) async fn reset_sidecar(&self, workspace: &str) {
        let mut sidecars = self.sidecars.lock().await;
        sidecars.note_crashes();
        sidecars.crashes.remove(workspace);
        if sidecars
            .running
            .get(workspace)
            .is_some_and(Running::is_idle)
        {
            sidecars.close(workspace).await;
        }
    }

    /// Returns the terms that the settings have now, which may be later than `workspace`.
    fn terms_for(&self, workspace: &Workspace) -> Result<Terms> {
        let Ok(identity) = same_file::Handle::from_path(&workspace.path) else {
            let cause = format!("the folder {} is missing", workspace.path.display());
            return Err(Problem::new(
                "folder",
                cause,
                "put it back, or pick it again",
            ));
        };
        let settings = self.settings();
        let current = settings
            .workspaces
            .iter()
            .find(|known| known.id == workspace.id);
        Ok(Terms {
            folder: workspace.path.clone(),
            identity,
            document: settings.document(settings.choices_of(current.unwrap_or(workspace))),
            permission: self.permission(&workspace.id),
        })
    }

    /// Waits until an outdated sidecar is idle, unless it has a run. A call that is still under way
    /// must not let a new run start on the old terms.
    async fn wait_for_calls(&self, workspace: &str, running: &Running) -> Result<()> {
        let idle = async {
            while !running.is_idle() && lock(&self.threads).running_in(workspace).is_empty() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        let busy = |_| Problem::new("busy", "new settings wait for a call to end", "try again");
        timeout(START_TIME, idle).await.map_err(busy)
    }

    async fn start_sidecar(
        self: &Arc<Self>,
        workspace: &Workspace,
        terms: Terms,
    ) -> Result<Running> {
        let stderr = Stderr::default();
        let host = Arc::downgrade(self);
        let asking = workspace.clone();
        let builder = self
            .program
            .sidecar(&self.home.top, &terms.folder, &terms.document)
            .approval_mode(terms.permission.mode())
            .stderr(stderr.collect()?)
            .on_request(async move |method, params| {
                let host = host.upgrade().ok_or("Desktop is closing")?;
                host.ask_person(&asking, method, params).await
            });
        let sidecar = builder.start().await.map_err(|error| match error {
            Error::Ended { .. } => Problem::new("sidecar", stderr.cause(&error), "try again"),
            other => other.into(),
        })?;
        let effective: Effective = sidecar.call("config.effective", ()).await?;
        Ok(Running {
            sidecar: Arc::new(sidecar),
            name: workspace.name(),
            terms,
            partition: effective.resolution.workspace_partition_id,
            stderr,
            last_used: Instant::now(),
        })
    }
}

fn replaced(workspace: &Workspace) -> Problem {
    let cause = format!(
        "{} is not the folder that was picked",
        workspace.path.display()
    );
    Problem::new("folder", cause, "pick it again, and it starts empty")
}

impl Sidecars {
    fn note_crashes(&mut self) {
        self.running.retain(|workspace, running| {
            let Some(failure) = running.sidecar.failure() else {
                return true;
            };
            let cause = running.stderr.cause(&failure);
            self.crashes
                .entry(workspace.clone())
                .or_default()
                .push(cause);
            false
        });
    }

    fn check_crashes(&self, workspace: &str) -> Result<()> {
        match self
            .crashes
            .get(workspace)
            .and_then(|causes| causes.get(MAX_RESTARTS))
        {
            Some(cause) => {
                let remedy = "it was restarted three times, and your threads are safe";
                Err(Problem::new("sidecar", cause, remedy))
            }
            None => Ok(()),
        }
    }

    /// Ends the idle sidecar that was used least recently, if there is no room for another.
    async fn make_room(&mut self) -> Result<()> {
        if self.running.len() < MAX_SIDECARS {
            return Ok(());
        }
        let idle = self.running.iter().filter(|(_, running)| running.is_idle());
        let Some((oldest, _)) = idle.min_by_key(|(_, running)| running.last_used) else {
            let mut names: Vec<_> = self
                .running
                .values()
                .map(|running| &*running.name)
                .collect();
            names.sort_unstable();
            let cause = format!("four Workspaces are at work: {}", names.join(", "));
            return Err(Problem::new(
                "busy",
                cause,
                "wait for one, or stop its runs",
            ));
        };
        self.close(&oldest.clone()).await;
        Ok(())
    }

    async fn close(&mut self, workspace: &str) {
        if let Some(running) = self.running.remove(workspace) {
            running.close().await;
        }
    }
}

impl Running {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.sidecar) == 1
    }

    async fn close(self) {
        if let Some(sidecar) = Arc::into_inner(self.sidecar) {
            // It has ended, however that was.
            let _ = sidecar.close().await;
        }
    }
}

impl Stderr {
    /// Returns a pipe for a sidecar, which a thread reads until that has ended.
    fn collect(&self) -> Result<std::io::PipeWriter> {
        let no_pipe = |cause| Problem::new("sidecar", cause, "close some programs, and try again");
        let (mut reader, writer) = std::io::pipe().map_err(no_pipe)?;
        let tail = self.0.clone();
        let read = move || {
            let mut piece = [0; STDERR_BYTES];
            while let Ok(length @ 1..) = reader.read(&mut piece) {
                let mut tail = lock(&tail);
                tail.extend(&piece[..length]);
                let excess = tail.len().saturating_sub(STDERR_BYTES);
                tail.drain(..excess);
            }
        };
        std::thread::Builder::new().spawn(read).map_err(no_pipe)?;
        Ok(writer)
    }

    /// Says how the sidecar has ended, and what it wrote last.
    fn cause(&self, failure: &Error) -> String {
        let how = match failure {
            Error::Ended {
                status: Some(status),
            } => status.to_string(),
            other => other.to_string(),
        };
        match String::from_utf8_lossy(&lock(&self.0)).trim() {
            "" => format!("the agent's process has ended ({how})"),
            written => format!("the agent's process has ended ({how}), after it wrote: {written}"),
        }
    }
}
