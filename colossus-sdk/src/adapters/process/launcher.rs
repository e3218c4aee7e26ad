//! Takes one command from its layout to its result, on a thread of its own.

use std::io;
use std::sync::{Arc, Mutex};

use colossus_core::contracts::{Error, ErrorKind, Result};
use colossus_core::domain::lock;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::bounds::Bounds;
use super::command::CommandOutput;
use super::job::{Job, Observer, cannot_start};
use super::layout::{Plan, Planner, Watch};
use super::supervise::{self, ProcessTree, Started};
use super::system::{self, System};
use super::{doctor, hints};
use crate::config::{Backend, Sandbox};
use crate::platform::RealPath;

/// Starts and watches the commands of one workspace.
pub(super) struct Launcher {
    bounds: Arc<Bounds>,
    planner: Planner,
    system: System,
    /// Each command that a call waits for holds a clone.
    foreground: Arc<()>,
}

/// One command, as its thread knows it.
struct Request {
    job: Job,
    observer: Observer,
    /// The runtime on which the command's proxy runs.
    runtime: Handle,
    /// Resolves when the command may run, and fails if it never will.
    permit: oneshot::Receiver<()>,
}

/// The result of a command, and its processes, which may not have been reaped yet.
struct Finished {
    output: CommandOutput,
    tree: Box<dyn ProcessTree>,
}

impl Launcher {
    pub fn new(bounds: Arc<Bounds>) -> Self {
        Self {
            planner: Planner::new(bounds.clone()),
            bounds,
            system: System::default(),
            foreground: Arc::default(),
        }
    }

    /// How to get the protections that a command has found missing on this machine, if any.
    pub fn remedy(&self) -> Option<String> {
        self.system.remedy()
    }

    /// Starts to build the command's sandbox at once. The command itself starts when the future is
    /// first polled, and is ended if the future is dropped.
    pub fn prepare(
        self: Arc<Self>,
        job: Job,
        observer: Observer,
    ) -> impl Future<Output = Result<CommandOutput>> {
        let (send_permit, permit) = oneshot::channel();
        let (send_output, output) = oneshot::channel();
        let is_long_lived = job.is_long_lived();
        let request = Request {
            job,
            observer,
            runtime: Handle::current(),
            permit,
        };

        // The command dies with the thread that starts it, so one task keeps that thread until the
        // command is gone.
        let supervise = move || {
            let outcome = self.run(request, || send_output.is_closed());
            drop(self);
            match outcome {
                Ok(Finished { output, tree }) => {
                    // The output goes first, so that nobody waits for the kernel to take the
                    // command's namespaces apart.
                    let _ = send_output.send(Ok(output));
                    drop(tree);
                }
                Err(error) => drop(send_output.send(Err(error))),
            }
        };
        // A runtime that shuts down waits for its blocking tasks, and a server may outlast it.
        if is_long_lived {
            let thread = std::thread::Builder::new().name("colossus-server".into());
            drop(thread.spawn(supervise));
        } else {
            tokio::task::spawn_blocking(supervise);
        }

        async move {
            let _ = send_permit.send(());
            output.await.unwrap_or_else(|_| {
                Err(Error::new(
                    ErrorKind::OutcomeUnknown,
                    "the command's supervisor stopped",
                ))
            })
        }
    }

    /// Builds the sandbox, waits for the permit, and watches the command until it ends.
    /// `is_abandoned` says whether nobody waits for the result any more.
    fn run(&self, request: Request, is_abandoned: impl Fn() -> bool) -> Result<Finished> {
        let Request {
            job,
            observer,
            runtime,
            permit,
        } = request;
        let bounds = &*self.bounds;
        match job.backend(bounds) {
            Backend::Native if system::NEEDS_PROOF && !bounds.is_trial => prove_once(&runtime)?,
            Backend::Oci if !system::HAS_OCI => {
                let refusal = Error::new(ErrorKind::Config, "the oci back end needs Linux");
                return Err(refusal.with_remedy("set sandbox.backend to native"));
            }
            _ => {}
        }
        let plan = self.plan(&job, &observer).map_err(cannot_start)?;
        let layout = plan.as_ref().map(|plan| &plan.layout);
        let mut started = self.system.start(bounds, &job, layout, &runtime)?;
        if permit.blocking_recv().is_err() {
            return Err(Error::new(
                ErrorKind::Cancelled,
                "the command was not started",
            ));
        }

        let _in_foreground = (!job.is_long_lived()).then(|| self.foreground.clone());
        let watched_plan = plan.as_ref().filter(|_| job.background().is_some());
        let mut watch = watched_plan.map(|plan| Watch::new(&self.planner, plan));
        let is_cancelled = || {
            let another_runs = Arc::strong_count(&self.foreground) > 1;
            is_abandoned()
                || job.is_stopped()
                || observer.is_cancelled()
                || watch
                    .as_mut()
                    .is_some_and(|watch| watch.is_outdated(another_runs))
        };
        let mut output = supervise::watch(
            &mut *started.tree,
            &bounds.settings,
            &job,
            &observer,
            is_cancelled,
        );
        if let Some(path) = watch.and_then(|watch| watch.changed) {
            let name = bounds.boundary.display(&path);
            output.notes.push(format!("{name} appeared or was replaced, and only a new sandbox can protect it; start the command again"));
        }
        let Started { tree, finish } = started;
        finish(&mut output);
        output.notes.extend(
            job.network
                .iter()
                .flat_map(|network| network.take_refusals()),
        );
        if let Some(plan) = &plan {
            let hints = hints::explain(bounds, &plan.layout, &job, &output);
            output.notes.extend(hints);
            output.notes.extend(self.planner.review(plan, &job));
        }
        Ok(Finished { output, tree })
    }

    /// Lays out the command's paths. Returns `None` for a back end that confines nothing.
    fn plan(&self, job: &Job, observer: &Observer) -> io::Result<Option<Plan>> {
        let backend = job.backend(&self.bounds);
        let program_folders = match backend {
            Backend::Native => self.bounds.program_folders(system::SYSTEM_FOLDERS),
            Backend::Oci => Vec::new(),
            Backend::DangerFullAccess | Backend::External => return Ok(None),
        };
        let real_folders = program_folders
            .iter()
            .filter_map(|path| path.real_path().ok());
        let mut plan = self.planner.plan(job, observer, real_folders.collect())?;
        self.system.mask_sockets(&mut plan, backend);
        Ok(Some(plan))
    }
}

/// Has the doctor try the `native` back end, unless it has passed in this process. It blocks the
/// thread.
fn prove_once(runtime: &Handle) -> Result<()> {
    static IS_PROVED: Mutex<bool> = Mutex::new(false);

    let mut is_proved = lock(&IS_PROVED);
    if !*is_proved {
        runtime.block_on(doctor::prove(Sandbox::default()))?;
        *is_proved = true;
    }
    Ok(())
}
