//! Takes one command from its layout to its result, on a thread of its own.

use std::io;

use std::sync::Arc;

use colossus_core::contracts::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::container::Container;
use super::kernel::{Kernel, Started};
use super::launch::Launch;
use super::proxy::{self, Proxy};
use super::supervise::Wrapper;
use super::{confine, host_sockets};
use crate::adapters::process::bounds::Bounds;
use crate::adapters::process::command::CommandOutput;
use crate::adapters::process::hints;
use crate::adapters::process::job::{Job, Observer, cannot_start};
use crate::adapters::process::layout::{Plan, Planner, Watch};
use crate::config::Backend;

/// Starts and watches the commands of one workspace.
pub(in crate::adapters::process) struct Launcher {
    bounds: Arc<Bounds>,
    planner: Planner,
    kernel: Kernel,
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

/// The result of a command, and its wrapper, which may not have been reaped yet.
struct Finished {
    output: CommandOutput,
    wrapper: Wrapper,
}

impl Launcher {
    pub fn new(bounds: Arc<Bounds>) -> Self {
        Self {
            planner: Planner::new(bounds.clone()),
            bounds,
            kernel: Kernel::default(),
            foreground: Arc::default(),
        }
    }

    /// How to get user namespaces, if a command has found them refused.
    pub fn namespace_remedy(&self) -> Option<String> {
        self.kernel.remedy()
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
                Ok(Finished { output, wrapper }) => {
                    // The output goes first, so that nobody waits for the kernel to take the
                    // wrapper's namespaces apart.
                    let _ = send_output.send(Ok(output));
                    drop(wrapper);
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
        let plan = self.plan(&job, &observer).map_err(cannot_start)?;
        let container = match job.backend(bounds) {
            Backend::Oci => Some(Container::new(bounds)?),
            _ => None,
        };
        let Started {
            mut wrapper,
            proxy_listeners,
            broker,
            temporary_link,
        } = self.start(&job, plan.as_ref(), container.as_ref(), &runtime)?;
        if permit.blocking_recv().is_err() {
            return Err(Error::new(
                ErrorKind::Cancelled,
                "the command was not started",
            ));
        }

        let proxy = Proxy::serve(proxy_listeners, &bounds.destinations, &runtime);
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
        let mut output = wrapper.watch(&bounds.settings, &job, &observer, is_cancelled);
        if let Some(path) = watch.and_then(|watch| watch.changed) {
            let name = bounds.boundary.display(&path);
            output.notes.push(format!("{name} appeared or was replaced, and only a new sandbox can protect it; start the command again"));
        }
        drop(broker);
        drop(temporary_link);

        if let Some(container) = container {
            container.finish(&mut output);
        }
        output.notes.extend(proxy.take_refusals());
        drop(proxy);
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
        Ok(Finished { output, wrapper })
    }

    /// Lays out the command's paths. Returns `None` for a back end that confines nothing.
    fn plan(&self, job: &Job, observer: &Observer) -> io::Result<Option<Plan>> {
        let backend = job.backend(&self.bounds);
        let program_folders = match backend {
            Backend::Native => confine::program_folders(&self.bounds),
            Backend::Oci => Vec::new(),
            Backend::DangerFullAccess | Backend::External => return Ok(None),
        };
        let mut plan = self.planner.plan(job, observer, program_folders)?;
        if backend == Backend::Oci || self.kernel.leaves_sockets_open() {
            host_sockets::mask(&mut plan.layout, &plan.socket_files);
        }
        Ok(Some(plan))
    }

    /// Starts the command's wrapper under the configured back end.
    fn start(
        &self,
        job: &Job,
        plan: Option<&Plan>,
        container: Option<&Container>,
        runtime: &Handle,
    ) -> Result<Started> {
        let bounds = &*self.bounds;
        let launch = match (plan, container) {
            (Some(plan), Some(container)) => container.launch(bounds, &plan.layout, job),
            (Some(plan), None) => {
                let proxy_ports = if job.is_inspection() {
                    Vec::new()
                } else {
                    proxy::ports(&bounds.destinations)
                };
                return self
                    .kernel
                    .start(bounds, &plan.layout, job, &proxy_ports, runtime);
            }
            (None, _) => Launch::unconfined(bounds, job),
        };
        let launched = launch.and_then(Launch::start).map_err(cannot_start)?;
        Ok(Started::new(launched.wrapper))
    }
}
